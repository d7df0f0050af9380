"""`auto` beside an SVM search on precomputed kernels on the real tables, and its growth on simulated spectra.

The SVM search and its predictions use one thread, so `auto` is held to one beside it.
"""

import sys
import time

import numpy as np
import onnxruntime
import pandas as pd
from harness import DATA, best_time, compare, run_python, show
from peers import svm_search
from sklearn.metrics import balanced_accuracy_score
from threadpoolctl import threadpool_limits

from bandwise.classifiers import Auto
from bandwise.classifiers.novelty import Novelty
from bandwise.runtime.graph import Graph
from bandwise.runtime.model import BATCH_ROWS


def saved(model, novelty=None):
    graph = Graph()
    spectra = graph.input("spectra", ["n", model.n_features_in_])
    graph.output("probabilities", model.add_to_graph(graph, spectra))
    if novelty:
        graph.output("novelty", novelty.add_to_graph(graph, spectra), ["n"])
    content = graph.build().SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options)

    def run(X):
        """In batches, as `bandwise predict` runs a model."""
        batches = np.split(X, range(BATCH_ROWS, len(X), BATCH_ROWS))
        return np.vstack([session.run(None, {"spectra": batch})[0] for batch in batches])

    return run, len(content)


@threadpool_limits.wrap(limits=1)
def one_table(path):
    """Hold out the table's first fold."""
    table = pd.read_csv(path, dtype={"label": str})
    X, y, held = table.iloc[:, 3:].to_numpy(np.float32), table["label"].to_numpy(), table["fold"] == 0
    training, model = (X[~held], y[~held], table["sample"].to_numpy()[~held]), Auto()
    ours = best_time(lambda: model.fit(*training), repeats=1)
    start = time.perf_counter()
    peer_predict = svm_search(*training)
    peer = time.perf_counter() - start
    compare(f"Fit, {path.stem}", ours, peer, "the SVM search")
    (run, size), many = saved(model), np.resize(X, (2000, X.shape[1]))
    checked, _ = saved(model, Novelty().fit(*training))
    return {
        "fit": ours,
        "peer fit": peer,
        "error": 1 - balanced_accuracy_score(y[held], model.predict(X[held])),
        "peer error": 1 - balanced_accuracy_score(y[held], peer_predict(X[held])),
        "predict": best_time(lambda: run(many)),
        "checked": best_time(lambda: checked(many)),
        "peer predict": best_time(lambda: peer_predict(many)),
        "difference": np.abs(run(X) - model.predict_proba(X)).max(),
        "MB": size / 1e6,
    }


def fit_simulated(rows, classes=6):
    """Overlapping classes, each of three kinds, as mixtures of 30 peaks on 224 bands."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, 224) - np.linspace(0, 1, 30)[:, None]) / 0.04) ** 2))
    kinds, kind = rng.normal(0, 0.6, (3 * classes, 30)), rng.integers(3 * classes, size=rows)
    X = (0.5 + 0.02 * (kinds[kind] + rng.normal(size=(rows, 30))) @ peaks) * rng.normal(1, 0.05, (rows, 1))
    X = (X + rng.normal(0, 0.002, X.shape)).astype(np.float32)
    start = time.perf_counter()
    Auto().fit(X, kind % classes)
    return time.perf_counter() - start


def main():
    if paths := sorted((DATA / "tables").glob("*.csv")):
        results = pd.DataFrame(map(one_table, paths))
        total, mean, worst = results.sum(), results.mean(), results.max()
        compare("Fit, all tables", total["fit"], total["peer fit"], "the SVM search", 4)
        compare("Predict 2,000 spectra of each table", total["predict"], total["peer predict"], "the SVM", 2)
        for job, name in (("predict", "by table"), ("checked", "with the check for unknown, which it lacks")):
            gains = results["peer predict"] / results[job]
            spread = f"{gains.min():.2g}x to {gains.max():.2g}x, median {gains.median():.2g}x"
            show(f"  {name}", spread, job == "predict" and "2x on each", gains.min() >= 2)
        show("Balanced error, first folds", f"{mean['error']:.3f} (SVM search {mean['peer error']:.3f})")
        show(
            "Saved model's probabilities",
            f"within {worst['difference']:.1e}",
            "1e-3",
            worst["difference"] < 1e-3,
        )
        show("Largest saved model", f"{worst['MB']:.1f} MB")
    small, large = fit_simulated(5_000), fit_simulated(50_000)
    figure = f"{small:.3g} s to {large:.3g} s, {large / small:.2g}x"
    show("Fit, 5,000 to 50,000 simulated spectra of 224 bands", figure, "at most 12x", large <= 12 * small)
    times = ", ".join(f"{fit_simulated(*size):.3g} s" for size in ((300, 3), (1500, 3), (1500, 30)))
    show("Fit, 300 spectra of 3 classes; 1,500 of 3; 1,500 of 30", times)
    _, memory = run_python(__file__, 50_000)
    show("Memory, 50,000 simulated spectra", f"{memory:.0f} MB", "under 3 GB", memory < 3000)


if __name__ == "__main__":
    fit_simulated(int(sys.argv[1])) if sys.argv[1:] else main()

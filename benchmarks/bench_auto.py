"""`auto` beside a tuned scikit-learn SVM on the real tables, and its growth on simulated spectra.

The SVM search and its predictions use one thread, so `auto` is held to one beside it.
"""

import sys
import time
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
from harness import DATA, best_time, compare, run_python, show
from scipy.signal import savgol_filter
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from bandwise.classifiers import Auto
from bandwise.runtime.graph import Graph
from bandwise.runtime.model import BATCH_ROWS

RECIPES = [(snv, derivative) for snv in (False, True) for derivative in (0, 1, 2)]


def prepare(X, snv, derivative):
    if snv:
        X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return savgol_filter(X, 15, 2, deriv=derivative) if derivative else X


def svm_search(X, y, groups):
    """Six recipes, 3 × 3 values of C and gamma, five grouped folds. Returns the winner's `predict`."""
    grid = {"svc__C": [1, 100, 10_000], "svc__gamma": np.array([0.01, 0.1, 1]) / X.shape[1]}
    model, folds = make_pipeline(StandardScaler(), SVC(class_weight="balanced")), StratifiedGroupKFold(5)
    search = partial(GridSearchCV, model, grid, scoring="balanced_accuracy", cv=folds, refit=False)
    searches = {recipe: search().fit(prepare(X, *recipe), y, groups=groups) for recipe in RECIPES}
    best = max(RECIPES, key=lambda recipe: searches[recipe].best_score_)
    model.set_params(**searches[best].best_params_).fit(prepare(X, *best), y)
    return lambda new: model.predict(prepare(new, *best))


def saved(model):
    graph = Graph()
    graph.output(
        "probabilities", model.add_to_graph(graph, graph.input("spectra", ["n", model.n_features_in_]))
    )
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
    compare(f"Fit, {path.stem}", ours, peer, "the SVM search", 5)
    (run, size), many = saved(model), np.resize(X, (2000, X.shape[1]))
    return {
        "fit": ours,
        "peer fit": peer,
        "error": 1 - balanced_accuracy_score(y[held], model.predict(X[held])),
        "peer error": 1 - balanced_accuracy_score(y[held], peer_predict(X[held])),
        "predict": best_time(lambda: run(many)),
        "peer predict": best_time(lambda: peer_predict(many)),
        "difference": np.abs(run(X) - model.predict_proba(X)).max(),
        "MB": size / 1e6,
    }


def fit_simulated(rows):
    """Six overlapping classes, each of three kinds, as mixtures of 30 peaks on 224 bands."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, 224) - np.linspace(0, 1, 30)[:, None]) / 0.04) ** 2))
    kinds, kind = rng.normal(0, 0.6, (18, 30)), rng.integers(18, size=rows)
    X = (0.5 + 0.02 * (kinds[kind] + rng.normal(size=(rows, 30))) @ peaks) * rng.normal(1, 0.05, (rows, 1))
    X = (X + rng.normal(0, 0.002, X.shape)).astype(np.float32)
    start = time.perf_counter()
    Auto().fit(X, kind % 6)
    return time.perf_counter() - start


def main():
    if paths := sorted((DATA / "tables").glob("*.csv")):
        results = pd.DataFrame(map(one_table, paths))
        total, mean, worst = results.sum(), results.mean(), results.max()
        compare("Fit, all tables", total["fit"], total["peer fit"], "the SVM search", 5)
        compare("Predict 2,000 spectra of each table", total["predict"], total["peer predict"], "the SVM", 2)
        gains = results["peer predict"] / results["predict"]
        show("  by table", f"{gains.min():.2g}x to {gains.max():.2g}x, median {gains.median():.2g}x")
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
    _, memory = run_python(__file__, 50_000)
    show("Memory, 50,000 simulated spectra", f"{memory:.0f} MB", "under 3 GB", memory < 3000)


if __name__ == "__main__":
    fit_simulated(int(sys.argv[1])) if sys.argv[1:] else main()

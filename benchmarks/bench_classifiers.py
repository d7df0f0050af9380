"""Preprocessing, LDA, PLS-DA and the SVM beside chemotools and scikit-learn, and growth to 50,000 rows."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from chemotools.baseline import PolynomialCorrection
from chemotools.derivative import SavitzkyGolay
from chemotools.scale import MinMaxScaler
from chemotools.scatter import MultiplicativeScatterCorrection, StandardNormalVariate
from harness import DATA, best_time, compare, show
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from bandwise.classifiers import LDA, PLSDA, SVM, Forest
from bandwise.classifiers.novelty import Novelty
from bandwise.data import Axis, Spectra
from bandwise.preprocess import recipe_steps
from bandwise.validation.replicates import find_replicates
from bandwise.validation.splits import grouped_folds

BANDS = 224
PEER_STEPS = {
    "snv": lambda: [StandardNormalVariate()],
    "minmax": lambda: [MinMaxScaler()],
    "msc": lambda: [MultiplicativeScatterCorrection()],
    "detrend": lambda: [PolynomialCorrection(order=2)],
    "d1": lambda: [SavitzkyGolay(15, 2, 1)],
    "snv,d2": lambda: [StandardNormalVariate(), SavitzkyGolay(15, 2, 2)],
}


def simulated(rows):
    """Four overlapping classes of smooth spectra, four scans a sample."""
    rng, groups = np.random.default_rng(0), np.arange(rows) // 4
    shapes = rng.normal(size=(20, BANDS)).cumsum(axis=1) / 400
    amounts = rng.normal(size=(rows // 4, 20))[groups] + 2.5 * np.eye(20)[groups % 4]
    X = 0.5 + 0.2 * np.sin(np.arange(BANDS) / 20) + amounts @ shapes + rng.normal(0, 1e-3, (rows, BANDS))
    return X.astype(np.float32), groups % 4, groups


def preprocessing():
    X = simulated(50_000)[0]
    for recipe, peer in PEER_STEPS.items():
        pipelines = Pipeline(recipe_steps(recipe, Axis.numbered(BANDS))), make_pipeline(*peer())
        ours, theirs = (best_time(partial(steps.fit(X[:1000]).transform, X)) for steps in pipelines)
        compare(f"`{recipe}` on 50,000 simulated spectra", ours, theirs, "chemotools", 2)


def searched_svm(X, y, groups):
    grid = {"svc__C": [1, 30, 1000], "svc__gamma": np.array([0.1, 1, 10]) / X.shape[1]}
    model = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    return (
        GridSearchCV(model, grid, scoring="balanced_accuracy", cv=grouped_folds(y, groups, 5))
        .fit(X, y)
        .predict
    )


def searched_pls(X, y, groups):
    """One 30-component fit per fold serves every smaller model, which is the quickest way with scikit-learn."""
    targets, right = np.eye(y.max() + 1)[y], np.zeros(30)
    for train, test in grouped_folds(y, groups, 5):
        pls = PLSRegression(30, scale=False).fit(X[train], targets[train])
        steps = pls.transform(X[test]).T[:, :, None] * pls.y_loadings_.T[:, None]
        predicted = (steps.cumsum(axis=0) + targets[train].mean(axis=0)).argmax(axis=2)
        right += (predicted == y[test]) @ (1 / np.bincount(y)[y[test]])
    pls = PLSRegression(right.argmax() + 1, scale=False).fit(X, targets)
    return lambda spectra: pls.predict(spectra).argmax(axis=1)


@threadpool_limits.wrap(limits=1)
def on_real_tables(fit):
    """Seconds on one thread and mean balanced accuracy, with each table's first fold held out."""
    seconds, accuracies = 0, []
    for path in sorted((DATA / "tables").glob("*.csv")):
        table = pd.read_csv(path)
        X, y, held = (
            table.iloc[:, 3:].to_numpy(),
            pd.factorize(table["label"])[0],
            (table["fold"] == 0).to_numpy(),
        )
        training, fitted = (X[~held], y[~held], table["sample"].to_numpy()[~held]), []
        seconds += best_time(lambda: fitted.append(fit(*training)), repeats=1)  # noqa: B023
        accuracies.append(balanced_accuracy_score(y[held], fitted[0](X[held])))
    return seconds, np.mean(accuracies)


def tuned_classifiers():
    if not DATA.is_dir():
        print(f"The public tables are not in {DATA}; set BANDWISE_DATA to compare the classifiers.")
        return
    for name, model, peer in (("pls-da", PLSDA(), searched_pls), ("svm", SVM(), searched_svm)):
        ours, accuracy = on_real_tables(lambda *data, model=model: model.fit(*data).predict)
        theirs, peer_accuracy = on_real_tables(peer)
        compare(f"Tune and fit `{name}` on the real tables", ours, theirs, "scikit-learn's search", 2)
        figure = f"{accuracy:.3f}, scikit-learn's search {peer_accuracy:.3f}"
        show(f"Balanced accuracy of `{name}`, raw spectra", figure, "no lower", accuracy >= peer_accuracy)


def growth():
    small, large = simulated(5000), simulated(50_000)
    peer = best_time(lambda: LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(*large[:2]))
    compare(
        "Fit `lda` on 50,000 simulated spectra", best_time(lambda: LDA().fit(*large)), peer, "scikit-learn", 2
    )
    jobs = {type(model).__name__: model.fit for model in (LDA(), PLSDA(), SVM(), Forest(), Novelty())}
    jobs["find_replicates"] = lambda X, *_: find_replicates(Spectra(X, Axis.numbered(BANDS)), None)
    for name, job in jobs.items():
        tracemalloc.start()
        times = [best_time(partial(job, *data), repeats=1) for data in (small, large)]
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        show(
            f"{name}, 5,000 and 50,000 simulated spectra",
            f"{times[0]:.2f} s and {times[1]:.2f} s, {peak:.0f} MB of arrays",
        )


if __name__ == "__main__":
    preprocessing()
    tuned_classifiers()
    growth()

"""The regressors `auto` and `pls` beside PLS searches on the real tables, and growth on simulated spectra.

Everything uses one thread, and times are CPU seconds.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from harness import DATA, compare, run_python, show
from ikpls.numpy import PLS as FastPLS
from peers import RECIPES, prepare
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from threadpoolctl import threadpool_limits

from bandwise.regressors import PLS, Auto

MOST_COMPONENTS = 30


def timed(job, repeats=1):
    """The least CPU time of a few runs, and the last one's result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def scikit_learn_search(X, y, groups):
    """Six recipes, 1 to 30 components, five grouped folds. Returns the winner's `predict`."""
    grid = {"n_components": range(1, MOST_COMPONENTS + 1)}
    searches = {
        recipe: GridSearchCV(
            PLSRegression(scale=False), grid, scoring="neg_mean_squared_error", cv=GroupKFold(5)
        ).fit(prepare(X, *recipe), y, groups=groups)
        for recipe in RECIPES
    }
    best = max(RECIPES, key=lambda recipe: searches[recipe].best_score_)
    return lambda new: searches[best].predict(prepare(new, *best))


def ikpls_search(X, y, groups):
    """One recipe, as `pls` has. A fit for each fold gives every number of components."""
    errors, model = np.zeros(MOST_COMPONENTS), FastPLS(scale_X=False, scale_Y=False)
    for train, test in GroupKFold(5).split(X, y, groups):
        model.fit(X[train], y[train], MOST_COMPONENTS)
        errors += ((model.predict(X[test])[:, :, 0] - y[test]) ** 2).sum(axis=1)
    return model.fit(X, y, int(errors.argmin()) + 1)


def one_table(path):
    """Hold out the table's first fold."""
    table = pd.read_csv(path)
    X, y = table.iloc[:, 3:].to_numpy(np.float32), table["value"].to_numpy()
    held = (table["fold"] == 0).to_numpy()
    training = X[~held], y[~held], table["sample"].to_numpy()[~held]
    ours, model = timed(lambda: Auto().fit(*training))
    peer, peer_predict = timed(lambda: scikit_learn_search(*training))
    compare(f"Fit `auto`, {path.stem}", ours, peer, "scikit-learn's PLS search", 3)
    errors = [np.linalg.norm(predict(X[held]) - y[held]) for predict in (model.predict, peer_predict)]
    return {
        "auto": ours,
        "scikit-learn": peer,
        "pls": timed(lambda: PLS().fit(*training), 3)[0],
        "ikpls": timed(lambda: ikpls_search(*training), 3)[0],
        "error ratio": errors[0] / errors[1],
    }


def fit_simulated(rows):
    """A curved function of three of 30 overlapping peaks on 224 bands, under scatter and noise."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, 224) - np.linspace(0, 1, 30)[:, None]) / 0.04) ** 2))
    amounts = rng.normal(size=(rows, 30))
    X = (0.5 + 0.02 * amounts @ peaks) * rng.normal(1, 0.05, (rows, 1)) + rng.normal(0, 0.002, (rows, 224))
    y = amounts[:, 5] + 0.3 * amounts[:, 12] * amounts[:, 20] + rng.normal(0, 0.1, rows)
    return timed(lambda: Auto().fit(X.astype(np.float32), y))[0]


@threadpool_limits.wrap(limits=1)
def main():
    warnings.simplefilter("ignore")  # both peers say so where small tables run out of components
    if paths := sorted((DATA / "quantities").glob("*.csv")):
        results = pd.DataFrame(map(one_table, paths))
        total, ratios = results.sum(), results["error ratio"]
        compare(
            "Fit `auto`, all tables", total["auto"], total["scikit-learn"], "scikit-learn's PLS search", 3
        )
        compare("Fit `pls`, all tables", total["pls"], total["ikpls"], "the search on ikpls", 1)
        figure = f"median {ratios.median():.2f}, {ratios.min():.2f} to {ratios.max():.2f}"
        show("RMSE of `auto` over that of the PLS search, first folds", figure)
    small, large = fit_simulated(5_000), fit_simulated(50_000)
    figure = f"{small:.3g} s to {large:.3g} s, {large / small:.2g}x"
    show("Fit, 5,000 to 50,000 simulated spectra of 224 bands", figure, "at most 10x", large <= 10 * small)
    _, memory = run_python(__file__, 50_000)
    show("Memory, 50,000 simulated spectra", f"{memory:.0f} MB", "under 1 GB", memory < 1000)


if __name__ == "__main__":
    fit_simulated(int(sys.argv[1])) if sys.argv[1:] else main()

"""Every registered transform, selector and spectral classifier behaves as a scikit-learn estimator and saves."""

import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from bandwise.data import Axis
from bandwise.networks import NETWORKS
from bandwise.preprocess import STEPS, recipe_steps
from bandwise.selection import SELECTORS, FewBand
from bandwise.validation import splits
from bandwise.validation.fitting import fit_grouped
from bandwise.workflows.fitting import estimators
from bandwise.workflows.fitting.settings import build

MODELS = {**estimators.MODELS, "few-band": FewBand}
AXIS = Axis(1000 + 5 * np.arange(24), "nm")
ARGUMENTS = {"crop": ":1010-1100", "bin": ":2", "resample": ":10"}
NAMES = (
    [("step", name) for name in STEPS]
    + [("selector", name) for name in SELECTORS]
    + [("model", name) for name in MODELS]
)


def make(kind, name):
    if kind == "step":
        return recipe_steps(name + ARGUMENTS.get(name, ""), AXIS)[0][1]
    if kind == "selector":
        return build(
            SELECTORS[name],
            {},
            bands=3,
            axis=AXIS,
            random_state=0,
            epochs=2,
            networks=2,
            search_at=6,
            stop_at=4,
        )
    return build(
        MODELS[name], {"epochs": 2, "width": 0.05} if name in NETWORKS else {}, random_state=0, device="cpu"
    )


@pytest.fixture(scope="module")
def data(make_table):
    table = make_table(samples=8, scans=2, bands=24)
    return table.iloc[:, 2:].to_numpy(np.float32), table["label"].to_numpy(str), table["sample"].to_numpy(str)


@pytest.mark.parametrize(("kind", "name"), NAMES)
def test_it_searches_clones_keeps_groups_and_saves(kind, name, data, run_graph, monkeypatch):
    X, y, groups = data
    estimator = make(kind, name)
    assert not [attribute for attribute in vars(estimator) if attribute.endswith("_")]
    steps = [("it", estimator)] + ([] if kind == "model" else [("last", RidgeClassifier())])
    search = GridSearchCV(Pipeline(steps), {}, cv=2, refit=False, error_score="raise").fit(X, y)
    assert np.isfinite(search.best_score_)

    inner, original = [], splits.grouped_folds

    def spy(y, groups, *arguments, **named):
        inner.append(groups)
        return original(y, groups, *arguments, **named)

    for module in list(sys.modules.values()):
        if module.__name__.startswith("bandwise") and vars(module).get("grouped_folds") is original:
            monkeypatch.setattr(module, "grouped_folds", spy)
    before = X.copy()
    fitted = fit_grouped(clone(Pipeline(steps)), X, y, groups)[0]
    np.testing.assert_array_equal(X, before)
    # Every sample has two scans, so a split that got the groups sees pairs.
    assert all(seen is not None and np.unique(seen, return_counts=True)[1].min() == 2 for seen in inner)

    expected = fitted.predict_proba(X) if kind == "model" else fitted.transform(X)
    np.testing.assert_allclose(run_graph(fitted, X), expected, atol=1e-3)
    if kind == "model":
        assert list(fitted.classes_) == ["a", "b", "c"]
        np.testing.assert_allclose(expected.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["auto", "lda", "pls-da", "svm", "ga-svm"])
def test_tuning_is_not_fooled_by_replicates(name, make_table):
    table = make_table(classes=("a", "b"), samples=6, scans=5, contrast=0)
    X, y = table.iloc[:, 2:].to_numpy(np.float32), table["label"]

    def best(groups):
        return max(one.balanced_accuracy for one in MODELS[name]().fit(X, y, groups=groups).candidates_)

    assert best(table["sample"]) + 0.1 < best(None)

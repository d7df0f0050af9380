"""Every registered transform, selector and spectral classifier behaves as a scikit-learn estimator and saves."""

import inspect
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

from bandwise.classifiers import CLASSIFIERS
from bandwise.data import Axis, InputError
from bandwise.networks import NETWORKS
from bandwise.preprocess import STEPS, recipe_steps
from bandwise.ridge.paths import group_blocks
from bandwise.selection import SELECTORS, FewBand
from bandwise.training.settings import build
from bandwise.validation import splits
from bandwise.validation.fitting import fit_grouped

MODELS = {**CLASSIFIERS, **NETWORKS, "few-band": FewBand}
AXIS = Axis(1000 + 5 * np.arange(24), "nm")
ARGUMENTS = {"crop": ":1010-1100", "bin": ":2", "resample": ":10"}
NEVER_SPLIT = {"forest", "information-gain", "adaboost", "mrmr", "chi-square", "anova", "relieff", *NETWORKS}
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


def watch(function, monkeypatch):
    """The list of the `groups` that any module gives this function from now on."""
    calls = []

    def spy(*arguments, **named):
        calls.append(inspect.signature(function).bind(*arguments, **named).arguments["groups"])
        return function(*arguments, **named)

    for module in list(sys.modules.values()):
        if module.__name__.startswith("bandwise") and vars(module).get(function.__name__) is function:
            monkeypatch.setattr(module, function.__name__, spy)
    return calls


@pytest.fixture(scope="module")
def data(make_table):
    table = make_table(samples=8, scans=2, bands=24)
    return table.iloc[:, 2:].to_numpy(np.float32), table["label"].to_numpy(str), table["sample"].to_numpy(str)


@pytest.mark.parametrize(("kind", "name"), NAMES)
def test_it_searches_clones_keeps_groups_and_saves(kind, name, data, run_graph, monkeypatch):
    X, y, groups = data
    estimator = make(kind, name)
    assert not [attribute for attribute in vars(estimator) if attribute.endswith("_")]
    steps = [("it", estimator)]
    pipeline = Pipeline([*steps, *([] if kind == "model" else [("last", RidgeClassifier())])])
    seeded = "random_state" in estimator.get_params()
    grid = {"it__random_state": [1, 2]} if seeded else {"last__alpha": [1e-3, 1e3]}
    search = GridSearchCV(pipeline, grid, cv=2, refit=False, error_score="raise").fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).sum() == 2

    folds, blocks = watch(splits.grouped_folds, monkeypatch), watch(group_blocks, monkeypatch)
    before = X.copy()
    fitted = fit_grouped(clone(pipeline), X, y, groups)[0]
    np.testing.assert_array_equal(X, before)
    assert bool(folds or blocks) == (kind != "step" and name not in NEVER_SPLIT)
    # Every sample has two scans, so a split that got the groups sees pairs.
    for seen in folds + blocks:
        assert seen is not None and set(np.unique(seen, return_counts=True)[1]) == {2}

    expected = fitted.predict_proba(X) if kind == "model" else fitted.transform(X)
    np.testing.assert_allclose(run_graph(fitted, X), expected, atol=1e-3)
    if kind == "model":
        assert list(fitted.classes_) == ["a", "b", "c"]
        np.testing.assert_allclose(expected.sum(axis=1), 1, atol=1e-5)


# scikit-learn's tables have 1 to 10 columns and no axis. The other settings only save time.
FOR_SMALL_TABLES = {
    "axis": None,
    "low": 1,
    "trees": 5,
    "generations": 1,
    "population": 4,
    "cost": 10.0,
    "gamma": 1.0,
}
TOO_FEW_BANDS = dict.fromkeys(
    [
        "check_estimators_overwrite_params",
        "check_estimators_fit_returns_self",
        "check_readonly_memmap_input",
        "check_fit2d_1feature",
        "check_fit_idempotent",
        "check_fit_check_is_fitted",
        "check_n_features_in",
    ],
    "its table has one or two bands, and the shortest window is three",
)
ROUNDS_BY_PLACE = {
    "check_methods_sample_order_invariance": "float32 products differ in the last bit with a row's place"
}
EXPECTED_FAILURES = {
    **dict.fromkeys(["smooth", "d1", "d2"], TOO_FEW_BANDS),
    "detrend": {"check_methods_subset_invariance": "a parabola leaves only rounding of its three bands"},
}


@pytest.mark.parametrize(("kind", "name"), NAMES)
def test_it_passes_the_checks_of_scikit_learn(kind, name):
    estimator, expected = make(kind, name), EXPECTED_FAILURES.get(name, {})
    estimator.set_params(**{key: value for key, value in FOR_SMALL_TABLES.items() if key in vars(estimator)})
    if kind == "selector":
        estimator.set_params(bands=1)
    if name in NETWORKS:
        estimator.set_params(
            width=0.1, depth=2, epochs=None, max_steps=20, optimiser="adam", learning_rate=0.03
        )
    if name == "cnn-msra":
        estimator.set_params(width=0.3, max_steps=40)  # it is slower to learn the blobs
    rounding = ROUNDS_BY_PLACE if name in NETWORKS else {}
    results = check_estimator(estimator, expected_failed_checks=expected | rounding, on_skip=None)
    failed = {result["check_name"] for result in results if result["status"] == "xfail"}
    assert failed - set(rounding) == set(expected)


@pytest.mark.parametrize(("kind", "name"), NAMES)
def test_a_number_given_as_text_or_a_count_as_a_float_is_refused_at_fit(kind, name, data):
    X, y, _ = data
    for key, value in make(kind, name).get_params(deep=False).items():
        # A network takes any seed that NumPy does.
        if type(value) in (int, float) and not (key == "random_state" and name in NETWORKS):
            wrong = float(value) if type(value) is int else str(value)
            with pytest.raises(InputError, match=f"{key}={wrong!r}"):
                make(kind, name).set_params(**{key: wrong}).fit(X, y)


@pytest.mark.parametrize("name", ["auto", "lda", "pls-da", "svm", "ga-svm"])
def test_tuning_is_not_fooled_by_replicates(name, make_table):
    table = make_table(classes=("a", "b"), samples=6, scans=5, contrast=0)
    X, y = table.iloc[:, 2:].to_numpy(np.float32), table["label"]

    def best(groups):
        return max(one.balanced_accuracy for one in MODELS[name]().fit(X, y, groups=groups).candidates_)

    assert best(table["sample"]) + 0.1 < best(None)

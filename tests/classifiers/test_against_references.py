import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from bandwise.classifiers import GASVM, LDA, PLSDA, SVM, Forest, lda, pls_da, svm
from bandwise.classifiers.components import principal_axes
from bandwise.classifiers.svm import KernelMachine
from bandwise.classifiers.tuning import balanced_rows, judge
from bandwise.data import collect_notes


def data(rows, bands, classes=3, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(rows) % classes
    mixing = rng.normal(size=(bands, bands)) / bands**0.5
    return (rng.normal(size=(rows, bands)) @ mixing + 0.2 * rng.normal(size=(classes, bands))[y] + 5), y


def assert_same_up_to_temperature(model, X, reference_scores):
    ours = (X - model.centre_) @ model.weights_ + model.bias_
    theirs = reference_scores - reference_scores.mean(axis=1, keepdims=True)
    assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=5e-3)


@pytest.mark.parametrize("bands", [10, 150])
def test_lda_matches_scikit_learn(bands):
    X, y = data(150, bands)
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2).fit(X[:90], y[:90])
    assert_same_up_to_temperature(LDA(0.2).fit(X[:90], y[:90]), X, reference.decision_function(X))


@pytest.mark.parametrize("bands", [10, 150])
def test_pls_da_matches_scikit_learn(bands):
    X, y = data(150, bands)
    pls = PLSRegression(3, scale=False, tol=1e-14, max_iter=5000).fit(X[:90], np.eye(3)[y[:90]])
    reference = LinearDiscriminantAnalysis(solver="lsqr").fit(pls.transform(X[:90]), y[:90])
    assert_same_up_to_temperature(
        PLSDA(3).fit(X[:90], y[:90]), X, reference.decision_function(pls.transform(X))
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_class_scores_are_the_worst_of_scikit_learns_pairwise_margins(classes):
    X, y = data(81, 5, classes)
    reference = SVC(C=3, gamma=0.3, class_weight="balanced", decision_function_shape="ovo").fit(X, y)
    margins = np.full((len(X), classes, classes), np.inf)
    first, second = np.triu_indices(classes, 1)
    margins[:, first, second] = reference.decision_function(X).reshape(len(X), -1) * (
        -1 if classes == 2 else 1
    )
    margins[:, second, first] = -margins[:, first, second]
    kernel = rbf_kernel(X, gamma=0.3)
    machine = KernelMachine.fit(kernel, y, 3)
    assert_allclose(machine.scores(kernel[:, machine.support]), margins.min(axis=2), atol=5e-3)


def test_svm_learns_rings_and_keeps_given_settings():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.hypot(*X.T) > 1.2
    assert (SVM().fit(X[:200], y[:200]).predict(X[200:]) == y[200:]).mean() > 0.93
    model = SVM(cost=7.0, gamma=0.3, protocol="paper").fit(X[:200], y[:200])
    assert [candidate.name for candidate in model.candidates_] == ["standardised, gamma 0.3, C 7"]


def test_the_genetic_search_finds_the_components_that_matter():
    rng = np.random.default_rng(0)
    hidden = np.linalg.qr(rng.normal(size=(150, 12)))[0]
    X = hidden * np.geomspace(1, 0.01, 12) @ np.linalg.qr(rng.normal(size=(200, 12)))[0].T
    model = GASVM(components=12).fit(X, np.hypot(hidden[:, 6], hidden[:, 9]) > 0.095)
    assert {6, 9} <= set(model.components_)
    assert len(model.components_) <= 5


def test_the_papers_forest_is_scikit_learns(run_graph):
    X, y = data(120, 8, classes=2)
    expected = RandomForestClassifier(random_state=3).fit(X[:60], y[:60]).predict_proba(X)
    model = Forest(protocol="paper", random_state=3).fit(X[:60], y[:60])
    assert_allclose(model.predict_proba(X), expected)
    assert_allclose(run_graph(model, X), expected, atol=1e-6)


def test_saved_trees_split_between_neighbouring_floats(run_graph):
    X = (1024 + np.arange(40, dtype=np.float32) * np.spacing(np.float32(1024)))[:, None]
    model = Forest(trees=10).fit(X, np.arange(40) % 2)
    assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-6)


def test_large_tables_are_thinned_without_losing_a_rare_class(monkeypatch):
    for module, limit in (
        (lda, "MOST_JUDGED_ROWS"),
        (pls_da, "MOST_TUNING_ROWS"),
        (pls_da, "MOST_ROWS"),
        (svm, "MOST_TUNING_ROWS"),
        (svm, "MOST_ROWS"),
    ):
        monkeypatch.setattr(module, limit, 100)
    y = np.repeat([0, 1, 2], [1500, 1500, 5])
    X = np.random.default_rng(0).normal(size=(len(y), 6)) + 10 * np.eye(6)[y]
    with collect_notes() as notes:
        for model in (LDA(), PLSDA(), SVM()):
            assert (model.fit(X, y, np.arange(len(y)) // 2).predict(X) == y).mean() > 0.999
    assert "learns from 100 spectra" in notes[0]


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_principal_axes_match_scikit_learn(shape):
    X = np.random.default_rng(0).normal(size=shape)
    axes, variances = principal_axes(X - X.mean(axis=0), 5)
    reference = PCA(5).fit(X)
    assert_allclose(np.abs(reference.components_ @ axes), np.eye(5), atol=1e-8)
    assert_allclose(variances, reference.explained_variance_ * (1 - 1 / len(X)))


@given(st.floats(1e-4, 1e4), st.integers(2, 6))
def test_temperature_scaling_recovers_the_true_one(factor, classes):
    rng = np.random.default_rng(classes)
    logits = 2 * rng.normal(size=(4000, classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert judge(logits / factor, y).temperature == pytest.approx(1 / factor, rel=0.1)


def test_a_few_perfect_scores_give_no_certainty_and_useless_ones_even_odds():
    y = np.arange(8) % 2
    scores = 50.0 * np.eye(2)[y]
    assert softmax(scores[0] / judge(scores, y).temperature)[0] == pytest.approx(0.9, abs=0.01)
    assert 0.5 < softmax(scores[0] / judge(scores, 1 - y).temperature)[0] < 0.51


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(12, 150))
def test_thinning_takes_from_the_largest_classes_only(counts, most):
    y = np.repeat(np.arange(len(counts)), counts)
    rows = balanced_rows(y, most, 0)
    kept = np.bincount(y[rows])
    assert len(set(rows)) == len(rows)
    assert min(most, len(y)) - len(counts) < len(rows) <= most
    assert np.array_equal(kept, np.minimum(counts, kept.max()))

import numpy as np
import pytest
from scipy.stats import chisquare
from sklearn.feature_selection import f_classif
from sklearn.metrics import mutual_info_score
from skrebate import ReliefF as ReferenceReliefF

from bandwise.selection import ANOVA, MRMR, SELECTORS, ChiSquare, InformationGain, ReliefF


def problem(classes):
    rng = np.random.default_rng(0)
    y, X = np.arange(120) % classes, rng.normal(size=(120, 12))
    X[:, 2] += 2.5 * (y == 0)
    X[:, 7] -= 2 * (y == 1)
    return X.astype(np.float32), y


@pytest.mark.parametrize("name", [name for name in SELECTORS if name not in ("exact", "mlpw-sr")])
def test_planted_bands_are_found_among_negative_values(name):
    assert list(SELECTORS[name](2).fit(*problem(3)).bands_) == [2, 7]


def test_anova_equals_scikit_learns():
    X, y = problem(3)
    np.testing.assert_allclose(ANOVA().fit(X, y).scores_, f_classif(X.astype(float), y)[0], rtol=1e-4)


def test_chi_square_equals_scipys_on_scaled_bands():
    X, y = problem(3)
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    expected = chisquare([scaled[y == label].sum(axis=0, dtype=float) for label in range(3)]).statistic
    np.testing.assert_allclose(ChiSquare().fit(X, y).scores_, expected, rtol=1e-3)


def test_information_gain_is_the_mutual_information_of_deciles():
    X, y = problem(3)
    expected = [mutual_info_score(y, column.argsort().argsort() // 12) for column in X.T]
    np.testing.assert_allclose(InformationGain().fit(X, y).scores_, expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_relieff_agrees_with_skrebate(classes):
    X, y = problem(classes)
    expected = ReferenceReliefF(n_neighbors=10).fit(X.astype(float), y).feature_importances_
    np.testing.assert_allclose(ReliefF().fit(X, y).scores_, expected, atol=1e-5)


def test_mrmr_follows_its_definition_and_skips_a_near_copy():
    X, y = problem(3)
    X[:, 3] = X[:, 2] + 0.2 * X[:, 3]
    relevance, likeness, expected = f_classif(X, y)[0], np.abs(np.corrcoef(X.T)).clip(120**-0.5), []
    for _ in range(5):
        merit = relevance / (likeness[expected].mean(axis=0) if expected else 1)
        expected.append(max(set(range(12)) - set(expected), key=merit.__getitem__))
    assert list(MRMR(5).fit(X, y).bands_) == sorted(expected)
    assert list(ANOVA(2).fit(X, y).bands_) == [2, 3]
    assert 7 in MRMR(2).fit(X, y).bands_

"""What a competent user would write with NumPy and scikit-learn. Each search returns its winner's `predict`."""

import numpy as np
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

RECIPES = [(snv, derivative) for snv in (False, True) for derivative in (0, 1, 2)]
COSTS, GAMMAS = [1, 100, 10_000], [0.01, 0.1, 1]  # gamma is divided by the number of bands
SHRINKAGES = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.5]


def prepare(X, snv, derivative):
    if snv:
        X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return savgol_filter(X, 15, 2, deriv=derivative) if derivative else X


def balanced_accuracy(truth, predicted):
    return np.mean([np.mean(predicted[truth == label] == label) for label in np.unique(truth)])


def svm_search(X, y, groups):
    """Six recipes, 3 × 3 values of C and gamma, five grouped folds. Each kernel is computed once."""
    folds, scores = list(StratifiedGroupKFold(5).split(X, y, groups)), {}
    for recipe in RECIPES:
        distances = euclidean_distances(StandardScaler().fit_transform(prepare(X, *recipe)), squared=True)
        for gamma in np.divide(GAMMAS, X.shape[1]):
            kernel = np.exp(-gamma * distances, dtype=np.float64)
            blocks = [(kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]) for train, test in folds]
            for cost in COSTS:
                svm, predicted = SVC(C=cost, kernel="precomputed", class_weight="balanced"), y.copy()
                for (train, test), (known, new) in zip(folds, blocks, strict=True):
                    predicted[test] = svm.fit(known, y[train]).predict(new)
                scores[recipe, gamma, cost] = balanced_accuracy(y, predicted)
    recipe, gamma, cost = max(scores, key=scores.get)
    model = make_pipeline(StandardScaler(), SVC(C=cost, gamma=gamma, class_weight="balanced"))
    model.fit(prepare(X, *recipe), y)
    return lambda new: model.predict(prepare(new, *recipe))


def shrunk_discriminants(X, y):
    """A `predict` for each shrinkage of the within-class covariance, from one decomposition."""
    classes, codes = np.unique(y, return_inverse=True)
    centre = X.mean(axis=0)
    means = np.array([X[codes == code].mean(axis=0) for code in range(len(classes))]) - centre
    _, sizes, axes = np.linalg.svd(X - centre - means[codes], full_matrices=False)
    variances = sizes**2 / len(X)

    def predictor(shrinkage):
        floor = shrinkage * variances.sum() / X.shape[1]
        weights = (
            means / floor + means @ axes.T * (1 / ((1 - shrinkage) * variances + floor) - 1 / floor) @ axes
        )
        return lambda new: classes[
            ((new - centre) @ weights.T - np.vecdot(means, weights) / 2).argmax(axis=1)
        ]

    return [predictor(shrinkage) for shrinkage in SHRINKAGES]


def lda_search(X, y, groups):
    """Six recipes, eight shrinkages, five grouped folds."""
    folds, scores = list(StratifiedGroupKFold(5).split(X, y, groups)), {}
    for recipe in RECIPES:
        prepared, predicted = prepare(X.astype(np.float64), *recipe), np.tile(y, (len(SHRINKAGES), 1))
        for train, test in folds:
            predicted[:, test] = [
                one(prepared[test]) for one in shrunk_discriminants(prepared[train], y[train])
            ]
        scores |= {(recipe, place): balanced_accuracy(y, row) for place, row in enumerate(predicted)}
    recipe, place = max(scores, key=scores.get)
    predict = shrunk_discriminants(prepare(X.astype(np.float64), *recipe), y)[place]
    return lambda new: predict(prepare(new, *recipe))


def wilks_lambda(X, y):
    """A function from subsets of the bands, (subsets, size), to the logarithm of each one's lambda."""
    X = StandardScaler().fit_transform(X.astype(np.float64))
    within = sum(np.cov(X[y == label].T, ddof=0) * np.mean(y == label) for label in np.unique(y))
    matrices = np.array([within, X.T @ X / len(X)]) + 1e-9 * np.eye(X.shape[1])

    def of(subsets):
        own, total = np.linalg.slogdet(matrices[:, subsets[:, :, None], subsets[:, None, :]])[1]
        return own - total

    return of


def stepwise_bands(X, y, count=4):
    """Forward selection by Wilks' lambda, then swaps for as long as one helps."""
    criterion = wilks_lambda(X, y)

    def with_best_addition(bands):
        subsets = np.array([[*bands, band] for band in range(X.shape[1]) if band not in bands])
        return subsets[criterion(subsets).argmin()].tolist()

    chosen, seen = [], []
    while len(chosen) < count:
        chosen = with_best_addition(chosen)
    while set(chosen) not in seen:
        seen.append(set(chosen))
        for _ in range(count):
            chosen = with_best_addition(chosen[1:])
    return chosen


def stepwise_search(X, y, groups):
    """Four stepwise bands, whitened, under an SVM whose C and gamma are searched on grouped folds."""
    bands = stepwise_bands(X, y)
    search = GridSearchCV(
        make_pipeline(PCA(whiten=True, svd_solver="full"), SVC(class_weight="balanced")),
        {"svc__C": COSTS, "svc__gamma": np.divide(GAMMAS, len(bands))},
        scoring="balanced_accuracy",
        cv=StratifiedGroupKFold(5),
    ).fit(X[:, bands].astype(np.float64), y, groups=groups)
    return lambda new: search.predict(new[:, bands])

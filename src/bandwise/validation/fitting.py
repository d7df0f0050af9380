"""Fitting that hands groups on."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bandwise.data import Array


def fit_grouped(estimator: Any, X: Array, y: Array, groups: Array | None) -> Any:
    """Fit an estimator or pipeline, giving `groups` to every step that splits its data."""
    if isinstance(estimator, Pipeline):
        takers = [name for name, step in estimator.steps if has_fit_parameter(step, "groups")]
        return estimator.fit(X, y, **{f"{name}__groups": groups for name in takers})
    return (
        estimator.fit(X, y, groups=groups) if has_fit_parameter(estimator, "groups") else estimator.fit(X, y)
    )

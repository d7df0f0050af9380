"""The default classifier: an ensemble over preprocessing recipes, weighted by grouped validation."""

from bandwise.classifiers.auto.estimator import Auto

__all__ = ["Auto"]

"""Classifiers of single spectra. Each tunes itself, and treats all classes as equally likely."""

from collections.abc import Callable

from bandwise.classifiers.auto import Auto
from bandwise.classifiers.base import Classifier
from bandwise.classifiers.forest import Forest
from bandwise.classifiers.lda import LDA
from bandwise.classifiers.pls_da import PLSDA
from bandwise.classifiers.svm import GASVM, SVM

CLASSIFIERS: dict[str, Callable[..., Classifier]] = {
    "auto": Auto,
    "lda": LDA,
    "pls-da": PLSDA,
    "svm": SVM,
    "ga-svm": GASVM,
    "forest": Forest,
}

__all__ = ["CLASSIFIERS", "GASVM", "LDA", "PLSDA", "SVM", "Auto", "Classifier", "Forest"]

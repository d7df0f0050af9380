"""How unlike the training data a spectrum is. Above 1, a model says `unknown`."""

from bandwise.classifiers.novelty.dd_simca import DDSIMCA
from bandwise.classifiers.novelty.estimator import Novelty, SoleClass, unseen_catch

ONE_CLASS_MODELS = {"auto": Novelty, "dd-simca": DDSIMCA}

__all__ = ["DDSIMCA", "ONE_CLASS_MODELS", "Novelty", "SoleClass", "unseen_catch"]

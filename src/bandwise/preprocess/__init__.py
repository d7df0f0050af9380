"""Spectral transforms in float32, and the recipes that name them."""

from bandwise.preprocess.bands import Bin, Crop, Resample
from bandwise.preprocess.base import Transform
from bandwise.preprocess.filters import Detrend, SavitzkyGolay
from bandwise.preprocess.normalise import EMSC, MSC, SNV, Absorbance, CentringPower, MinMax, Pareto
from bandwise.preprocess.recipes import STEPS, leading_crop, recipe_steps

__all__ = [
    "EMSC",
    "MSC",
    "SNV",
    "STEPS",
    "Absorbance",
    "Bin",
    "CentringPower",
    "Crop",
    "Detrend",
    "MinMax",
    "Pareto",
    "Resample",
    "SavitzkyGolay",
    "Transform",
    "leading_crop",
    "recipe_steps",
]

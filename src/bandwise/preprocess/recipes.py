"""Recipes such as `crop:1100-1600,snv,d1:21`: steps in order, each with its arguments after colons."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bandwise.data import Axis, Indices, InputError, unknown_name
from bandwise.preprocess.bands import Bin, Crop, Resample
from bandwise.preprocess.base import Transform
from bandwise.preprocess.filters import Detrend, SavitzkyGolay
from bandwise.preprocess.normalise import EMSC, MSC, SNV, Absorbance, CentringPower, MinMax, Pareto

NOTHING = "none"
RANGE = re.compile(r"(\d+\.?\d*)?\s*-\s*(\d+\.?\d*)?\s*(nm|cm-1)?")


@dataclass(frozen=True)
class Step:
    build: Callable[..., Transform]
    usage: str  # each colon is an argument; those in brackets may be left out


STEPS = {
    "snv": Step(SNV, "snv"),
    "minmax": Step(MinMax, "minmax"),
    "power": Step(CentringPower, "power"),
    "pareto": Step(Pareto, "pareto"),
    "msc": Step(MSC, "msc"),
    "emsc": Step(EMSC, "emsc[:ORDER]"),
    "absorbance": Step(Absorbance, "absorbance"),
    "smooth": Step(partial(SavitzkyGolay, 0), "smooth[:WINDOW[:ORDER]]"),
    "d1": Step(partial(SavitzkyGolay, 1), "d1[:WINDOW[:ORDER]]"),
    "d2": Step(partial(SavitzkyGolay, 2), "d2[:WINDOW[:ORDER]]"),
    "detrend": Step(Detrend, "detrend[:ORDER]"),
    "crop": Step(Crop, "crop:FROM-TO"),
    "bin": Step(Bin, "bin:WIDTH"),
    "resample": Step(Resample, "resample:BANDS"),
}


def recipe_steps(text: str, axis: Axis) -> list[tuple[str, Transform]]:
    """The unfitted steps of a recipe for spectra on `axis`, named as a Pipeline needs them."""
    steps: dict[str, Transform] = {}
    for word in _words(text):
        name, transform, axis = _step(word, axis)
        steps[f"{name}-{len(steps) + 1}" if name in steps else name] = transform
    return list(steps.items())


def leading_crop(text: str, axis: Axis) -> tuple[Indices, str]:
    """The bands that a recipe's opening crop keeps (all, without one), and the rest of the recipe."""
    bands, words = np.arange(len(axis)), _words(text)
    while words and isinstance(crop := _step(words[0], axis[bands])[1], Crop):
        bands, words = bands[crop.kept(axis[bands])], words[1:]
    return bands, ",".join(words) or NOTHING


def _words(text: str) -> list[str]:
    return [word for word in map(str.strip, text.lower().split(",")) if word not in ("", NOTHING)]


def _step(word: str, axis: Axis) -> tuple[str, Transform, Axis]:
    """One step's name, its transform, and the axis after it."""
    name, *arguments = map(str.strip, word.split(":"))
    if name not in STEPS:
        raise unknown_name("preprocessing step", name, [NOTHING, *STEPS])
    step = STEPS[name]
    try:
        if not step.usage.split("[")[0].count(":") <= len(arguments) <= step.usage.count(":"):
            raise InputError("it has the wrong number of arguments")
        transform = step.build(
            *(parse_range(arguments[0], axis) if name == "crop" else map(_count, arguments))
        )
        if "axis" in transform.get_params():
            transform.set_params(axis=axis)
        if len(axis) < transform.least_bands:
            raise InputError(f"it needs at least {transform.least_bands} bands, and gets {len(axis)}")
        return name, transform, transform.output_axis(axis)
    except InputError as fault:
        raise InputError(
            f"Preprocessing step '{word}': {fault}. Correct it (the form is {step.usage}) or leave it out."
        ) from None


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"'{text}' is not a whole number")
    return int(text)


def parse_range(text: str, axis: Axis) -> list[float]:
    """The ends of `1100-1600`, `1100-`, `-1600` or `1100-1600nm` in the axis's unit, lowest first."""
    found = RANGE.fullmatch(text)
    if not found or not (found[1] or found[2]):
        raise InputError(f"'{text}' is not a range such as 1100-1600")
    ends = Axis(np.array([float(found[1] or "-inf"), float(found[2] or "inf")]), axis.unit)
    if found[3] and axis.unit and found[3] != axis.unit:
        ends = Axis(ends.values.clip(0), "nm" if found[3] == "nm" else "cm-1")
    return sorted(ends.positions_in(axis.unit).tolist())

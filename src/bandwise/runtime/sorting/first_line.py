"""The belt's level where nobody has given it: from the first line, and the brightness that the model knows."""

import numpy as np

from bandwise.data import Floats, InputError, note
from bandwise.imaging.belt import Belt
from bandwise.runtime.model import Model

DARK, BRIGHT = 0.5, 1.5  # times the usual object's brightness, beyond which a pixel can be belt
LEAST_BELT = 0.2  # of the first line
EDGE = 0.25  # of the way from the belt to the usual object: low, so that dark foreign objects are seen


def usual_brightness(model: Model) -> float:
    """The novelty check knows the middle of the training spectra's squared lengths, as a logarithm."""
    return float(np.sqrt(np.exp(model.constants("novelty.")["level_centres"][1]) / len(model.axis)))


def belt_in_line(brightness: Floats, usual: float, bright: bool | None) -> Belt:
    """Refused where the line shows no belt that is plainly darker, or brighter, than the training spectra."""
    sides = {False: brightness[brightness < DARK * usual], True: brightness[brightness > BRIGHT * usual]}
    bright = len(sides[True]) > len(sides[False]) if bright is None else bright
    if len(sides[bright]) <= LEAST_BELT * np.count_nonzero(np.isfinite(brightness)):
        raise InputError(
            "The model does not record the belt's level, and the first line does not show it. Give "
            "--background: a mean reflectance between that of the belt and that of the objects, such as 0.15."
        )
    level = max(float(np.median(sides[bright])), 0)
    belt = Belt(level + EDGE * (usual - level), bright)
    note_found(belt, "the first line")
    return belt


def note_found(belt: Belt, where: str) -> None:
    options = f"--belt {'bright' if belt.bright else 'dark'} --background {belt.level:.3g}"
    note(f"The belt was found in {where}. To have the same level in every run, give {options}.")

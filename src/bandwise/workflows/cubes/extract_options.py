"""The options of `extract`."""

import math
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from bandwise.io.options import TABLE_OPTIONS
from bandwise.workflows.options import Commas, CubeOptions, WorkerOptions

MOST_GROUPS, LARGEST_GROUP = 10_000, 300


def numbers(text: str) -> list[float]:
    """The numbers in '10,20,5' or '25x30'; none where a part is not a number."""
    try:
        found = [float(part) for part in re.split("[,xX×]", text)]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def _shape(form: str) -> AfterValidator:
    def check(text: str | None) -> str | None:
        found = numbers(text or "")
        if text is not None and (len(found) != form.count(",") + 1 or min(found[2:]) <= 0):
            raise ValueError(f"write it as {form} in pixels, with a size above 0")
        return text

    return AfterValidator(check)


def _check_sample(text: str | None) -> str | None:
    found = numbers(text or "")
    whole = len(found) == 2 and all(number >= 1 and number % 1 == 0 for number in found)
    if text is not None and not (whole and found[0] <= MOST_GROUPS and found[1] <= LARGEST_GROUP):
        raise ValueError(
            f"write it as GROUPSxPIXELS, such as 25x30 and at most {MOST_GROUPS}x{LARGEST_GROUP}"
        )
    return text


class ExtractOptions(CubeOptions, WorkerOptions):
    rectangle: Annotated[
        str | None, Commas, _shape("LEFT,TOP,WIDTH,HEIGHT"), "The region, as LEFT,TOP,WIDTH,HEIGHT in pixels."
    ] = None
    circle: Annotated[str | None, Commas, _shape("X,Y,RADIUS"), "The region, as X,Y,RADIUS in pixels."] = None
    sample: Annotated[
        str | None,
        Commas,
        AfterValidator(_check_sample),
        "From each object, draw groups of pixels and give each group's cleaned mean, as in 25x30.",
    ] = None
    seed: Annotated[int, Field(ge=0, lt=2**31), "Seed of --sample."] = 0

    without = TABLE_OPTIONS
    why_without = "is for files of spectra, and extract reads images. Leave it out."

    @property
    def has_shape(self) -> bool:
        return bool(self.rectangle or self.circle)

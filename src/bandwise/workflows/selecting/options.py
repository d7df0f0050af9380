"""The options of `select`: those of `train` that bear on bands, with several band counts."""

import re
from typing import Annotated

from pydantic import AfterValidator

from bandwise.workflows.options import Commas, TrainOptions

ALL = "all"


def _counts(text: str) -> str:
    if not all(re.fullmatch(r"\s*0*[1-9][0-9]{0,8}\s*", part) for part in text.split(",")):
        raise ValueError("give whole numbers of 1 or more, as in 4 or 4,10")
    return text


class SelectOptions(TrainOptions):
    bands: Annotated[
        str, Commas, AfterValidator(_counts), "How many bands to choose; several counts as in 4,10."
    ] = "4"  # type: ignore[assignment]
    method: Annotated[str, "How bands are chosen; the methods are listed below, and 'all' compares them."] = (
        "exact"
    )
    model: Annotated[str, "The classifier that scores the bands, as in train."] = "auto"

    without = ("positive", "sensitivity", "wavelengths", "line_rate", "effort")
    why_without = "is an option of train, not of select. Leave it out."

    @property
    def counts(self) -> list[int]:
        return sorted({int(part) for part in self.bands.split(",")})

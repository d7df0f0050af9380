"""The options of `sort`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bandwise.io.options import ReadOptions
from bandwise.workflows.options import Commas, Options, parse_share


def _shares(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    shares = {}
    for rule in [value] if isinstance(value, str) else value:
        name, _, share = rule.rpartition("=")
        try:
            shares[name.strip()] = parse_share(share)
        except ValueError:
            raise ValueError("write the rule as CLASS=SHARE, such as decayed=5%") from None
    return shares


class SortOptions(Options):
    white: Annotated[Path | None, "The white reference. Default: the one beside the cube."] = None
    dark: Annotated[Path | None, "The dark reference."] = None
    background: Annotated[
        float | None, "Mean reflectance under this level is belt. Default: the model's, or it is found."
    ] = None
    belt: Annotated[
        Literal["dark", "bright"] | None, "With bright, the belt is what lies over --background."
    ] = None
    min_area: Annotated[int, Field(ge=1, le=2**60), "The fewest pixels of an object."] = 9
    max_lines: Annotated[int, Field(ge=1, le=10**7), "A longer object is reported in pieces."] = 2000
    reject: Annotated[
        dict[str, float],
        BeforeValidator(_shares),
        "This share of an object's pixels decides, as in decayed=5%; repeatable.",
    ] = {}  # noqa: RUF012 - pydantic copies defaults
    rate: Annotated[
        float | None, Field(gt=0), "The camera's lines a second. Lines not sorted in time are then dropped."
    ] = None
    buffer: Annotated[
        int | None, Field(ge=1), "The most lines that may wait. Default: a second's worth, up to 128 MB."
    ] = None
    header: Annotated[Path | None, "For standard input: an ENVI header that describes the frames."] = None
    samples: Annotated[int | None, Field(ge=1), "For standard input: pixels in a line."] = None
    bands: Annotated[int | None, Field(ge=1), "For standard input: bands in a frame, as a check."] = None
    wavelengths: Annotated[
        str | None, Commas, "For standard input: the frames' bands, such as 970,1210,1450."
    ] = None
    dtype: Annotated[
        Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"] | None,
        "For standard input: the number type, little-endian.",
    ] = None
    interleave: Annotated[
        Literal["bil", "bip"] | None, "For standard input: a frame goes band by band (bil) or pixel by pixel."
    ] = None
    encoder: Annotated[bool, "For standard input: each frame follows an 8-byte encoder count."] = False

    without = tuple(field.name for field in fields(ReadOptions))

"""The options that commands and Python calls share. Each annotation's text is its help."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bandwise.data import InputError
from bandwise.data.wording import short
from bandwise.io.options import ReadOptions

FLAGS = {"settings": "--set"}


def flag(name: str) -> str:
    return FLAGS.get(name, "--" + name.replace("_", "-"))


def _commas(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _dash(value: Any) -> Any:
    return "-".join(map(str, value)) if isinstance(value, list | tuple) else value


def _rules(value: Any) -> Any:
    return (
        [f"{label}={name}" for label, name in value.items()]
        if isinstance(value, dict)
        else _one_or_many(value)
    )


def _pairs(value: Any) -> Any:
    if not isinstance(value, str | list | tuple):
        return value or {}
    pairs = [text.partition("=") for text in _one_or_many(value)]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("write each setting as KEY=VALUE")
    return {key.strip(): text.strip() for key, _, text in pairs}


Commas = BeforeValidator(_commas)


def parse_share(text: str) -> float:
    """From 0.05 or 5%. Raises ValueError."""
    return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)


def parse_wavelengths(text: str, unit: str) -> list[float]:
    try:
        return [float(part.strip().removesuffix(unit)) for part in text.split(",")]
    except ValueError:
        in_unit = f" in {unit}" if unit else ""
        raise InputError(f"--wavelengths {text}: give numbers{in_unit}, as in 970,1200,1450.") from None


class Options(BaseModel):
    """Checked options. Those of `ReadOptions` are accepted too, and gathered in `reading`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    reading: dict[str, Any] = {}

    # The inherited or reading options that a job does not take, and what it says of one.
    without: ClassVar[tuple[str, ...]] = ()
    why_without: ClassVar[str] = "is not an option of this job. Leave it out."

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        for name in sorted(given.keys() & cls.without):
            raise InputError(f"{flag(name)} {cls.why_without}")
        names = {field.name for field in dataclasses.fields(ReadOptions)} - set(cls.model_fields)
        reading = {name: value for name, value in given.items() if name in names}
        reading = {name: getattr(ReadOptions(**reading), name) for name in reading}
        try:
            return cls(**{"reading": reading, **{name: given[name] for name in given.keys() - names}})
        except ValidationError as error:
            first = error.errors()[0]
            reason = "there is no such option" if first["type"] == "extra_forbidden" else first["msg"]
            reason = reason.removeprefix("Value error, ").replace("Input should", "it should")
            if first["loc"][0] == "sensitivity":
                reason += ", as in 0.98 for 98%"
            shown = (
                str(first["input"])
                if "\n" not in str(first["input"])
                else f"(a {type(first['input']).__name__})"
            )
            raise InputError(f"{flag(str(first['loc'][0]))} {short(shown, 80)}: {reason}.") from None

    def files(self) -> list[Path]:
        """The files that options name."""
        return [value for value in (*dict(self).values(), *self.reading.values()) if isinstance(value, Path)]


class CubeOptions(Options):
    mask: Annotated[Path | None, "For a cube: the mask of classes or regions; 0 is unlabelled."] = None
    white: Annotated[Path | None, "For cubes: the white reference."] = None
    dark: Annotated[Path | None, "For cubes: the dark reference."] = None
    background: Annotated[float | None, "For cubes: mean reflectance under this level is belt."] = None
    belt: Annotated[
        Literal["dark", "bright"] | None,
        "For cubes: whether the belt is darker or brighter than the objects. Default: found.",
    ] = None
    min_area: Annotated[
        int | None, Field(ge=1), "For cubes: the fewest pixels of an object. Default: crumbs are left out."
    ] = None


class InfoOptions(CubeOptions):
    without = ("mask", "background", "belt", "min_area")


class WorkerOptions(Options):
    jobs: Annotated[int, Field(ge=1), "Local processes to work in."] = 1
    cluster: Annotated[str | None, "The address of a Dask scheduler to work on, as tcp://HOST:8786."] = None


class PredictOptions(CubeOptions, WorkerOptions):
    grade: Annotated[str | None, "For cubes: grade each object by its share of this class."] = None
    grade_limits: Annotated[str, Commas, "The shares at which slight, moderate and severe begin."] = (
        "0.02,0.1,0.3"
    )


class SeedOptions(Options):
    seed: Annotated[int, Field(ge=0, lt=2**31), "Seed of every random choice."] = 0


class LabelOptions(CubeOptions, SeedOptions):
    label: Annotated[str | None, "The column of class labels. Default: the only one that could be."] = None
    group: Annotated[
        str | None, "The column that scans of one sample share, or 'none'. Default: replicates are found."
    ] = None
    exact_labels: Annotated[bool, "Keep labels apart that differ only in letter case."] = False


class EvaluateOptions(LabelOptions):
    positive: Annotated[
        str | None, "The class that must be caught. For cubes with masks, adds its detection curve."
    ] = None


class TrainOptions(LabelOptions):
    model: Annotated[str, "The classifier; all are listed below."] = "auto"
    preprocess: Annotated[
        str | None, Commas, "A recipe such as snv,d1. Default: auto chooses; other models get raw spectra."
    ] = None
    settings: Annotated[dict[str, Any], BeforeValidator(_pairs), "A setting of the model; repeatable."] = {}
    level: Annotated[
        Literal["pixel", "object"] | None,
        "For cubes: learn from pixels or from object means. Default: pixels under masks, else objects.",
    ] = None
    folds: Annotated[int, Field(ge=0, le=1000), "Validation folds; 0 skips validation."] = 5
    merge: Annotated[
        list[str], BeforeValidator(_rules), "Join labels into one class, as in 250,500=bad; repeatable."
    ] = []
    positive: Annotated[str | None, "The class that must be caught."] = None
    sensitivity: Annotated[
        float | None, Field(gt=0, le=1), "The share of the positive class to catch, such as 0.98."
    ] = None
    effort: Annotated[Literal["default", "thorough"], "With thorough, auto considers networks too."] = (
        "default"
    )
    protocol: Annotated[Literal["default", "paper"], "With paper, the published training settings."] = (
        "default"
    )
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], "Where networks train."] = "auto"
    bands: Annotated[int | None, Field(ge=1), "Choose this many bands, and compute from them alone."] = None
    method: Annotated[str, "How --bands are chosen."] = "exact"
    search_range: Annotated[
        str | None, BeforeValidator(_dash), "The range that --bands are chosen from, such as 1000-1650."
    ] = None
    spacing: Annotated[
        float,
        Field(ge=0),
        "The least distance between chosen bands, in the axis unit. Default: the filter width.",
    ] = 0.0
    filter_width: Annotated[
        float, Field(ge=0), "Average bands under filters this wide, in the axis unit."
    ] = 0.0
    wavelengths: Annotated[str | None, Commas, "Use only these positions, such as 970,1200,1450."] = None
    line_rate: Annotated[
        float | None, Field(gt=0), "Keep auto to models that sort this many lines a second on this machine."
    ] = None

    def for_training(self, **changes: Any) -> "TrainOptions":
        """Of a job that has further options, those that `train` has."""
        return TrainOptions(**{name: getattr(self, name) for name in TrainOptions.model_fields} | changes)


class FinetuneOptions(TrainOptions):
    without = (
        *("model", "preprocess", "settings", "effort", "protocol", "device", "line_rate"),
        *("bands", "method", "search_range", "spacing", "filter_width", "wavelengths"),
    )
    why_without = "was settled when the network was trained. Leave it out."

"""The options that several jobs share. `keywords` says how to read their annotations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BeforeValidator, Field

from bandwise.io import options as reading
from bandwise.runtime.grading import USUAL_LIMITS


def joined_by(separator: str) -> BeforeValidator:
    """Lets Python give a list where the command takes text."""

    def join(value: Any) -> Any:
        return separator.join(map(str, value)) if isinstance(value, list | tuple) else value

    return BeforeValidator(join)


def _as_list(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={','.join(_as_list(part))}" for name, part in value.items()]
    return [str(one) for one in (value if isinstance(value, list | tuple) else [value])]


Commas = joined_by(",")
Repeatable = BeforeValidator(_as_list)
File = Path | str | None
Output = str | Path | None


class NamingOptions(TypedDict, total=False):
    unit: reading.UnitOption
    signal: reading.SignalOption
    labels: reading.LabelsOption
    pattern: reading.PatternOption
    where: Annotated[
        list[str] | str | Mapping[str, Any],
        Repeatable,
        Field([]),
        "Use only rows or captures that meet a rule, as in farm=A,B or year>=2023; repeatable.",
    ]
    exclude: Annotated[
        list[str] | str | Path | Mapping[str, Any],
        Repeatable,
        Field([]),
        "Leave out those that meet a rule, have a name, or are listed in a CSV; repeatable.",
    ]


class ReadingOptions(NamingOptions, total=False):
    relabel: Annotated[
        File, "A CSV that names rows and gives them new cells, under headings such as new_label."
    ]
    layout: reading.LayoutOption
    sheet: reading.SheetOption
    decimal: reading.DecimalOption


class ReferenceOptions(TypedDict, total=False):
    white: Annotated[File, "For cubes: the white reference. Default: the one beside the cube."]
    dark: Annotated[File, "For cubes: the dark reference."]


class BeltOptions(ReferenceOptions, total=False):
    background: Annotated[
        float | None,
        "For cubes: mean reflectance under this level is belt. Default: the belt is known by its spectrum, or found.",
    ]
    belt: Annotated[
        Literal["dark", "bright"] | None,
        "For cubes: whether the belt is darker or brighter than the objects. Default: found.",
    ]


class AxisOptions(TypedDict, total=False):
    wavelengths: Annotated[
        str | Sequence[float] | None,
        Commas,
        "Each band's position, such as 970,1200,1450, for cubes that have none. "
        "Of other data, train and tune use only these bands.",
    ]


class CubeOptions(BeltOptions, AxisOptions, total=False):
    mask: Annotated[File, "For a cube: the mask of classes or regions; 0 is unlabelled."]
    min_area: Annotated[
        int | None, Field(ge=1), "For cubes: the fewest pixels of an object. Default: crumbs are left out."
    ]


class WorkerOptions(TypedDict, total=False):
    jobs: Annotated[int, Field(1, ge=1), "Local processes to work in."]
    cluster: Annotated[str | None, "The address of a Dask scheduler to work on, as tcp://HOST:8786."]


class SeedOptions(TypedDict, total=False):
    seed: Annotated[int, Field(0, ge=0, lt=2**31), "Seed of every random choice."]


class GroupOptions(TypedDict, total=False):
    group: Annotated[
        str | None, "The column that scans of one sample share, or 'none'. Default: replicates are found."
    ]


class LabelOptions(GroupOptions, total=False):
    label: Annotated[str | None, "The column of class labels. Default: the only one that could be."]
    exact_labels: Annotated[bool, Field(False), "Keep labels apart that differ only in letter case."]


class ValueOptions(TypedDict, total=False):
    value: Annotated[
        str | Sequence[str] | None, Commas, "The columns of measured amounts, such as protein,moisture."
    ]
    censored: Annotated[
        Literal["omit", "half", "zero"] | None,
        "What a value such as <0.5 or n.d. counts as: no value, half its limit, or 0. Default: it is refused.",
    ]


class GradeOptions(TypedDict, total=False):
    grade_limits: Annotated[
        str | Sequence[float],
        Commas,
        Field(USUAL_LIMITS),
        "The shares at which slight, moderate and severe begin.",
    ]


def _as_rules(value: Any) -> Any:
    if isinstance(value, dict):
        return [f"{name}={limit}" for name, limit in value.items()]
    return [value] if isinstance(value, str) else value


def _as_range(value: Any) -> Any:
    return "-".join(map(str, value)) if isinstance(value, list | tuple) else value


class JudgingOptions(GradeOptions, total=False):
    reject: Annotated[
        list[str] | dict[str, float | str] | str,
        BeforeValidator(_as_rules),
        Field([]),
        "Reject objects with this share or connected area of a class, as decayed=5% or unknown=50px, "
        "or past a limit, as moisture>14; repeatable.",
    ]
    accept: Annotated[
        list[str] | str,
        BeforeValidator(_as_rules),
        Field([]),
        "Reject objects of any other class; repeatable.",
    ]
    grade: Annotated[str | None, "Grade each object by its share of this class."]
    pixel_size: Annotated[
        str | float | Sequence[float] | None,
        Commas,
        "A pixel's size in millimetres, or its sizes across and along the belt, as 0.4,0.6.",
    ]
    white_strip: Annotated[
        str | tuple[int, int] | None,
        BeforeValidator(_as_range),
        "The columns of a white strip that shows the light, as 0-15. Default: the belt shows it.",
    ]

"""A study file: reading it, and checking all that can be checked without the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from bandwise.data import InputError, unknown_name
from bandwise.io.toml_file import first_fault, flattened, read_toml

FORMAT = 1
NONE = "none"
MOST_REPEATS = 1000
PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
LENGTHS = {"epochs", "max_steps"}
PATH_KEYS = ("path", "mask", "white", "dark", "labels", "transfer", "transfer_mask")

SplitKind = Literal["grouped", "random", "grouped-folds", "random-folds"]
Score = Literal["accuracy", "balanced_accuracy", "macro_f1", "kappa", "positive_f1"]
Measure = Literal[
    Score,
    "training_accuracy",
    "training_positive_f1",
    "detection_rate",
    "grade_accuracy",
    "parameters",
    "training_seconds",
    "test_seconds",
    "step_milliseconds",
]
Detail = Literal[
    "silhouette",
    "kernel-weights",
    "curves",
    "accuracy-by-epoch",
    "confusion",
    "per-class",
    "bands",
    "elimination",
]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _choices(value: Any) -> Any:
    """One value or several; a value that is itself a list, such as widths, becomes text."""
    return [",".join(map(str, one)) if isinstance(one, list) else one for one in _listed(value)]


One = BeforeValidator(_listed)
Distinct = AfterValidator(_distinct)
Some = Field(min_length=1)
Values = Annotated[list[bool | int | float | str], BeforeValidator(_choices), Some, Distinct]


class Experiment(BaseModel):
    """A grid: recipes × selectors × bands × models × settings × spectra, on each split, for each repeat."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    title: str = "Results"
    about: str = ""
    models: Annotated[list[str], One, Some, Distinct]
    recipes: Annotated[list[str], BeforeValidator(_choices), Distinct] = []
    selectors: Annotated[list[str], One, Some, Distinct] = [NONE]
    bands: Annotated[list[Annotated[int, Field(ge=1)]], One, Some, Distinct] = [4]
    recipe_first: bool = False
    settings: dict[str, Values] = {}
    spectra: Annotated[list[Annotated[int, Field(ge=10)] | Literal["all"]], One, Some, Distinct] = ["all"]
    transfer: bool = False
    protocol: Literal["default", "paper"] = "default"
    baseline: str = "auto"
    repeats: Annotated[int, Field(ge=1, le=MOST_REPEATS)] = 5
    splits: Annotated[list[SplitKind], One, Some, Distinct] = ["grouped"]
    test_share: Annotated[float, Field(ge=0.05, le=0.95)] = 0.2
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    same_split: bool = False
    measures: Annotated[list[Measure], One, Some, Distinct] = ["balanced_accuracy", "accuracy"]
    details: Annotated[list[Detail], One, Distinct] = []
    focus: dict[str, Values] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.splits[0].startswith("grouped"):
            raise ValueError(
                "splits must start with 'grouped' or 'grouped-folds', since a random split flatters"
            )
        if self.measures[0] not in get_args(Score):
            raise ValueError(f"measures must start with one of {', '.join(get_args(Score))}")
        if self.recipe_first and (self.transfer or self.needs_maps):
            raise ValueError("recipe_first gives no model file, which transfer, detection and grades need")
        return self

    @property
    def needs_maps(self) -> bool:
        return bool({"detection_rate", "grade_accuracy"} & set(self.measures))


class _File(BaseModel):
    """Any other key is an experiment's, and holds for all of them."""

    model_config = ConfigDict(extra="allow", strict=True)

    format: int = FORMAT
    title: str = ""
    about: str = ""
    data: dict[str, Any] = {}
    quick: dict[str, Any] = {}
    experiments: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=100)] = [{}]


@dataclass(frozen=True, eq=False)
class Design:
    path: Path
    title: str
    about: str
    data: dict[str, Any]  # options, and `path`
    tables: _File

    def experiments(self, quick: bool = False, overrides: dict[str, Any] | None = None) -> list[Experiment]:
        """Later layers win: the file's own keys, the experiment's, the two `quick` tables, the overrides."""
        found = []
        for number, own in enumerate(self.tables.experiments, 1):
            where = f"{self.path}, experiment {number}" if own else str(self.path)
            layers = [self.tables.model_extra or {}, {key: own[key] for key in own if key != "quick"}]
            layers += [{"repeats": 1}, self.tables.quick, own.get("quick", {})] if quick else []
            try:
                found.append(Experiment(**_merged([*layers, overrides or {}], where)))
            except ValidationError as error:
                raise first_fault(error, where, [*Experiment.model_fields, *_File.model_fields]) from None
        return found


def study_file(name: str | Path) -> Path:
    """A preset's file, or the user's own."""
    if str(name) in PRESETS:
        return PRESETS[str(name)]
    if Path(name).suffix or Path(name).is_file():
        return Path(name)
    raise unknown_name("preset", str(name), PRESETS)


def read_design(path: Path) -> Design:
    content = read_toml(path)
    if content.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"{path} has format = {content['format']!r}, and this bandwise reads format {FORMAT}. Upgrade bandwise."
        )
    if isinstance(content.get("experiments"), dict):
        raise InputError(f"{path}: each experiment starts with [[experiments]]. Double the brackets.")
    try:
        tables = _File(**content)
    except ValidationError as error:
        raise first_fault(error, path, []) from None
    data = {key.replace("-", "_"): value for key, value in tables.data.items()}
    data |= {key: path.parent / str(data[key]) for key in PATH_KEYS if key in data}
    return Design(path, tables.title or path.stem, tables.about, data, tables)


def _merged(layers: list[Any], where: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for layer in layers:
        if not isinstance(layer, dict) or not isinstance(layer.get("settings", {}), dict):
            raise InputError(f"{where}: quick and settings must be tables, as in settings = {{epochs = 50}}.")
        given = flattened(layer.get("settings", {}), "select")
        given = {name.replace("-", "_"): value for name, value in given.items()}
        if LENGTHS & given.keys():  # either one replaces the other
            settings = {name: value for name, value in settings.items() if name not in LENGTHS}
        settings |= given
        merged |= layer
    if isinstance(merged.get("focus"), dict):
        merged["focus"] = flattened(merged["focus"], "select")
    return merged | {"settings": settings}

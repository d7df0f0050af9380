"""A study file, and the grid of variants that it describes, checked as far as they can be without the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    model_validator,
)

from bandwise.data import InputError, Target, option, unknown_name
from bandwise.data.errors import placed
from bandwise.io.toml_file import first_fault, flattened, read_toml
from bandwise.selection import SELECTORS
from bandwise.training.registry import kind_of
from bandwise.training.settings import checked_settings, settings_of
from bandwise.training.spec import SELECTOR_PREFIX, ModelSpec
from bandwise.tuning.search import MOST_TRIALS

FORMAT = 1
NONE = "none"
MOST_REPEATS = 1000
PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
LENGTHS = {"epochs", "max_steps"}
PATH_KEYS = ("path", "mask", "white", "dark", "labels", "transfer", "transfer_mask")

SplitKind = Literal["grouped", "random", "grouped-folds", "random-folds"]
Score = Literal["accuracy", "balanced_accuracy", "macro_f1", "kappa", "positive_f1"]
ClassMeasure = Literal[Score, "training_accuracy", "training_positive_f1", "detection_rate", "grade_accuracy"]
QuantityScore = Literal["rmse", "sep", "r2", "rpd"]
Cost = Literal["parameters", "training_seconds", "search_seconds", "test_seconds", "step_milliseconds"]
Measure = Literal[ClassMeasure, QuantityScore, Cost]
ERRORS = ("rmse", "sep")  # they are in the quantity's unit, and less is better
CLASS_DETAILS = (
    "classes",
    "silhouette",
    "accuracy-by-epoch",
    "confusion",
    "per-class",
    "probabilities",
    "elimination",
)
Detail = Literal[
    "classes",
    "silhouette",
    "kernel-weights",
    "curves",
    "curves-together",
    "accuracy-by-epoch",
    "confusion",
    "per-class",
    "probabilities",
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
    tuned: Annotated[list[str], One, Distinct] = []  # models that also run with searched settings
    trials: Annotated[int | None, Field(ge=1, le=MOST_TRIALS)] = None
    search_folds: Annotated[int | None, Field(ge=2, le=20)] = None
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
        if self.measures[0] not in (scores := get_args(Score) + get_args(QuantityScore)):
            raise ValueError(f"measures must start with one of {', '.join(scores)}")
        if self.recipe_first and (self.transfer or self.needs_maps):
            raise ValueError("recipe_first gives no model file, which transfer, detection and grades need")
        for model in set(self.tuned) - set(self.models):
            raise ValueError(f"tuned names {model}, which is not among the models")
        if self.tuned and self.transfer:
            raise ValueError("tuned is not for a transfer experiment")
        return self

    def for_target(self, target: Target) -> Self:
        """Without the measures and details that mean nothing for these answers. The usual scores stand in."""
        if target.classes is not None:
            if own := [name for name in self.measures if name in get_args(QuantityScore)]:
                raise InputError(
                    f"'{self.title}': {own[0]} is a measure of quantities. Give {option('value')}."
                )
            return self
        unfit = {*get_args(ClassMeasure), *(ERRORS if len(target.names) > 1 else ())}
        kept = [name for name in self.measures if name not in unfit]
        if not kept or kept[0] not in get_args(QuantityScore):
            kept = _distinct([*(name for name in ("rmse", "r2") if name not in unfit), *kept])
        details = [name for name in self.details if name not in CLASS_DETAILS]
        return self.model_copy(update={"measures": kept, "details": details})

    @property
    def needs_maps(self) -> bool:
        return bool({"detection_rate", "grade_accuracy"} & set(self.measures))


class _File(BaseModel):
    """Any other key is an experiment's, and holds for all of them."""

    model_config = ConfigDict(extra="allow", strict=True)

    format: int = FORMAT
    title: str = ""
    about: str = ""
    usual_crop: Annotated[list[PositiveInt], Field(min_length=2, max_length=2)] | None = None  # in nm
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


EVERY_BAND = " (needs every band)"  # after a recipe that comes before the bands are chosen
MOST_RUNS = 50_000
# These guide a selector, and are nothing to a model without one.
NO_SELECTION: dict[str, Any] = {"search_range": None, "spacing": 0.0, "filter_width": 0.0}
FACTORS = ("model", "recipe", "selector", "bands", "spectra", "features", "tuning")
TPE = "TPE"


@dataclass(frozen=True, eq=False)
class Variant:
    factors: dict[str, str]  # those that apply to it, as the report names them
    spec: ModelSpec
    recipe_first: str | None = None  # applied to the whole spectrum, before bands are chosen
    spectra: int | None = None
    frozen: bool = False
    is_baseline: bool = False
    tuned: bool = False

    def matches(self, focus: dict[str, list[Any]]) -> bool:
        found = {**self.factors, "recipe": self.recipe_first or self.spec.preprocess}
        return all(found.get(name) in set(map(as_text, values)) for name, values in focus.items())


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def variants_of(experiment: Experiment, base: ModelSpec) -> list[Variant]:
    """A setting goes to the models and selectors that have it."""
    axes: list[list[Any]] = [experiment.models, experiment.recipes, experiment.selectors, experiment.bands]
    size = prod(len(axis) or 1 for axis in [*axes, *experiment.settings.values()])
    size *= len(experiment.spectra) * len(experiment.splits) * (1 + bool(experiment.tuned))
    if size * experiment.repeats > MOST_RUNS:
        raise InputError(
            f"its grid has {size * experiment.repeats:,} runs, past the limit of {MOST_RUNS:,}. "
            "Shorten its lists, or search them with `tune`."
        )
    found: dict[tuple[tuple[str, str], ...], Variant] = {}
    for spectra in experiment.spectra:
        size_factor, most = {"spectra": str(spectra)}, None if spectra == "all" else int(spectra)
        made = []
        if experiment.baseline != NONE:
            baseline = replace(base, model=experiment.baseline, **NO_SELECTION)
            made.append(
                Variant({"model": baseline.model} | size_factor, baseline, None, most, is_baseline=True)
            )
        for factors, spec, first, frozen in _combinations(experiment, base):
            for tuned in [False, True] if spec.model in experiment.tuned else [False]:
                tuning = {"tuning": TPE if tuned else NONE} if experiment.tuned else {}
                made.append(Variant(factors | tuning | size_factor, spec, first, most, frozen, tuned=tuned))
        for variant in made:
            _ = variant.spec.window  # refuses an unknown model, or a window that it cannot have
            found.setdefault(tuple(variant.factors.items()), variant)
    variants = list(found.values())
    known = list(dict.fromkeys([*FACTORS, *experiment.settings]))
    for name in experiment.focus.keys() - known:
        raise unknown_name("factor to focus on", name, known)
    return variants


def _combinations(
    experiment: Experiment, base: ModelSpec
) -> Iterator[tuple[dict[str, str], ModelSpec, str | None, bool]]:
    recipes: Sequence[str | None] = experiment.recipes or [None]
    for model, recipe, selector in product(experiment.models, recipes, experiment.selectors):
        names = [name for name in experiment.settings if name in settings_for(base, model, selector)]
        first = recipe if experiment.recipe_first and recipe != NONE else None
        kind = kind_of(model, base.task)
        if first and kind.windows:
            raise InputError(f"recipe_first is for models of single spectra, not {model}. Leave it out.")
        for bands, frozen, *values in product(
            [None] if selector == NONE else experiment.bands,
            [True, False] if experiment.transfer and kind.torch else [False],
            *(experiment.settings[name] for name in names),
        ):
            settings = dict(zip(names, values, strict=True))
            _check_values(base, model, selector, settings)
            factors = {"model": model}
            if recipe:
                factors["recipe"] = recipe + EVERY_BAND * bool(first)
            if experiment.selectors != [NONE]:
                factors |= {"selector": selector, "bands": str(bands or "all")}
            factors |= {name: as_text(value) for name, value in settings.items()}
            if experiment.transfer and kind.torch:
                factors["features"] = "frozen" if frozen else "from scratch"
            changes: dict[str, Any] = {
                "model": model,
                "preprocess": NONE if first and bands else recipe,
                "settings": settings,
                "protocol": experiment.protocol,
                **({"bands": bands, "method": selector} if bands else NO_SELECTION),
            }
            yield factors, replace(base, **changes), first if bands else None, bool(frozen)


def settings_for(base: ModelSpec, model: str, selector: str) -> list[str]:
    if selector != NONE and selector not in SELECTORS:
        raise unknown_name("selector", selector, [NONE, *SELECTORS])
    selecting = settings_of(SELECTORS[selector]) if selector != NONE else {}
    return [*settings_of(replace(base, model=model).builder), *(SELECTOR_PREFIX + name for name in selecting)]


def checked_grids(
    design: Design, base: ModelSpec, quick: bool, overrides: dict[str, Any]
) -> list[tuple[Experiment, list[Variant]]]:
    """The experiments to run, checked before any data is read. So is the file's other form, quick or full."""
    experiments = design.experiments(quick, overrides)
    both, grids = [*experiments, *design.experiments(not quick)], []
    for experiment in both:
        with placed(f"{design.path}, '{experiment.title}'"):
            grids.append((experiment, variants_of(experiment, base)))
    pairs = {pair for one in both for pair in product(one.models, one.selectors)}
    known = sorted({name for pair in pairs for name in settings_for(base, *pair)})
    for name in (name for one in both for name in one.settings if name not in known):
        raise unknown_name("setting", name, known, f"{design.path}, for its models and selectors")
    if all(one.selectors == [NONE] for one in both) and any("bands" in one.model_fields_set for one in both):
        raise InputError(f'{design.path}: bands needs a selector. Add one, as in selectors = "anova".')
    if len({experiment.title for experiment in experiments}) < len(experiments):
        raise InputError(f"{design.path}: two experiments have the same title. Give each its own.")
    return grids[: len(experiments)]


def _check_values(base: ModelSpec, model: str, selector: str, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        builder = (
            SELECTORS[selector] if name.startswith(SELECTOR_PREFIX) else replace(base, model=model).builder
        )
        checked_settings(builder, {name.removeprefix(SELECTOR_PREFIX): value}, model)

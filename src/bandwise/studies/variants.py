"""The rows of an experiment's table: every combination of its factors, and the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from bandwise.data import InputError, unknown_name
from bandwise.data.errors import placed
from bandwise.selection import SELECTORS
from bandwise.studies.design import NONE, Design, Experiment
from bandwise.studies.results import EVERY_BAND
from bandwise.training.registry import kind_of
from bandwise.training.settings import checked_settings, settings_of
from bandwise.training.spec import SELECTOR_PREFIX, ModelSpec

MOST_RUNS = 50_000
# These guide a selector, and are nothing to a model without one.
NO_SELECTION: dict[str, Any] = {"search_range": None, "spacing": 0.0, "filter_width": 0.0}
FACTORS = ("model", "recipe", "selector", "bands", "spectra", "features")


@dataclass(frozen=True, eq=False)
class Variant:
    factors: dict[str, str]  # those that apply to it, as the report names them
    spec: ModelSpec
    recipe_first: str | None = None  # applied to the whole spectrum, before bands are chosen
    spectra: int | None = None
    frozen: bool = False
    is_baseline: bool = False

    def matches(self, focus: dict[str, list[Any]]) -> bool:
        found = {**self.factors, "recipe": self.recipe_first or self.spec.preprocess}
        return all(found.get(name) in set(map(as_text, values)) for name, values in focus.items())


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def variants_of(experiment: Experiment, base: ModelSpec) -> list[Variant]:
    """A setting goes to the models and selectors that have it."""
    axes: list[list[Any]] = [experiment.models, experiment.recipes, experiment.selectors, experiment.bands]
    size = prod(len(axis) or 1 for axis in [*axes, *experiment.settings.values()])
    size *= len(experiment.spectra) * len(experiment.splits)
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
            made.append(Variant(factors | size_factor, spec, first, most, frozen))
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

"""The rows of an experiment's table: every combination of its factors, and the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from bandwise.data import InputError, unknown_name
from bandwise.networks import NETWORKS
from bandwise.networks.spatial import SPATIAL_NETWORKS
from bandwise.report.study_findings import EVERY_BAND
from bandwise.selection import SELECTORS
from bandwise.workflows.fitting.band_models import SELECTOR_PREFIX
from bandwise.workflows.fitting.fits import builder_of
from bandwise.workflows.fitting.settings import checked_settings, settings_of
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.studies.design import NONE, Experiment
from bandwise.workflows.studies.options import NO_SELECTION

MOST_RUNS = 50_000
FACTORS = ("model", "recipe", "selector", "bands", "spectra", "features")


@dataclass(frozen=True, eq=False)
class Variant:
    factors: dict[str, str]  # those that apply to it, as the report names them
    options: TrainOptions
    recipe_first: str | None = None  # applied to the whole spectrum, before bands are chosen
    spectra: int | None = None
    frozen: bool = False
    is_baseline: bool = False

    def matches(self, focus: dict[str, list[Any]]) -> bool:
        found = {**self.factors, "recipe": self.recipe_first or self.options.preprocess}
        return all(found.get(name) in set(map(as_text, values)) for name, values in focus.items())


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def variants_of(experiment: Experiment, base: TrainOptions) -> list[Variant]:
    """A setting goes to the models and selectors that have it."""
    axes: list[list[Any]] = [experiment.models, experiment.recipes, experiment.selectors, experiment.bands]
    size = prod(len(axis) or 1 for axis in [*axes, *experiment.settings.values()])
    size *= len(experiment.spectra) * len(experiment.splits)
    if size * experiment.repeats > MOST_RUNS:
        raise InputError(
            f"its grid has {size * experiment.repeats:,} runs, past the limit of {MOST_RUNS:,}. "
            "Shorten its lists, or search them with `bandwise tune`."
        )
    found: dict[tuple[tuple[str, str], ...], Variant] = {}
    for spectra in experiment.spectra:
        size_factor, most = {"spectra": str(spectra)}, None if spectra == "all" else int(spectra)
        made = []
        if experiment.baseline != NONE:
            baseline = base.model_copy(update={"model": experiment.baseline, **NO_SELECTION})
            made.append(
                Variant({"model": baseline.model} | size_factor, baseline, None, most, is_baseline=True)
            )
        for factors, options, first, frozen in _combinations(experiment, base):
            made.append(Variant(factors | size_factor, options, first, most, frozen))
        for variant in made:
            builder_of(variant.options.model)
            found.setdefault(tuple(variant.factors.items()), variant)
    variants = list(found.values())
    known = list(dict.fromkeys([*FACTORS, *experiment.settings]))
    for name in experiment.focus.keys() - known:
        raise unknown_name("factor to focus on", name, known)
    return variants


def _combinations(
    experiment: Experiment, base: TrainOptions
) -> Iterator[tuple[dict[str, str], TrainOptions, str | None, bool]]:
    recipes: Sequence[str | None] = experiment.recipes or [None]
    for model, recipe, selector in product(experiment.models, recipes, experiment.selectors):
        names = [name for name in experiment.settings if name in settings_for(model, selector)]
        first = recipe if experiment.recipe_first and recipe != NONE else None
        is_network = model in NETWORKS or model in SPATIAL_NETWORKS
        if first and model in SPATIAL_NETWORKS:
            raise InputError(f"recipe_first is for models of single spectra, not {model}. Leave it out.")
        for bands, frozen, *values in product(
            [None] if selector == NONE else experiment.bands,
            [True, False] if experiment.transfer and is_network else [False],
            *(experiment.settings[name] for name in names),
        ):
            settings = dict(zip(names, values, strict=True))
            _check_values(model, selector, settings)
            factors = {"model": model}
            if recipe:
                factors["recipe"] = recipe + EVERY_BAND * bool(first)
            if experiment.selectors != [NONE]:
                factors |= {"selector": selector, "bands": str(bands or "all")}
            factors |= {name: as_text(value) for name, value in settings.items()}
            if experiment.transfer and is_network:
                factors["features"] = "frozen" if frozen else "from scratch"
            changes = {
                "model": model,
                "preprocess": NONE if first and bands else recipe,
                "settings": settings,
                "protocol": experiment.protocol,
                **({"bands": bands, "method": selector} if bands else NO_SELECTION),
            }
            yield factors, base.model_copy(update=changes), first if bands else None, bool(frozen)


def settings_for(model: str, selector: str) -> list[str]:
    if selector != NONE and selector not in SELECTORS:
        raise unknown_name("selector", selector, [NONE, *SELECTORS])
    selecting = settings_of(SELECTORS[selector]) if selector != NONE else {}
    return [*settings_of(builder_of(model)), *(SELECTOR_PREFIX + name for name in selecting)]


def check_settings_are_used(experiments: Sequence[Experiment], where: object) -> None:
    pairs = {pair for one in experiments for pair in product(one.models, one.selectors)}
    known = sorted({name for pair in pairs for name in settings_for(*pair)})
    for name in (name for one in experiments for name in one.settings if name not in known):
        raise unknown_name("setting", name, known, f"{where}, for its models and selectors")


def _check_values(model: str, selector: str, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        builder = SELECTORS[selector] if name.startswith(SELECTOR_PREFIX) else builder_of(model)
        checked_settings(builder, {name.removeprefix(SELECTOR_PREFIX): value}, model)

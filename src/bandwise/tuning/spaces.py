"""What a search may vary: the usual space of each model, or the user's own."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import BaseModel, ConfigDict, StrictFloat, StrictInt, ValidationError, model_validator

from bandwise.data import Axis, InputError, option, unknown_name
from bandwise.data.errors import placed
from bandwise.io.toml_file import first_fault, flattened
from bandwise.training.settings import checked_settings, settings_of
from bandwise.training.spec import RECIPE, SELECTOR_PREFIX, ModelSpec

Space = dict[str, BaseDistribution]

PAPER_EPOCHS = 100
RECIPES = ["none", "snv", "d1", "snv,d1", "d2", "snv,d2", "snv,d1:31", "msc,detrend"]


def _span(low: float, high: float, log: bool = True) -> dict[str, Any]:
    return {"low": low, "high": high, "log": log}


CLASSIC: dict[str, dict[str, Any]] = {
    "auto": {"kernels": [0, 2, 4, 8, 12]},
    "lda": {"shrinkage": _span(1e-8, 1.0)},
    "pls-da": {"components": _span(1, 40, log=False)},
    "svm": {"cost": _span(0.1, 1e5), "gamma": _span(1e-3, 10.0)},
    "ga-svm": {"components": _span(5, 60), "cost": _span(1.0, 1e4), "gamma": _span(1e-3, 5.0)},
    "pls": {"components": _span(1, 40, log=False)},
    "ridge": {"penalty": _span(1e-9, 10.0)},
    "svr": {"cost": _span(0.1, 1e4), "gamma": _span(1e-3, 10.0), "epsilon": _span(0.01, 0.5)},
    "lwpls": {"components": _span(2, 20, log=False), "width": _span(0.1, 10.0)},
    "forest": {"trees": _span(30, 400)},
}
# Each network gets those of these that it has. Under the default protocol, l2 is adamw's decay.
NETWORK = {
    "width": [0.25, 0.5, 1.0, 1.5],
    "kernel_size": [3, 4, 5, 7],
    "first_kernel": [3, 5, 7, 11],
    "kernel": [3, 5, 7],
    "dropout": _span(0.0, 0.6, log=False),
}
BY_PROTOCOL: dict[str, dict[str, Any]] = {
    "default": {
        "learning_rate": _span(2e-4, 2e-2),
        "l2": _span(1e-3, 1.0),
        "noise": _span(0.0, 0.8, log=False),
    },
    "paper": {
        "learning_rate": _span(1e-4, 1e-1),
        "l2": _span(1e-6, 1e-2),
        "optimiser": ["sgd", "rmsprop", "adam"],
    },
}
# The blueberry paper counts the weights' start among the settings to search.
INITIALISATION = {"initialisation": ["msra", "xavier", "uniform"]}


class Span(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    low: StrictInt | StrictFloat
    high: StrictInt | StrictFloat
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be less than high")
        if self.log and self.low <= 0:
            raise ValueError("with log = true, low must be above 0")
        return self


def usual_space(axis: Axis, spec: ModelSpec) -> Space:
    """Without what `spec` fixes, and without the recipes that the spectra have too few bands for."""
    model = spec.model
    entries = NETWORK | BY_PROTOCOL[spec.protocol] if spec.kind.torch else CLASSIC[model]
    if spec.kind.windows and spec.protocol == "paper":
        entries = entries | INITIALISATION
    fixed = {key.replace("-", "_") for key in spec.settings}
    entries = {name: entries[name] for name in entries if name in settings_of(spec.builder).keys() - fixed}
    if spec.preprocess is None and not spec.kind.windows:
        recipes = RECIPES[:4] if spec.kind.torch else RECIPES
        entries[RECIPE] = [recipe for recipe in recipes if _can_fit(axis, spec, {RECIPE: recipe})]
    space = {name: _distribution(name, entry, spec, "") for name, entry in entries.items()}
    if all(values.single() for values in space.values()):
        raise InputError(
            f"{option('settings')} and {option('preprocess')} leave nothing of {model} to tune. "
            f"Leave one out, or give {option('space')}."
        )
    return space


def own_space(entries: Mapping[str, Any], spec: ModelSpec, where: object) -> Space:
    """From `name = [choices]` and `name = {low, high, log}`."""
    entries = flattened(entries, SELECTOR_PREFIX[:-1])
    if not entries:
        raise InputError(f"{where} names no setting. Add a line such as: dropout = {{low = 0, high = 0.5}}")
    known = [*settings_of(spec.builder), RECIPE]
    fixed = {key.replace("-", "_") for key in spec.settings} | ({RECIPE} if spec.preprocess else set())
    space = {}
    for key, entry in entries.items():
        name = key.replace("-", "_")
        if name not in known and not (spec.bands and name.startswith(SELECTOR_PREFIX)):
            raise unknown_name("setting", key, known, f"{where}, for the model {spec.model}")
        if name in fixed:
            raise InputError(f"{where} searches {key}, which an option fixes. Leave out one of the two.")
        space[name] = _distribution(name, entry, spec, f"{where}, {key}")
    return space


def _distribution(name: str, entry: Any, spec: ModelSpec, where: str) -> BaseDistribution:
    if isinstance(entry, list) and entry:
        choices = [",".join(map(str, choice)) if isinstance(choice, list) else choice for choice in entry]
        if all(isinstance(choice, str if name == RECIPE else str | int | float) for choice in choices):
            return CategoricalDistribution(list(dict.fromkeys(choices)))
    if not isinstance(entry, dict) or name == RECIPE:
        raise InputError(
            f"{where}: give a list of choices, or a range such as {{low = 0.1, high = 10, log = true}}."
        )
    try:
        span = Span(**entry)
    except ValidationError as error:
        raise first_fault(error, where, list(Span.model_fields)) from None
    # Whether a setting counts or measures is for the model to say: `low = 1, high = 100` fits both.
    typed: Any = span.low
    if not name.startswith(SELECTOR_PREFIX):
        with placed(where):
            typed = checked_settings(spec.builder, {name: span.low}, where)[name]
    if isinstance(typed, int):
        step = 2 if name in ("window", "kernel", "first_kernel", "tile") else 1  # these are odd
        return IntDistribution(typed, int(span.high), log=span.log and step == 1, step=step)
    return FloatDistribution(span.low, span.high, log=span.log)


def with_paper_length(spec: ModelSpec, space: Space) -> ModelSpec:
    """The paper's search trains for fewer epochs than its final network does."""
    given = {key.replace("-", "_") for key in (*spec.settings, *space)}
    if (
        spec.protocol == "paper"
        and "epochs" in settings_of(spec.builder)
        and not given & {"epochs", "max_steps"}
    ):
        return spec.with_settings({"epochs": PAPER_EPOCHS})
    return spec


def described(space: Space) -> dict[str, list[Any]]:
    """In our own terms, so that a journal's key does not depend on Optuna's version."""
    parts = ("choices", "low", "high", "log", "step")
    return {name: [getattr(values, part, None) for part in parts] for name, values in space.items()}


def extremes(space: Space) -> Iterator[dict[str, Any]]:
    """Each choice and each end of a range, alone."""
    for name, values in space.items():
        if isinstance(values, IntDistribution | FloatDistribution):
            yield from ({name: values.low}, {name: values.high})
        elif isinstance(values, CategoricalDistribution):
            yield from ({name: choice} for choice in values.choices)


def _can_fit(axis: Axis, spec: ModelSpec, tried: dict[str, Any]) -> bool:
    try:
        spec.with_settings(tried).check(axis)
    except InputError:
        return False
    return True

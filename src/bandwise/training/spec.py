"""What to fit: the choice of bands, the recipe and the model, and their unfitted estimators."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_jsonable_python

from bandwise.classifiers.novelty import Novelty, SoleClass
from bandwise.data import Axis, InputError, option, require_extra, unknown_name
from bandwise.networks import thorough_rivals
from bandwise.preprocess import recipe_steps
from bandwise.preprocess.recipes import parse_range
from bandwise.runtime.metadata import Level
from bandwise.training import registry
from bandwise.training.settings import Builder, build, checked_settings, settings_of

if TYPE_CHECKING:
    from bandwise.runtime.model import Model
    from bandwise.selection import BandSelector

TABLE_ALARMS, ONE_CLASS_ALARMS, CAPTURE_ALARMS = 0.03, 0.05, 0.01
SELECTOR_PREFIX = "select."  # of the settings that are the selector's
RECIPE = "preprocess"  # a search treats the recipe as one more setting


@dataclass(frozen=True, eq=False)
class ModelSpec:
    task: str = "classes"
    model: str = registry.DEFAULT_MODEL
    preprocess: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    effort: Literal["default", "thorough"] = "default"
    protocol: Literal["default", "paper"] = "default"
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    bands: int | None = None
    method: str = "exact"
    search_range: str | None = None
    spacing: float = 0.0
    filter_width: float = 0.0
    false_alarms: float | None = None
    limits: dict[str, Any] = field(default_factory=dict)  # on an ensemble's cost, for a line rate
    frozen: Model | None = None  # a network on whose features only a last layer is fitted

    @property
    def kind(self) -> registry.ModelKind:
        return registry.kind_of(self.model, self.task)

    @property
    def builder(self) -> Builder:
        return self.kind.builders[self.task]

    @property
    def is_one_class(self) -> bool:
        """Whether the model is a novelty score alone."""
        return isinstance(self.builder, type) and issubclass(self.builder, Novelty)

    @property
    def uses_torch(self) -> bool:
        selects_by_torch = bool(self.bands) and self.method in registry.TORCH_SELECTORS
        return (self.kind.torch and not self.frozen) or self.effort == "thorough" or selects_by_torch

    @property
    def window(self) -> int:
        """The side of what the model sees around each pixel."""
        if self.frozen:
            return self.frozen.info.window
        return self._built(self.builder).checked().window if self.kind.windows else 1

    def with_settings(self, tried: Mapping[str, Any]) -> ModelSpec:
        settings = {name: value for name, value in tried.items() if name != RECIPE}
        return replace(self, settings=self.settings | settings, preprocess=tried.get(RECIPE, self.preprocess))

    def without_selection(self) -> ModelSpec:
        """For spectra that hold only the chosen bands already."""
        return replace(self, bands=None, settings=self._model_settings())

    def selector(self, axis: Axis) -> BandSelector:
        if self.method not in registry.selectors():
            raise unknown_name("method", self.method, registry.selectors())
        builder = registry.selectors()[self.method]
        settings = {
            key.removeprefix(SELECTOR_PREFIX): value
            for key, value in self.settings.items()
            if key.startswith(SELECTOR_PREFIX)
        }
        return build(
            builder,
            checked_settings(builder, settings, f"The method {self.method}"),
            bands=self.bands,
            task=self.task,
            axis=axis,
            search_range=self._search_range(axis),
            spacing=self.spacing,
            filter_width=self.filter_width,
            device=self.device,
            random_state=self.seed,
        )

    def recipe(self, axis: Axis) -> list[Any]:
        return [step for _, step in recipe_steps(self.preprocess or "", axis)]

    def estimator(self, axis: Axis, checkpoint: Path | None = None) -> Any:
        """For spectra on `axis`, which holds only the chosen bands."""
        if self.frozen:
            return registry.last_layer_builder(self.task)(random_state=self.seed)
        if self.is_one_class:
            return SoleClass()
        builder, context = self.builder, dict(self.limits)
        if self.effort == "thorough":
            if not self.kind.ensemble:
                raise InputError(
                    f"{option('effort', 'thorough')} widens what auto considers. "
                    f"Leave out {option('effort')} or {option('model')}."
                )
            if "rivals" not in inspect.signature(builder).parameters:
                raise InputError(
                    f"{option('effort', 'thorough')} is not for {self.task}. "
                    f"Try a network by name, with {option('model')}."
                )
            context["rivals"] = thorough_rivals(random_state=self.seed, device=self.device)
        is_plain = self.kind.ensemble and not context and not self._model_settings()
        if is_plain and len(axis) <= registry.CAMERA_BANDS:
            builder = registry.few_band_builder(self.task) or builder
        return self._built(
            builder, checkpoint=checkpoint, axis=axis, preprocess=not self.preprocess, **context
        )

    def alarms(self, level: Level) -> float:
        """The share of new, good samples that may be unknown."""
        for_tables = ONE_CLASS_ALARMS if self.is_one_class else TABLE_ALARMS
        return self.false_alarms or (for_tables if level == "spectrum" else CAPTURE_ALARMS)

    def novelty(self, level: Level, axis: Axis) -> Novelty:
        alarms, cheap = self.alarms(level), level == "pixel"
        if not self.is_one_class:
            return Novelty(alarms, cheap, random_state=self.seed)
        novelty = self._built(self.builder, false_alarms=alarms, cheap=cheap, recipe=self.recipe(axis))
        if cheap and (novelty.recipe or not novelty.cheap):
            raise InputError(
                f"Genuine pixels have a check of their own, without {option('model')} or {option('preprocess')}. "
                f"Leave those out, or learn from object means with {option('level', 'object')}."
            )
        return novelty

    def check(self, axis: Axis) -> None:
        """Refuse now whatever would be refused in a fit to spectra on `axis`."""
        if self.is_one_class and (self.bands or self.effort != ModelSpec.effort):
            raise InputError(
                f"Genuine samples alone cannot tell which bands or models catch more. Leave out {option('bands')} "
                f"and {option('effort')}; {option('wavelengths')} names bands."
            )
        if self.bands:
            if self.bands > len(axis):
                raise InputError(f"{self.bands} bands cannot be chosen from {axis}. Ask for fewer.")
            self.selector(axis)
        axis = prepared = axis[: self.bands]
        for step in self.recipe(axis):
            prepared = step.output_axis(prepared)
        estimator = self.estimator(axis)
        if self.kind.torch:
            estimator.checked().layout(len(prepared))
        if self.uses_torch:
            require_extra("torch", "deep")

    def check_device(self) -> None:
        if self.device in ("cuda", "mps") and self.uses_torch:
            from bandwise.networks.devices import choose_device

            choose_device(self.device)

    def identity(self) -> dict[str, Any]:
        """What a fit depends on besides its rows. Defaults are left out, so a new option changes no key."""
        own = self._model_settings()
        settings = {key: value for key, value in self.settings.items() if key not in own}
        for name, value in checked_settings(self.builder, own, self.model).items():
            # Outside the networks even a default may matter: with any setting, auto is never the few-band model.
            if not self.kind.torch or value != settings_of(self.builder)[name].default:
                settings[name] = value
        defaults, fields = vars(ModelSpec()), vars(self) | {"settings": settings}
        return to_jsonable_python({name: value for name, value in fields.items() if value != defaults[name]})

    def _model_settings(self) -> dict[str, Any]:
        settings = self.settings.items()
        return {key: value for key, value in settings if not (self.bands and key.startswith(SELECTOR_PREFIX))}

    def _built(self, builder: Builder, **context: Any) -> Any:
        settings = checked_settings(builder, self._model_settings(), f"The model {self.model}")
        return build(
            builder, settings, random_state=self.seed, protocol=self.protocol, device=self.device, **context
        )

    def _search_range(self, axis: Axis) -> list[float] | None:
        try:
            return None if self.search_range is None else parse_range(self.search_range.strip().lower(), axis)
        except InputError as fault:
            raise InputError(
                f"{option('search_range', self.search_range)}: {fault.marked}. Write it as FROM-TO, as in 1000-1650."
            ) from None

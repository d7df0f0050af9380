"""From options to the selector that chooses a model's bands."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bandwise.data import Axis, Floats, Indices, InputError, unknown_name
from bandwise.preprocess.recipes import parse_range
from bandwise.workflows.fitting.settings import build, checked_settings
from bandwise.workflows.options import TrainOptions

if TYPE_CHECKING:
    from bandwise.selection import BandSelector

SELECTOR_PREFIX = "select."  # of the --set keys that are the selector's


def model_settings(options: TrainOptions) -> dict[str, Any]:
    """The --set values that are not the selector's."""
    settings = options.settings.items()
    return {key: value for key, value in settings if not (options.bands and key.startswith(SELECTOR_PREFIX))}


def build_selector(options: TrainOptions, axis: Axis) -> "BandSelector":
    from bandwise.selection import SELECTORS  # loads numba

    if options.method not in SELECTORS:
        raise unknown_name("method", options.method, SELECTORS)
    builder = SELECTORS[options.method]
    settings = {
        key.removeprefix(SELECTOR_PREFIX): value
        for key, value in options.settings.items()
        if key.startswith(SELECTOR_PREFIX)
    }
    return build(
        builder,
        checked_settings(builder, settings, f"The method {options.method}"),
        bands=options.bands,
        axis=axis,
        search_range=_search_range(options.search_range, axis),
        spacing=options.spacing,
        filter_width=options.filter_width,
        device=options.device,
        random_state=options.seed,
    )


def choose_bands(
    options: TrainOptions, axis: Axis, values: Floats, y: Indices, groups: Indices
) -> tuple["BandSelector | None", Indices, Callable[[Floats], Floats]]:
    """The fitted selector, if bands are asked for; the model's bands; and the way from spectra to them."""
    if not options.bands:
        return None, np.arange(len(axis)), np.asarray
    selector = build_selector(options, axis).fit(values, y, groups)
    return selector, selector.bands_, selector.transform


def _search_range(text: str | None, axis: Axis) -> list[float] | None:
    try:
        return None if text is None else parse_range(text.strip().lower(), axis)
    except InputError as fault:
        raise InputError(f"--search-range {text}: {fault}. Write it as FROM-TO, as in 1000-1650.") from None

"""Cutting a training set down to the bands that the options allow."""

from dataclasses import replace

import numpy as np

from bandwise.data import Axis, Floats, InputError, match_axis, note
from bandwise.preprocess import leading_crop
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.options import TrainOptions, parse_wavelengths


def narrow(training: TrainingSet, options: TrainOptions) -> tuple[TrainingSet, TrainOptions, Floats]:
    """Apply a leading crop and --wavelengths, so that the saved model asks for those bands alone."""
    axis, values, steps = training.axis, training.values, training.axis.steps()
    if options.filter_width and not (options.bands or options.wavelengths):
        raise InputError(
            "--filter-width describes a camera's filters. Give --bands or --wavelengths with it."
        )
    if not options.bands and (options.method != "exact" or options.search_range or options.spacing):
        raise InputError(
            "--method, --search-range and --spacing say how bands are chosen. Give --bands with them."
        )
    if options.preprocess:
        kept, rest = leading_crop(options.preprocess, axis)
        options = options.model_copy(update={"preprocess": rest})
        if options.bands and "crop" in rest.casefold():
            raise InputError(
                "With --bands, the recipe works on the chosen bands. Put crop first in --preprocess."
            )
        if options.bands and rest != "none":
            note(f"{rest} is computed from the chosen bands alone: a camera has no others.")
        if len(kept) < len(axis):
            axis, values, steps = axis[kept], values[:, kept], steps[kept]
    span = (axis.values.min(), axis.values.max()) if options.filter_width else None
    if options.wavelengths:
        if options.bands:
            raise InputError("--wavelengths names the bands and --bands chooses them. Give one of the two.")
        wanted = Axis(np.unique(parse_wavelengths(options.wavelengths, axis.unit)), axis.unit)
        steps = steps[np.abs(axis.values - wanted.values[:, None]).argmin(axis=1)]
        try:
            values = match_axis(axis, wanted, steps, options.filter_width).apply(values)
        except InputError:
            raise InputError(
                f"--wavelengths {options.wavelengths}: {training.name} has {axis}, which does not cover them all. "
                "Give positions in that range and unit."
            ) from None
        overhang = np.maximum(axis.values.min() - wanted.values, wanted.values - axis.values.max())
        if (cut := overhang + options.filter_width / 2 > steps).any():
            raise InputError(
                f"The filter at {wanted.values[cut][0]:g} reaches past the end of {training.name} ({axis}), so the "
                "camera would measure something else. Leave it out, or train on a wider range."
            )
        axis = wanted
    return replace(training, axis=axis, values=values, filter_span=span), options, steps

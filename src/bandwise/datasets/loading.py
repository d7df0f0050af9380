"""Reading any data as a training set, on the bands that a model will use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bandwise.data import Axis, InputError, match_axis, option
from bandwise.data.axis import parse_wavelengths
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Input
from bandwise.datasets.tables import table_dataset
from bandwise.tasks.base import Task


def load_dataset(
    given: Input,
    task: Task,
    seed: int,
    narrow: Callable[[Dataset], Dataset] = lambda dataset: dataset,
    window: int = 1,
    band_width: float = 0.0,
    least_width: int = 1,
) -> Dataset:
    """Read, `narrow` to the model's bands, and check.

    With a `window`, the pixels around each row are read too, averaged under filters of `band_width`.
    `least_width` is how many numbers the caller will keep for each pixel, if more than its bands.
    """
    if window == 1 and not given.is_cubes:
        dataset = table_dataset(given, task)
        dataset = narrow(replace(dataset, source_axis=dataset.axis))
    else:
        from bandwise.datasets import cubes, measured_objects  # tables do without the imaging libraries

        if not task.paints:
            dataset = narrow(measured_objects.object_dataset(given, task))
        elif window == 1:
            dataset = narrow(cubes.cube_dataset(given, task, seed))
        else:
            dataset, shapes = cubes.patch_dataset(given, task, seed, window, least_width)
            dataset = cubes.with_windows(narrow(dataset), shapes, band_width)
    dataset.check_whole()
    return replace(dataset, task=task.checked(dataset.target, dataset.groups, dataset.name))


def at_wavelengths(dataset: Dataset, wavelengths: str, filter_width: float) -> Dataset:
    """The spectra as a camera with these bands would measure them."""
    axis = dataset.axis
    wanted = Axis(np.unique(parse_wavelengths(wavelengths, axis.unit)), axis.unit)
    steps = dataset.steps[np.abs(axis.values - wanted.values[:, None]).argmin(axis=1)]
    try:
        values = match_axis(axis, wanted, steps, filter_width).apply(dataset.values)
    except InputError:
        raise InputError(
            f"{option('wavelengths', wavelengths)}: {dataset.name} has {axis}, which does not cover them all. "
            "Give positions in that range and unit."
        ) from None
    overhang = np.maximum(axis.values.min() - wanted.values, wanted.values - axis.values.max())
    if (cut := overhang + filter_width / 2 > steps).any():
        raise InputError(
            f"The filter at {wanted.values[cut][0]:g} reaches past the end of {dataset.name} ({axis}), so the "
            "camera would measure something else. Leave it out, or train on a wider range."
        )
    return replace(dataset, axis=wanted, values=values, steps=steps)

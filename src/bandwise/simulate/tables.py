"""Simulated tables of labelled spectra."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bandwise.data import Axis, Floats, Indices, Spectra
from bandwise.simulate.materials import CLASSES, Materials, absorption, lab_values, nir_axis

_BLOCK_VALUES = 2**20


def spectra_table(
    samples: int = 60,
    bands: int | Sequence[float] | Axis = 224,
    classes: int | Sequence[str] = CLASSES,
    *,
    replicates: int = 1,
    contrast: float = 1.0,
    noise: float = 0.002,
    planted: Sequence[float] = (),
    moisture: tuple[float, float] | None = None,
    lab_error: float = 0.2,
    seed: int = 0,
) -> Spectra:
    """Reflectance of `samples` samples, dealt evenly to the classes and each scanned `replicates` times.

    The columns are `label` and `sample`. At a `contrast` of 0 the classes are alike. With `planted`
    wavelengths, they differ only in one narrow absorption band at each, and each band adds evidence.
    With `moisture`, the lowest and highest in percent, each sample draws its own. The column `moisture` then
    holds it as a lab would measure it, with a standard error of `lab_error`.

    >>> spectra_table(20, 50, replicates=3, moisture=(8, 16)).meta.columns.tolist()
    ['label', 'sample', 'moisture']
    """
    rng, axis = np.random.default_rng(seed), nir_axis(bands)
    names = np.array([f"class {k + 1}" for k in range(classes)] if isinstance(classes, int) else classes)
    materials = Materials(axis, len(names), 0 if len(planted) else contrast)
    labels = np.arange(samples) % len(names)
    water = None if moisture is None else rng.uniform(*moisture, samples)
    values = np.empty((samples, replicates, len(axis)), np.float32)
    step = max(1, _BLOCK_VALUES // (replicates * len(axis)))
    for start in range(0, samples, step):
        part = slice(start, start + step)
        block = values[part]
        pure = materials.samples(labels[part], rng, None if water is None else water[part])
        if len(planted):
            pure *= 10 ** -_planted(axis, planted, labels[part], len(names), contrast, rng)
        block[:] = pure[:, None] * materials.scatter(len(block) * replicates, rng, 0.3).reshape(block.shape)
        block += noise * rng.standard_normal(block.shape, dtype=np.float32)
    meta = pd.DataFrame({"label": names[labels], "sample": [f"s{n + 1}" for n in range(samples)]})
    if water is not None:
        meta["moisture"] = lab_values(water, lab_error, rng).astype(str)
    return Spectra(
        values.reshape(-1, len(axis)), axis, meta.loc[meta.index.repeat(replicates)], "reflectance"
    )


def _planted(
    axis: Axis,
    wavelengths: Sequence[float],
    labels: Indices,
    classes: int,
    contrast: float,
    rng: np.random.Generator,
) -> Floats:
    """Each band ranks the classes in another order, and varies between samples on its own."""
    width = 0.7 * float(np.median(axis.steps()))
    peaks = np.array([absorption(axis, [(centre, width, 0.03)]) for centre in wavelengths])
    ranks = (labels[:, None] + np.arange(len(peaks))) % classes / max(classes - 1, 1)
    return (contrast * ranks + rng.normal(0, 0.25, ranks.shape)) @ peaks

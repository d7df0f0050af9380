"""The hashes by which a model recognises its training data."""

import hashlib

import numpy as np

from bandwise.data import Array, Cube
from bandwise.datasets.dataset import Dataset
from bandwise.imaging.calibration import probe_spectra
from bandwise.runtime.model import Model

HASHED_ROWS, KEPT_ROWS = 5000, 32


def fingerprint(values: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, dtype=np.float32).data).hexdigest()


def row_hashes(values: Array) -> list[str]:
    return [fingerprint(row)[:12] for row in values]


def capture_hash(cube: Cube) -> str:
    """Of stored values, so that it outlasts a new name, interleave or pair of references."""
    return fingerprint(probe_spectra(cube))[:12]


def sketch(dataset: Dataset) -> list[str]:
    """The hashes of a few spectra, and of every capture."""
    some = dataset.values[:: len(dataset.values) // HASHED_ROWS + 1]
    return sorted({*sorted(row_hashes(some))[:KEPT_ROWS], *dataset.captures})


def has_seen(model: Model, spectra: Array, on_its_bands: Array) -> bool:
    """A model of chosen bands remembers its spectra on all the bands that they were chosen from."""
    hashes = row_hashes(spectra) + ([] if on_its_bands is spectra else row_hashes(on_its_bands))
    return not set(model.info.training_sketch).isdisjoint(hashes)

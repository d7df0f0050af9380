"""The recipes that are compared: a base, then a derivative, a range of bands and a scale per band."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from bandwise.classifiers.auto.parts import Base
from bandwise.classifiers.auto.steps import STEPS
from bandwise.data import Floats
from bandwise.preprocess import SNV, Bin, SavitzkyGolay

LEAST_SPECTRUM_BANDS = 16  # fewer are chosen bands or filters: neighbours say nothing of each other
LEAST_DENSE_BANDS = 48  # with fewer, a peak may be one band wide, as a spike is
MOST_COLUMNS = 2048  # more bands are averaged in runs
NOISE_FLOOR = 0.05  # of the median spread, so that scaling never blows up a nearly constant band


@dataclass(frozen=True)
class View:
    base: str
    derivative: int = 0
    window: int = 1
    scaled: bool = False
    bands: tuple[int, int] | None = None
    kernels: bool = False  # whether kernel models are tried on it, beside the linear one

    def __str__(self) -> str:
        words = [self.base]
        if self.window > 1:
            words.append(f"{f'd{self.derivative}' if self.derivative else 'smooth'}:{self.window}")
        if self.bands:
            words.append(f"bands {self.bands[0] + 1}-{self.bands[1]}")
        return ", ".join([*words, "scaled"] if self.scaled else words)

    def apply(self, centred: Floats) -> tuple[Any, Floats]:
        """The view's sparse matrix and its columns, for training spectra of its base."""
        matrix = _filter(centred.shape[1], self.derivative, self.window, self.bands)
        columns = centred @ matrix
        if not self.scaled:
            return matrix, columns
        spread = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))
        varying = spread > 1e-9 * spread.max()
        floor = NOISE_FLOOR * np.median(spread[varying]) if varying.any() else 1.0
        scale = varying / (spread + floor)
        return matrix @ sparse.diags_array(scale), columns * scale


@lru_cache(maxsize=64)
def _filter(bands: int, derivative: int, window: int, kept: tuple[int, int] | None) -> Any:
    matrix = sparse.eye_array(bands, format="csc")
    if window > 1:
        matrix = SavitzkyGolay(derivative, window).matrix(bands)
    if kept:
        matrix = matrix[:, slice(*kept)]
    run = max(window // 6, -(-matrix.shape[1] // MOST_COLUMNS))
    return (matrix @ Bin(run).matrix(matrix.shape[1])).tocsc()


def fit_base(name: str, X: Floats, sample: Floats) -> tuple[Base, Floats]:
    """The base for training spectra X, centred on a sample of them, and that sample in it."""
    step = STEPS[name]().fit(X) if name in STEPS else None
    values = np.asfortranarray(sample if step is None else step.transform(sample), dtype=np.float64)
    centre = values.mean(axis=0)
    # Raw values arrive exact and are centred first. A step rounds them at their full size.
    squared_sizes = values.var(axis=0) + (0 if step is None else centre**2)
    return Base(name, step, centre, squared_sizes), values - centre


def views_for(bands: int, preprocess: bool) -> list[View]:
    if not preprocess:
        return [View("raw", kernels=True), View("raw", scaled=True, kernels=True)]
    if bands < LEAST_SPECTRUM_BANDS:
        bases = ["raw", "log", "snv"] if bands >= SNV.least_bands else ["raw", "log"]
        return [View(base, scaled=True, kernels=True) for base in bases]
    narrow, middle = min(7, bands // 6 | 1), min(13, bands // 4 | 1)
    views = [
        View("raw"),
        View("raw", scaled=True, kernels=True),
        View("raw", 1, narrow, kernels=True),
        View("raw", 1, narrow, scaled=True),
        View("raw", 2, middle, scaled=True),
        View("snv", kernels=bands < LEAST_DENSE_BANDS),
        View("snv", scaled=True),
        View("snv", 1, narrow),
        View("snv", 1, narrow, scaled=True, kernels=True),
        View("snv", 2, middle, scaled=True, kernels=True),
        View("log", scaled=True),
        View("log", 1, narrow, scaled=True, kernels=True),
    ]
    if bands >= LEAST_DENSE_BANDS:
        smooth = max(middle, bands // 15 | 1)  # for noisy spectra, such as single pixels
        views += [
            View("raw", 0, smooth, scaled=True, kernels=True),
            View("snv", 0, smooth, scaled=True, kernels=True),
            View("slope snv", kernels=True),
            View("slope snv", scaled=True),
            View("median snv", scaled=True, kernels=True),
            View("median snv", 1, narrow, scaled=True),
            View("local snv"),
            View("local snv", scaled=True, kernels=True),
            *(View("snv", scaled=True, bands=kept, kernels=True) for kept in _ranges(bands, 2)),
            *(View("snv", scaled=True, bands=kept) for kept in _ranges(bands, 4)),
        ]
    if (wide := bands // 20 | 1) > middle:
        views += [View("raw", 1, wide, scaled=True), View("snv", 2, wide, scaled=True)]
    return views


def _ranges(bands: int, parts: int) -> list[tuple[int, int]]:
    """Ranges of one part's width, each overlapping the next by half."""
    edges = [bands * step // (2 * parts) for step in range(2 * parts + 1)]
    return list(zip(edges, edges[2:], strict=False))

"""Scoring pixels with a model that folds to a linear form, by two matrix products per line.

It gives what the model's graph gives, but on the file's own layout and without an SNV copy of each spectrum.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bandwise.data import Array, Floats
from bandwise.runtime.model import Model

LEAST_SPREAD = 1e-20


@dataclass(frozen=True, eq=False)
class LinearPixels:
    """Spectra are columns here: (lines, bands, samples), in any memory order."""

    projection: Floats  # (coordinates + classes, bands): the novelty's basis, then the classifier's weights
    centre: Floats | None  # without SNV, the training mean
    bias: Floats
    novelty: dict[str, Array]  # the graph's `novelty.*` constants

    @classmethod
    def of(cls, model: Model) -> LinearPixels | None:
        """None for a model that does not fold, or that has a step other than SNV before its weights."""
        form = model.linear_form() if model.info.linear_steps in ([], ["snv"]) else None
        if form is None:
            return None
        novelty, weights = model.constants("novelty."), form.weights.astype(np.float64)
        bias = form.bias
        if form.steps:
            # Centred weights ignore a spectrum's mean, as SNV does; its spread divides the scores later.
            bias, weights = bias - form.centre @ weights, weights - weights.mean(axis=0)
        projection = np.vstack([novelty["basis"].T, weights.T]).astype(np.float32)
        projection = np.pad(projection, ((0, -len(projection) % 4), (0, 0)))  # BLAS works in fours
        centre = None if form.steps else form.centre[:, None]
        return cls(projection, centre, bias.astype(np.float32)[:, None], novelty)

    def measure(self, spectra: Floats) -> Floats:
        """All that is needed of each spectrum, in rows: coordinates, raw scores, and the squared residual."""
        basis = self.novelty["basis"]
        count = basis.shape[1]
        measures = np.empty((len(spectra), len(self.projection) + 1, spectra.shape[2]), np.float32)
        np.matmul(
            self.projection, spectra if self.centre is None else spectra - self.centre, out=measures[:, :-1]
        )
        if self.centre is not None:
            measures[:, :count] += basis.T @ self.centre
        rest = np.matmul(basis, measures[:, :count], out=np.empty_like(spectra))
        rest -= spectra
        np.einsum("lbs,lbs->ls", rest, rest, out=measures[:, -1])
        return measures

    def finish(self, measures: Floats) -> tuple[Floats, Floats]:
        """Probabilities (lines, samples, classes) and novelty (lines, samples)."""
        bands, count = self.novelty["basis"].shape
        coordinates, residual = measures[:, :count], measures[:, -1]
        scores = measures[:, count : count + len(self.bias)]
        contrast = residual + np.einsum("lks,lks->ls", coordinates[:, 1:], coordinates[:, 1:])
        if self.centre is None:
            scores = scores / np.maximum(np.sqrt(contrast / bands), LEAST_SPREAD)[:, None]
        scores = scores + self.bias
        scores -= scores.max(axis=1, keepdims=True)
        probabilities = np.exp(np.maximum(scores, -60))  # denormal numbers are slow
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities.transpose(0, 2, 1), self._novelty(coordinates, residual, contrast)

    def _novelty(self, coordinates: Floats, residual: Floats, contrast: Floats) -> Floats:
        known = self.novelty
        scale = np.sqrt(contrast).clip(*known["contrast_range"])
        whitened = known["whitening"].T @ (coordinates / scale[:, None] - known["centre"][:, None])
        shape = np.stack([np.einsum("lks,lks->ls", whitened, whitened), residual / scale**2], axis=1)
        levels = np.log(
            np.stack([contrast, contrast + coordinates[:, 0] ** 2], axis=1) + known["level_floor"]
        )
        levels = (levels - known["level_centres"][:, None]) / known["level_limits"][:, None]
        return np.sqrt(np.maximum(shape / known["shape_limits"][:, None], levels**2).max(axis=1))

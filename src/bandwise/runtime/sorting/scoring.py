"""Giving each pixel of some lines its state and class, in the fastest way that the model allows."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

import numpy as np

from bandwise.data import Array, BandMap, Floats, Indices
from bandwise.imaging.belt import Belt
from bandwise.imaging.scene import Scene
from bandwise.runtime.model import LinearForm, Model
from bandwise.runtime.sorting import pixel_kernel as fused
from bandwise.runtime.sorting.lanes import WIDTH
from bandwise.runtime.sorting.pixel_kernel import (
    MEASURED,
    STRANGE,
    Detector,
    Linear,
    Pixels,
    aligned,
    band_rows,
    kernel_type,
    lay_out,
    read_only,
)
from bandwise.runtime.sorting.tracking import ScoredLines
from bandwise.runtime.tiles import RollingPass

_POINTWISE = {"absorbance": fused.ABSORBANCE, "power": fused.ROOT}
_SCALINGS = {"snv": fused.SNV, "pareto": fused.PARETO, "minmax": fused.MINMAX}
_NOTHING = np.zeros(0, np.float32)
_NO_SCORES = Linear(fused.NONE, fused.NONE, _NOTHING, _NOTHING.reshape(0, 0), _NOTHING, _NOTHING, -1, 0.0)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Fixed for one pair of references, and safe to call from several threads."""

    model: Model
    scene: Scene
    belt: Belt
    detector: Detector
    bands: BandMap  # from the detector's needed bands to the model's
    linear: Linear | None
    _by_thread: threading.local = field(default_factory=threading.local)

    @classmethod
    def of(cls, model: Model, scene: Scene, belt: Belt) -> Scorer:
        columns = scene.bands.columns
        picked = columns.shape[1] == 1 and len(np.unique(columns)) == len(columns)
        if picked:
            needed, bands = columns[:, 0], BandMap.picking(np.arange(len(columns)))
        else:
            needed, places = np.unique(columns, return_inverse=True)
            bands = BandMap(places, scene.bands.weights)
        detector = lay_out(scene.calibration, needed, kernel_type(scene.cube.values.dtype).kind == "f")
        form = model.linear_form() if picked and voting_classes(model) else None
        return cls(model, scene, belt, detector, bands, _fusable(form, model) if form else None)

    def pixels(self, frames: Array, room: Array | None = None) -> Pixels:
        raw = band_rows(frames, room)
        shape = len(raw), raw.shape[2]
        state, brightness, best = (np.empty(shape, kind) for kind in (np.uint8, np.float32, np.uint8))
        pixels = Pixels(raw, state, brightness, best, has_novelty=self.linear is None)
        linear, scratch = self.linear or _NO_SCORES, self._scratch()
        fused.score_lines(pixels, self.detector, linear, self.belt.level, self.belt.bright, scratch)
        if self.linear is None and self.model.info.window == 1 and voting_classes(self.model):
            measured = pixels.state == MEASURED
            spectra = np.empty((np.count_nonzero(measured), self.detector.needed), np.float32)
            fused.object_spectra(pixels, self.detector, scratch, spectra)
            best[measured], state[measured] = _classes_and_states(
                self.model, *self.model.run(self.bands.apply(spectra))
            )
        return pixels

    def block(self, frames: Array, tags: Indices) -> ScoredLines:
        pixels = self.pixels(frames, self._room(frames) if len(frames) > 2 else None)
        return ScoredLines.of(pixels, tags, self.detector, voting_classes(self.model))

    def _room(self, frames: Array) -> Array:
        lines, samples, bands = frames.shape
        if len(getattr(self._by_thread, "room", ())) < lines:
            self._by_thread.room = np.empty((lines, bands, samples), kernel_type(frames.dtype))
        return self._by_thread.room

    def _scratch(self) -> Floats:
        if not hasattr(self._by_thread, "scratch"):
            rows = max(self.detector.needed, len(self.model.classes) + fused.CLASSES_AT_ONCE)
            self._by_thread.scratch = aligned((2, rows, WIDTH))
        return self._by_thread.scratch


class WindowScorer:
    """A spatial network's classes arrive half a window late, and the lines wait here for them."""

    def __init__(self, model: Model) -> None:
        self._model, self._network = model, RollingPass(model.session, model.info.window)
        self._waiting: list[Array] = []  # the arrays of `Pixels`, then the tags

    def block(self, scorer: Scorer, frames: Array, tags: Indices) -> ScoredLines | None:
        fields = [*scorer.pixels(frames)[:4], tags]
        parts = zip(self._waiting, fields, strict=True) if self._waiting else zip(fields)
        self._waiting = [np.concatenate(part) for part in parts]
        scene = scorer.scene
        spectra = scene.spectra(*scene.calibration.apply(frames, scene.needed))
        return self._release(scorer, self._network.push(spectra))

    def flush(self, scorer: Scorer) -> ScoredLines | None:
        return self._release(scorer, self._network.flush())

    def _release(self, scorer: Scorer, outputs: list[Floats] | None) -> ScoredLines | None:
        if outputs is None:
            return None
        probabilities, novelty = outputs
        lines, samples = novelty.shape
        raw, state, brightness, best, tags = (array[:lines] for array in self._waiting)
        self._waiting = [array[lines:] for array in self._waiting]
        best[:, :samples], states = _classes_and_states(self._model, probabilities, novelty)
        np.copyto(state[:, :samples], states, where=state[:, :samples] == MEASURED)
        pixels = Pixels(read_only(raw), state, brightness, best, has_novelty=True)
        return ScoredLines.of(pixels, tags, scorer.detector, len(self._model.classes))


def _classes_and_states(model: Model, probabilities: Floats, novelty: Floats) -> tuple[Indices, Array]:
    known = (novelty <= 1) & ~np.isnan(probabilities[..., 0])
    return model.head.decide(probabilities), np.where(known, np.uint8(MEASURED), np.uint8(STRANGE))


def voting_classes(model: Model) -> int:
    """0 for a model of object means, whose pixels need no class."""
    return 0 if model.info.level == "object" else len(model.classes)


def _fusable(form: LinearForm, model: Model) -> Linear | None:
    """The kernel takes one step on each value, then one on each spectrum; either may be absent."""
    steps = list(form.steps)
    pointwise = _POINTWISE[steps.pop(0)] if steps and steps[0] in _POINTWISE else fused.NONE
    scaling = fused.CENTRE if pointwise == fused.ROOT else fused.NONE
    if steps and steps[0] in _SCALINGS:
        scaling = _SCALINGS[steps.pop(0)]
    if steps or form.weights.shape != (len(model.axis), len(model.classes)):
        return None
    weights, centre, bias = form.weights.astype(np.float64), form.centre, form.bias
    if scaling:
        centre, bias = np.zeros_like(centre), bias - centre @ weights
    padded = np.pad(weights, ((0, 0), (0, -len(bias) % fused.CLASSES_AT_ONCE)))
    positive, odds = -1, 0.0
    if decision := model.info.decision:
        positive = model.classes.index(decision.positive)
        # ONNX Runtime's float32 probabilities round to 1 from log odds of about 17.
        threshold = min(decision.threshold, 1 - 2.0**-24)
        odds = float(np.log(threshold / (1 - threshold))) if threshold > 0 else -np.inf
    arrays = (np.array(array, np.float32, order="C") for array in (centre, padded, weights.sum(axis=0), bias))
    return Linear(pointwise, scaling, next(arrays), next(arrays), next(arrays), next(arrays), positive, odds)

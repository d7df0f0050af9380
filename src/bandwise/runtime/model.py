"""A saved model: loading it, checking data against it and running it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import (
    Array,
    Axis,
    BandMap,
    Floats,
    InputError,
    Signal,
    Spectra,
    check_limit,
    listing,
    match_axis,
    note,
    option,
)
from bandwise.data.percent import note_rescaled, percent_rows, rescaled
from bandwise.imaging.appearance import is_belt_class
from bandwise.io import read
from bandwise.io.tables.frame import with_index
from bandwise.io.writing import check_outputs, write_bytes
from bandwise.runtime.heads import HEADS
from bandwise.runtime.model_file import unseal
from bandwise.runtime.reasons import MOST_NOVELTY, UNLIKE, reasons
from bandwise.runtime.shift import SHIFTED
from bandwise.runtime.verdicts import Verdicts

BATCH_ROWS = 512


@dataclass(frozen=True, eq=False)
class LinearForm:
    """(steps(x) - centre) @ weights + bias gives the quantities, or the scores whose softmax is the probabilities."""

    steps: tuple[str, ...]
    centre: Floats
    weights: Floats
    bias: Floats


class Model:
    """A saved model with its preprocessing, run by ONNX Runtime. `bandwise.load` opens one.

    Attributes:
        axis: The bands that it needs.
        classes: The names of its outputs, in order.
        info: What the file says about itself.
    """

    def __init__(self, content: bytes, path: Path | None = None) -> None:
        self.content, self.path = content, path
        self.name = str(path or "The model")
        self.session, self.info = unseal(content, self.name)
        self.axis = Axis(np.array(self.info.axis), self.info.unit)
        self.head = HEADS[self.info.task].stored_in(self.info)
        self.classes = self.head.names

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.content, self.path)  # a session cannot be sent to a worker; its bytes can

    def __repr__(self) -> str:
        return f"Model({self.info.model}, {listing(self.classes, 4)}, {self.axis})"

    @property
    def sha256(self) -> str:
        """Of the whole file, as `sha256sum` prints it and as the model's report names it."""
        return hashlib.sha256(self.content).hexdigest()

    def save(self, path: str | Path) -> None:
        check_outputs([Path(path)])
        write_bytes(Path(path), self.content)

    def is_belt(self, label: str) -> bool:
        """Whether a label of a mask is the belt's, by its own name or that which it was merged into."""
        return is_belt_class(self.info.merged.get(label, label))

    def band_map(self, axis: Axis, signal: Signal | None = None, where: object = "The data") -> BandMap:
        """How to get the model's bands from data on `axis`; refuses data that cannot give them."""
        if signal and self.info.signal and signal != self.info.signal:
            raise InputError(
                f"{where} holds {signal}, but the model was trained on {self.info.signal}. "
                f"Give {self.info.signal}, or train a model on {signal}."
            )
        if axis.is_numbered and axis != self.axis and self.info.numbered_bands not in (None, len(axis)):
            raise InputError(
                f"{where} has {len(axis):,} bands, but the model was trained on {self.info.numbered_bands:,}. Neither "
                "has wavelengths, so their bands cannot be matched. Use data from the same camera, or train "
                f"and apply the model with {option('wavelengths')}."
            )
        bands = match_axis(
            axis,
            self.axis,
            np.array(self.info.band_steps),
            self.info.band_width,
            where,
            self.info.filter_span,
        )
        if bands.interpolated:
            note(f"{where} has {axis}; it was interpolated to the model's {self.axis}.")
        elif bands.shift:
            note(
                f"{where} has bands up to {bands.shift:.3g} {self.axis.unit} off the model's; the nearest were used."
            )
        return bands

    def run(self, values: Array) -> tuple[Floats, Floats]:
        """Probabilities (n, classes) or quantities, and novelty (n,) of spectra that are on the model's own bands."""
        if self.info.window > 1:
            raise InputError(f"{self.name} is a spatial network: it needs a cube, not single spectra.")
        if np.shape(values)[1:] != (len(self.axis),):
            raise InputError(
                f"{self.name} runs on (n, {len(self.axis)}) values, not {np.shape(values)}. Use Model.predict."
            )
        outputs = np.empty((len(values), len(self.head.names)), np.float32)
        novelty = np.empty(len(values), np.float32)
        for start in range(0, len(values), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            batch = np.ascontiguousarray(values[rows], dtype=np.float32)
            outputs[rows], novelty[rows] = self.session.run([self.head.output, "novelty"], {"spectra": batch})
        return outputs, novelty

    def in_own_signal(self, spectra: Spectra) -> Spectra:
        converted = spectra.converted_to(self.info.signal)
        if converted is not spectra:
            note(
                f"{spectra.name} holds {spectra.signal}; it was converted to the model's {converted.signal}."
            )
        return converted

    def judge(self, spectra: Spectra) -> Verdicts:
        spectra = self.in_own_signal(spectra)
        values = self.band_map(spectra.axis, spectra.signal, spectra.name).apply(spectra.measured())
        whole = np.asarray(np.isfinite(values).all(axis=1))
        if (in_percent := percent_rows(spectra.values)) is not None and whole.any():
            values = self._on_own_scale(spectra, values, in_percent, whole)
        outputs, novelty = self.run(values if whole.all() else np.where(whole[:, None], values, 0))
        whole &= np.isfinite(outputs).all(axis=1)
        outputs[~whole], novelty[~whole] = np.nan, MOST_NOVELTY
        if not whole.all():
            row = int(whole.argmin())
            band = self.axis.headers()[int(np.isfinite(values[row]).argmin())]
            note(
                f"Spectra with gaps ({(~whole).sum():,}) are unknown; the first is {spectra.place(row)}, at {band}."
            )
        if (novelty[whole] > 1).sum() > max(len(values) / 2, 4):
            note(
                "Most spectra are unlike the training data. If they are the same product on another instrument, "
                "move the model to it with `transfer`. Otherwise check that they are in the same form: "
                "absorbance or reflectance, percent or fraction, and the same band order."
            )
        verdicts, usual = self.head.verdicts(outputs, novelty), self.info.usual_batch
        shifted = usual.is_shifted(values, novelty, outputs) if usual else None
        if shifted:
            note(SHIFTED)
        why = reasons(values, verdicts.unknown, self.info.usual_levels)
        if (own := verdicts.reasons) is not None:  # the head's, which may be all that is wrong
            why = np.where(novelty <= 1, own, np.where((own != "") & (why == UNLIKE), why + "; " + own, why))
        return replace(verdicts, novelty=novelty, reasons=why, shifted=shifted)

    def _on_own_scale(self, spectra: Spectra, values: Floats, in_percent: Array, whole: Array) -> Floats:
        """A table that mixes percent and fractions, on the one of the two that is like the training data."""
        scales = [rescaled(values, in_percent, to_percent) for to_percent in (False, True)]
        as_fractions, as_percent = (np.median(self.run(scale[whole])[1]) for scale in scales)
        if not min(as_fractions, as_percent) <= 1:
            return values
        note_rescaled(spectra, in_percent, to_percent := bool(as_percent < as_fractions))
        return scales[to_percent]

    def table(self, spectra: Spectra, verdicts: Verdicts) -> pd.DataFrame:
        """The spectra's other columns, then their verdicts."""
        columns = self.head.columns(verdicts).assign(novelty=verdicts.novelty, reason=verdicts.reasons)
        return pd.concat([rename_clashes(spectra.meta, list(columns.columns)), columns], axis=1)

    def predict(self, spectra: Spectra | pd.DataFrame | Array | str | Path) -> pd.DataFrame:
        """One row per spectrum: its other columns, the verdict, each class's probability, novelty and reason.

        Args:
            spectra: A path, `Spectra`, a DataFrame (whose index is kept), or an array of shape
                (n, bands) on the model's own axis.
        """
        read = self._as_spectra(spectra)
        return with_index(self.table(read, self.judge(read)), spectra, read)

    def linear_form(self) -> LinearForm | None:
        if self.info.linear_steps is None:
            return None
        weights = self.constants("linear.")
        return LinearForm(
            tuple(self.info.linear_steps), weights["centre"], weights["weights"], weights["bias"]
        )

    def constants(self, prefix: str) -> dict[str, Array]:
        """The named initialisers that start with `prefix`, without it."""
        import onnx

        return {
            tensor.name.removeprefix(prefix): onnx.numpy_helper.to_array(tensor)
            for tensor in onnx.load_from_string(self.content).graph.initializer
            if tensor.name.startswith(prefix)
        }

    def _as_spectra(self, data: Any) -> Spectra:
        if isinstance(data, np.ndarray | list):
            return Spectra(np.atleast_2d(data), self.axis)
        if isinstance(data, str | Path | pd.DataFrame):
            data = read(data, expect=self.axis, prefer=self.info.signal)
        if not isinstance(data, Spectra):
            raise InputError(
                f"Model.predict takes a table of spectra, not a {type(data).__name__}. Give one row "
                "as frame.iloc[[0]], and a cube to bandwise.predict."
            )
        return data


def rename_clashes(meta: pd.DataFrame, reserved: list[str]) -> pd.DataFrame:
    """Give the prefix `input_` to the columns whose names the output needs."""
    taken, renamed = {*meta.columns, *reserved}, {}
    for name in meta.columns.intersection(reserved):
        renamed[name] = name
        while renamed[name] in taken:
            renamed[name] = f"input_{renamed[name]}"
        taken.add(renamed[name])
    return meta.rename(columns=renamed)


def load(source: str | Path | Model) -> Model:
    """Open a model file. A damaged, foreign or newer-format file raises InputError.

    Example:
        >>> verdicts = bandwise.load("oils.onnx").predict("new.csv")
    """
    if isinstance(source, Model):
        return source
    if not isinstance(source, str | Path):
        raise InputError(
            f"A model is a path or a Model (such as `result.model`), not {type(source).__name__}."
        )
    path = Path(source)
    try:
        check_limit("model bytes", path.stat().st_size, path)
        return Model(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the model's path.") from None

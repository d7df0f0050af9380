"""Putting the spectra of many captures on one axis."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bandwise.data import Array, Axis, Floats, InputError, Signal, Spectra, listing, match_axis, note
from bandwise.imaging.scene import Faults, Scene
from bandwise.workflows.cubes.batch import note_faults

# Shares of an image. Among sparse captures, a filled one is an empty coloured tray.
SPARSE, FILLED = 0.4, 0.99


@dataclass(frozen=True, eq=False)
class CaptureSpectra:
    """Spectra from one capture, on the `kept` bands of its own axis."""

    name: str
    values: Floats
    rows: pd.DataFrame
    axis: Axis
    kept: Array
    signal: Signal | None
    faults: Faults
    coverage: float | None  # see `Locator.coverage`

    @classmethod
    def of(
        cls, scene: Scene, values: Floats, rows: pd.DataFrame, saturated: int, coverage: float | None = None
    ) -> CaptureSpectra:
        cube, signal = scene.cube, scene.calibration.signal
        return cls(
            cube.name, values, rows, cube.axis, scene.needed, signal, scene.faults(saturated), coverage
        )


def gather(parts: list[CaptureSpectra]) -> tuple[Spectra, list[str]]:
    """One table on the bands that every capture can give, and a message for each that does not fit in."""
    axis, signal = Counter((part.axis, part.signal) for part in parts).most_common(1)[0][0]
    usual = np.mean([part.kept for part in parts if part.axis == axis], axis=0) >= 0.5
    fitting, values, kept, failures = [], [], np.ones(len(axis), bool), []
    covered = [part.coverage for part in parts if part.coverage]
    on_a_belt = bool(covered) and np.quantile(covered, 0.5, method="lower") < SPARSE
    for part in parts:
        try:
            if on_a_belt and (part.coverage or 0) > FILLED:
                raise InputError(
                    f"{part.name}: no object stands out, as they do in the other captures. If a sample fills "
                    "this image, give its region as a mask in a capture sheet."
                )
            spectra, has = _on_axis(part, axis, signal, usual)
        except InputError as error:
            failures.append(str(error))
            continue
        fitting.append(part)
        values.append(spectra)
        kept &= has
    if not kept.any() or not fitting:
        raise InputError(
            f"No band is usable in all of {listing(part.name for part in parts)}. Check the references."
        )
    if not kept.all():
        note(
            f"Left out {(~kept).sum():,} of {len(axis):,} bands ({_spans(axis, ~kept)}), where white is barely "
            "above dark or saturated, or which a file marks bad or empty."
        )
    note_faults([part.faults for part in fitting])
    rows = pd.concat([part.rows for part in fitting], ignore_index=True)
    return Spectra(
        np.concatenate([spectra[:, kept] for spectra in values]), axis[kept], rows, signal
    ), failures


def _on_axis(part: CaptureSpectra, axis: Axis, signal: Signal | None, usual: Array) -> tuple[Floats, Array]:
    if part.signal != signal:
        raise InputError(
            f"{part.name} holds {part.signal or 'unnamed values'}, but other captures hold "
            f"{signal or 'unnamed values'}. Give references for every capture, or for none."
        )
    try:
        bands = match_axis(part.axis, axis)
    except InputError:
        raise InputError(
            f"{part.name} has {part.axis}, but other captures have {axis}. Use captures from one camera."
        ) from None
    if bands.interpolated:
        note(f"Captures with {part.axis} were interpolated to the others' {axis}.")
    has = np.asarray(part.kept[bands.columns].all(axis=1))
    if 2 * (has & usual).sum() < usual.sum():
        raise InputError(
            f"{part.name} lacks most of the bands that other captures have. Check its references."
        )
    whole = np.zeros((len(part.values), len(part.axis)), np.float32)
    whole[:, part.kept] = part.values
    return bands.apply(whole), has


def _spans(axis: Axis, chosen: Array) -> str:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    ends = ((axis.values[start], axis.values[stop - 1]) for start, stop in edges)
    spans = (f"{first:g}" if first == last else f"{first:g} to {last:g}" for first, last in ends)
    return axis.with_unit(listing(spans, 6))

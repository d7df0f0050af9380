"""Spectra from several files or blocks as one table, on one axis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bandwise.data import Axis, Floats, InputError, Signal, check_limit, listing, note, option
from bandwise.data.matching import SAME_BAND
from bandwise.io.options import ReadOptions
from bandwise.io.stored import HIGHEST_ABSORBANCE, Stored, seems_percent


def combine(parts: Sequence[Stored], names: Sequence[str], where: object) -> Stored:
    """Settled parts, one after another. Different axes are resampled to the range that all share."""
    signals = {part.kind: name for part, name in zip(parts, names, strict=True) if part.kind}
    if len(signals) > 1:
        kinds = " and ".join(f"{signal} ({name})" for signal, name in signals.items())
        raise InputError(f"{where} mixes {kinds}. Keep one kind, or choose one with {option('signal')}.")
    signal = next((part.signal for part in parts if part.signal), None)
    if signal and not all(part.signal for part in parts):
        parts = _assuming(signal, parts, names, where)
    axes = [part.axis for part in parts]
    axis = _common_axis(axes, names, where)
    check_limit("values in memory", len(axis) * sum(len(part.values) for part in parts), where)
    # Scales and detector joins stay as stored only where all parts agree on them.
    alike = len({(part.percent, part.joins) for part in parts}) == 1
    blocks = []
    for part, own in zip(parts, axes, strict=True):
        as_stored = alike or not (part.percent or part.joins)
        blocks.append(_on_axis(part.values if as_stored else part.to_spectra().measured(), own, axis))
    if not alike and len({part.percent for part in parts}) > 1:
        note(f"{where}: some spectra are in percent and some are not. All are read as fractions.")
    meta: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}  # `ID` in one file is `id` in another
    count = 0
    for part in parts:
        for column, cells in part.meta.items():
            first = spellings.setdefault(column.casefold(), column)
            filled = meta.setdefault(column if first in part.meta else first, [])
            filled += [""] * (count - len(filled)) + list(cells)
        count += len(part.values)
    meta = {column: cells + [""] * (count - len(cells)) for column, cells in meta.items()}
    places = [place for part, name in zip(parts, names, strict=True) for place in _places(part, name)]
    percent, joins = (parts[0].percent, parts[0].joins) if alike else (False, ())
    quantity = max(part.quantity for part in parts)
    return Stored(
        np.concatenate(blocks), axis.values, axis.unit, meta, signal, percent, joins, places, quantity
    )


def combine_blocks(blocks: Sequence[Stored], where: object, options: ReadOptions) -> Stored:
    """The spectra of one file, as stored. Where they hold several signals, the user's `signal` chooses."""
    blocks = [block for block in blocks if options.signal and block.signal == options.signal] or blocks
    if len(blocks) == 1:
        return blocks[0]
    settled = [block.settled(where, ReadOptions()) for block in blocks]
    return combine(settled, [f"block {index + 1}" for index in range(len(blocks))], where)


def _assuming(signal: Signal, parts: Sequence[Stored], names: Sequence[str], where: object) -> list[Stored]:
    """Files that name no signal take that of the others, unless their values cannot be it."""
    silent = {name: part for name, part in zip(names, parts, strict=True) if not part.signal}
    ceiling = {"absorbance": HIGHEST_ABSORBANCE, "counts": np.inf}.get(signal, 200)
    if unlike := [name for name, part in silent.items() if np.mean(part.values > ceiling) > 0.25]:
        raise InputError(
            f"{where} mixes {signal} with another signal: the values of {listing(unlike)} are too large for it. "
            "Keep one kind."
        )
    note(
        f"{where}: no signal is named in {listing(silent)}. It is taken to be {signal}, as in the other files."
    )
    return [replace(p, percent=p.percent if p.signal else seems_percent(p.values, signal)) for p in parts]


def _places(part: Stored, name: str) -> list[str]:
    if len(part.values) == 1:
        return [name]
    places = part.places or [f"spectrum {index + 1}" for index in range(len(part.values))]
    return [f"{name}, {place}" for place in places]


def _common_axis(axes: list[Axis], names: Sequence[str], where: object) -> Axis:
    """The most frequent axis, cut to the shared range."""
    counts = Counter(axes)
    usual = counts.most_common(1)[0][0]
    usual = Axis(usual.values, usual.unit or next((axis.unit for axis in counts if axis.unit), ""))
    different = {axis: axis.positions_in(usual.unit) for axis in counts if not _same(axis, usual)}
    if not different:
        return usual
    late = max(different, key=lambda axis: different[axis].min())
    early = min(different, key=lambda axis: different[axis].max())
    margin = SAME_BAND * usual.steps()
    low, high = different[late].min(), different[early].max()
    shared = (usual.values >= low - margin) & (usual.values <= high + margin)
    odd = [f"{names[axes.index(axis)]} ({axis})" for axis in dict.fromkeys((late, early))]
    if shared.sum() < max(2, len(usual) // 10):
        raise InputError(
            f"{where}: {listing(odd)} shares too little of the others' range ({usual}). "
            f"Move such files elsewhere, or give the unit of files without one with {option('unit')}."
        )
    common = usual[shared]
    count = sum(counts[axis] for axis in different)
    note(
        f"{where}: {count} of {len(axes)} axes differ, such as in {listing(odd)}. All are resampled to {common}."
    )
    return common


def _same(axis: Axis, other: Axis) -> bool:
    """But for rounding."""
    if len(axis) != len(other):
        return False
    positions = axis.positions_in(other.unit)
    if np.array_equal(positions, other.values):
        return True
    return bool(np.all(np.abs(positions - other.values) <= SAME_BAND * other.steps()))


def _on_axis(values: Floats, own: Axis, wanted: Axis) -> Floats:
    if _same(own, wanted):
        return values
    positions = own.positions_in(wanted.unit)
    order = np.argsort(positions, kind="stable")
    return np.array([np.interp(wanted.values, positions[order], row[order]) for row in values])

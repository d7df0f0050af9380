"""FOSS (ISI) .nir and .cal files: one instrument header, then a fixed record for each sample."""

from pathlib import Path

import numpy as np

from bandwise.data import InputError
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, named_columns

SEGMENTS_AT, CONSTITUENTS_AT, SAMPLES_AT = 160, 384, 896
SAMPLE_HEADER, CONSTITUENT_BYTES = 256, 128
EVEN_SPACING = 1
_TEXT_FIELDS = [("name", 0, 13), ("text_1", 29, 50), ("text_2", 79, 50), ("text_3", 129, 50)]


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "FOSS")
    _, kept, deleted, points, constituents = file.fields("5H", 0)
    segments, *sizes, spacing = file.fields("22H", SEGMENTS_AT)
    if not 1 <= segments <= 7 or sum(sizes[:segments]) != points or constituents > 32:
        raise file.damaged(f"its segments do not add up to its {points:,} points")
    if spacing != EVEN_SPACING:
        raise InputError(f"{path} comes from a filter instrument, and has no even axis. Export it as CSV.")
    starts, steps, ends = file.array("f4", SEGMENTS_AT + 44, 21).reshape(3, 7)[:, :segments]
    if not np.allclose(starts + steps * (np.array(sizes[:segments]) - 1), ends, rtol=0, atol=np.abs(steps)):
        raise file.damaged("its wavelengths do not end where its header says")
    positions = np.concatenate([a + b * np.arange(n) for a, b, n in zip(starts, steps, sizes, strict=False)])

    value_bytes = -(-points // 32) * 128
    record = SAMPLE_HEADER + value_bytes + CONSTITUENT_BYTES
    file.require(SAMPLES_AT, (kept + deleted) * record)
    every = range(SAMPLES_AT, SAMPLES_AT + (kept + deleted) * record, record)
    offsets = [offset for offset in every if not file.content[offset + 15]]
    if len(offsets) != kept:
        raise file.damaged(f"it holds {len(offsets)} samples, not {kept}")
    values = np.array([file.array("f4", offset + SAMPLE_HEADER, points) for offset in offsets])

    columns = [(name, [file.text(at + start, size) for at in offsets]) for name, start, size in _TEXT_FIELDS]
    products = [file.fields("H", offset + 18)[0] for offset in offsets]
    columns.append(("product", list(map(str, products)) if any(products) else []))
    for index in range(constituents):
        at = SAMPLE_HEADER + value_bytes + 4 * index
        amounts = [f"{file.fields('f', offset + at)[0]:.7g}" for offset in offsets]
        columns.append((file.text(CONSTITUENTS_AT + 16 * index, 16), amounts))
    meta = named_columns(column for column in columns if any(column[1]))
    return Stored(values, positions, "nm", meta, "absorbance")

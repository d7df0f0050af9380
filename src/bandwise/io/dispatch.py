"""The one way in: any path to spectra or a cube."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bandwise.data import Axis, Cube, InputError, Signal, Spectra, option
from bandwise.io.formats import TABLE_ENDINGS, read_file
from bandwise.io.labels import apply_pattern, join_labels
from bandwise.io.options import (
    TABLE_OPTIONS,
    DecimalOption,
    LabelsOption,
    LayoutOption,
    PatternOption,
    ReadOptions,
    SheetOption,
    SignalOption,
    UnitOption,
    refuse_for_cubes,
)
from bandwise.io.provenance import PROVENANCE
from bandwise.io.stored import name_as_text, opening
from bandwise.io.tables.sheets import is_capture_sheet

if TYPE_CHECKING:
    import pandas as pd


def read(
    path: Path | str | pd.DataFrame,
    *,
    layout: LayoutOption = None,
    sheet: SheetOption = None,
    decimal: DecimalOption = None,
    unit: UnitOption = None,
    signal: SignalOption = None,
    labels: LabelsOption = None,
    pattern: PatternOption = None,
    expect: Axis | None = None,
    prefer: Signal | None = None,
    keep_damaged: bool = False,
) -> Spectra | Cube:
    """Read a table, an instrument's file, a folder of them or a cube, with values as they are stored.

    Most files need no keyword. One that cannot be read right raises `InputError`, which names any that helps.

    Args:
        path: A file, a folder, or a DataFrame laid out as a file would be.
        layout: Whether each spectrum of a table is a row or a column.
        sheet: Which part to read: a worksheet, a variable, or the number of a stacked table.
        decimal: The decimal mark of a text file.
        unit: The unit of the band positions, where the file gives none.
        signal: What the values are, or which of a file's signals to read.
        labels: A sheet of labels, joined on the name of each file or spectrum.
        pattern: Makes columns from the parts of each name, as in `"Wine_{sample}_{label}_*"`.
        expect: A model's axis, which helps to find the header in a table of few bands.
        prefer: A model's signal, which is taken where a scan was saved in several.
        keep_damaged: In a folder, give a damaged file a row of gaps and an entry in `unread`, and go on.

    Returns:
        `Spectra`, with `values` of shape (spectra, bands) on a rising `axis` and the other columns as text in
        `meta`; or a `Cube`, with `values` of shape (lines, samples, bands), memory-mapped where the format allows.

    Example:
        >>> read(pd.DataFrame({"label": ["olive", "corn"], "900nm": [0.3, 0.2], "902nm": [0.4, 0.3]})).values.shape
        (2, 2)
    """
    settings = ReadOptions(layout, sheet, decimal, unit, signal, Path(labels) if labels else None, pattern)
    if not isinstance(path, str | PathLike):
        return _labelled(_from_frame(path, settings, expect), settings)
    path = Path(path)
    with opening(path):
        if _is_cube(path):
            return _cube(path, settings)
        if path.is_dir():
            if holds_cubes(path):
                raise InputError(
                    f"{path} holds several cubes. Give one of them, or make a table with `extract`."
                )
            from bandwise.io.folder import read_folder

            stored = read_folder(path, settings, expect, prefer, keep_damaged)
        else:
            stored = read_file(path, settings, expect, prefer)
    return _labelled(stored.to_spectra(path), settings)


def holds_cubes(path: Path | str) -> bool:
    """True for a cube file, a folder of one capture or of several, and a capture sheet."""
    path = Path(path)
    with opening(path):
        if _is_cube(path):
            return True
        if not path.is_dir():
            return path.suffix.lower() in TABLE_ENDINGS and is_capture_sheet(path)
        from bandwise.io.cubes.captures import captures_in

        return bool(captures_in(path))


def _from_frame(frame: object, options: ReadOptions, expect: Axis | None) -> Spectra:
    import pandas as pd

    from bandwise.io.tables.frame import read_frame

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"read takes a path or a DataFrame, not {type(frame).__name__}.")
    return read_frame(frame, options, expect).to_spectra()


def _is_cube(path: Path) -> bool:
    path.stat()
    if path.suffix.lower() in TABLE_ENDINGS:
        return False
    from bandwise.io.cubes import is_cube_file

    return is_cube_file(path)


def _cube(path: Path, options: ReadOptions) -> Cube:
    from bandwise.io.cubes import read_cube

    refuse_for_cubes([name for name in (*TABLE_OPTIONS, "labels", "pattern") if getattr(options, name)], path)
    cube = read_cube(path)
    if options.unit and cube.axis.unit and (options.unit == "cm-1") != (cube.axis.unit == "cm-1"):
        raise InputError(
            f"{path} gives its bands in {cube.axis.unit}, not {options.unit}. Leave out {option('unit')}."
        )
    if options.unit and not cube.axis.unit:
        cube = replace(cube, axis=Axis.from_stored(cube.axis.values, options.unit)[0])
    return replace(cube, signal=cube.signal or options.signal)


def _labelled(spectra: Spectra, options: ReadOptions) -> Spectra:
    if options.pattern is None and options.labels is None:
        return spectra
    meta = spectra.meta
    # A folder's order is not the user's to choose.
    in_order = len(spectra) > 1 and not (spectra.path and spectra.path.is_dir())
    unnamed = set(meta.columns) <= set(PROVENANCE)
    if spectra.path and "file" not in meta and (len(spectra) == 1 or unnamed):
        meta = meta.assign(file=name_as_text(spectra.path.name))
    names = [name for name in ("file", "name") if name in meta]
    names += [name for name in meta.columns if name not in names]
    if options.pattern is not None:
        meta = apply_pattern(meta, options.pattern, names, spectra.name)
    if options.labels is not None:
        meta = join_labels(
            meta,
            options.labels,
            list(dict.fromkeys([*names, *meta.columns])),
            only_one=True,
            in_order=in_order,
        )
    return replace(spectra, meta=meta)

"""MATLAB files that hold a matrix of spectra, or an Eigenvector DataSet."""

import re
from pathlib import Path

import numpy as np

from bandwise.data import Array, InputError, listing, note, option, unknown_name
from bandwise.io.cubes.matlab_variables import load_variables
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, Stored, named_columns
from bandwise.io.tables import evidence
from bandwise.io.tables.titles import names_axis, position, unit_of

Variables = dict[str, Array]
Column = tuple[str, list[str]]

_AXIS_NAME = re.compile(r"(?i)wav|axis|lambda|freq|^(?:wl|wn|nm|cm|w|v|vars?|bands?)(?![a-z])")
_MOST_OTHER_COLUMNS = 32


def read(path: Path, options: ReadOptions) -> Stored:
    return spectra_among(load_variables(path), path, options)


def spectra_among(
    variables: Variables, path: Path, options: ReadOptions, rows_by_custom: bool = False
) -> Stored:
    """The matrix of spectra, with its axis and labels from the other variables."""
    datasets = [name.rpartition(".")[0] for name in variables if name.endswith(".datasetversion")]
    loose = {n: v for n, v in variables.items() if not n.startswith(tuple(f"{d}." for d in datasets))}
    matrices = {name: value for name, value in loose.items() if _is_numeric(value)}
    for name in datasets:
        if _is_numeric(variables.get(f"{name}.data")):
            matrices[name] = variables[f"{name}.data"]
    name = _choose(matrices, options.sheet, path)
    values = np.asarray(matrices.pop(name), dtype=np.float64)
    if name in datasets:
        positions, title, columns = _dataset(variables, name, values.shape, path)
    else:
        values, title, positions = _oriented(values, name, loose, options, path, rows_by_custom)
        columns = []
    for other, value in (loose | matrices).items():
        if other not in (name, title):
            columns += _columns(other, value, len(values), variables.get(f"{other}.label.1"))
    more = [
        other for other, value in matrices.items() if min(value.shape) > 1 and values.shape[1] in value.shape
    ]
    if more and options.sheet is None:
        note(
            f"{path}: only '{name}' is read, and not {listing(more)}. Choose another with {option('sheet')}."
        )
    if positions is None:
        note(
            f"{path} gives no band positions for '{name}', so its {values.shape[1]} bands are numbered from 1."
        )
        positions, title = np.arange(1.0, values.shape[1] + 1), ""
    return Stored(values, positions, unit_of(title, positions), named_columns(columns))


def _is_numeric(value: Array | None) -> bool:
    return value is not None and value.ndim == 2 and value.dtype.kind in "iufb"


def _choose(matrices: Variables, wanted: str | None, path: Path) -> str:
    if wanted is not None:
        if wanted not in matrices:
            raise unknown_name("matrix", wanted, matrices, path)
        return wanted
    wide = {name: value for name, value in matrices.items() if min(value.shape) > 1}
    vectors = {name: value for name, value in matrices.items() if value.size > 1 and not _is_axis_name(name)}
    wide = wide or vectors
    if not wide:
        raise NoSpectraError(
            f"{path} holds no matrix of spectra. Save a numeric matrix (in MATLAB, table2array makes one of a "
            "table) with a vector of wavelengths."
        )
    largest = max(wide.values(), key=np.size)
    rivals = [n for n, v in wide.items() if 4 * v.size >= largest.size or min(v.shape) > _MOST_OTHER_COLUMNS]
    if len(rivals) > 1:
        raise InputError(
            f"{path} holds several matrices: {listing(rivals)}. Choose one with {option('sheet')}.", rivals
        )
    return rivals[0]


def _is_axis_name(name: str) -> bool:
    last = name.rpartition(".")[2]
    return (names_axis(last) and last.casefold() != "x") or _AXIS_NAME.search(last) is not None


def _vector(value: Array) -> Array | None:
    """Numbers in a row or column, or band names as the numbers in them."""
    if value.dtype.kind == "U":
        places = [position(text) for text in value.ravel()]
        return np.array([place.value for place in places if place]) if all(places) else None
    return np.ravel(value).astype(np.float64) if _is_numeric(value) and min(value.shape) == 1 else None


def _could_be_axis(vector: Array) -> bool:
    return bool(np.isfinite(vector).all()) and evidence.is_ordered(vector)


def _oriented(
    values: Array, name: str, variables: Variables, options: ReadOptions, path: Path, rows_by_custom: bool
) -> tuple[Array, str, Array | None]:
    """The matrix with its spectra in rows, and the name and values of its axis."""
    sides = {"rows": [1], "columns": [0], None: [1, 0]}[options.layout]
    others = {other: value for other, value in variables.items() if other != name}
    found = []
    for other, value in others.items():
        vector = _vector(value)
        if vector is not None and len(vector) > 1 and _could_be_axis(vector):
            weight = evidence.weight(vector, "", None) + evidence.TITLE_BONUS * _is_axis_name(other)
            found += [(weight, side, other, vector) for side in sides if values.shape[side] == len(vector)]
    found = [entry for entry in found if entry[0] > evidence.PHYSICAL]
    if not found:
        for side in sides:  # the positions as the first row or column of the matrix itself
            vector, *rest = rows = values if side else values.T
            even = np.isfinite(vector).all() and evidence.is_even(vector, 0.05)
            ids = evidence.is_counter(vector) and options.layout is None
            if (
                even
                and evidence.is_physical(vector)
                and rest
                and not (ids or evidence.resembles(vector, rest[0]))
            ):
                return rows[1:], "", vector
    if found:
        weight, side, other, vector = max(found, key=lambda entry: entry[0])
        sides = list({entry[1] for entry in found if entry[0] == weight})
    else:
        other, vector = "", None
        # Labels have one entry per spectrum.
        lengths = {value.size for value in others.values() if value.size in value.shape}
        sides = [side for side in sides if values.shape[1 - side] in (*lengths, 1)] or sides
        side = sides[0]
    if len(sides) > 1 and rows_by_custom:
        side = 1
    elif len(sides) > 1:
        raise InputError(
            f"{path}: nothing shows whether the spectra of '{name}' ({values.shape[0]} × {values.shape[1]}) are its "
            f"rows or its columns. Say which with {option('layout', 'rows')} or {option('layout', 'columns')}."
        )
    return (values if side else values.T), other, vector


def _texts(value: Array) -> list[str]:
    if value.dtype.kind == "U":
        return [text.strip() for text in value.ravel().tolist()]
    return ["" if np.isnan(item) else f"{item:.12g}" for item in value.ravel().astype(float)]


def _columns(name: str, value: Array, count: int, titles: Array | None) -> list[Column]:
    """A variable with an entry, or a few numbers, for each spectrum."""
    name = name.rpartition(".")[2] if not name[-1].isdigit() else name
    if value.size == count and count in value.shape and (value.dtype.kind == "U" or _is_numeric(value)):
        return [(name, _texts(value))]
    if not _is_numeric(value) or len(value) != count or value.shape[1] > _MOST_OTHER_COLUMNS:
        return []
    names = [f"{name}_{index + 1}" for index in range(value.shape[1])]
    if titles is not None and titles.size == len(names):
        names = _texts(titles)
    return list(zip(names, map(_texts, value.T), strict=True))


def _dataset(
    variables: Variables, name: str, shape: tuple[int, ...], path: Path
) -> tuple[Array | None, str, list[Column]]:
    """The axis, its title and the row labels. Each field is a cell array (mode, content or title, set)."""

    def field(kind: str, mode: int, group: int = 0) -> tuple[Array | None, str]:
        content, title = (variables.get(f"{name}.{kind}.{4 * group + mode + part}") for part in (0, 2))
        fits = content is not None and content.size == shape[mode]
        return content if fits else None, "" if title is None else "".join(_texts(title))

    columns = []
    for kind, default in (("label", "name"), ("class", "label"), ("axisscale", "position")):
        for group in range(_MOST_OTHER_COLUMNS):
            content, title = field(kind, 0, group)
            if content is not None:
                lookup = _class_names(variables, f"{name}.classlookup.{2 * group}") if kind == "class" else {}
                columns.append((title or default, [lookup.get(text, text) for text in _texts(content)]))
    for mode, what in enumerate(("rows", "bands")):
        included = variables.get(f"{name}.include.{mode}")
        if included is not None and included.size < shape[mode]:
            note(
                f"{path}: the DataSet excludes {shape[mode] - included.size} {what}, but all of them are read."
            )
    for kind in ("axisscale", "label"):
        content, title = field(kind, 1)
        positions = None if content is None else _vector(content)
        if positions is not None and evidence.is_ordered(positions):
            return positions, title, columns
    return None, "", columns


def _class_names(variables: Variables, lookup: str) -> dict[str, str]:
    """A lookup is a cell array of all the codes, and then all the names."""
    cells = {
        int(key.rpartition(".")[2]): "".join(_texts(value))
        for key, value in variables.items()
        if re.fullmatch(re.escape(lookup) + r"\.\d+", key)
    }
    count = sum(variables[f"{lookup}.{index}"].dtype.kind != "U" for index in cells)
    return {cells[code]: cells[code + count] for code in range(count) if {code, code + count} <= set(cells)}

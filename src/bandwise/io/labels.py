"""Columns from outside the spectra's file: a label sheet, or the parts of each name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bandwise.data import InputError, listing, note, option
from bandwise.io.provenance import PROVENANCE
from bandwise.io.stored import unique_names
from bandwise.io.tables.cells import number
from bandwise.io.tables.sheets import FILE_COLUMN, read_sheet

if TYPE_CHECKING:
    import pandas as pd

_ENDING = re.compile(r"\.(?:[a-z][a-z0-9]{0,4}|\d{1,4})$")
_WORD_ENDING = re.compile(r"\.[a-z]{2}[a-z0-9]{0,2}$")  # unlike the end of 'lot 1.5'
_FIELD = re.compile(r"(\{[^{}]+\}|\*)")
_NAME_TITLE = re.compile(
    r"(?i)(?:(?:sample|scan|lab|spectrum)[\W_]*)?(?:id|name|code|no\.?|nr\.?|number|#|sample)"
)
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0)?")
_MOST_FIELDS = 8

Key = tuple[object, ...]  # a spectrum's cells in the columns that are joined on
Texts = tuple[str, ...]


def join_labels(
    meta: pd.DataFrame, sheet_path: Path, keys: Sequence[str], only_one: bool = False, in_order: bool = False
) -> pd.DataFrame:
    """`meta` with a sheet's columns, joined on those `keys` that the sheet has, or else on its first column.

    With `only_one`, the keys are alternatives, tried in order.
    Names match whatever their letter case, and with or without folders and ending.
    With `in_order`, a sheet that names nothing has one row for each of `meta`'s, in the same order.
    """
    import pandas as pd

    sheet = read_sheet(sheet_path)
    if in_order and _names_nothing(sheet, meta):
        return _with_columns(meta, _in_row_order(sheet, len(meta), sheet_path))
    present = [key for key in keys if key in meta.columns]
    if present and len(sheet.columns) == 2 and _is_among(sheet.columns[0], meta[present[0]]):  # no header
        sheet = pd.DataFrame([list(sheet.columns), *sheet.to_numpy()], columns=["file", "label"])
    for pairs in _attempts(sheet, present, only_one):
        own = list(meta[list(pairs)].itertuples(index=False, name=None))
        listed = list(sheet[list(pairs.values())].itertuples(index=False, name=None))
        rest = sheet.drop(columns=list(pairs.values()))
        labels, is_file = list(map(tuple, rest.to_numpy())), next(iter(pairs)) == "file"
        rows = _matches(own, listed, labels, is_file, sheet_path)
        if any(row is not None for row in rows):
            break
    else:
        raise InputError(
            f"{sheet_path} names none of the spectra ({_examples(meta, present)}). List their names in a column 'file'."
        )
    unmatched = (key for key, row in zip(own, rows, strict=True) if row is None)
    if missing := dict.fromkeys(" ".join(map(str, key)) for key in unmatched):
        note(f"{sheet_path} has no label for {listing(missing)}.")
    used = {listed[row] for row in rows if row is not None}
    if unused := dict.fromkeys(" ".join(key) for key in listed if key not in used and any(key)):
        note(f"{sheet_path} labels {listing(unused)}, but no such spectrum was read.")
    added = {
        name: ["" if row is None else cells[row] for row in rows]
        for name, cells in rest.to_dict("list").items()
    }
    return _with_columns(meta, added)


def _names_nothing(sheet: pd.DataFrame, meta: pd.DataFrame) -> bool:
    """Names that fail to match must be refused, and not paired by their order."""
    if any(map(FILE_COLUMN.fullmatch, sheet.columns)):
        return False
    if len(sheet.columns) == 1:
        return True
    if set(meta.columns) <= {"file", *PROVENANCE}:  # only the file itself has a name
        return len(sheet) == len(meta)
    shared = {name.casefold() for name in sheet.columns} & {name.casefold() for name in meta.columns}
    known = set(map(_loosely, meta.to_numpy().ravel()))
    could_name = (_could_name(str(title), cells, known) for title, cells in sheet.items())
    return not shared and not any(could_name) and not _overlaps(sheet.iloc[:, 0], known)


def _could_name(title: str, cells: pd.Series[str], known: set[float | str]) -> bool:
    """Whether a sheet's column may hold names: anything but row numbers, amounts and labels that come again."""
    values = list(map(_loosely, cells))
    if cells.is_unique and _overlaps(cells, known):
        return True
    if any(values == list(range(first, first + len(values))) for first in (0, 1)):
        return False
    is_amount = all(isinstance(value, float) for value in values)
    return bool(_NAME_TITLE.fullmatch(title)) or (cells.is_unique and not is_amount)


def _overlaps(cells: Iterable[str], known: set[float | str]) -> bool:
    """Among measured amounts, a few equal a sample's number by chance."""
    values = list(map(_loosely, cells))
    measured = any(isinstance(value, float) and value % 1 for value in values)
    return sum(value in known for value in values) > (len(values) / 2 if measured else 0)


def _loosely(cell: object) -> float | str:
    """The same for 007, 7 and 7.0, and for any letter case."""
    value = number(str(cell))
    return str(cell).strip().casefold() if value is None else value


def _in_row_order(sheet: pd.DataFrame, count: int, path: Path) -> dict[str, list[str]]:
    columns = {str(title): list(cells) for title, cells in sheet.items()}
    title, cells = next(iter(columns.items()))
    if len(columns) == 1 and (title in cells or number(title) is not None):  # no header
        columns = {"label": [title, *cells]}
    if (rows := len(next(iter(columns.values())))) != count:
        raise InputError(
            f"{path} has {rows:,} rows of labels for {count:,} spectra, and no names to pair them by. "
            "Give it a header and one row per spectrum, with no empty row; or name the spectra in both files."
        )
    note(f"{path} names no spectra, so its rows are paired with them in order.")
    return columns


def _is_among(name: str, names: Iterable[str]) -> bool:
    known = {spelling for other in names for spelling in _spellings((other,), True, _ENDING)}
    return not known.isdisjoint(_spellings((name,), True, _WORD_ENDING))


def _attempts(sheet: pd.DataFrame, keys: list[str], only_one: bool) -> list[dict[str, str]]:
    """The ways to pair the spectra's columns with the sheet's, the likeliest first."""
    titles = {"file" if FILE_COLUMN.fullmatch(title) else title.casefold(): title for title in sheet.columns}
    shared = {key: titles[key.casefold()] for key in keys if key.casefold() in titles}
    if len(shared) > 1 and not only_one:
        return [shared]
    columns = list(sheet.columns)
    counted = any(list(sheet[columns[0]]) == list(map(str, range(n, n + len(sheet)))) for n in (0, 1))
    if counted and len(columns) > 2 and columns[0] in ("name", "index", "Unnamed: 0"):
        columns = columns[1:]  # row numbers, as pandas and R write them
    leading = dict.fromkeys([titles.get("file", columns[0]), columns[0]])
    names = [key for key in keys if key in (keys[0], "name")]
    # A column that both have, such as `label`, is the key only where the sheet's first column fits nothing.
    attempts = [{key: title} for key, title in shared.items() if title in leading]
    attempts += [{key: title} for title in leading for key in names]
    attempts += [{key: name} for key, name in shared.items() if key.casefold() != "label" and name in columns]
    texts = [title for title in columns if sheet[title].is_unique and not sheet[title].str.isdigit().any()]
    return attempts + [{key: title} for title in texts for key in names]


def _examples(meta: pd.DataFrame, keys: list[str]) -> str:
    return listing((name for key in keys[:1] for name in meta[key].unique()), 3) or "there are no names"


def _spellings(key: Key, is_file: bool, ending: re.Pattern[str]) -> list[Texts]:
    """The ways to write a name, from the fullest to the barest. Further keys stay as they are."""
    name, *more = (unicodedata.normalize("NFC", str(part)).strip().casefold() for part in key)
    parts = [name] if name else []
    if is_file:
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return [(spelling, *more) for tail in tails for spelling in dict.fromkeys((tail, ending.sub("", tail)))]


def _matches(
    own: list[Key], listed: list[Texts], labels: list[Texts], is_file: bool, sheet: Path
) -> list[int | None]:
    """For each of `own`, its row of the sheet. One side may be shorter than the other, but never different."""
    exact: dict[Texts, list[int]] = {}
    longer: dict[Texts, list[int]] = {}
    for row, entry in enumerate(listed):
        for index, spelling in enumerate(_spellings(entry, is_file, _WORD_ENDING)):
            (longer if index else exact).setdefault(spelling, []).append(row)
    spelled = {key: _spellings(key, is_file, _ENDING if is_file else _WORD_ENDING) for key in own}
    taken = {spelling for spellings in spelled.values() for spelling in spellings}
    numbered: dict[Texts, list[int]] = {}  # a spreadsheet shows 007 as 7, and pandas may write 7.0
    for spelling, rows in exact.items():
        if spelling not in taken and (plain := _as_whole_number(spelling)):
            numbered.setdefault(plain, []).extend(rows)
    found: dict[Key, int | None] = {}
    folders: dict[int, Key] = {}
    for key, spellings in spelled.items():
        rows = next((exact[s] for s in spellings if s in exact), [])
        if spellings and not rows:
            rows = numbered.get(_as_whole_number(spellings[-1]), [])
        rows = rows or next((longer[s] for s in spellings[:1] if s in longer), [])
        if len({labels[row] for row in rows}) > 1:
            raise InputError(
                f"{sheet} lists {key[0]} more than once, with different labels. Keep one row for it; "
                "or, if the rows are of single objects in a capture, number them in a column called 'object'."
            )
        found[key] = rows[0] if rows else None
        if rows and Path(str(folders.setdefault(rows[0], key)[0])).parent != Path(str(key[0])).parent:
            raise InputError(
                f"{sheet}: '{listed[rows[0]][0]}' could be {folders[rows[0]][0]} or {key[0]}. "
                "Write each name with its folder."
            )
    return [found[key] for key in own]


def _as_whole_number(spelling: Texts) -> Texts:
    """Empty where the name is no whole number."""
    match = _WHOLE_NUMBER.fullmatch(spelling[0])
    return (match[1], *spelling[1:]) if match else ()


def apply_pattern(meta: pd.DataFrame, pattern: str, keys: Sequence[str], where: object) -> pd.DataFrame:
    """`meta` with a column for each {field} of the pattern, from the first of `keys` whose names fit it."""
    pieces, given = _FIELD.split(pattern), option("pattern", pattern)
    fields = [piece[1:-1] for piece in pieces[1::2] if piece != "*"]
    if not fields or len(set(fields)) < len(fields) or len(pieces) > 2 * _MOST_FIELDS + 1:
        raise InputError(
            f"{given} needs one to {_MOST_FIELDS} differently named parts in braces, "
            "as in '{label}_{sample}_*'."
        )
    expression = re.compile("".join(_expression(pieces, index) for index in range(len(pieces))), re.I | re.S)
    present = [key for key in keys if key in meta.columns]
    for key in present:
        names = list(meta[key])
        if key == "file" and "/" not in pattern:
            names = [name.rpartition("/")[2] for name in names]
        bare = [_ENDING.sub("", name.lower()) if key == "file" else name for name in names]
        matches = [
            expression.fullmatch(name[: len(stem)]) or expression.fullmatch(name)
            for name, stem in zip(names, bare, strict=True)
        ]
        if any(matches):
            if unfit := dict.fromkeys(name for name, match in zip(names, matches, strict=True) if not match):
                note(f"{where}: {given} does not fit {listing(unfit)}.")
            added = {field: [m[index] if m else "" for m in matches] for index, field in enumerate(fields, 1)}
            return _with_columns(meta, added)
    raise InputError(
        f"{where}: {given} fits none of the names ({_examples(meta, present)}). Use * for any text."
    )


def _expression(pieces: list[str], index: int) -> str:
    """A part runs up to the first occurrence of the text that follows it, so matching never backtracks far."""
    if index % 2 == 0:
        return re.escape(pieces[index])
    body = ".*?" if pieces[index] == "*" else "(.+?)"
    following = pieces[index + 1]
    return body if index == len(pieces) - 2 else f"(?>{body}(?={re.escape(following)}))"


def _with_columns(meta: pd.DataFrame, added: dict[str, list[str]] | dict[object, list[str]]) -> pd.DataFrame:
    """New columns keep their names; old ones of the same name make way."""
    import pandas as pd

    taken = {str(name).casefold() for name in added}
    names = (f"input_{name}" if name.casefold() in taken else name for name in meta.columns)
    kept = meta.set_axis(unique_names(names), axis=1)
    return pd.concat([kept, pd.DataFrame(added, index=meta.index, dtype="str")], axis=1)

"""Exclusions and corrections made in the app. They are the lists that `exclude` and `relabel` read."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise import io
from bandwise.data import InputError, Spectra
from bandwise.datasets.row_rules import NEW, PLACE
from bandwise.datasets.workspace import Workspace
from bandwise.io.writing import write_csv


@dataclass(frozen=True)
class TableEdits:
    workspace: Workspace
    name: str  # of the table, which itself is never changed

    def options(self) -> dict[str, Any]:
        """Keywords that make any job read the table as the app shows it."""
        lists = {"exclude": self._path("exclusions"), "relabel": self._path("corrections")}
        return self.workspace.reading(self.name) | {key: path for key, path in lists.items() if path.exists()}

    def excluded(self) -> pd.DataFrame:
        return self._read("exclusions")

    def corrections(self) -> pd.DataFrame:
        return self._read("corrections")

    def exclude(self, rows: Spectra, key: str | None, reason: str) -> None:
        self._add("exclusions", _naming(rows, key).assign(reason=reason))

    def relabel(self, rows: Spectra, key: str | None, column: str, value: str) -> None:
        if column == key:
            raise InputError(
                f"'{column}' names the spectra, so it cannot be changed here. Choose another column."
            )
        self._add("corrections", _naming(rows, key).assign(**{NEW + column: value.strip()}))

    def undo(self, kind: str) -> None:
        """Remove the list of 'exclusions' or of 'corrections'."""
        with self.workspace.lock:
            self._path(kind).unlink(missing_ok=True)

    def _add(self, kind: str, lines: pd.DataFrame) -> None:
        with self.workspace.lock:  # another tab may add its own
            write_csv(
                self._path(kind), pd.concat([self._read(kind), lines]).fillna("").drop_duplicates(keep="last")
            )

    def _read(self, kind: str) -> pd.DataFrame:
        return io.read_sheet(self._path(kind)) if self._path(kind).exists() else pd.DataFrame()

    def _path(self, kind: str) -> Path:
        """Tables of one name in different folders, or with different endings, get lists of their own."""
        stem = Path(self.name).stem or "folder"
        mark = "" if self.name == f"{stem}.csv" else f"-{zlib.crc32(self.name.encode()):08x}"
        return self.workspace.output(f"{kind}/{stem}{mark}.csv")


def naming_column(spectra: Spectra) -> str | None:
    """The column of names, if there is one. With it a list cannot hit other rows after the table is edited."""
    for title in spectra.meta.nunique().sort_values(ascending=False, kind="stable").index:
        cells = pd.Series(spectra.column(title), dtype="str")
        if (
            5 * cells.nunique() > len(cells)
            and cells.nunique() > 10
            and cells.str.contains(r"[^\d.,%<> -]").all()
        ):
            return title
    return None


def _naming(rows: Spectra, key: str | None) -> pd.DataFrame:
    places = rows.column(PLACE) if PLACE in rows.meta else [rows.place(row) for row in range(len(rows))]
    return pd.DataFrame({PLACE: places} | ({key: rows.column(key)} if key else {}))

"""What every reader returns: spectra as their file holds them. Cheap, since a folder makes thousands."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bandwise.data import Axis, Floats, InputError, Signal, Spectra, check_limit, missing_file, option
from bandwise.data.axis import StoredUnit
from bandwise.io.options import ReadOptions
from bandwise.io.texts import Texts

if TYPE_CHECKING:
    import pandas as pd

HIGHEST_ABSORBANCE = 10  # no instrument measures more


class NoSpectraError(InputError):
    """The file is not damaged, but holds something else: notes, say, or labels."""


class UnknownFormatError(NoSpectraError):
    """The file is in a binary format that bandwise does not read."""


class OtherSignalError(InputError):
    """The file holds another signal than the one asked for."""


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Around any reading: the system's errors become messages, and damaged numbers raise no warnings."""
    try:
        with np.errstate(all="ignore"):
            yield
    except FileNotFoundError as error:
        raise missing_file(error.filename or path) from None
    except OSError as error:
        raise InputError(
            f"{error.filename or path} cannot be read: {error.strerror or error}. "
            "Check that it is a file, and close it if it is open elsewhere."
        ) from None


@dataclass(frozen=True, eq=False)
class Stored:
    values: Floats  # (n, bands), in the order of `positions`
    positions: Floats
    unit: StoredUnit = ""
    meta: Mapping[str, Sequence[str]] = field(default_factory=dict)
    signal: Signal | None = None
    percent: bool = False
    joins: tuple[float, ...] = ()
    places: Sequence[str] | None = None
    quantity: str = ""  # what the values are, where that is none of the signals: Raman intensity, say
    unread: dict[str, str] = field(default_factory=dict)  # why a folder's file gave a row of gaps

    def settled(self, where: object, options: ReadOptions) -> Stored:
        """Checked, with the user's unit and signal, on a rising axis in nm or cm⁻¹."""
        if not self.values.size:
            raise InputError(f"{where} holds no spectra. Export it again with its data.")
        if np.isnan(self.values[0, 0]) and np.isnan(self.values).all():
            raise InputError(
                f"{where} has band positions, but only gaps for values. Export it again with its data."
            )
        check_limit("bands", len(self.positions), where)
        check_limit("rows", len(self.values), where)
        flat = len(self.positions) > 1 and self.positions.min() == self.positions.max()
        if flat or not np.all(np.abs(self.positions) < 1e12):
            raise InputError(f"{where} is damaged: its band positions are no axis. Export it again.")
        if options.unit and self.unit and options.unit != self.unit:
            raise InputError(
                f"{where} gives its bands in {self.unit}, not {options.unit}. Leave out {option('unit')}."
            )
        if options.signal and self.kind and options.signal != self.kind:
            raise OtherSignalError(
                f"{where} holds {self.kind}, not {options.signal}. Leave out {option('signal')}."
            )
        axis, order = Axis.from_stored(self.positions, options.unit or self.unit)
        signal = options.signal or self.signal
        return replace(
            self, values=self.values[:, order], positions=axis.values, unit=axis.unit, signal=signal
        )

    @property
    def kind(self) -> str:
        return self.quantity or self.signal or ""

    @property
    def axis(self) -> Axis:
        return Axis.from_stored(self.positions, self.unit)[0]

    def to_spectra(self, path: Path | None = None) -> Spectra:
        """For a settled instance."""
        values, meta = np.require(self.values, np.float64, ["C", "W"]), partial(text_frame, self.meta)
        places = None if self.places is None else partial(np.fromiter, self.places, object)
        return Spectra(
            values, self.axis, meta, self.signal, self.percent, self.joins, path, places, self.unread
        )


def text_frame(columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    import pandas as pd

    arrays = {
        name: pd.array(cells.array, "str") if isinstance(cells, Texts) else cells
        for name, cells in columns.items()
    }
    return pd.DataFrame(arrays, dtype="str")


def seems_percent(values: Floats, signal: Signal | None) -> bool:
    """For formats that name a ratio but not its scale: no fraction is often above 2."""
    if signal not in ("reflectance", "transmittance"):
        return False
    return bool(np.mean(values > 2) > 0.25 and np.mean(values > 200) < 0.05)


def named_columns(columns: Iterable[tuple[str, Sequence[str]]]) -> dict[str, Sequence[str]]:
    """Titles and their cells, under `unique_names`."""
    given = list(columns)
    return dict(zip(unique_names(name for name, _ in given), (cells for _, cells in given), strict=True))


def unique_names(names: Iterable[str]) -> list[str]:
    """Column names with a blank one called `name`, and repeats numbered from 2."""
    given = list(names)
    taken, unused = set(given), set(given) - {""}
    numbers: dict[str, int] = {}
    result = []
    for name in given:
        base = new = name or "name"
        while name not in unused and new in taken:
            numbers[base] = numbers.get(base, 1) + 1
            new = f"{base}_{numbers[base]}"
        unused.discard(name)
        taken.add(new)
        result.append(new)
    return result


@contextmanager
def reading_as(kind: str, path: Path) -> Iterator[None]:
    """One message for every way in which a library can fail on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise missing_file(path) from None
    except Exception as error:  # decoders raise nearly any type on damaged bytes
        raise InputError(
            f"{path} cannot be read as {kind}: {str(error).rstrip('.') or type(error).__name__}. "
            "Copy or export it again."
        ) from error


def name_as_text(name: str) -> str:
    """A file's name in one Unicode form. Bytes that are no UTF-8, which a column of text cannot hold, are escaped."""
    return unicodedata.normalize("NFC", name).encode("utf-8", "backslashreplace").decode()

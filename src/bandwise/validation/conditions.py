"""The conditions that scans were made under: days, batches, instruments and operators.

A model can learn these in place of the samples. Where they cut across the strata, holding out whole ones
measures that. Where they do not, no score can, and the user is told.
"""

import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bandwise.data import Array, Indices
from bandwise.validation.sample_names import STAMP, filled_down, folded
from bandwise.validation.splits import Split

CONDITION_WORDS = re.compile(
    r"date|day|datum|fecha|week|month|year|season|harvest|session|campaign|batch|lot|lote|charge|shift|instrument"
    r"|device|spectrometer|scanner|sensor|camera|machine|serial|lab|laboratory|site|operator|analyst|technician|user"
)
ANSWER_WORDS = re.compile(r"class|label|group|code|category|type|target|grade|variety|species|name|y|folder")
WRITTEN_DATE = re.compile(r"\d\d?[-./ ](\d\d?|[a-z]{3,9})[-./ ]\d{2,4}\b|[a-z]{3,9}\.? \d\d?,? \d{4}\b")
CLOCK = re.compile(r"(?<![\d:+-])(\d\d?):([0-5]\d)(?::([0-5]\d))?(?:[.,]\d+)? ?([ap]m)?")

FOLDS = 2
TIED = 0.9  # the share of a stratum under one level, from which it counts as all there
LEAST_TIED = 0.2  # the share of all rows that such strata must hold to put the whole score in doubt
LONGEST_PAUSE = 30 * 60  # seconds, within one burst of scans
MOST_LEVELS = 12  # of a column that only its pattern points to


@dataclass(frozen=True, eq=False)
class Condition:
    """One column's level for each row. A time counts by its day."""

    column: str
    levels: Indices  # from 0, or -1 where the cell is empty; days are in order
    is_day: bool = False
    seconds: Array | None = None  # each scan's time, where the column has times of day
    is_certain: bool = True  # False where neither its title nor its values say what it is
    texts: Array | None = None  # each row's cell, or its day

    def __getitem__(self, rows: Indices) -> "Condition":
        seconds = None if self.seconds is None else self.seconds[rows]
        levels = pd.factorize(np.where(self.levels < 0, np.nan, self.levels)[rows], sort=True)[0]
        texts = None if self.texts is None else self.texts[rows]
        return replace(self, levels=levels, seconds=seconds, texts=texts)

    def partition(self) -> bytes:
        """The same for two columns that divide the rows alike."""
        return pd.factorize(self.levels)[0].tobytes()

    def lies_within(self, groups: Indices) -> bool:
        """Whether each level has only one group, so that folds of groups already hold it out."""
        return bool(pd.Series(groups).groupby(self.levels).nunique().max() == 1)

    @property
    def count(self) -> int:
        return int(self.levels.max()) + 1

    @property
    def plural(self) -> str:
        return f"days in '{self.column}'" if self.is_day else f"values of '{self.column}'"


def find_conditions(columns: pd.DataFrame) -> list[Condition]:
    """The columns of text that hold dates, or whose titles name a condition, and others that have few values.

    Dates within names count only where no column has dates of its own.
    """
    found: list[Condition] = []
    in_names: list[Condition] = []
    for column in columns.columns[~columns.columns.duplicated(keep=False)]:
        cells = filled_down(folded(columns[column].astype("str").fillna("")))
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column)).casefold())
        titled = any(CONDITION_WORDS.fullmatch(word.removesuffix("id")) for word in words)
        levels = pd.factorize(cells.mask(cells == ""))[0]
        if dated := _dated(str(column), cells):
            is_whole = STAMP.match(first := cells[cells != ""].iloc[0]) or WRITTEN_DATE.match(first)
            (found if titled or is_whole else in_names).append(dated)
        elif titled and 1 <= levels.max() < len(levels) / 2:
            found.append(Condition(str(column), levels, texts=cells.to_numpy()))
        elif 1 <= levels.max() < MOST_LEVELS and not any(map(ANSWER_WORDS.fullmatch, words)):
            found.append(Condition(str(column), levels, is_certain=False, texts=cells.to_numpy()))
    return found if any(condition.is_day for condition in found) else [*in_names[:1], *found]


def is_confounded(condition: Condition, strata: Indices) -> bool:
    """Whether the condition gives the strata away: some have a level to themselves, or each had its own turn."""
    known = condition.levels >= 0
    if len(np.unique(strata[known])) < 2:
        return False
    if condition.is_day and _in_turn(
        (condition.levels if condition.seconds is None else condition.seconds)[known], strata[known]
    ):
        return True
    counts = pd.crosstab(strata[known], condition.levels[known]).to_numpy()
    tied = counts * (counts >= TIED * counts.sum(axis=1, keepdims=True))
    own = (tied.sum(axis=0) >= 0.75 * counts.sum(axis=0)) & (tied == 0).any(axis=0)
    return bool(tied[:, own].sum() >= (LEAST_TIED if condition.is_certain else TIED) * len(strata))


def burst_minutes(condition: Condition) -> int | None:
    """How long the scans took, if they were all made in one go."""
    if condition.seconds is None or (condition.levels < 0).any():
        return None
    pauses = np.diff(np.sort(condition.seconds))
    return max(1, round(pauses.sum() / 60)) if 0 < pauses.max() <= LONGEST_PAUSE else None


def condition_splits(condition: Condition, strata: Indices, groups: Indices) -> list[Split]:
    """(train, test) rows with no level and no group on both sides. Days are cut into an earlier and a later part.

    A stratum that only the test side has is left out, since no model could know it.
    """
    if condition.count < FOLDS:
        return []
    known = condition.levels >= 0
    side = np.where(known, _sides(condition, strata[known], condition.levels[known])[condition.levels], -1)
    spanning = pd.Series(side).groupby(groups).transform("nunique").to_numpy() > 1
    # A sample that was scanned on both sides is tested on one, and then does not train on the other.
    turn = pd.Series(groups).groupby(strata).rank(method="dense").groupby(groups).transform("first") % FOLDS
    splits: list[Split] = []
    for fold in range(FOLDS):
        test = (side == fold) & (~spanning | (turn.to_numpy() == fold))
        train = known & (side != fold) & ~np.isin(groups, groups[test])
        samples = pd.Series(groups[train]).groupby(strata[train]).nunique()
        learnable = np.isin(strata, samples.index[samples >= 2])
        train, test = train & learnable, test & learnable
        if test.any() and len(np.unique(strata[train])) >= min(2, strata.max() + 1):
            splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    return splits


def _sides(condition: Condition, strata: Indices, levels: Indices) -> Indices:
    """Each level's fold, so that both hold about half of each stratum."""
    counts = pd.crosstab(levels, strata).to_numpy()
    shares = counts / counts.sum(axis=0)
    if condition.is_day:
        before = shares.cumsum(axis=0)[:-1]
        return (np.arange(len(counts)) > np.abs(before - 0.5).sum(axis=1).argmin()).astype(np.intp)
    sides, held = np.empty(len(counts), np.intp), np.zeros((FOLDS, counts.shape[1]))
    for level in np.argsort(-shares.max(axis=1), kind="stable"):
        sides[level] = np.argmin(held @ shares[level] + 1e-9 * held.sum(axis=1))
        held[sides[level]] += shares[level]
    return sides


def _in_turn(times: Array, strata: Indices) -> bool:
    """Whether each stratum was finished before the next was begun, but for a few stray scans."""
    spans = pd.Series(times).groupby(strata).quantile(np.array([0.05, 0.95])).to_numpy().reshape(-1, 2)
    spans = spans[spans[:, 0].argsort()]
    return bool((spans[1:, 0] > spans[:-1, 1]).all())


def _dated(column: str, cells: pd.Series) -> Condition | None:
    """The column by its days, if nearly every cell has a date."""
    places, distinct = pd.factorize(cells)
    if np.mean([bool(_day_and_time(cell)[0]) for cell in distinct[:50] if cell] or [False]) < 0.9:
        return None
    texts, times = zip(*map(_day_and_time, distinct), strict=True)
    written, spellings = pd.factorize(pd.Series(texts))
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # of guessing the order of day and month
        readings = [pd.to_datetime(spellings, errors="coerce", dayfirst=first) for first in (False, True)]
        readings.append(pd.to_datetime(spellings, errors="coerce", format="mixed"))
    # Of 03/04 and 04/03, the reading that makes sense of most cells, and then the one that spans least time
    dates = min(readings, key=lambda days: (np.sum(days.isna()), days.max() - days.min()))[written[places]]
    if np.mean(dates.notna()) < 0.9:
        return None
    seconds = (dates - dates.min()).total_seconds().to_numpy() + np.array(times)[places]
    has_times = np.isfinite(seconds[dates.notna()]).all()
    levels, days = pd.factorize(dates, sort=True)
    written_days = np.append(pd.DatetimeIndex(days).strftime("%Y-%m-%d").to_numpy(object), "")[levels]
    return Condition(column, levels, True, seconds if has_times else None, texts=written_days)


def _day_and_time(cell: str) -> tuple[str, float]:
    """The text of a cell's date, or '', and its seconds since midnight, or NaN."""
    stamp = STAMP.search(cell)
    date = stamp[1] if stamp else written[0] if (written := WRITTEN_DATE.match(cell)) else ""
    if clock := CLOCK.search(cell):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        return date.replace("_", "-"), 3600 * hour + 60 * int(clock[2]) + int(clock[3] or 0)
    digits = re.sub(r"\D", "", stamp[2] or "") if stamp else ""
    if len(digits) not in (4, 6):
        return date.replace("_", "-"), np.nan
    return date.replace("_", "-"), 3600 * int(digits[:2]) + 60 * int(digits[2:4]) + int(digits[4:] or 0)

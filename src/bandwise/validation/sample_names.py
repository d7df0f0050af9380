"""Replicates that a table's other columns reveal: sample ids, and names with a replicate suffix."""

import re

import numpy as np
import pandas as pd

from bandwise.data import Grouping, Indices, Spectra
from bandwise.io.tables.cells import is_gap

_ID = r"(ids?|no|nr|num|number|name|code|key|ref|label)"
_THING = r"(fruit|bottle|kernel|seed|grain|plant|leaf|tree|animal|subject|patient|cube|image|tablet)"
SAMPLE_HEADER = re.compile(
    rf"(input)?{_ID}?(samples?|smpl?|specimen|capture|muestra|amostra|[eé]chantillon|campione|样品|样本){_ID}?"
)
LIKELY_HEADER = re.compile(rf"{_THING}{_ID}|proben?{_ID}?|id")
POSSIBLE_HEADER = re.compile(
    rf"{_THING}|{_ID}|object|item|group|(?!instr|device|operator)\w+(id|no|nr|number|code)"
)

COUNTER_HEADER = re.compile(
    rf"(rep(licate|lica|etition|eat)?|scan|meas(urement)?|dup(licate)?|subsample|spot|side|wiederholung){_ID}?"
)
EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,3}$")
NO_NAME = re.compile(  # a quantity, a time or a date
    r"(?i)[<>~+-]? ?[\d.,]*(e[+-]?\d+)?( ?%| (k?g|mg|ml|mm|cm|°\w*|ppm))?|[\d:.]+( ?[ap]m)?"
    r"|(\d\d?|\d{4})(?P<mark>[-./])(\d\d?|[a-z]{3})(?P=mark)(\d\d?|\d{4})([ T][\d:.+Z]+( ?[ap]m)?)?"
)
# Instruments end a name with the time of the scan; NIRscan puts a running number before it.
STAMP = re.compile(r"([ _-]\d{6})?[ _-]+20\d\d[-_.]?[01]\d[-_.]?[0-3]\d[ _t-]?[0-2]\d([-_.:h]?[0-5]\d){1,2}$")
# Each finds the part of a name that tells its replicates apart.
SPELLED_OUT = re.compile(
    r"[ _.-]*(?<![a-z])(?:rep(?:licate|lica|eat|etition)?|scan|dup(?:licate)?|meas(?:urement)?|pos(?:ition)?"
    r"|spot|side)[ _.#-]*(\d+|(?<![a-z])[a-z])(?![a-z0-9])"
    r"|(?<=\d)[ _.-]*r(\d\d?)$|[ _.-]+r(\d\d?)$|(?<=\d)[ _.-]+p(\d)$"
    r"|(?<=\d)[ _.-]*(bis|ter|top|bottom|front|back|left|right|up|down)$"
)
BARE = re.compile(r"[ _.#/-]+(\d{1,5}|[a-z])$| ?\((\d\d?|[a-z])\)$|(?<=\d)([a-z])$|(0\d{4})$")
MOST_BARE_REPLICATES = 12  # a longer run is mostly a numbering of samples
MOST_SCANS = 30  # of one sample, where nothing but the pattern of a column shows them


def place_columns(spectra: Spectra) -> list[str]:
    """In a table from `extract`, the columns that place a row in its capture. They repeat in every capture."""
    places = ["object", "line", "column", "area", "draw", "pixels"]
    return places if {"capture", "object"} <= set(spectra.meta.columns) else []


def named_groups(spectra: Spectra, label: str | None, classes: Indices) -> tuple[list[Grouping], list[str]]:
    """Each column's groups with a clause that explains them, and sentences on what was set aside."""
    found, doubts, regular = [], [], []
    counters: dict[str, Indices] = {}
    for column in spectra.meta.columns.unique().difference(place_columns(spectra), sort=False):
        cells = pd.Series(spectra.column(column), dtype=object)
        folded = cells.str.casefold()
        if folded.nunique() == 1 or (
            label and folded.equals(pd.Series(spectra.column(label), dtype=object).str.casefold())
        ):
            continue
        # A filler such as NA, which turns up in several classes, names no sample.
        cells[
            cells.isin([cell for cell in cells.unique() if is_gap(cell) and np.ptp(classes[cells == cell])])
        ] = ""
        header = re.sub(r"[\W_]", "", re.split(r"[/(]", str(column))[0].casefold())
        if COUNTER_HEADER.fullmatch(header) and cells.nunique() <= min(MOST_BARE_REPLICATES, len(cells) / 2):
            counters[str(column)] = _rounds(cells, classes)
        if any(pattern.fullmatch(header) for pattern in (SAMPLE_HEADER, LIKELY_HEADER, POSSIBLE_HEADER)):
            cells = filled_down(cells)
        shared = Grouping(_numbered(cells), f"they share a value of '{column}'")
        sizes = np.bincount(shared.ids)
        nested = _is_nested(shared.ids, classes) and np.median(sizes) <= MOST_SCANS
        sure, likely = SAMPLE_HEADER.fullmatch(header), LIKELY_HEADER.fullmatch(header)
        possible = POSSIBLE_HEADER.fullmatch(header) and nested and len(sizes) >= 3 * (classes.max() + 1)
        if not (sure or likely or possible or _holds_names(cells)):
            usual = np.bincount(sizes).argmax()
            if nested and label and len(sizes) >= 10 and usual > 1 and np.mean(sizes == usual) >= 0.8:
                regular.append(shared)
            continue
        if sure or ((likely or nested) and not _collapses(shared.ids, classes)):
            found.append(shared)
        stems = _stems(cells, classes)
        if (ids := _numbered(stems)).max() < shared.ids.max():
            example = " and ".join(f"'{name}'" for name in _example(cells, ids))
            if _collapses(ids, classes):
                doubts.append(
                    f"Names such as {example} look like replicates, but count as separate samples: "
                    "otherwise most classes would have only one."
                )
            else:
                found.append(Grouping(ids, f"their names differ only by a replicate suffix ({example})"))
    # Failing ids and names, the finest column whose values come equally often, each within one class.
    finest = max(regular, key=lambda grouping: grouping.count, default=None)
    if finest and all(grouping.count == len(classes) for grouping in found):
        found += [] if _collapses(finest.ids, classes) else [finest]
    for name, ids in counters.items() if all(grouping.count == len(classes) for grouping in found) else ():
        if 3 * (ids.max() + 1) <= 2 * len(ids) and not _collapses(ids, classes):
            found.append(Grouping(ids, f"they follow each other until '{name}' starts again"))
        else:
            doubts.append(
                f"'{name}' may count scans, but no column says of which sample. If one does, make it the group."
            )
    return found, doubts


def filled_down(cells: pd.Series) -> pd.Series:
    """Names that stand only on each sample's first row, on all of its rows. Other columns stay as they are."""
    runs = np.bincount((cells != "").cumsum())
    if runs[0] or runs.max() > MOST_SCANS or np.mean(runs[1:] > 1) < 0.8:
        return cells
    return cells.mask(cells == "").ffill()


def _rounds(counts: pd.Series, classes: Indices) -> Indices:
    """Runs of rows of one class in which no count comes twice, as in 1, 2, 3, 1, 2, 3."""
    starts, seen = np.diff(classes, prepend=-1) != 0, set[str]()
    for row, count in enumerate(counts):
        starts[row] |= count in seen
        seen = {count} if starts[row] else seen | {count}
    return starts.cumsum() - 1


def _holds_names(cells: pd.Series) -> bool:
    """Mostly distinct text, as opposed to categories, measurements or dates."""
    distinct = pd.Series(cells.unique())
    return 2 * len(distinct) > len(cells) and bool(distinct[:200].str.fullmatch(NO_NAME).mean() < 0.5)


def _is_nested(ids: Indices, classes: Indices) -> bool:
    """Whether nearly every value that comes again stays within one class."""
    spans = pd.Series(classes).groupby(ids).nunique()[np.bincount(ids) > 1]
    return bool((spans > 1).sum() <= 0.1 * len(spans))


def _numbered(names: pd.Series) -> Indices:
    """One number per name. An empty cell is its own sample."""
    ids = pd.factorize(names)[0]
    return pd.factorize(np.where(names == "", -1 - np.arange(len(ids)), ids))[0]


def _collapses(ids: Indices, classes: Indices) -> bool:
    """Whether half of the rows or more would be in classes of a single sample."""
    return bool((pd.Series(ids).groupby(classes).transform("nunique") == 1).mean() >= 0.5)


def _example(cells: pd.Series, ids: Indices) -> list[str]:
    names = pd.Series(ids, index=cells)[~cells.duplicated().to_numpy()]
    return list(names.index[names == names[names.duplicated()].iloc[0]][:2])


def _stems(cells: pd.Series, classes: Indices) -> pd.Series:
    """Each name without its replicate suffix, where it has one."""
    places, distinct = pd.factorize(cells)
    parts = pd.DataFrame([_split(name) for name in distinct], columns=["name", "stem", "suffix", "bare"])
    parts = parts.iloc[places].reset_index(drop=True).assign(label=classes)
    # `COT26-2` may be a second scan, but `apple_37` is another apple.
    run = parts.groupby("stem")
    stems_in_class = parts.groupby("label")["stem"].transform("nunique")
    word = ~parts["stem"].str.contains(r"\d[^/]*$")
    lowest = parts["suffix"].where(parts["suffix"] >= 0).groupby(parts["stem"]).transform("min")
    # Among several coded stems of a class, such as `oil7`, a run may be longer and need not start at 1.
    coded = ~word & (stems_in_class >= 3) & (run["name"].transform("nunique") <= MOST_SCANS)
    long = np.maximum(run["suffix"].transform("max"), run["name"].transform("nunique")) > MOST_BARE_REPLICATES
    doubtful = parts["bare"] & ((long & ~coded) | (run["label"].transform("nunique") > 1))
    # Replicate numbers start again for each sample, and a word alone does not stand for a whole class.
    doubtful |= parts["bare"] & (parts["suffix"] >= 0) & word & ((stems_in_class == 1) | (lowest > 2))
    return parts["stem"].where(~doubtful, parts["name"])


def _split(text: str) -> tuple[str, str, int, bool]:
    """The name, its stem, its suffix's number (-1 if it has none) and whether no word marks the suffix."""
    name = " ".join(text.casefold().split())
    base, stamped = STAMP.subn("", EXTENSION.sub("", name))
    for pattern in (SPELLED_OUT,) if stamped else (SPELLED_OUT, BARE):
        if match := pattern.search(base):
            stem, suffix = base[: match.start()] + base[match.end() :], match[match.lastindex or 0]
            if any(map(str.isalnum, stem)):
                return name, stem.replace(" ", ""), int(suffix) if suffix.isdecimal() else -1, pattern is BARE
    return name, base.replace(" ", ""), -1, bool(stamped)

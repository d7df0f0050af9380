"""Replicates that a table's other columns reveal: sample ids, and names with a replicate suffix."""

import re

import numpy as np
import pandas as pd

from bandwise.data import Grouping, Indices, Spectra

_ID = r"(ids?|no|nr|num|number|name|code|key)"
_THING = r"(fruit|bottle|kernel|seed|grain|plant|leaf|tree|animal|subject|patient|cube|image|tablet)"
SAMPLE_HEADER = re.compile(
    rf"{_ID}?(samples?|specimen|capture|muestra|amostra|[eé]chantillon|campione){_ID}?"
)
LIKELY_HEADER = re.compile(rf"{_THING}{_ID}|proben?{_ID}?|id")

EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,3}$")
DATE = re.compile(r"\d{4}([-./])\d\d?\1\d\d?|\d\d?([-./])\d\d?\2\d{4}")
# Each finds the part of a name that tells its replicates apart.
SPELLED_OUT = re.compile(
    r"[ _.-]*(?<![a-z])(?:rep(?:licate|lica|eat|etition)?|scan|dup(?:licate)?)[ _.#-]*(\d+|(?<![a-z])[a-z])(?![a-z0-9])"
    r"|(?<=\d)[ _.-]*r(\d\d?)$|[ _.-]+r(\d\d?)$"
)
BARE = re.compile(r"[ _.#-]+(\d{1,5}|[a-z])$| ?\((\d\d?|[a-z])\)$|(?<=\d)([a-z])$")
MOST_BARE_REPLICATES = 12  # a longer run is a numbering of samples


def named_groups(spectra: Spectra, label: str | None, classes: Indices) -> tuple[list[Grouping], list[str]]:
    """Each column's groups with a clause that explains them, and sentences on what was set aside."""
    found, doubts = [], []
    for column in spectra.meta.columns.unique():
        if column == label:
            continue
        cells = pd.Series(spectra.column(column), dtype=object)
        header = re.sub(r"[\W_]", "", re.split(r"[/(]", str(column))[0].casefold())
        sure = SAMPLE_HEADER.fullmatch(header)
        if not (sure or LIKELY_HEADER.fullmatch(header) or _holds_names(cells)):
            continue
        if label is not None and np.array_equal(cells, spectra.column(label)):
            continue
        shared = Grouping(_numbered(cells), f"they share a value of '{column}'")
        if sure or not _collapses(shared.ids, classes):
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
    return found, doubts


def _holds_names(cells: pd.Series) -> bool:
    """Mostly distinct text, as opposed to categories, measurements or dates."""
    distinct = pd.Series(cells.unique())
    if 2 * len(distinct) <= len(cells):
        return False
    some = distinct[:200]
    numbers = some.str.fullmatch(r"[<>~+-]? ?[\d.,]*(e[+-]?\d+)? ?%?|[\d:]+", case=False)
    return bool((numbers | some.str.match(DATE) & ~some.str.contains(r"[A-SU-Ya-z]")).mean() < 0.5)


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
    doubtful = parts["bare"] & (
        (run["suffix"].transform("max") > MOST_BARE_REPLICATES) | (run["label"].transform("nunique") > 1)
    )
    numbered = parts["bare"] & (parts["suffix"] >= 0)
    # Replicate numbers start again for each sample, and a word alone does not stand for a whole class.
    lowest = parts["suffix"].where(numbered).groupby(parts["stem"]).transform("min")
    whole_class = parts.groupby("label")["stem"].transform("nunique") == 1
    word = ~parts["stem"].str.contains(r"\d")
    doubtful |= numbered & word & (whole_class | (lowest > 2))
    return parts["stem"].where(~doubtful, parts["name"])


def _split(text: str) -> tuple[str, str, int, bool]:
    """The name, its stem, its suffix's number (-1 if it has none) and whether no word marks the suffix."""
    name = " ".join(text.casefold().split())
    base = EXTENSION.sub("", name)
    for pattern in (SPELLED_OUT, BARE):
        if match := pattern.search(base):
            stem, suffix = base[: match.start()] + base[match.end() :], match[match.lastindex or 0]
            if any(map(str.isalnum, stem)):
                return name, stem.replace(" ", ""), int(suffix) if suffix.isdecimal() else -1, pattern is BARE
    return name, base.replace(" ", ""), -1, False

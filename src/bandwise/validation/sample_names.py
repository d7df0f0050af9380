"""Replicates that a table's names, paths and other columns reveal.

Only a `sample` column and a word such as `rep2` are taken on trust. Otherwise names are cut into fields,
sets of fields propose groupings, and the spectra choose among them.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bandwise.data import Array, Floats, Grouping, Indices, Spectra
from bandwise.data.options import option, spelled
from bandwise.io.tables.cells import is_gap
from bandwise.validation.likeness import USUAL_CORRELATION, directions, group_sums, likeness, unit_length

_ID = r"(ids?|no|nr|num|number|name|code|key|ref|label)"
_REPLICATE = r"(?:rep(?:licate|lica|eat|etition)?|scan|dup(?:licate)?|meas(?:urement)?)"
SAMPLE_HEADER = re.compile(
    rf"(input)?{_ID}?(samples?|smpl?|specimen|capture|muestra|amostra|[eé]chantillon|campione|样品|样本){_ID}?"
)
COUNTER_HEADER = re.compile(rf"{_REPLICATE}{_ID}?")
REPLICATE_MARK = re.compile(rf"[ _.-]*(?<![a-z]){_REPLICATE}[ _.#-]*(?:\d+|(?<![a-z])[a-z])(?![a-z0-9])")

_DATE = r"(?:19|20)\d\d(?:_?[01]\d_?[0-3]\d|[-./][01]?\d[-./]\d\d?)|\d\d?[-./](?:\d\d?|[a-z]{3})[-./](?:19|20)\d\d"
_TIME = r"[0-2]?\d(?:[-_.:h]?[0-5]\d){1,2}"
STAMP = re.compile(rf"(?<!\d)({_DATE})(?:[ _t-]?({_TIME}))?(?!\d)")
TOKEN = re.compile(r"\d+(?::\d\d)*|[^\W\d_]+|[<>+*]")
EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,3}$")
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+")
QUANTITY = re.compile(r"[<>~+-]? ?\d*[.,]?\d+(e[+-]?\d+)?( ?%| [^\W\d_]{1,3})?")

FEW_SCANS = 12
MOST_SCANS = 30  # of one sample, where nothing but the pattern of a column shows them
LEAST_SAMPLES = 3
MOST_TOKENS = 16  # of one name; the rest of a longer one is one field
MOST_PAIRED_FIELDS = 12
REGULAR_WEIGHT = 1.25  # a grouping of the usual pattern yields only to a clearly better one


@dataclass(frozen=True, eq=False)
class _Field:
    """One part of every name of a column, or the whole cell, numbered in sorted order."""

    column: str
    codes: Indices
    kind: Literal["number", "word", "stamp"]

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1


@dataclass(frozen=True, eq=False)
class _Proposal:
    ids: Indices  # in the order of the names or values
    clause: str  # '{}' stands for an example from `column`
    column: str = ""
    regular: bool = False  # its pattern is enough, unless the spectra speak against it


def place_columns(spectra: Spectra) -> list[str]:
    """In a table from `extract`, the columns that place a row in its capture. They repeat in every capture."""
    places = ["object", "line", "column", "area", "draw", "pixels"]
    return places if {"capture", "object"} <= set(spectra.meta.columns) else []


def named_groups(
    spectra: Spectra, label: str | None, classes: Indices, copies: Indices | None = None
) -> tuple[list[Grouping], list[str]]:
    """The groupings that the columns show, each with a clause that explains it, and sentences of doubt.

    `classes` are any strata, numbered from 0: classes, quantile bins or a constant. `label` is the column
    that they come from, if any. Rows with the same number in `copies` count as one spectrum.
    """
    columns = _columns(spectra, label, classes)
    found, doubts = _declared(spectra, columns, classes)
    named: Indices = np.arange(len(spectra))
    for grouping in found:
        named = unite(named, grouping.ids)
    names = [fields for column, cells in columns.items() for fields in _fields(column, cells)]
    fields = _distinct([field for name in names for field in name])
    proposals = _proposals(names, fields, classes)
    conditions = [field.codes for field in fields if _is_condition(field.codes, classes)]
    vectors = directions(spectra.measured(), [classes, *conditions]) if proposals else None

    samples = named if copies is None else unite(named, copies)
    while vectors is not None:
        # Once samples are known, only a count within them may go, as `day` does from S01_day1_rep1.
        known = _replicated_share(named) >= 0.5
        allowed = [one for one in proposals if not known or _differs_by_a_count(one.ids, named, fields)]
        if not (chosen := _choose(allowed, vectors, samples, classes, known)):
            break
        proposal, confirmed = chosen
        clause = proposal.clause.replace("{}", _example(spectra, proposal.column, proposal.ids))
        clause += " and their spectra are alike" if confirmed else ""
        found.append(Grouping(pd.factorize(proposal.ids)[0], clause))
        named, samples = unite(named, proposal.ids), unite(samples, proposal.ids)
    if _replicated_share(named) == 0:
        group = option("group")
        doubts += [
            spelled(
                f"'{column}' may count scans, but no column says of which sample. If one does, give {group}."
            )
            for column, cells in columns.items()
            if COUNTER_HEADER.fullmatch(_header(column)) and cells.nunique() <= min(FEW_SCANS, len(cells) / 2)
        ]
    return found, doubts


def unite(first: Indices, second: Indices) -> Indices:
    """The smallest groups that split no group of either, numbered in order of appearance."""
    size = first.max() + second.max() + 2
    links = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]


def folded(cells: pd.Series) -> pd.Series:
    """Names without the differences that typing makes: letter case and runs of spaces."""
    places, distinct = pd.factorize(cells)
    return pd.Series(
        np.array([" ".join(name.casefold().split()) for name in distinct], object)[places], dtype=object
    )


def filled_down(cells: pd.Series) -> pd.Series:
    """Names that stand only on each sample's first row, on all of its rows. Other columns stay as they are."""
    runs = np.bincount((cells != "").cumsum())
    if runs[0] or runs.max() > MOST_SCANS or np.mean(runs[1:] > 1) < 0.8:
        return cells
    return cells.mask(cells == "").ffill()


def _columns(spectra: Spectra, label: str | None, classes: Indices) -> dict[str, pd.Series]:
    """The columns that could tell samples apart, folded, and with '' where a row has no name."""
    columns = {}
    labels = folded(pd.Series(spectra.column(label), dtype=object)) if label else None
    for column in spectra.meta.columns.unique().difference(place_columns(spectra), sort=False):
        cells = folded(pd.Series(spectra.column(column), dtype=object))
        if cells.nunique() == 1 or (labels is not None and cells.equals(labels)):
            continue
        # A filler such as NA, which turns up in several classes or with no classes to go by, names no sample.
        gaps = [cell for cell in cells[cells.duplicated()].unique() if is_gap(cell)]
        cells[cells.isin([gap for gap in gaps if np.ptp(classes[cells == gap]) or not classes.any()])] = ""
        columns[str(column)] = filled_down(cells)
    return columns


def _header(column: str) -> str:
    return re.sub(r"[\W_]", "", re.split(r"[/(]", column)[0].casefold())


def _declared(
    spectra: Spectra, columns: dict[str, pd.Series], classes: Indices
) -> tuple[list[Grouping], list[str]]:
    """Groups that the table states in words."""
    found, doubts = [], []
    for column, cells in columns.items():
        whole = _numbered(cells)
        if SAMPLE_HEADER.fullmatch(_header(column)):
            found.append(Grouping(whole, f"they share a value of '{column}'"))
        if 2 * whole.max() < len(cells) and not SAMPLE_HEADER.fullmatch(_header(column)):
            continue  # categories, such as 'scan 1' and 'scan 2', and not names
        places, distinct = pd.factorize(cells)
        ids = _numbered(pd.Series([_without_mark(name) for name in distinct], dtype=object).iloc[places])
        if ids.max() < whole.max():
            example = _example(spectra, column, ids)
            if _collapses(ids, classes) or _too_large(ids):
                doubts.append(
                    f"Names such as {example} look like replicates, but count as separate samples: "
                    "otherwise most classes would have only one."
                )
            else:
                found.append(Grouping(ids, f"their names differ only by a replicate suffix ({example})"))
    return found, doubts


def _without_mark(name: str) -> str:
    stem, marks = REPLICATE_MARK.subn("", name)
    if not marks:
        return name
    stem = EXTENSION.sub("", STAMP.sub(r"\1", stem))
    return stem.replace(" ", "") if any(map(str.isalnum, stem)) else name


def _fields(column: str, cells: pd.Series) -> Iterator[list[_Field]]:
    """The parts of a column's names that vary. Names of uneven length are lined up from each end in turn."""
    places, distinct = pd.factorize(cells)
    empty = (cells == "").to_numpy()
    if all(QUANTITY.fullmatch(cell) or not cell or is_gap(cell) for cell in distinct[:200]):
        layouts = [[[cell] for cell in distinct]]
    else:
        names = [_tokens(name) for name in distinct]
        width = max(map(len, names))
        layouts = [[name + [""] * (width - len(name)) for name in names]]
        if any(0 < len(name) < width for name in names):
            layouts.append([[""] * (width - len(name)) + name for name in names])
    for layout in layouts:
        yield [
            _Field(column, _own_where(empty, ranks[places]), _kind(max(part[:200], key=len)))
            for tokens in zip(*layout, strict=True)
            for part in _without_last_digit(tokens)
            if (ranks := _ranks(part)).any()
        ]


def _without_last_digit(tokens: Sequence[str]) -> list[Sequence[str]]:
    """Numbers such as 101, 102, 103, 201 as two fields, where the last digit never gets far."""
    distinct = set(tokens)
    if len(distinct) > FEW_SCANS and all(map(str.isdecimal, distinct)):
        digits = {token[-1] for token in distinct}
        if digits <= set("12345678") and digits >= {"1", "2"}:
            return [[token[:-1] for token in tokens], [token[-1] for token in tokens]]
    return [tokens]


def _kind(token: str) -> Literal["number", "word", "stamp"]:
    return "stamp" if token.startswith("@") else "number" if QUANTITY.fullmatch(token) else "word"


def _tokens(name: str) -> list[str]:
    """A name's words and numbers. A date and a time of day are one token each, which starts with '@'."""
    tokens: list[str] = []
    for place, piece in enumerate(STAMP.split(EXTENSION.sub("", name))):
        if piece:
            tokens += [f"@{piece}"] if place % 3 else TOKEN.findall(piece)
    return (
        tokens
        if len(tokens) <= MOST_TOKENS
        else [*tokens[: MOST_TOKENS - 1], " ".join(tokens[MOST_TOKENS - 1 :])]
    )


def _ranks(texts: Sequence[str]) -> Indices:
    """Each text's place among the distinct ones: numbers by their value, so that 01 is 1, and then words."""
    places, distinct = pd.factorize(np.asarray(texts, object))
    keys = [
        (float(text.replace(",", ".")), "") if len(text) < 16 and NUMBER.fullmatch(text) else (np.inf, text)
        for text in distinct
    ]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return np.array([ranks[key] for key in keys])[places]


def _proposals(names: list[list[_Field]], fields: list[_Field], classes: Indices) -> list[_Proposal]:
    """Every distinct grouping that has the shape of samples, the simplest account of each first."""
    proposals: dict[bytes, _Proposal] = {}
    for proposal in itertools.chain(_regular(names, classes), _possible(names, fields, classes)):
        key = pd.factorize(proposal.ids)[0].tobytes()
        if key not in proposals and _could_be_samples(proposal.ids, classes):
            proposals[key] = proposal
    return list(proposals.values())


def _regular(names: list[list[_Field]], classes: Indices) -> Iterator[_Proposal]:
    """Groupings whose pattern is that of replicates: a column of ids, a count that ends a name, a count of scans."""
    for name in filter(None, names):
        column, whole = name[0].column, _joined([field.codes for field in name])
        sizes = np.bincount(whole)
        small = np.median(sizes) <= min(MOST_SCANS, len(sizes)) and _replicated_share(whole) >= 0.5
        even = len(sizes) >= 10 and np.bincount(sizes).max() >= 0.8 * len(sizes)
        in_runs = (
            np.count_nonzero(np.diff(whole)) < len(sizes)
            and len(sizes) > LEAST_SAMPLES
            and _replicated_share(whole) >= 0.8
        )
        marked = re.search(rf"{_ID}$", _header(column))
        if small and (even or in_runs or marked) and name[0].kind != "stamp" and _is_nested(whole, classes):
            yield _Proposal(whole, f"they share a value of '{column}'", regular=True)
        if COUNTER_HEADER.fullmatch(_header(column)) and len(sizes) <= FEW_SCANS:
            rounds = _rounds(whole, classes)
            if _replicated_share(rounds) >= 0.5:
                yield _Proposal(rounds, f"they follow each other until '{column}' starts again", regular=True)
        # The last field that tells names apart: in S01_2_good, the 2.
        last = next(
            end
            for end in range(len(name))
            if _joined([f.codes for f in name[: end + 1]]).max() == whole.max()
        )
        if stem := [field.codes for field in name[:last] if field.kind != "stamp"]:
            ids = _joined(stem if name[last].kind == "stamp" else [field.codes for field in name[:last]])
            longest = np.bincount(ids).max()
            restarts = name[last].kind == "stamp" or name[last].count <= min(2 * longest, MOST_SCANS)
            if (
                restarts
                and longest <= MOST_SCANS
                and 2 * len(sizes) > len(whole)
                and _is_nested(ids, classes)
            ):
                yield _Proposal(
                    ids, "their names differ only by a replicate suffix ({})", column, regular=True
                )


def _possible(names: list[list[_Field]], fields: list[_Field], classes: Indices) -> Iterator[_Proposal]:
    """Groupings that only the spectra can vouch for."""
    repeating = [field for field in fields if field.count < len(classes)]
    keys: list[list[_Field]] = []
    for name in names:
        parts = [field for field in name if field.count < len(classes)]
        keys += [parts[:end] for end in range(len(parts), 0, -1)]
        keys += [parts[:place] + parts[place + 1 :] for place in range(len(parts))]
        keys += [parts[start:] for start in range(1, len(parts))]
    keys += [[field] for field in repeating]
    shared = sorted(repeating, key=lambda field: -_replicated_share(field.codes))[:MOST_PAIRED_FIELDS]
    keys += [[f for f in repeating if f in pair] for pair in itertools.combinations(shared, 2)]
    keys += [[f for f in repeating if f in shared and f is not left] for left in shared]
    in_parts = {name[0].column for name in names if len(name) > 1}
    for key in dict.fromkeys(map(tuple, filter(None, keys))):
        columns = list(dict.fromkeys(field.column for field in key))
        clause = "they share a value of " + " and of ".join(f"'{column}'" for column in columns)
        if len(columns) == 1 and columns[0] in in_parts:
            clause = "their names share a part ({})"
        ids = _joined([field.codes for field in key])
        for grouping in (ids, _joined([classes, ids])):  # numbers may start again in each class
            # Large groups that only a word or a date names are varieties, origins or days.
            if any(field.kind == "number" for field in key) or np.median(np.bincount(grouping)) <= FEW_SCANS:
                yield _Proposal(grouping, clause, columns[0])
    for field in repeating:
        if field.column not in in_parts and field.count <= FEW_SCANS:
            rounds = _rounds(field.codes, classes)
            if np.median(np.bincount(rounds)[rounds]) == field.count:
                yield _Proposal(rounds, f"they follow each other until '{field.column}' starts again")


def _choose(
    proposals: list[_Proposal], vectors: Floats, samples: Indices, classes: Indices, known: bool
) -> tuple[_Proposal, bool] | None:
    """The proposal that best explains the spectra of the samples so far, and whether they confirm it.

    Where those samples are `known` from the columns, it takes clear likeness to join them.
    """
    firsts = np.unique(samples, return_index=True)[1]
    means = unit_length(group_sums(vectors, samples))
    tested = [
        (proposal, likeness(means, ids, classes[firsts]))
        for proposal in proposals
        if (ids := _compact(proposal.ids[firsts])).max() < len(firsts) - 1
    ]
    least = USUAL_CORRELATION if known else 0  # samples of one lot are a little alike too
    if confirmed := [pair for pair in tested if pair[1].confirmed and pair[1].correlation >= least]:
        candidates = sorted(
            confirmed, key=lambda pair: -pair[1].gain * (REGULAR_WEIGHT if pair[0].regular else 1)
        )
    else:
        plausible = [pair for pair in tested if pair[0].regular and not (known or pair[1].refuted)]
        candidates = sorted(plausible, key=lambda pair: pair[0].ids.max())
    for proposal, result in candidates:
        if not _collapses(unite(samples, proposal.ids), classes):
            return proposal, result.confirmed
    return None


def _could_be_samples(ids: Indices, classes: Indices) -> bool:
    sizes = np.bincount(ids)
    if not LEAST_SAMPLES <= len(sizes) < len(ids) or _too_large(ids) or _collapses(ids, classes):
        return False
    return bool(np.median(sizes[ids]) <= FEW_SCANS) or _is_nested(ids, classes)


def _is_condition(codes: Indices, classes: Indices) -> bool:
    """Whether a field is like a day or an instrument: many samples share each value, whatever their class."""
    widely_shared = len(codes) > FEW_SCANS * (int(codes.max()) + 1)
    return widely_shared and (_too_large(codes) or not _is_nested(codes, classes))


def _differs_by_a_count(ids: Indices, samples: Indices, fields: list[_Field]) -> bool:
    """Whether a field that starts again in each of these groups is all that tells their samples apart."""
    counts = [
        field.codes for field in fields if field.count <= FEW_SCANS and 2 * field.count <= samples.max() + 1
    ]
    if ids.max() >= samples.max() or _joined([ids, samples]).max() > samples.max():
        return False
    return any(
        _joined([ids, count]).max() == _joined([samples, count]).max() == samples.max() for count in counts
    )


def _too_large(ids: Indices) -> bool:
    """Whether the groups are so few for their size that they are more likely batches than samples."""
    return bool(np.median(np.bincount(ids)[ids]) > 5 * (ids.max() + 1))


def _is_nested(ids: Indices, classes: Indices) -> bool:
    """Whether nearly every value that comes again stays within one class."""
    return bool((_spans(ids, classes) > 1).sum() <= 0.1 * (np.bincount(ids) > 1).sum())


def _collapses(ids: Indices, classes: Indices) -> bool:
    """Whether half of the rows or more would be in classes of a single sample."""
    return bool((_spans(classes, ids) == 1)[classes].mean() >= 0.5)


def _spans(ids: Indices, others: Indices) -> Indices:
    """How many different `others` each id comes with."""
    base = int(others.max()) + 1
    return np.bincount(pd.unique(ids.astype(np.int64) * base + others) // base)


def _replicated_share(ids: Indices) -> float:
    return float(np.mean(np.bincount(ids)[ids] > 1))


def _distinct(fields: list[_Field]) -> list[_Field]:
    return list({field.codes.tobytes(): field for field in reversed(fields)}.values())[::-1]


def _joined(codes: Sequence[Indices]) -> Indices:
    """One number for each combination, in sorted order."""
    ids = codes[0]
    for more in codes[1:]:
        ids = _compact(ids.astype(np.int64) * (more.max() + 1) + more)
    return ids


def _compact(ids: Indices) -> Indices:
    return pd.factorize(ids, sort=True)[0]


def _own_where(empty: Array, ids: Indices) -> Indices:
    """A row with an empty cell is its own sample."""
    return _compact(np.where(empty, ids.max() + 1 + np.arange(len(ids)), ids))


def _numbered(names: pd.Series) -> Indices:
    return pd.factorize(_own_where((names == "").to_numpy(), pd.factorize(names)[0]))[0]


def _rounds(counts: Indices, classes: Indices) -> Indices:
    """Runs of rows of one class in which no count comes twice, as in 1, 2, 3, 1, 2, 3."""
    starts, seen = np.diff(classes, prepend=-1) != 0, set[int]()
    for row, count in enumerate(counts.tolist()):
        if starts[row] or count in seen:
            starts[row], seen = True, set()
        seen.add(count)
    return starts.cumsum() - 1


def _example(spectra: Spectra, column: str, ids: Indices) -> str:
    """Two names of one group, which differ if any do."""
    if not column:
        return ""
    names = pd.DataFrame({"name": spectra.column(column), "id": ids}).drop_duplicates()
    again = names["id"][names["id"].duplicated()]
    chosen = names["name"][names["id"] == (again.iloc[0] if len(again) else np.bincount(ids).argmax())]
    return " and ".join(f"'{name}'" for name in chosen[:2])

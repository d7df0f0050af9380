"""Samples that were measured on a new instrument, paired with their spectra on the old one if there are any."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bandwise.classifiers.novelty.outliers import gross_outliers
from bandwise.data import (
    Array,
    Axis,
    Floats,
    Indices,
    InputError,
    Signal,
    Spectra,
    counted,
    listing,
    note,
    option,
)
from bandwise.data.labels import spelling_key
from bandwise.datasets.inputs import Input
from bandwise.datasets.tables import group_rows
from bandwise.io.provenance import PROVENANCE
from bandwise.preprocess import Absorbance, Transform
from bandwise.preprocess.normalise import Reflectance
from bandwise.runtime.model import Model
from bandwise.standardisation.maps import resampling, response, scale_between
from bandwise.tasks.base import Task

LEAST_STANDARDS = 5
MOST_CHECKED = 2000  # standards whose pairing is compared with every other
ID_TITLE = re.compile(r"(?i)sample|standard|name|file|(^|[^a-z])id$")
MOSTLY = 0.8  # of the values of any other column must be shared, since a few may agree by chance
NEAR_STEPS = 2  # a new band within so many steps of one of the model's tells of it
WHOLE_AXIS = 0.8  # where this share of the new bands is near, all are kept
ODD, FAILED = 3.0, 10.0  # disagreements between the instruments, in medians
CLEARLY_CLOSER = 0.4


@dataclass(frozen=True, eq=False)
class Standards:
    """A row for each scan on the new instrument."""

    measured: Floats  # as that instrument gives them
    axis: Axis
    source_axis: Axis  # with the bands that tell nothing of the model's, which are left out
    steps: Floats  # its spacing at each band of `axis`
    signal: Signal | None
    positions: Axis  # the same bands on the model's scale
    conversion: tuple[Transform, Transform] | None  # to the model's signal, and back
    names: Array
    groups: Indices
    answers: pd.DataFrame | None  # as written
    expected: Floats  # the outputs that those answers stand for; NaN where there is none
    where: str
    old: Floats | None = None  # the same samples on the model's bands
    pairing: str = ""  # how they were paired, as a sentence
    suspects: pd.DataFrame | None = None  # the standards on which the instruments disagree most

    def __len__(self) -> int:
        return len(self.measured)

    def __getitem__(self, rows: Indices) -> "Standards":
        return replace(
            self,
            measured=self.measured[rows],
            names=self.names[rows],
            groups=pd.factorize(self.groups[rows])[0],
            answers=None if self.answers is None else self.answers.iloc[rows],
            expected=self.expected[rows],
            old=None if self.old is None else self.old[rows],
        )

    @property
    def new(self) -> Floats:
        """In the model's signal."""
        return self.conversion[0].transform(self.measured) if self.conversion else self.measured

    @property
    def samples(self) -> int:
        return len(np.unique(self.groups))

    @property
    def answered(self) -> Array:
        return np.asarray(np.isfinite(self.expected).any(axis=1))

    def as_measured(self, new: Floats) -> Floats:
        return self.conversion[1].transform(new) if self.conversion else new


def read_standards(model: Model, task: Task, new: Input, old: Input | None, need_answers: bool) -> Standards:
    """With `need_answers`, the user named their column, so it is an error if there is none."""
    table = _table(new, None)
    answers = _answers(table, model, task)
    positions, bands = _bands_for(model, table)
    values = table.measured()[:, bands]
    ids, old_values, pairing = _identifiers(table, new.group, answers), None, ""
    names = next(iter(ids.values()), table.places)
    groups = group_rows(table, None, new.group, np.zeros(len(table), np.intp)).ids
    if new.group is None and groups.max() < LEAST_STANDARDS:  # a few distinct kinds look like replicates
        groups = np.arange(len(table))
    kept = _whole(values, names, table.name)
    if old:
        first = model.in_own_signal(_table(old, model))
        first_answers = _answers(first, model, task)
        on_bands = model.band_map(first.axis, first.signal, first.name).apply(first.measured())
        title, new_keys, old_keys = _keys(
            table, first, ids, _identifiers(first, new.group, first_answers), new.group
        )
        pairing = (
            f"They were paired by '{title}'." if title else "They were paired in the order of their rows."
        )
        names = ids[title] if title else names
        whole = _whole(on_bands, first.places, first.name)
        old_values = (
            pd.DataFrame(on_bands[whole]).groupby(old_keys[whole]).mean().reindex(new_keys).to_numpy()
        )
        kept &= np.isfinite(old_values).all(axis=1)
        _note_unpaired(table, first, names, new_keys, old_keys)
        groups = pd.factorize(new_keys)[0] if title else groups
        if answers is None and first_answers is not None:
            by_key = first_answers.set_axis(old_keys).groupby(level=0).first()
            answers = by_key.reindex(new_keys, fill_value="").set_axis(
                list(map(table.place, range(len(table))))
            )
    if answers is None and need_answers:
        task.columns(table, model.info)
    expected = np.full((len(table), len(model.head.names)), np.nan)
    if answers is not None and (given := ~task.unanswered(answers)).any():
        expected[given] = task.expected(model.info, answers[given], table.name)
    standards = Standards(
        measured=values,
        axis=table.axis[bands],
        steps=table.axis.steps()[bands],
        source_axis=table.axis,
        signal=table.signal,
        positions=positions[bands],
        conversion=None,
        names=np.asarray(names),
        groups=groups,
        answers=answers,
        expected=expected,
        where=table.name,
        old=old_values,
        pairing=pairing,
    )[np.flatnonzero(kept)]
    if not old and standards.answered.any() and not standards.answered.all():
        unused = listing(standards.names[~standards.answered], 5)
        note(f"Left out the spectra of {table.name} that have no {task.answer} of the model's: {unused}.")
        standards = standards[np.flatnonzero(standards.answered)]
    if not old and standards.answered.any():
        standards = _without_failed_scans(standards, model)
    _check_enough(standards)
    standards = replace(standards, conversion=_conversion(standards, model))
    return _without_mismatches(standards, model) if old else standards


def _table(given: Input, model: Model | None) -> Spectra:
    if given.is_cubes:
        raise InputError(
            f"{given.name} holds cubes, and standards are spectra. Make a table of its objects with `extract`."
        )
    return (given.spectra(model.axis, model.info.signal) if model else given.spectra()).with_places()


def _answers(table: Spectra, model: Model, task: Task) -> pd.DataFrame | None:
    """Only from columns that the user or the model names: a guess could teach the model a batch number."""
    try:
        columns = task.columns(table, model.info) if task.asks_column(table, model.info) else []
    except InputError:
        return None
    cells = {column: table.column(column) for column in columns}
    return pd.DataFrame(cells, table.places, dtype=object) if columns else None


def _bands_for(model: Model, table: Spectra) -> tuple[Axis, Indices]:
    """Where the new bands lie on the model's axis, and those that the new model will ask for."""
    old, info = model.axis, model.info
    if table.axis.is_numbered or old.is_numbered:
        ends = (1, info.numbered_bands) if info.numbered_bands else (old.values.min(), old.values.max())
        positions = Axis(np.linspace(ends[0], ends[1], len(table.axis)), old.unit)
    else:
        positions = Axis(table.axis.positions_in(old.unit), old.unit)
    steps = np.maximum.outer(positions.steps() / 2, NEAR_STEPS * np.array(info.band_steps))
    reach = np.maximum(steps, info.band_width / 2)
    near = (np.abs(np.subtract.outer(positions.values, old.values)) <= reach).any(axis=1)
    if not near.any():
        raise InputError(
            f"{table.name} has {table.axis}, and none lies near the model's {old}. If its positions are in another "
            f"unit, name it with {option('unit')}. Otherwise train a model on the new instrument."
        )
    return positions, np.flatnonzero(near | (near.mean() >= WHOLE_AXIS))


def _whole(values: Floats, names: Array | None, where: str) -> Array:
    whole = np.asarray(np.isfinite(values).all(axis=1))
    if not whole.all():
        note(f"Left out the spectra of {where} that have gaps: {listing(np.asarray(names)[~whole], 5)}.")
    return whole


def _identifiers(table: Spectra, group: str | None, answers: pd.DataFrame | None) -> dict[str, Array]:
    """The columns that could name the samples, likeliest first."""
    if group is not None and group.casefold() != "none":
        return {group: table.column(group)}
    skipped = {*PROVENANCE, *([] if answers is None else answers.columns)}
    columns = {str(title): table.column(title) for title in table.meta.columns if title not in skipped}
    titled = {
        title: cells for title, cells in columns.items() if ID_TITLE.search(title) and len(set(cells)) > 1
    }
    distinct = {title: cells for title, cells in columns.items() if len(set(cells)) == len(cells)}
    return titled | distinct


def _keys(
    new: Spectra, old: Spectra, new_ids: dict[str, Array], old_ids: dict[str, Array], group: str | None
) -> tuple[str | None, Array, Array]:
    """The title of the column that pairs the tables, if any, and a key for each new and each old row."""

    def keys(cells: Array, side: str) -> Array:
        spelled = (spelling_key(cell).removesuffix(".0") or f"{side} {row}" for row, cell in enumerate(cells))
        return np.array(list(spelled), dtype=object)

    for new_title, new_cells in new_ids.items():
        for old_title, old_cells in old_ids.items():
            alike = spelling_key(new_title) == spelling_key(old_title)
            if alike or (ID_TITLE.search(new_title) and ID_TITLE.search(old_title)):
                both = keys(new_cells, "new"), keys(old_cells, "old")
                least = (
                    2
                    if ID_TITLE.search(new_title) or new_title == group
                    else MOSTLY * min(len(new), len(old))
                )
                if len(set(both[0]) & set(both[1])) >= least:
                    return new_title, *both
    if len(new) != len(old):
        examples = [listing(next(iter(ids.values()), ["no ids"]), 3) for ids in (old_ids, new_ids)]
        raise InputError(
            f"The standards do not pair up: {old.name} has {len(old):,} spectra ({examples[0]}) and {new.name} has "
            f"{len(new):,} ({examples[1]}), and they share no ids. Give both a column 'sample' with the same "
            "names, or the same samples in the same order."
        )
    if new_ids and old_ids:
        note(f"{old.name} and {new.name} share no ids, so their rows were paired in order.")
    return None, np.arange(len(new)), np.arange(len(old))


def _note_unpaired(new: Spectra, old: Spectra, names: Array | None, new_keys: Array, old_keys: Array) -> None:
    for table, other, unpaired in (
        (new, old, np.asarray(names)[~pd.Index(new_keys).isin(old_keys)]),
        (old, new, old_keys[~pd.Index(old_keys).isin(new_keys)]),
    ):
        if len(unpaired):
            listed = listing(dict.fromkeys(unpaired), 8)
            note(f"Left out the samples of {table.name} that are not in {other.name}: {listed}.")


def _without_failed_scans(standards: Standards, model: Model) -> Standards:
    """Without counterparts to be compared with, a failed scan shows only by being unlike the others."""
    kinds = pd.factorize(model.head.decide(np.nan_to_num(standards.expected)))[0]
    failed = gross_outliers(standards.measured, kinds, standards.groups, 0)
    if failed:
        listed = listing((f"{standards.names[row]} ({why})" for row, why in failed.items()), 8)
        note(f"Left out the spectra of {standards.where} that look like failed scans: {listed}.")
    return standards[np.delete(np.arange(len(standards)), list(failed))]


def _check_enough(standards: Standards) -> None:
    if standards.samples < LEAST_STANDARDS:
        kind = "usable sample" if standards.old is None else "paired standard"
        listed = f" ({listing(dict.fromkeys(standards.names))})" if len(standards) else ""
        raise InputError(
            f"{standards.where} has {counted(standards.samples, kind)}{listed}, and a transfer needs "
            f"{LEAST_STANDARDS} or more. Measure further samples; `explore` with {option('pick', 20)} chooses "
            "the most useful."
        )


def _conversion(standards: Standards, model: Model) -> tuple[Transform, Transform] | None:
    """Between absorbance and reflectance. Where a file does not say which it holds, paired standards show it."""
    logarithm, power = Absorbance().fit(standards.measured), Reflectance().fit(standards.measured)
    if standards.signal and model.info.signal:
        if (standards.signal == "absorbance") == (model.info.signal == "absorbance"):
            return None
        return (power, logarithm) if standards.signal == "absorbance" else (logarithm, power)
    if standards.old is None:
        return None
    old = standards.old @ resampling(model.axis.values, standards.positions.values)
    if scale_between(standards.measured, old) > 0:
        return None

    def agreement(conversion: tuple[Transform, Transform]) -> float:
        new = conversion[0].transform(standards.measured).astype(np.float64)
        restored = np.allclose(conversion[1].transform(new), standards.measured, rtol=1e-3, atol=1e-5)
        if not restored or not np.ptp(new, axis=0).any():
            return 0.0
        return float(np.corrcoef((new - new.mean(axis=0)).ravel(), (old - old.mean(axis=0)).ravel())[0, 1])

    best = max([(logarithm, power), (power, logarithm)], key=agreement)
    if not agreement(best):
        return None
    signals = ("reflectance", "absorbance")[:: 1 if best[0] is logarithm else -1]
    note(
        f"{standards.where} looks like {signals[0]} and the model's spectra like {signals[1]}, "
        "so the new model converts it."
    )
    return best


def _without_mismatches(standards: Standards, model: Model) -> Standards:
    """Standards that were mixed up or failed are left out; those that only differ more than the rest are listed."""
    assert standards.old is not None
    if len(standards) > MOST_CHECKED:
        return standards
    new, names = standards.new.astype(np.float64), standards.names
    old = response(standards.old, new, (model.axis.values, standards.positions.values), shaped=False)(
        standards.old
    )
    new, old = new - np.median(new, axis=0), old - np.median(old, axis=0)
    new *= np.median(np.linalg.norm(old, axis=1)) / (np.median(np.linalg.norm(new, axis=1)) or 1.0)
    spread = np.median(np.abs(old), axis=0) + np.median(np.abs(new), axis=0)
    spread += 0.1 * spread.mean() or 1.0
    distances = cdist(new / spread, old / spread)
    own = distances.diagonal() + 1e-4 * np.median(distances) + 1e-30
    best = linear_sum_assignment(distances)[1]
    if np.median(distances[np.arange(len(best)), best]) < CLEARLY_CLOSER * np.median(own):
        moved = np.flatnonzero(standards.groups[best] != standards.groups)
        if len(moved) > len(best) / 2:
            examples = listing((f"{names[row]} looks like the old {names[best[row]]}" for row in moved), 3)
            raise InputError(
                f"The standards do not pair up: in {standards.where}, {examples}. {standards.pairing} "
                "Give both tables a column 'sample' with the right names."
            )
    sizes, nearest = own / np.median(own), distances.argmin(axis=1)
    # A mix-up spoils the standard that it is mixed up with too. One alone may look like another by chance.
    mixed_up = (np.minimum(sizes, sizes[nearest]) > ODD) & (distances.min(axis=1) < CLEARLY_CLOSER * own)
    mixed_up &= mixed_up[nearest]
    left_out = mixed_up | ((sizes > FAILED) & (own > CLEARLY_CLOSER * np.median(distances)))
    suspects = pd.DataFrame(
        {
            "standard": names,
            "disagreement": sizes.round(1),
            "looks like": np.where(mixed_up, names[nearest], ""),
            "left out": np.where(left_out, "yes", "no"),
        }
    )[sizes > ODD]
    if left_out.any():
        listed = listing(names[left_out])
        note(
            f"Left out the standards whose two spectra do not match: {listed}. Check their names, or scan them again."
        )
    standards = replace(standards[np.flatnonzero(~left_out)], suspects=suspects)
    _check_enough(standards)
    return standards

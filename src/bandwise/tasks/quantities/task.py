"""The task of measuring how much of something a sample holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from bandwise.data import (
    Array,
    Floats,
    Grouping,
    Indices,
    InputError,
    Spectra,
    Target,
    counted,
    find_column,
    listing,
    note,
    option,
)
from bandwise.data.agreement import FIGURES, QuantityScores
from bandwise.data.labels import closest_label, named_in
from bandwise.data.target import QUANTILE_BINS, quantile_strata
from bandwise.data.wording import short
from bandwise.runtime.heads import QuantityHead
from bandwise.runtime.metadata import ModelInfo, Quantity
from bandwise.runtime.verdicts import Verdicts
from bandwise.tasks.base import HeldOut
from bandwise.tasks.quantities.lab_values import Censored, LabColumn, gives_no_value
from bandwise.validation.agreement import agreement, error_growth, iso_checks, margins

LEAST_SAMPLES = 6
LEAST_GROUPS = 3  # such as seasons, each of many samples
FEW_SAMPLES = 20  # ISO 12099 asks for so many to validate on
VALUES_PER_BIN = 4
SUSPECT = 3.5  # robust standard deviations of the residuals
NORMAL_MEDIAN = 0.6745  # of the size of a standard normal value


@dataclass(frozen=True)
class Quantities:
    """See `Task` for what each method does."""

    name: ClassVar[str] = "quantities"
    answer: ClassVar[str] = "value"
    calibrates_folds: ClassVar[bool] = False
    small_set_folds: ClassVar[int] = (
        10  # a small calibration errs clearly more without a fifth of its samples
    )
    paints: ClassVar[bool] = False

    value: str | None = None  # the columns, with commas between them
    censored: Censored | None = None
    decimal: Literal["point", "comma"] | None = None

    @classmethod
    def summary(cls, info: ModelInfo, scores: QuantityScores | None) -> dict[str, Any]:
        found = scores.summary()["quantities"] if scores else {}
        return {
            "quantities": {
                one.name: found.get(one.name, dict.fromkeys(FIGURES))
                | ({"rmse": one.rmse} if info.ancestry and info.ancestry[-1].validated else {})
                | {"unit": one.unit, "range": [one.low, one.high], "margins": one.margins}
                for one in info.quantities
            },
            "unknown": scores.unknown if scores else None,
        }

    def columns(self, table: Spectra, trained: ModelInfo | None = None) -> list[str]:
        titles = [str(title) for title in table.meta.columns]
        if self.value is not None:
            named = [name.strip() for name in named_in(self.value, titles) if name.strip()] or [self.value]
            return list(dict.fromkeys(find_column(titles, name, table.name) for name in named))
        names = [one.name for one in trained.quantities] if trained else []
        if found := [title for name in names if (title := closest_label(name, titles))]:
            return found
        raise InputError(
            f"{table.name} has no column of {listing(names) or 'reference values'}. Name the reference values with "
            f"{option('value')}. The columns are: {listing(titles, 24) or 'only bands'}."
        )

    def asks_column(self, table: Spectra, trained: ModelInfo | None = None) -> bool:
        return True

    def unanswered(self, answers: pd.DataFrame) -> Array:
        return np.all([gives_no_value(cells, self.censored) for _, cells in answers.items()], axis=0)

    def encode(self, answers: pd.DataFrame, where: str) -> Target:
        values, units = self._numbers(answers, where)
        names = [str(name) for name in answers.columns]
        strata, legend = _strata(values, names)
        return Target(values, strata, names, legend=legend, units=units)

    def checked(self, target: Target, groups: Indices, where: str) -> Self:
        for name, values in zip(target.names, target.values.T, strict=True):
            known = np.isfinite(values)
            samples, levels = len(np.unique(groups[known])), np.unique(values[known])
            if known.sum() < LEAST_SAMPLES or samples < LEAST_GROUPS:
                raise InputError(
                    f"{where} has '{name}' for {counted(known.sum(), 'spectrum', 'spectra')} of "
                    f"{counted(samples, 'separate sample')}. A calibration needs {LEAST_SAMPLES} of "
                    f"{LEAST_GROUPS} at the very least. Add samples, or check {option('group')}."
                )
            if len(levels) == 1:
                raise InputError(
                    f"{where}: '{name}' is {levels[0]:g} throughout, so there is nothing to learn."
                )
            if not known.all():
                note(f"'{name}' has no value for {(~known).sum():,} of {len(known):,} spectra.")
            if len(levels) == 2:
                note(f"'{name}' has only two values. If they stand for classes, use {option('label')}.")
        return self

    def check_tested(self, target: Target, grouping: Grouping, tested: Indices, where: str) -> list[str]:
        notes = []
        for name, values in zip(target.names, target.values[tested].T, strict=True):
            known = np.isfinite(values)
            if len(np.unique(values[known])) < 2:
                raise InputError(
                    f"{where} has too few values of '{name}' to validate on. {grouping.reason} "
                    f"Add samples, or skip validation with {option('folds', 0)}."
                )
            if (samples := len(np.unique(grouping.ids[tested][known]))) < FEW_SAMPLES:
                notes.append(
                    f"Few separate samples, so rough scores and intervals, for '{name}' ({samples})."
                )
        return notes

    def outputs(self, estimator: Any, inputs: Any, target: Target) -> Floats:
        return np.asarray(estimator.predict(inputs))

    def head(self, target: Target) -> QuantityHead:
        return QuantityHead(
            [
                Quantity(name=name, unit=unit, low=np.nanmin(values), high=np.nanmax(values))
                for name, unit, values in zip(target.names, target.units, target.values.T, strict=True)
            ]
        )

    def calibrate(
        self, target: Target, groups: Indices, held_out: Callable[[], HeldOut | None], where: str
    ) -> QuantityHead:
        held, quantities = held_out(), self.head(target).quantities
        if held is None:
            raise InputError(f"{where} has too few separate samples to set intervals on. Add samples.")
        for column, rows, measured, predicted in _pairs(target.values[held.rows], held.outputs):
            one, samples = quantities[column], len(np.unique(groups[held.rows[rows]]))
            errors = {
                "margins": margins(measured, predicted, samples, (one.low, one.high)),
                "rmse": float(np.sqrt(np.mean((predicted - measured) ** 2))),
                "samples": samples,
            }
            quantities[column] = one.model_copy(update=errors)
        return QuantityHead(quantities)

    def measures(self, target: Target) -> list[str]:
        return ["rmse", "r2"] if len(target.names) == 1 else ["mean_r2"]

    def loss(self, target: Target, outputs: Floats) -> tuple[float, float]:
        """The headline; and the RMSE as a share of the values' standard deviation, averaged over the columns."""
        squares, variances = np.transpose(
            [
                (np.mean((predicted - measured) ** 2), measured.var() or 1.0)
                for _, _, measured, predicted in _pairs(target.values, outputs)
            ]
        )
        headline = np.sqrt(squares[0]) if len(target.names) == 1 else np.mean(1 - squares / variances)
        return float(headline), float(np.sqrt(squares / variances).mean())

    def score(self, target: Target, groups: Indices, held: HeldOut, seed: int) -> QuantityScores:
        found = {}
        for column, own, measured, predicted in _pairs(target.values[held.rows], held.outputs):
            rows, unit = held.rows[own], target.units[column]
            found[target.names[column]] = agreement(rows, measured, predicted, groups[rows], unit, seed)
        return QuantityScores(found, float(np.mean(held.novelty > 1)))

    def for_model(self, info: ModelInfo, where: str) -> Self:
        return self

    def assess(
        self,
        info: ModelInfo,
        answers: pd.DataFrame,
        verdicts: Verdicts,
        groups: Indices,
        seed: int,
        where: str,
    ) -> QuantityScores:
        values, units = self._numbers(answers, where)
        places = _places_in_model(info, [str(title) for title in answers.columns], where)
        if gaps := int((verdicts.best < 0).sum()):
            note(f"Spectra with gaps ({gaps:,}) count as unknown, and in no other figure.")
        found = {}
        for column, rows, measured, predicted in _pairs(values, verdicts.scores[:, places]):
            one = info.quantities[places[column]]
            if one.unit and units[column] and closest_label(units[column], [one.unit]) is None:
                raise InputError(
                    f"{where}: '{answers.columns[column]}' is in {units[column]}, but the model gives {one.unit}. "
                    f"Give the values in {one.unit}."
                )
            scored = agreement(rows, measured, predicted, groups[rows], one.unit, seed)
            covered = float(np.mean(np.abs(predicted - measured) <= one.margin(predicted)))
            found[one.name] = replace(
                scored, covered=covered, checks=iso_checks(scored, one.rmse, one.samples)
            )
        if not found:
            raise InputError(
                f"{where}: every spectrum with a value has a gap in the model's bands. Fill them."
            )
        if missing := [f"'{one.name}'" for one in info.quantities if one.name not in found]:
            note(f"{where} has no values of {listing(missing)}, so no figure covers that.")
        return QuantityScores(found, float(np.mean(verdicts.unknown)))

    def doubtful(self, target: Target, held: HeldOut) -> tuple[Floats, pd.DataFrame]:
        """Each row shows the quantity whose residual stands out most."""
        values, sizes = target.values[held.rows], np.zeros(held.outputs.shape)
        for column, rows, measured, predicted in _pairs(values, held.outputs):
            ends = measured.min(), measured.max()
            usual = np.interp(predicted, ends, error_growth(measured, predicted, len(rows), ends))
            relative = np.abs(predicted - measured) / usual
            sizes[rows, column] = relative / (np.median(relative) / NORMAL_MEDIAN or 1.0)
        worst = np.arange(len(sizes)), sizes.argmax(axis=1)
        shown = {"measured": values[worst], "predicted": held.outputs[worst]}
        if len(target.names) > 1:
            shown = {"quantity": np.array(target.names, object)[worst[1]], **shown}
        doubt = np.where(sizes[worst] > SUSPECT, 1 - 1 / np.maximum(sizes[worst], 1), 0)
        return doubt, pd.DataFrame(shown)

    @classmethod
    def as_trained(cls, info: ModelInfo) -> Self:
        return cls(",".join(one.name for one in info.quantities))

    def expected(self, info: ModelInfo, answers: pd.DataFrame, where: str) -> Floats:
        outputs = np.full((len(answers), len(info.quantities)), np.nan)
        outputs[:, _places_in_model(info, list(map(str, answers.columns)), where)] = self._numbers(
            answers, where
        )[0]
        return outputs

    def transferred(
        self, info: ModelInfo, held_out: Floats, expected: Floats, old: Floats | None, groups: Indices
    ) -> QuantityHead:
        """The larger of two errors: against the answers, and against the old instrument plus that one's own.

        The first alone would flatter where the old model was trained on the standards.
        """
        found: list[list[Quantity]] = [[] for _ in info.quantities]
        for reference in [expected] if old is None else [expected, old]:
            for column, rows, measured, predicted in _pairs(reference, held_out):
                one, samples = info.quantities[column], len(np.unique(groups[rows]))
                own = np.array([one.rmse, *one.margins]) * (reference is old)
                rmse = np.sqrt(np.mean((predicted - measured) ** 2))
                rmse, *ends = np.hypot(
                    own, [rmse, *margins(measured, predicted, samples, (one.low, one.high))]
                )
                update = {"rmse": float(rmse), "margins": tuple(map(float, ends)), "samples": samples}
                found[column].append(one.model_copy(update=update))
        quantities = []
        for one, errors, values in zip(info.quantities, found, expected.T, strict=True):
            if not errors:
                note(f"No new sample has '{one.name}', so its intervals are still the old instrument's.")
            ends = {
                "low": np.nanmin([one.low, *values]).item(),
                "high": np.nanmax([one.high, *values]).item(),
            }
            quantities.append(max(errors or [one], key=lambda error: error.rmse).model_copy(update=ends))
        return QuantityHead(quantities)

    def _numbers(self, answers: pd.DataFrame, where: str) -> tuple[Floats, list[str]]:
        """(rows, columns) with NaN gaps, and each column's unit."""
        columns, units = [], []
        for _, cells in answers.items():
            column = LabColumn(cells, where)
            values, unit = column.read(self.censored, {"point": ".", "comma": ",", None: None}[self.decimal])
            column.check_not_wild(values)
            columns.append(values)
            units.append(unit)
        return np.column_stack(columns), units


def _pairs(values: Floats, outputs: Floats) -> Iterator[tuple[int, Indices, Floats, Floats]]:
    """Each column that has any rows with both a value and a prediction: its number, those rows, and the two."""
    for column, known in enumerate((np.isfinite(values) & np.isfinite(outputs)).T):
        if known.any():
            yield (
                column,
                np.flatnonzero(known),
                values[known, column],
                outputs[known, column].astype(np.float64),
            )


def _strata(values: Floats, names: list[str]) -> tuple[Indices, list[str]]:
    """Quantile bins, and their names. The column with the most gaps goes first, so that every fold gets some of it."""
    strata, legend = np.full(len(values), -1), list[str]()
    for column in np.argsort(np.isfinite(values).sum(axis=0), kind="stable"):
        rows = np.flatnonzero((strata < 0) & np.isfinite(values[:, column]))
        if len(rows):
            own = values[rows, column]
            bins = quantile_strata(own, int(np.clip(len(rows) // VALUES_PER_BIN, 1, QUANTILE_BINS)))
            strata[rows] = len(legend) + bins
            for members in (own[bins == number] for number in range(bins.max() + 1)):
                ends = dict.fromkeys(f"{end:.3g}" for end in (members.min(), members.max()))
                legend.append(f"{short(names[column], 12)} {' to '.join(ends)}")
    return strata, legend


def _places_in_model(info: ModelInfo, titles: list[str], where: str) -> list[int]:
    """By name; the other columns stand for the model's other quantities, in order."""
    names = [one.name for one in info.quantities]
    matched = [closest_label(title, names) for title in titles]
    left = [name for name in names if name not in matched]
    if None in matched and matched.count(None) != len(left):
        raise InputError(
            f"{where}: the model gives {listing(names)}, but {option('value')} names {listing(titles)}. "
            "Use the model's names, or name one column for each, in its order."
        )
    return [names.index(name or left.pop(0)) for name in matched]

"""From the journal's results to one experiment's measures: for each run, over repeats, and against the baseline."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from bandwise.data import Array, Floats, Indices, counted, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.studies.design import ERRORS, EVERY_BAND, FACTORS, TPE, Cost, QuantityScore, Variant
from bandwise.studies.material import Material
from bandwise.studies.plan import Planned
from bandwise.studies.runs import Run
from bandwise.training.spec import SELECTOR_PREFIX
from bandwise.tuning.search import Trial
from bandwise.validation.agreement import figures_from_sums, sums_by_group
from bandwise.validation.detection import DetectionCurve
from bandwise.validation.metrics import RESAMPLES, TAIL, measures_from_counts

MOST_UNITS = 2000  # more samples than this are resampled in random bundles

Finished = tuple[Run, dict[str, Any]]
Pair = tuple[Sequence[Finished], Sequence[Finished]]  # two variants' folds in one repeat


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    dataset: Dataset
    seed: int

    def measures(self, folds: Sequence[Finished]) -> dict[str, float]:
        """Of one run, or of a repeat's folds together: their verdicts are pooled and their times averaged."""
        found: dict[str, Any] = self._scores(self._counts(*verdicts(folds)).sum(axis=0))
        results = [result for _, result in folds]
        if "training_predicted" in results[0]:
            rows = np.concatenate([run.train for run, _ in folds])
            called = np.concatenate([result["training_predicted"] for result in results])
            fitted = self._scores(self._counts(rows, called).sum(axis=0))
            found |= {f"training_{name}": fitted[name] for name in ("accuracy", "positive_f1")}
        found |= {
            name: np.mean([result[name] for result in results])
            for name in get_args(Cost)
            if name in results[0]
        }
        if curve := pooled_curve(results):
            grades = pooled_grades(results)
            found["detection_rate"] = curve.at(1)[0]
            found["grade_accuracy"] = np.trace(grades) / (grades.sum() or np.nan)
        return {name: float(value) for name, value in found.items()}

    def difference(self, measure: str, pairs: Sequence[Pair]) -> tuple[float, float, float]:
        """The mean over repeats of one variant less another on the same rows, and its 95% interval.

        A Bayesian bootstrap (Rubin, 1981) reweights whole samples and repeats. A sample has one weight in all
        repeats, so testing it again does not pass for new evidence. Two imagined samples, each won by one side,
        keep a few disagreements, or none, from looking like proof (after Bonett and Price, 2012).
        """
        rng = np.random.default_rng(self.seed)
        groups = self.dataset.groups
        unit = rng.permutation(groups.max() + 1)[groups] % MOST_UNITS
        weights = np.vstack([np.ones(unit.max() + 1), rng.exponential(size=(RESAMPLES, unit.max() + 1))])
        turns = np.vstack([np.ones(len(pairs)), rng.exponential(size=(RESAMPLES, len(pairs)))])

        def resampled(folds: Sequence[Finished]) -> Floats:
            rows, called = verdicts(folds)
            return self._scores(weights @ self._counts(rows, called, unit[rows], weights.shape[1]))[measure]

        gaps = np.column_stack([resampled(one) - resampled(other) for one, other in pairs])
        means = np.average(gaps, axis=1, weights=turns)
        tested, margin = self._widest_margin(pairs, unit)
        evidence, (won, lost) = weights[1:, tested].sum(axis=1), rng.exponential(size=(2, RESAMPLES))
        observed, draws = means[0], (evidence * means[1:] + margin * (won - lost)) / (evidence + won + lost)
        low, high = np.quantile(draws, [TAIL, 1 - TAIL])
        return float(observed), float(min(low, observed)), float(max(high, observed))

    def _widest_margin(self, pairs: Sequence[Pair], unit: Indices) -> tuple[Indices, float]:
        """The units tested, and by how much an imagined one is won."""
        return np.unique(unit[verdicts([fold for folds, _ in pairs for fold in folds])[0]]), 0.0

    @abstractmethod
    def _counts(self, rows: Indices, called: Array, unit: Indices | None = None, units: int = 1) -> Any:
        """(units, any number) of sums, from which `_scores` follow."""

    @abstractmethod
    def _scores(self, counts: Array) -> dict[str, Floats]: ...


@dataclass(frozen=True, eq=False)
class ClassScorer(Scorer):
    positive: int

    def _widest_margin(self, pairs: Sequence[Pair], unit: Indices) -> tuple[Indices, float]:
        """The units tested, and the largest share of one's spectra that a side won by; at least one spectrum."""
        (rows, called), (_, other) = (
            verdicts(list(chain.from_iterable(side))) for side in zip(*pairs, strict=True)
        )
        truth = self.dataset.target.values[rows]
        tested, member, sizes = np.unique(unit[rows], return_inverse=True, return_counts=True)
        leads = np.bincount(member, (called == truth) * 1.0 - (other == truth)) / sizes
        return tested, max(np.abs(leads).max(), len(tested) / len(np.unique(rows)))

    def _counts(self, rows: Indices, called: Array, unit: Indices | None = None, units: int = 1) -> Any:
        """For each unit: its hits, true spectra and verdicts in each class, side by side."""
        truth, size = self.dataset.target.values[rows], len(self.dataset.target.names)
        unit = np.zeros(len(rows), int) if unit is None else unit
        amounts = np.concatenate([truth == called, np.ones(2 * len(rows))])
        columns = np.concatenate([truth, size + truth, 2 * size + called])
        return sparse.csr_array((amounts, (np.tile(unit, 3), columns)), (units, 3 * size))

    def _scores(self, counts: Array) -> dict[str, Floats]:
        hits, actual, claimed = np.split(counts, 3, axis=-1)
        named = (actual + claimed)[..., self.positive]
        tested = actual[..., self.positive] > 0
        f1 = np.where(tested, 2 * hits[..., self.positive] / np.where(tested, named, 1), np.nan)
        return measures_from_counts(hits, actual, claimed) | {"positive_f1": f1}


class QuantityScorer(Scorer):
    """Of several quantities, a measure is their mean."""

    def _counts(self, rows: Indices, called: Array, unit: Indices | None = None, units: int = 1) -> Floats:
        unit, sums = np.zeros(len(rows), int) if unit is None else unit, []
        for measured, predicted in zip(self.dataset.target.values[rows].T, called.T, strict=True):
            known = np.isfinite(measured)
            sums.append(sums_by_group(measured[known], predicted[known], unit[known], units))
        return np.concatenate(sums).T

    def _scores(self, counts: Array) -> dict[str, Floats]:
        each = [figures_from_sums(own.T) for own in np.split(counts, len(self.dataset.target.names), axis=-1)]
        names = [name for name in get_args(QuantityScore) if len(each) == 1 or name not in ERRORS]
        return {name: np.mean([figures[name] for figures in each], axis=0) for name in names}


def verdicts(folds: Sequence[Finished]) -> tuple[Indices, Array]:
    """The tested rows, and the class or the quantities that each was given."""
    rows = np.concatenate([run.test for run, _ in folds])
    return rows, np.concatenate([result["predicted"] for _, result in folds])


def pooled_curve(results: Sequence[dict[str, Any]]) -> DetectionCurve | None:
    curves = [result["detection"] for result in results if "detection" in result]
    if not curves:
        return None
    images, regions, rates, false = (
        [curve[name] for curve in curves] for name in ("images", "regions", "rates", "false_per_image")
    )
    pooled = np.average(rates, axis=0, weights=regions), np.average(false, axis=0, weights=images)
    return DetectionCurve(curves[0]["positive"], sum(images), sum(regions), *pooled)


def pooled_grades(results: Sequence[dict[str, Any]]) -> Array:
    return np.sum([result["grades"] for result in results if "grades" in result], axis=0)


def trials_of(result: dict[str, Any]) -> list[Trial]:
    return [Trial.stored(fields) for fields in result.get("trials", [])]


def winner_of(result: dict[str, Any]) -> str:
    """The settings that a run's search chose, or nothing where it had no search."""
    if not (trials := trials_of(result)):
        return ""
    settings = min(trials, key=lambda trial: trial.standing).settings
    return " ".join(f"{name}={value}" for name, value in settings.items()) or "the defaults"


OWN_WORDS = {
    ("recipe", "none"): "no recipe",
    ("selector", "none"): "all bands",
    ("bands", "all"): "",
    ("tuning", "none"): "",
    ("tuning", TPE): "tuned",
}


def _words(factor: str, level: str) -> str:
    """One factor's part of a variant's name."""
    if (factor, level) in OWN_WORDS:
        return OWN_WORDS[factor, level]
    if factor in ("bands", "spectra"):
        return f"{level} {factor}"
    if factor in FACTORS:
        return level.replace(EVERY_BAND, " of every band")
    return f"{factor.removeprefix(SELECTOR_PREFIX)} {level}"


@dataclass(frozen=True, eq=False)
class Analysis:
    """One experiment with its results, which are by key."""

    planned: Planned
    results: dict[str, dict[str, Any]]
    material: Material

    @cached_property
    def scorer(self) -> Scorer:
        experiment, positive = self.planned.experiment, self.material.positive
        dataset = self.material.subject(experiment.transfer)
        if dataset.target.classes is None:
            return QuantityScorer(dataset, self.material.seed)
        if positive not in dataset.target.names:
            positive = dataset.target.names[np.bincount(dataset.target.values).argmin()]
            if any("positive" in measure for measure in experiment.measures):
                note(f"F1 is that of the smallest class, '{positive}'; {option('positive')} names another.")
        return ClassScorer(dataset, self.material.seed, dataset.target.names.index(positive or ""))

    @cached_property
    def factors(self) -> pd.DataFrame:
        """One row for each variant, named by the model and the factors that vary."""
        variants = self.planned.variants
        table = pd.DataFrame(
            [variant.factors for variant in sorted(variants, key=lambda one: one.is_baseline)]
        )
        table.index = np.argsort([variant.is_baseline for variant in variants], kind="stable")
        table = table.sort_index()[[name for name in table if name == "model" or table[name].nunique() > 1]]
        table = table.fillna("")
        names = [
            ", ".join(filter(None, (_words(str(name), text) for name, text in row.items() if text)))
            for row in table.to_dict("records")
        ]
        return table.set_axis(
            [name if names.count(name) == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)]
        )

    @cached_property
    def names(self) -> dict[Variant, str]:
        return dict(zip(self.planned.variants, self.factors.index, strict=True))

    @cached_property
    def repeats(self) -> dict[tuple[Variant, str, int], list[Finished]]:
        """The folds of each variant, split and repeat. A repeat with a failed run is left out."""
        found = defaultdict(list)
        for cell in self.planned.cells:
            found[cell.variant, cell.split, cell.repeat].append((cell.run, self.results[cell.run.key]))
        return {
            place: folds for place, folds in found.items() if all("failure" not in one for _, one in folds)
        }

    def runs(self) -> pd.DataFrame:
        """One row for each run."""
        rows = []
        for cell in self.planned.cells:
            run, result = cell.run, self.results[cell.run.key]
            rows.append(
                {
                    "experiment": self.planned.experiment.title,
                    "variant": self.names[cell.variant],
                    **cell.variant.factors,
                    "baseline": cell.variant.is_baseline,
                    "protocol": run.spec.protocol,
                    "split": cell.split,
                    "repeat": cell.repeat + 1,
                    "fold": cell.fold + 1,
                    "seed": run.spec.seed,
                    "training_spectra": len(run.train),
                    "test_spectra": len(run.test),
                    **({} if "failure" in result else self.scorer.measures([(run, result)])),
                    "chosen_bands": " ".join(f"{band:g}" for band in result.get("bands", [])),
                    **({"chosen_settings": winner_of(result)} if run.tuning else {}),
                    "failure": result.get("failure", ""),
                    "key": run.key,
                }
            )
        return pd.DataFrame(rows)

    def table(self) -> pd.DataFrame:
        """`summary` in tidy form, with the paired differences on the rows that they belong to."""
        experiment, table = self.planned.experiment, self.summary.reset_index()
        paired = self.differences.rename(columns={"low": "difference_low", "high": "difference_high"})
        paired = paired.assign(split=experiment.splits[0], measure=experiment.measures[0])
        table = table.merge(paired.rename_axis("variant").reset_index().astype({"variant": str}), how="left")
        table.insert(0, "experiment", experiment.title)
        return table[table["repeats"] > 0]

    def failures(self) -> list[str]:
        """One line for each variant and cause."""
        causes = Counter(
            (self.names[cell.variant], failure)
            for cell in (*self.planned.cells, *self.planned.watched)
            if (failure := self.results[cell.run.key].get("failure"))
        )
        title = self.planned.experiment.title
        return [
            f"{title}, {name} ({counted(count, 'run')}): {cause}" for (name, cause), count in causes.items()
        ]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Mean, sd and count over the repeats, by split, measure and variant."""
        experiment = self.planned.experiment
        values = [
            (split, measure, self.names[variant], value)
            for (variant, split, _), folds in self.repeats.items()
            for measure, value in self.scorer.measures(folds).items()
            if measure in experiment.measures
        ]
        levels = ["split", "measure", "variant"]
        long = pd.DataFrame(values, columns=[*levels, "value"]).astype({"value": float})
        table = long.groupby(levels).agg(
            mean=("value", "mean"), sd=("value", "std"), repeats=("value", "count")
        )
        everything = pd.MultiIndex.from_product(
            [experiment.splits, experiment.measures, self.factors.index], names=levels
        )
        return table.reindex(everything).fillna({"repeats": 0}).astype({"repeats": int})

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each variant less its baseline, by the first measure on the first split."""
        experiment, rows = self.planned.experiment, {}
        baselines = {one.spectra: one for one in self.planned.variants if one.is_baseline}
        for variant in self.planned.variants:
            if variant.is_baseline or variant.spectra not in baselines:
                continue
            places = [
                [(one, experiment.splits[0], repeat) for one in (variant, baselines[variant.spectra])]
                for repeat in range(experiment.repeats)
            ]
            pairs = [
                (self.repeats[a], self.repeats[b])
                for a, b in places
                if a in self.repeats and b in self.repeats
            ]
            if pairs:
                rows[self.names[variant]] = self.scorer.difference(experiment.measures[0], pairs)
        return pd.DataFrame(
            list(rows.values()), index=list(rows), columns=["difference", "low", "high"], dtype=float
        )

"""What a study found, as its report takes it. Variants go by their names."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.metrics import silhouette_score

from bandwise.data import Array, Axis, Floats, Indices, Scores
from bandwise.datasets.dataset import Dataset
from bandwise.networks import Epoch, History, KernelWeights
from bandwise.networks.training import Training
from bandwise.preprocess import recipe_steps
from bandwise.runtime.grading import GRADES
from bandwise.studies.analysis import (
    Analysis,
    ClassScorer,
    Finished,
    pooled_curve,
    pooled_grades,
    trials_of,
    verdicts,
    winner_of,
)
from bandwise.studies.design import ERRORS, Variant
from bandwise.studies.runs import Run
from bandwise.training.insights import stratum_spectra
from bandwise.tuning.search import Search
from bandwise.validation.detection import DetectionCurve
from bandwise.validation.metrics import score


@dataclass(frozen=True, eq=False)
class Classes:
    """What the data holds of each class."""

    counts: pd.DataFrame  # a row for each class
    axis: Axis
    spectra: tuple[Floats, Floats]  # means and standard deviations
    signal: str | None


@dataclass(eq=False)
class Details:
    """From the first repeat on the first split. Each is empty unless the experiment asks for it."""

    classes: Classes | None = None
    silhouettes: dict[str, float] = field(default_factory=dict)  # by recipe
    silhouette_rows: tuple[int, int] = (0, 0)  # how many spectra they cover, and how many there are
    searches: dict[str, pd.DataFrame] = field(default_factory=dict)  # a row for each trial
    winners: pd.DataFrame = field(default_factory=pd.DataFrame)  # of every search, in any repeat and split
    kernels: dict[str, dict[str, KernelWeights]] = field(default_factory=dict)  # by model, then variant
    curves: dict[str, History] = field(default_factory=dict)
    curves_together: dict[str, History] = field(default_factory=dict)
    watched: dict[str, History] = field(default_factory=dict)  # with the test accuracy of each epoch
    confusions: dict[str, pd.DataFrame] = field(default_factory=dict)
    training_confusions: dict[str, pd.DataFrame] = field(default_factory=dict)
    fold_confusions: dict[str, pd.DataFrame] = field(default_factory=dict)  # of a later split, grouped-folds
    per_class: dict[str, pd.DataFrame] = field(default_factory=dict)
    probabilities: dict[str, "pd.Series[float]"] = field(default_factory=dict)  # of the true class, by class
    bands: dict[str, str] = field(default_factory=dict)
    selector_rates: dict[str, float] = field(default_factory=dict)  # where the selector searched for one
    elimination: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # bands left, accuracy
    detections: dict[str, DetectionCurve] = field(default_factory=dict)
    grades: dict[str, pd.DataFrame] = field(default_factory=dict)  # true grades in rows


@dataclass(frozen=True, eq=False)
class ExperimentFindings:
    title: str
    about: str
    factors: pd.DataFrame  # one row for each variant; '' where a factor does not apply
    baselines: list[str]
    summary: pd.DataFrame  # mean, sd and repeats, by split, measure and variant; the first of each leads
    differences: pd.DataFrame  # difference, low and high, by variant
    positive: str
    protocol: str
    fixed: dict[str, str]  # the factors and settings that do not vary
    repeats: int
    same_split: bool
    sizes: tuple[int, int, int]  # of the first split: training spectra, test spectra and test samples
    copies: list[str]  # random splits that equal their grouped ones
    details: Details

    @property
    def splits(self) -> list[str]:
        return list(self.summary.index.unique("split"))

    @property
    def measures(self) -> list[str]:
        return list(self.summary.index.unique("measure"))

    def of(self, split: str, measure: str) -> pd.DataFrame:
        """The summary's rows for each variant."""
        index = self.summary.index
        chosen = (index.get_level_values("split") == split) & (index.get_level_values("measure") == measure)
        return self.summary[chosen].droplevel(["split", "measure"])


@dataclass(frozen=True, eq=False)
class StudyFindings:
    title: str
    about: str
    data: str
    grouping: str
    quick: bool
    runs: int
    experiments: list[ExperimentFindings]
    failures: list[str]
    notes: list[str]
    record: dict[str, Any]


Table = TypeVar("Table", pd.Series, pd.DataFrame)

SILHOUETTE_ROWS = 10_000  # the time grows as the square; the honey paper has 8,375
MOST_FOCUSED = 8
MOST_TOGETHER = 12  # curves in one figure


def experiment_findings(analysis: Analysis) -> ExperimentFindings:
    experiment, cells = analysis.planned.experiment, analysis.planned.cells
    keys: dict[str, list[str]] = {
        kind: [cell.run.key for cell in cells if cell.split == kind] for kind in experiment.splits
    }
    first, scorer = cells[0].run, analysis.scorer
    return ExperimentFindings(
        title=experiment.title,
        about=experiment.about,
        factors=analysis.factors,
        baselines=[analysis.names[one] for one in analysis.planned.variants if one.is_baseline],
        summary=analysis.summary,
        differences=analysis.differences,
        positive=scorer.dataset.target.names[scorer.positive] if isinstance(scorer, ClassScorer) else "",
        protocol=experiment.protocol,
        fixed=_fixed(analysis),
        repeats=experiment.repeats,
        same_split=experiment.same_split,
        sizes=(len(first.train), len(first.test), len(np.unique(scorer.dataset.groups[first.test]))),
        copies=[
            kind
            for kind in keys
            if keys.get(kind.replace("random", "grouped")) == keys[kind] and "random" in kind
        ],
        details=_details(analysis),
    )


def _fixed(analysis: Analysis) -> dict[str, str]:
    """The factors and settings that the tables leave out because they do not vary."""
    levels = (pair for variant in analysis.planned.variants for pair in variant.factors.items())
    return {name: level for name, level in levels if name not in analysis.factors and level != "all"}


def _details(analysis: Analysis) -> Details:
    """From the first repeat on the first split."""
    experiment, dataset, details = analysis.planned.experiment, analysis.scorer.dataset, Details()
    wanted, kind = experiment.details, experiment.splits[0]
    first = {
        one: analysis.repeats[one, kind, 0]
        for one in analysis.planned.variants
        if (one, kind, 0) in analysis.repeats
    }
    for variant, folds in first.items():
        name, result, results = analysis.names[variant], folds[0][1], [result for _, result in folds]
        if kernels := result.get("kernels"):
            table = pd.DataFrame(kernels["table"]).rename(index=lambda at: at + 1)
            curves = [(np.array(weights), np.array(density)) for weights, density in kernels["densities"]]
            model = variant.spec.model
            details.kernels.setdefault(model, {})[name.removeprefix(f"{model}, ")] = KernelWeights(
                table, curves
            )
        if "elimination" in result:
            details.elimination[name] = result["elimination"]
        if "bands" in wanted and "bands" in result:
            details.bands[name] = (
                ", ".join(f"{band:.5g}" for band in result["bands"]) + f" {dataset.axis.unit}"
            )
            if "selector_rate" in result:
                details.selector_rates[name] = result["selector_rate"]
        if (
            "curves-together" in wanted
            and "history" in result
            and len(details.curves_together) < MOST_TOGETHER
        ):
            details.curves_together[name] = _history(result["history"])
        if "probabilities" in wanted and all("probability_sums" in one for one in results):
            details.probabilities[name] = _mean_probabilities(dataset, folds)
        if (run := folds[0][0]).tuning and len(details.searches) < MOST_FOCUSED:
            details.searches[name] = Search(run.train, [], run.tuning.space, trials_of(result)).table()
        if curve := pooled_curve(results):
            details.detections[name] = curve
    for variant in _focused(analysis, list(first)):
        _add_focused(details, analysis, variant)
    details.winners = _winners(analysis)
    for cell in analysis.planned.watched:
        if history := analysis.results[cell.run.key].get("history"):
            details.watched[analysis.names[cell.variant]] = _history(history)
    if "classes" in wanted:
        details.classes = _classes(dataset, analysis.planned.cells[0].run)
    if "silhouette" in wanted:
        rows = np.random.default_rng(analysis.scorer.seed).permutation(len(dataset))[:SILHOUETTE_ROWS]
        details.silhouette_rows = len(rows), len(dataset)
        details.silhouettes = {
            recipe: _silhouette(dataset, rows, recipe) for recipe in experiment.recipes or ["none"]
        }
    return details


def _add_focused(details: Details, analysis: Analysis, variant: Variant) -> None:
    """The details that take a figure or a table for each variant."""
    experiment, dataset, name = analysis.planned.experiment, analysis.scorer.dataset, analysis.names[variant]
    wanted, folds = experiment.details, analysis.repeats[variant, experiment.splits[0], 0]
    run, result = folds[0]

    def scores(rows: Indices, called: Array) -> Scores:
        return score(dataset.target.values[rows], called, dataset.target.names, dataset.groups[rows])

    if "curves" in wanted and "history" in result:
        details.curves[name] = _history(result["history"])
    if "confusion" in wanted:
        details.confusions[name] = scores(*verdicts(folds)).confusion
        if "training_predicted" in result and len(folds) == 1:
            trained = scores(run.train, np.array(result["training_predicted"]))
            details.training_confusions[name] = trained.confusion
        if "grouped-folds" in experiment.splits[1:] and (
            crossed := analysis.repeats.get((variant, "grouped-folds", 0))
        ):
            details.fold_confusions[name] = scores(*verdicts(crossed)).confusion
    if "per-class" in wanted:
        details.per_class[name] = scores(*verdicts(folds)).per_class
    if name in details.detections:
        grades = pooled_grades([result for _, result in folds])
        details.grades[name] = pd.DataFrame(grades, GRADES, [*GRADES, "unknown"])


def _classes(dataset: Dataset, run: Run) -> Classes:
    target = dataset.target
    members = {
        "samples": np.unique(np.column_stack([target.values, dataset.groups]), axis=0)[:, 0],
        "spectra": target.values,
        "training spectra": target.values[run.train],
        "test spectra": target.values[run.test],
    }
    counts = {name: np.bincount(classes, minlength=len(target.names)) for name, classes in members.items()}
    return Classes(pd.DataFrame(counts, target.names), dataset.axis, stratum_spectra(dataset), dataset.signal)


def _mean_probabilities(dataset: Dataset, folds: list[Finished]) -> "pd.Series[float]":
    """For each class: the mean probability that its test spectra were given of being that class."""
    names = dataset.target.names
    sums = pd.Series(np.sum([result["probability_sums"] for _, result in folds], axis=0), names)
    return sums / np.bincount(dataset.target.values[verdicts(folds)[0]], minlength=len(names))


def _winners(analysis: Analysis) -> pd.DataFrame:
    rows = [
        (analysis.names[cell.variant], cell.split, cell.repeat + 1, cell.fold + 1, winner)
        for cell in analysis.planned.cells
        if (winner := winner_of(analysis.results[cell.run.key]))
    ]
    return pd.DataFrame(rows, columns=["variant", "split", "repeat", "fold", "settings"])


def _focused(analysis: Analysis, variants: list[Variant]) -> list[Variant]:
    """Those that `focus` names, or else the best."""
    experiment = analysis.planned.experiment
    own = [variant for variant in variants if not variant.is_baseline]
    if experiment.focus and (matching := [one for one in own if one.matches(experiment.focus)]):
        return matching[:MOST_FOCUSED]
    means = analysis.summary["mean"][experiment.splits[0]][experiment.measures[0]]
    means = merit(means, experiment.measures[0]).fillna(-np.inf)
    return sorted(own, key=lambda variant: -means[analysis.names[variant]])[:1]


def merit(values: Table, measure: str) -> Table:
    """So that more is better."""
    return -values if measure in ERRORS else values


def _silhouette(dataset: Dataset, rows: Indices, recipe: str) -> float:
    values = dataset.values[rows]
    for _, step in recipe_steps(recipe, dataset.axis):
        values = step.fit_transform(values)
    measurable = np.isfinite(values).all() and len(np.unique(dataset.target.values[rows])) > 1
    return (
        float(silhouette_score(values.astype(np.float64), dataset.target.values[rows]))
        if measurable
        else np.nan
    )


def _history(kept: dict[str, Any]) -> History:
    parts: dict[str, Any] = {
        "training": Training(**kept["training"]),
        "epochs": [Epoch(**epoch) for epoch in kept["epochs"]],
    }
    return History(**kept | parts)

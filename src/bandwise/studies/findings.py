"""What a study found, as its report takes it. Variants go by their names."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.metrics import silhouette_score

from bandwise.networks import Epoch, History, KernelWeights
from bandwise.networks.training import Training
from bandwise.preprocess import recipe_steps
from bandwise.runtime.grading import GRADES
from bandwise.studies.analysis import Analysis, ClassScorer, pooled_curve, pooled_grades, verdicts
from bandwise.studies.design import ERRORS, Variant
from bandwise.validation.detection import DetectionCurve
from bandwise.validation.metrics import score


@dataclass(eq=False)
class Details:
    """From the first repeat on the first split. Each is empty unless the experiment asks for it."""

    silhouettes: dict[str, float] = field(default_factory=dict)  # by recipe
    kernels: dict[str, dict[str, KernelWeights]] = field(default_factory=dict)  # by model, then variant
    curves: dict[str, History] = field(default_factory=dict)
    watched: dict[str, History] = field(default_factory=dict)  # with the test accuracy of each epoch
    confusions: dict[str, pd.DataFrame] = field(default_factory=dict)
    per_class: dict[str, pd.DataFrame] = field(default_factory=dict)
    bands: dict[str, str] = field(default_factory=dict)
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

SILHOUETTE_ROWS = 3000
MOST_FOCUSED = 8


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
        if curve := pooled_curve(results):
            details.detections[name] = curve
    for variant in _focused(analysis, list(first)):
        name, results = analysis.names[variant], [result for _, result in first[variant]]
        if "curves" in wanted and "history" in results[0]:
            details.curves[name] = _history(results[0]["history"])
        if {"confusion", "per-class"} & set(wanted):
            rows, called = verdicts(first[variant])
            scores = score(dataset.target.values[rows], called, dataset.target.names, dataset.groups[rows])
            if "confusion" in wanted:
                details.confusions[name] = scores.confusion
            if "per-class" in wanted:
                details.per_class[name] = scores.per_class
        if name in details.detections:
            details.grades[name] = pd.DataFrame(pooled_grades(results), GRADES, [*GRADES, "unknown"])
    for cell in analysis.planned.watched:
        if history := analysis.results[cell.run.key].get("history"):
            details.watched[analysis.names[cell.variant]] = _history(history)
    if "silhouette" in wanted:
        details.silhouettes = {
            recipe: _silhouette(analysis, recipe) for recipe in experiment.recipes or ["none"]
        }
    return details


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


def _silhouette(analysis: Analysis, recipe: str) -> float:
    dataset = analysis.scorer.dataset
    rows = np.random.default_rng(analysis.scorer.seed).permutation(len(dataset.target.values))[
        :SILHOUETTE_ROWS
    ]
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

"""From the journal's results to what the tables and the report show."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import silhouette_score

from bandwise.data import note
from bandwise.networks import Epoch, History, KernelWeights
from bandwise.networks.training import Training
from bandwise.preprocess import recipe_steps
from bandwise.report.study_findings import Details, ExperimentFindings
from bandwise.validation.metrics import score
from bandwise.workflows.spatial.grading import GRADES
from bandwise.workflows.studies.material import Material
from bandwise.workflows.studies.measures import Finished, Scorer, pooled_curve, pooled_grades, verdicts
from bandwise.workflows.studies.plan import Planned
from bandwise.workflows.studies.variants import Variant

SILHOUETTE_ROWS = 3000
MOST_FOCUSED = 8


@dataclass(frozen=True, eq=False)
class Analysis:
    """One experiment with its results, which are by key."""

    planned: Planned
    results: dict[str, dict[str, Any]]
    material: Material

    @cached_property
    def scorer(self) -> Scorer:
        experiment, positive = self.planned.experiment, self.material.positive
        training = self.material.subject(experiment.transfer).training
        if positive not in training.classes:
            positive = training.classes[np.bincount(training.y).argmin()]
            if any("positive" in measure for measure in experiment.measures):
                note(f"F1 is that of the smallest class, '{positive}'; --positive names another.")
        return Scorer(training, training.classes.index(positive or ""), self.material.options.seed)

    @cached_property
    def factors(self) -> pd.DataFrame:
        """One row for each variant, named by the model and the factors that vary."""
        variants = self.planned.variants
        table = pd.DataFrame(
            [variant.factors for variant in sorted(variants, key=lambda one: one.is_baseline)]
        )
        table.index = np.argsort([variant.is_baseline for variant in variants], kind="stable")
        table = table.sort_index()[[name for name in table if name == "model" or table[name].nunique() > 1]]
        plain = ("model", "recipe", "selector", "features")
        table = table.fillna("")
        names = [
            ", ".join(
                text if name in plain else f"{name.removeprefix('select.')} {text}"
                for name, text in row.items()
                if text
            )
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
                    "protocol": run.options.protocol,
                    "split": cell.split,
                    "repeat": cell.repeat + 1,
                    "fold": cell.fold + 1,
                    "seed": run.options.seed,
                    "training_spectra": len(run.train),
                    "test_spectra": len(run.test),
                    **({} if "failure" in result else self.scorer.measures([(run, result)])),
                    "chosen_bands": " ".join(f"{band:g}" for band in result.get("bands", [])),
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
            f"{title}, {name} ({count} run{'s' * (count > 1)}): {cause}"
            for (name, cause), count in causes.items()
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
        table = long.groupby(levels)["value"].agg(mean="mean", sd="std", repeats="count")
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

    def findings(self) -> ExperimentFindings:
        experiment, cells = self.planned.experiment, self.planned.cells
        keys = {kind: [cell.run.key for cell in cells if cell.split == kind] for kind in experiment.splits}
        first, groups = cells[0].run, self.scorer.training.grouping.ids
        return ExperimentFindings(
            title=experiment.title,
            about=experiment.about,
            factors=self.factors,
            baselines=[self.names[one] for one in self.planned.variants if one.is_baseline],
            summary=self.summary,
            differences=self.differences,
            positive=self.scorer.training.classes[self.scorer.positive],
            protocol=experiment.protocol,
            fixed={
                name: values[0]
                for name, values in experiment.settings.items()
                if len(values) == 1 and any(name in one.factors for one in self.planned.variants)
            },
            repeats=experiment.repeats,
            same_split=experiment.same_split,
            sizes=(len(first.train), len(first.test), len(np.unique(groups[first.test]))),
            copies=[
                kind
                for kind in keys
                if keys.get(kind.replace("random", "grouped")) == keys[kind] and "random" in kind
            ],
            details=self._details(),
        )

    def _details(self) -> Details:
        """From the first repeat on the first split."""
        experiment, training, details = self.planned.experiment, self.scorer.training, Details()
        wanted, kind = experiment.details, experiment.splits[0]
        first = {
            one: self.repeats[one, kind, 0] for one in self.planned.variants if (one, kind, 0) in self.repeats
        }
        for variant, folds in first.items():
            name, result, results = self.names[variant], folds[0][1], [result for _, result in folds]
            if kernels := result.get("kernels"):
                table = pd.DataFrame(kernels["table"]).rename(index=lambda at: at + 1)
                curves = [(np.array(weights), np.array(density)) for weights, density in kernels["densities"]]
                model = variant.options.model
                details.kernels.setdefault(model, {})[name.removeprefix(f"{model}, ")] = KernelWeights(
                    table, curves
                )
            if "elimination" in result:
                details.elimination[name] = result["elimination"]
            if "bands" in wanted and "bands" in result:
                details.bands[name] = (
                    ", ".join(f"{band:.5g}" for band in result["bands"]) + f" {training.axis.unit}"
                )
            if curve := pooled_curve(results):
                details.detections[name] = curve
        for variant in self._focused(list(first)):
            name, results = self.names[variant], [result for _, result in first[variant]]
            if "curves" in wanted and "history" in results[0]:
                details.curves[name] = _history(results[0]["history"])
            if {"confusion", "per-class"} & set(wanted):
                rows, called = verdicts(first[variant])
                scores = score(training.y[rows], called, training.classes, training.grouping.ids[rows])
                if "confusion" in wanted:
                    details.confusions[name] = scores.confusion
                if "per-class" in wanted:
                    details.per_class[name] = scores.per_class
            if name in details.detections:
                details.grades[name] = pd.DataFrame(pooled_grades(results), GRADES, [*GRADES, "unknown"])
        for cell in self.planned.watched:
            if history := self.results[cell.run.key].get("history"):
                details.watched[self.names[cell.variant]] = _history(history)
        if "silhouette" in wanted:
            details.silhouettes = {
                recipe: self._silhouette(recipe) for recipe in experiment.recipes or ["none"]
            }
        return details

    def _focused(self, variants: list[Variant]) -> list[Variant]:
        """Those that `focus` names, or else the best."""
        experiment = self.planned.experiment
        own = [variant for variant in variants if not variant.is_baseline]
        if experiment.focus and (matching := [one for one in own if one.matches(experiment.focus)]):
            return matching[:MOST_FOCUSED]
        means = self.summary["mean"][experiment.splits[0]][experiment.measures[0]].fillna(-1)
        return sorted(own, key=lambda variant: -means[self.names[variant]])[:1]

    def _silhouette(self, recipe: str) -> float:
        training = self.scorer.training
        rows = np.random.default_rng(self.scorer.seed).permutation(len(training.y))[:SILHOUETTE_ROWS]
        values = training.values[rows]
        for _, step in recipe_steps(recipe, training.axis):
            values = step.fit_transform(values)
        measurable = np.isfinite(values).all() and len(np.unique(training.y[rows])) > 1
        return float(silhouette_score(values.astype(np.float64), training.y[rows])) if measurable else np.nan


def _history(kept: dict[str, Any]) -> History:
    parts = {"training": Training(**kept["training"]), "epochs": [Epoch(**epoch) for epoch in kept["epochs"]]}
    return History(**kept | parts)

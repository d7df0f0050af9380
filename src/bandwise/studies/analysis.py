"""From the journal's results to the tables of one experiment."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import counted, note, option
from bandwise.studies.material import Material
from bandwise.studies.measures import Finished, Scorer
from bandwise.studies.plan import Planned
from bandwise.studies.results import EVERY_BAND
from bandwise.studies.variants import FACTORS, Variant
from bandwise.training.spec import SELECTOR_PREFIX

OWN_WORDS = {("recipe", "none"): "no recipe", ("selector", "none"): "all bands", ("bands", "all"): ""}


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
        if positive not in dataset.target.names:
            positive = dataset.target.names[np.bincount(dataset.target.values).argmin()]
            if any("positive" in measure for measure in experiment.measures):
                note(f"F1 is that of the smallest class, '{positive}'; {option('positive')} names another.")
        return Scorer(dataset, dataset.target.names.index(positive or ""), self.material.seed)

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

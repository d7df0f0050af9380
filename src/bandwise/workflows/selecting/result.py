"""What `select` found, as a table, a summary and a report."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Scores
from bandwise.data.results import HEADLINE
from bandwise.io.writing import check_ending, check_outputs, replacing, write_csv
from bandwise.selection.results import BandSet
from bandwise.workflows.fitting.insights import class_spectra
from bandwise.workflows.fitting.result import report_path
from bandwise.workflows.fitting.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class SelectResult:
    sets: list[BandSet]  # each method at each count that was asked for
    curve: list[BandSet]  # those, and the counts that were added to draw accuracy against band count
    full_spectrum: Scores | None
    training: TrainingSet
    folds: int
    filter_width: float
    notes: list[str]
    command: str

    def __repr__(self) -> str:
        return f"SelectResult({self.sets})"

    def table(self) -> pd.DataFrame:
        """One row per chosen band, as in the CSV."""
        parts = [
            {
                "method": found.method,
                "bands": found.count,
                "position": found.bands.values,
                "unit": found.axis.unit,
                "filter_width": self.filter_width,
                "share_of_folds": found.frequency()[found.columns].round(4),
                "balanced_accuracy": round(found.scores.balanced_accuracy, 4) if found.scores else np.nan,
            }
            for found in self.sets
        ]
        return pd.concat(map(pd.DataFrame, parts), ignore_index=True)

    def summary(self) -> dict[str, Any]:
        """The object that `select --json` prints."""
        return {
            "sets": [
                {"method": found.method, "count": found.count, "bands": found.bands.values.tolist()}
                | _measures(found.scores)
                for found in self.sets
            ],
            "full_spectrum": _measures(self.full_spectrum),
            "unit": self.training.axis.unit,
            "groups": self.training.grouping.count,
            "folds": self.folds,
            "notes": self.notes,
        }

    def report(self) -> str:
        """The report, as one self-contained HTML page."""
        from bandwise.report.selection import SelectionFindings, selection_page

        training = self.training
        findings = SelectionFindings(
            name=Path(training.name).name,
            classes=training.classes,
            class_spectra=class_spectra(training),
            signal=training.signal,
            grouping=training.grouping,
            sets=self.sets,
            curve=self.curve,
            full_spectrum=self.full_spectrum,
            filter_width=self.filter_width,
            notes=self.notes,
            command=self.command,
        )
        return selection_page(findings)

    def save(self, path: str | Path) -> None:
        """Write the bands as CSV, and the report beside them: both or neither."""
        check_bands_output(path, [])
        page = self.report().encode()
        with replacing(report_path(Path(path))) as report:
            report.write_bytes(page)
            write_csv(Path(path), self.table(), "%.10g")


def check_bands_output(output: str | Path | None, inputs: Iterable[Path | None]) -> None:
    if output is not None:
        check_ending(Path(output), ".csv", "the table of bands")
        check_outputs([Path(output), report_path(Path(output))], inputs)


def _measures(scores: Scores | None) -> dict[str, float | None]:
    """`select` fits no novelty score, so it has no share of unknowns."""
    return {name: getattr(scores, name, None) for name in HEADLINE if name != "unknown"}

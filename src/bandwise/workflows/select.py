"""Choose bands, and measure what they cost beside the full spectrum."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Unpack

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field

from bandwise.data import InputError, TaskScores, collect_notes, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Data
from bandwise.io.writing import check_ending, check_outputs, dump_csv, replacing_together
from bandwise.selection import SELECTORS
from bandwise.selection.results import BandSet
from bandwise.training.band_curve import band_curve, note_neighbours
from bandwise.training.insights import stratum_spectra
from bandwise.training.registry import TORCH_SELECTORS
from bandwise.training.run import held_out_scores, note_idle_choices, note_untested, plan_splits, prepare
from bandwise.training.spec import SELECTOR_PREFIX, ModelSpec
from bandwise.workflows.keywords import Chosen, command_line, spelled_out
from bandwise.workflows.options import Commas, Output
from bandwise.workflows.train import (
    CameraOptions,
    DatasetOptions,
    FoldOptions,
    ModelOptions,
    report_path,
    task_of,
)


def _counts(text: str) -> str:
    if not all(re.fullmatch(r"\s*0*[1-9][0-9]{0,8}\s*", part) for part in text.split(",")):
        raise ValueError("give whole numbers of 1 or more, as in 4 or 4,10")
    return text


class SelectOptions(DatasetOptions, ModelOptions, FoldOptions, CameraOptions, total=False):
    bands: Annotated[
        str | int | Sequence[int],
        Commas,
        AfterValidator(_counts),
        Field("4"),
        "How many bands to choose; several counts as in 4,10.",
    ]
    method: Annotated[str, Field(ModelSpec.method), "How the bands are chosen; 'all' compares the methods."]


@dataclass(frozen=True, eq=False)
class SelectResult:
    sets: list[BandSet]  # each method at each count that was asked for
    curve: list[BandSet]  # those, and the counts that were added to draw accuracy against band count
    full_spectrum: TaskScores | None
    dataset: Dataset
    folds: int
    filter_width: float
    notes: list[str]
    command: str

    def __repr__(self) -> str:
        return f"SelectResult({self.sets})"

    @property
    def _keys(self) -> list[str]:
        return self.dataset.task.measures(self.dataset.target)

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
                self._keys[0]: float(f"{found.scores.main.value:.4g}") if found.scores else np.nan,
            }
            for found in self.sets
        ]
        return pd.concat(map(pd.DataFrame, parts), ignore_index=True)

    def summary(self) -> dict[str, Any]:
        """The object that the command prints as JSON."""
        return {
            "sets": [
                {"method": found.method, "count": found.count, "bands": found.bands.values.tolist()}
                | self._measures(found.scores)
                for found in self.sets
            ],
            "full_spectrum": self._measures(self.full_spectrum),
            "unit": self.dataset.axis.unit,
            "groups": self.dataset.grouping.count,
            "folds": self.folds,
            "notes": self.notes,
        }

    def _measures(self, scores: TaskScores | None) -> dict[str, float | None]:
        return {key: scores.headline()[key] if scores else None for key in self._keys}

    def report(self) -> str:
        """The report, as one self-contained HTML page."""
        from bandwise.report.selection import SelectionFindings, selection_page

        dataset = self.dataset
        findings = SelectionFindings(
            name=Path(dataset.name).name,
            strata=dataset.target.strata_names,
            stratum_spectra=stratum_spectra(dataset),
            signal=dataset.signal,
            grouping=dataset.grouping,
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
        with replacing_together(Path(path), report_path(Path(path))) as (table, report):
            report.write_bytes(page)
            dump_csv(table, self.table(), "%.10g")


@spelled_out
def select(data: Data, output: Output = None, **options: Unpack[SelectOptions]) -> SelectResult:
    """Choose bands on labelled spectra or cubes. Scores come from choosing afresh in every fold.

    Example:
        >>> bandwise.select("nuts.csv", label="grade", bands=[4, 10], spacing=20).table()

    Args:
        data: Labelled spectra or cubes, as for `train`.
        output: Where to save the bands (.csv). The report goes beside them.
    """
    chosen = Chosen(SelectOptions, options)
    given, task = chosen.input(data), task_of(chosen)
    counts = sorted({int(part) for part in chosen["bands"].split(",")})
    check_bands_output(output, given.files())
    with collect_notes() as notes:
        methods = _methods(chosen["method"], chosen["settings"], task.name)
        dataset, spec = prepare(
            given, task, chosen.fill(ModelSpec, task=task.name, bands=counts[0], method=methods[0])
        )
        check_bands_output(output, dataset.files)
        note_idle_choices(dataset, spec)
        splits = plan_splits(dataset, chosen["folds"], spec.seed)
        note_untested(dataset, splits)
        curve = [
            found
            for method in methods
            for found in band_curve(dataset, replace(spec, method=method), counts, splits)
        ]
        full = held_out_scores(dataset, spec.without_selection(), splits, "Validating the full spectrum")
        asked = [found for found in curve if found.count in counts]
        note_neighbours(asked[: len(counts)], spec)
    command = command_line(
        ["select", given.path or "DATA", *(["-o", output] if output else [])], chosen.changed
    )
    result = SelectResult(asked, curve, full, dataset, len(splits), spec.filter_width, list(notes), command)
    if output is not None:
        result.save(output)
    return result


def _methods(method: str, settings: dict[str, Any], task: str) -> list[str]:
    if method != "all":
        return [method]
    if any(key.startswith(SELECTOR_PREFIX) for key in settings):
        raise InputError(f"{SELECTOR_PREFIX}… is a setting of one method. Name it with {option('method')}.")
    able = [name for name, selector in SELECTORS.items() if task in selector.tasks]
    if find_spec("torch") or TORCH_SELECTORS.isdisjoint(able):
        return able
    note('MLPW-SR is left out: it needs PyTorch. In the bandwise source folder, run: pip install ".[deep]"')
    return [method for method in able if method not in TORCH_SELECTORS]


def check_bands_output(output: str | Path | None, inputs: Iterable[Path | None]) -> None:
    if output is not None:
        check_ending(Path(output), ".csv", "the table of bands")
        check_outputs([Path(output), report_path(Path(output))], inputs)

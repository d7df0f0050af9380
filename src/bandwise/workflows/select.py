"""Choose bands, and measure what they cost beside the full spectrum."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Floats, Indices, InputError, Scores, collect_notes, note, progress
from bandwise.io.writing import check_outputs, replacing, write_csv
from bandwise.selection import SELECTORS
from bandwise.selection.results import BandSet
from bandwise.validation.metrics import score
from bandwise.validation.splits import Split, fit_grouped
from bandwise.workflows.band_models import SELECTOR_PREFIX, band_steps, model_settings
from bandwise.workflows.estimators import build_pipeline
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.insights import class_spectra
from bandwise.workflows.learner import SpectralLearner
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.record import command_line
from bandwise.workflows.select_options import ALL, SelectOptions
from bandwise.workflows.train import report_path
from bandwise.workflows.training_set import TrainingSet, training_set
from bandwise.workflows.validating import plan_splits

CURVE_COUNTS = (1, 2, 3, 4, 6, 10)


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
        page = self.report().encode()
        with replacing(report_path(Path(path))) as report:
            report.write_bytes(page)
            write_csv(Path(path), self.table(), "%.10g")


def select(data: Data, output: str | Path | None = None, **options: Any) -> SelectResult:
    """Choose bands on labelled spectra or cubes. Scores come from choosing afresh in every fold.

    `options` are the command's, such as `bands=[4, 10]`, `method="all"` or `spacing=20`.
    With `output`, the bands are saved there as CSV and the report beside them.
    """
    chosen = SelectOptions.parse(options)
    outputs = [] if output is None else [Path(output)]
    check_outputs(outputs, input_files(data, chosen))
    outputs += map(report_path, outputs.copy())
    check_outputs(outputs, input_files(data, chosen))
    with collect_notes() as notes:
        training = training_set(data, chosen)
        check_outputs(outputs, training.files)
        methods = _methods(chosen)
        learner = SpectralLearner.prepare(training, chosen.for_training(methods[0]))
        training, splits = learner.training, plan_splits(learner.training, learner.options)
        curve = []
        with progress("Choosing and validating bands", len(methods) + 1) as advance:
            for method in methods:
                one = learner.options.model_copy(update={"method": method})
                curve += _band_sets(training, one, chosen.counts, splits)
                advance()
            everything: list[Indices] = [np.arange(len(training.axis))] * len(splits)
            full = _validate(
                training, training.values, _without_selection(learner.options), splits, everything
            )
            advance()
        words: list[object] = ["select", data_path(data) or "DATA", *(["-o", output] if output else [])]
        asked = [found for found in curve if found.count in chosen.counts]
        command = command_line(words, chosen)
        result = SelectResult(
            asked, curve, full, training, len(splits), chosen.filter_width, notes.copy(), command
        )
    if output is not None:
        result.save(output)
    return result


def _methods(options: SelectOptions) -> list[str]:
    if options.method != ALL:
        return [options.method]
    if any(key.startswith(SELECTOR_PREFIX) for key in options.settings):
        raise InputError(f"--set {SELECTOR_PREFIX}… is a setting of one method. Name it with --method.")
    if find_spec("torch"):
        return list(SELECTORS)
    note('MLPW-SR is left out: it needs PyTorch. In the bandwise source folder, run: pip install ".[deep]"')
    return [method for method in SELECTORS if method != "mlpw-sr"]


def _band_sets(
    training: TrainingSet, options: TrainOptions, asked: list[int], splits: list[Split]
) -> list[BandSet]:
    values, y, groups = training.values, training.y, training.grouping.ids
    *filters, (_, selector) = band_steps(options, training.axis)
    for _, step in filters:
        values = step.fit_transform(values)
    counts = set(asked)
    if splits and not options.preprocess:  # a recipe may need more bands than the curve's smallest count
        # Half the room, since a fold may have fewer usable bands than the whole set.
        most = max(*asked, selector.room(values) // 2)
        counts |= {count for count in CURVE_COUNTS if count <= most}
    choices = []
    with progress(f"Choosing by {options.method}", len(splits) + 1) as advance:
        for rows in [np.arange(len(y)), *(train for train, _ in splits)]:
            choices.append(selector.choose(values[rows], y[rows], groups[rows], counts))
            advance()
    sets = []
    for count in sorted(counts):
        final, *by_fold = (choice[count] for choice in choices)
        scores = _validate(training, values, options.model_copy(update={"bands": count}), splits, by_fold)
        sets.append(BandSet(options.method, training.axis, final, by_fold, scores))
    return sets


def _validate(
    training: TrainingSet, values: Floats, options: TrainOptions, splits: list[Split], columns: list[Indices]
) -> Scores | None:
    """Scores of the model that `train` would fit on each fold's own columns."""
    if not splits:
        return None
    y, groups, predicted = training.y, training.grouping.ids, []
    for (train, test), bands in zip(splits, columns, strict=True):
        model = build_pipeline(options, training.axis[bands])
        fit_grouped(model, values[np.ix_(train, bands)], y[train], groups[train])
        predicted.append(model.predict(values[np.ix_(test, bands)]))
    tested = np.concatenate([test for _, test in splits])
    return score(y[tested], np.concatenate(predicted), training.classes, groups[tested], seed=options.seed)


def _without_selection(options: TrainOptions) -> TrainOptions:
    return options.model_copy(update={"bands": None, "settings": model_settings(options)})


def _measures(scores: Scores | None) -> dict[str, float | None]:
    return {
        name: getattr(scores, name, None) for name in ("accuracy", "balanced_accuracy", "macro_f1", "kappa")
    }

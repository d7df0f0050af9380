"""A saved model's score on labelled data."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bandwise.data import Grouping, InputError, Scores, Spectra, collect_notes, listing, note
from bandwise.data.results import Catch
from bandwise.io.writing import check_ending, check_outputs, write_bytes
from bandwise.runtime.model import Model, load
from bandwise.validation.metrics import score
from bandwise.validation.threshold import catch
from bandwise.workflows.fitting.recognition import has_seen
from bandwise.workflows.fitting.training_set import group_rows, labelled_rows
from bandwise.workflows.inputs import Data, data_name, input_files, is_cubes, read_spectra
from bandwise.workflows.labels import closest_label, find_class, in_order
from bandwise.workflows.options import EvaluateOptions, LabelOptions
from bandwise.workflows.outcomes import Outcomes

if TYPE_CHECKING:
    from bandwise.validation.detection import DetectionCurve


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: Scores
    catch: Catch | None
    grouping: Grouping
    notes: list[str]
    detection: "DetectionCurve | None" = None

    def summary(self) -> dict[str, Any]:
        return {
            **self.scores.summary(),
            **(asdict(self.catch) if self.catch else {}),
            **(self.detection.summary() if self.detection else {}),
            "classes": list(self.scores.confusion.index),
            "spectra": int(self.scores.per_class["spectra"].sum()),
            "groups": self.grouping.count,
            "grouping": self.grouping.reason,
            "notes": self.notes,
        }


def evaluate(
    model: Model | str | Path, data: Data, output: str | Path | None = None, **options: Any
) -> Evaluation:
    """Score a model on labelled spectra or cubes. With `output`, write an HTML report there."""
    chosen, model = EvaluateOptions.parse(options), load(model)
    positive = chosen.positive and find_class(chosen.positive, model.classes, f"--positive: {model.name}")
    if output:
        check_outputs([Path(output)], [model.path, *input_files(data, chosen)])
        check_ending(Path(output), ".html", "the report")
    with collect_notes() as notes:
        if is_cubes(data):
            from bandwise.workflows.cubes.evaluation import cube_outcomes

            outcomes = cube_outcomes(model, data, chosen, positive)
        else:
            outcomes = _table_outcomes(model, read_spectra(data, chosen, model.axis), chosen)
        scores, caught = _judge(model, outcomes, positive, chosen.seed, data_name(data))
    if output:
        from bandwise.report.detection import detection_section
        from bandwise.report.scores import evaluation_page

        extra = [detection_section(outcomes.detection)] if outcomes.detection else []
        page = evaluation_page(Path(data_name(data)).name, scores, caught, notes, extra)
        write_bytes(Path(output), page.encode())
    return Evaluation(scores, caught, outcomes.grouping, notes, outcomes.detection)


def _table_outcomes(model: Model, spectra: Spectra, options: LabelOptions) -> Outcomes:
    if options.label is None and model.info.label in spectra.meta.columns:
        options = options.model_copy(update={"label": model.info.label})
    # Spellings are matched against the model's classes, which may differ in letter case alone.
    spectra, column, labels = labelled_rows(spectra, options.model_copy(update={"exact_labels": True}))
    values = spectra.measured()
    narrowed = model.band_map(spectra.axis, spectra.signal, spectra.name).apply(values)
    if has_seen(model, values, narrowed):
        note(
            "The model was trained on some or all of these spectra, so this score is too good for new samples."
        )
    verdicts = model.judge(Spectra(narrowed, model.axis, places=spectra.places))
    return Outcomes(labels, verdicts, group_rows(spectra, column, options))


def _judge(
    model: Model, outcomes: Outcomes, positive: str | None, seed: int, name: str
) -> tuple[Scores, Catch | None]:
    label_index, labels = pd.factorize(outcomes.labels)
    exact = {**{known: known for known in model.classes}, **model.info.merged}
    named = [exact.get(closest_label(label, list(exact)) or "", label) for label in labels]
    foreign = [label for label in in_order(np.array(named, dtype=object)) if label not in model.classes]
    if not set(named) & set(model.classes):
        raise InputError(
            f"{name} has the labels {listing(foreign)}, but the model's classes are {listing(model.classes)}. "
            "Check --label, or write the labels as in training."
        )
    if foreign:
        note(f"The model does not know {listing(foreign)}, so each such spectrum counts as an error.")
    classes = [*model.classes, *foreign]
    truth = np.array([classes.index(label) for label in named])[label_index]
    verdicts = outcomes.verdicts
    whole = verdicts.best >= 0
    if not whole.any():
        raise InputError(f"{name}: every labelled spectrum has a gap in the model's bands. Fill them.")
    if not whole.all():
        note(f"Spectra with gaps ({(~whole).sum():,}) count as unknown, and in no other figure.")
    truth, best, decision = truth[whole], verdicts.best[whole], model.info.decision
    scores = score(truth, best, classes, outcomes.grouping.ids[whole], verdicts.unknown, seed)
    positive = positive or (decision.positive if decision else None)
    return scores, catch(truth, best, verdicts.scores[whole], classes, positive) if positive else None

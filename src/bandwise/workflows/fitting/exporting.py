"""From a fit to a sealed model file."""

from bandwise.data import Scores
from bandwise.runtime.metadata import Decision, ModelInfo
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.workflows.fitting.learner import Fitted
from bandwise.workflows.fitting.recognition import fingerprint, sketch
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.record import versions


def export_model(
    fitted: Fitted,
    training: TrainingSet,
    name: str,
    scores: Scores | None = None,
    decision: Decision | None = None,
) -> Model:
    graph, fields = fitted.export()
    shared = {
        "model": name,
        "classes": training.classes,
        "unit": training.axis.unit,
        "signal": training.signal,
        "level": training.level,
        "background": training.background,
        "label": training.label,
        "merged": training.merged,
        "mask_values": training.mask_values,
        "filter_span": training.filter_span,
        "decision": decision,
        "validation": {**scores.headline(), "groups": training.grouping.count} if scores else None,
        "data_sha256": fingerprint(training.values),
        "training_sketch": sketch(training),
        "versions": versions(),
    }
    return Model(seal(graph, ModelInfo(**{**shared, **fields})))

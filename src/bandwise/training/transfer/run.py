"""From the material to a sealed model for the new instrument, with what is known of its errors."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Floats, InputError, TaskScores, listing, note, option
from bandwise.data.options import spelled
from bandwise.datasets.dataset import KEPT_ROWS, fingerprint, row_hashes
from bandwise.runtime.graph import Graph, Tensor
from bandwise.runtime.heads import Head
from bandwise.runtime.metadata import Ancestor, ModelInfo
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.standardisation.maps import LinearMap, resampling
from bandwise.tasks.base import Task
from bandwise.training.export import FEATURES, RowGraph, TileGraph, versions
from bandwise.training.transfer.appearance import moved_appearance
from bandwise.training.transfer.comparison import Comparison, compare
from bandwise.training.transfer.limits import Limit, new_limit, refitted_novelty
from bandwise.training.transfer.material import MOST_UNKNOWN, Material, run
from bandwise.training.transfer.members import Blend, Mapped
from bandwise.training.transfer.methods import AUTO, METHODS, NOTHING, usable_methods
from bandwise.training.transfer.unlabelled import Correction, cautious_correction

CAUTIOUS = "cautious"
ENOUGH_STANDARDS = 15


@dataclass(frozen=True, eq=False)
class Transferred:
    """The figures are those of held-out standards. They are None where there is nothing to compare with."""

    model: Model
    material: Material
    limit: str  # how the limit for unknown was set
    unknown_before: float  # the share of the new spectra, by the old model
    as_old: Floats  # the new spectra, standardised to the old model's inputs
    comparison: Comparison | None = None
    scores: TaskScores | None = None  # against the standards' answers
    scores_before: TaskScores | None = None
    correction: Correction | None = None  # where there were neither pairs nor answers

    @property
    def reference(self) -> Floats:
        """What `methods` compares with: the standards' answers if they have any, or the old instrument's outputs."""
        standards = self.material.standards
        return standards.expected if standards.answered.any() else self.material.reference

    def figures(self, outputs: Floats) -> dict[str, float]:
        return self.material.link.figures(outputs, self.reference, self.model.head.names)

    def methods(self) -> pd.DataFrame:
        """A row for each method that was compared."""
        compared, shares = (
            (self.comparison.by_method, self.comparison.shares) if self.comparison else ({}, {})
        )
        return pd.DataFrame(
            {
                "method": name,
                "what it is": METHODS[name].description,
                **self.figures(outputs),
                "share": shares[name],
            }
            for name, outputs in compared.items()
        )

    def advice(self) -> list[str]:
        """What more would buy."""
        material, advice = self.material, []
        standards = material.standards
        if standards.old is None:
            advice.append(
                f"The same samples on both instruments ({option('old')}) usually give a much better transfer."
            )
        if material.training is None:
            advice.append(
                f"The training data ({option('training')}) usually lowers the error, and sharpens unknown."
            )
        if not standards.answered.any():
            advice.append("Reference values or labels for the new samples would show the error itself.")
        if standards.samples < ENOUGH_STANDARDS:
            advice.append(
                f"With {standards.samples} samples the figures are rough; {ENOUGH_STANDARDS} to 30 are usual. "
                f"`explore` with {option('pick', 20)} chooses them."
            )
        return list(map(spelled, advice))


def transfer_model(material: Material, task: Task, method: str) -> Transferred:
    standards, info = material.standards, material.model.info
    unknown_before = float(np.mean(run(material.model, material.interpolation()(standards.new))[1] > 1))
    _check_old_instrument(material, unknown_before)
    if standards.old is None and not standards.answered.any():
        return _cautious(material, method, unknown_before)
    comparison, limit = compare(material, usable_methods(material, method), method), new_limit(material)
    head = task.transferred(
        info, comparison.held_out, standards.expected, material.old_outputs, standards.groups
    )
    if info.decision:
        note(
            f"The threshold for '{info.decision.positive}' is the old one. Check its sensitivity with `evaluate`."
        )
    if not material.has_outputs:
        model = _export(comparison.blend, limit, head, {})
        return Transferred(model, material, limit.description, unknown_before, comparison.as_old)
    scores = before = None
    if standards.answered.any():
        scores = _scores(material, task, head, comparison.held_out)
        before = _scores(material, task, material.model.head, comparison.by_method[NOTHING])
    model = _export(comparison.blend, limit, head, comparison.shares)
    return Transferred(
        model, material, limit.description, unknown_before, comparison.as_old, comparison, scores, before
    )


def _check_old_instrument(material: Material, unknown_before: float) -> None:
    """Standards such as tiles may be unknown to the model, but then they are so on both instruments."""
    standards = material.standards
    if (
        standards.old is None
        or (unknown := np.mean(run(material.model, standards.old)[1] > 1)) <= MOST_UNKNOWN
    ):
        return
    found = f"The model calls {unknown:.0%} of the spectra in {option('old')} unknown"
    if unknown - unknown_before > MOST_UNKNOWN:
        raise InputError(
            f"{found}, and {unknown_before:.0%} of those in {option('new')}, so the two look swapped. "
            f"Give {option('old')} the spectra of the instrument that the model was trained on."
        )
    note(f"{found}. Check that they are from the instrument that it was trained on.")


def _scores(material: Material, task: Task, head: Head, outputs: Floats) -> TaskScores:
    standards, rows = material.standards, material.standards.answered
    assert standards.answers is not None
    info, verdicts = (
        material.model.info.model_copy(update=head.fields()),
        head.verdicts(outputs[rows], np.zeros(rows.sum())),
    )
    return task.assess(
        info, standards.answers[rows], verdicts, standards.groups[rows], material.seed, standards.where
    )


def _cautious(material: Material, method: str, unknown_before: float) -> Transferred:
    if method != AUTO:
        raise InputError(
            f"{option('method', method)} needs {option('old')}, or answers for the new samples. Leave it out."
        )
    correction, training = cautious_correction(material), material.training
    assert training is not None
    # The limit is learned from the training spectra alone, so what the correction leaves stays unknown.
    rows = training.learned(training.all_rows)
    old = training.values[rows]
    new = correction.response(material)(old)
    limit = Limit(
        refitted_novelty(material, new, training.target[rows].classes, training.groups[rows]),
        "It was learned anew from the training spectra, with the correction's shapes added.",
    )
    positions = material.standards.positions.values, material.model.axis.values
    centre, offset = material.inputs(new).mean(axis=0), material.old_inputs(old).mean(axis=0)
    mapped = Mapped(LinearMap(centre, offset, resampling(*positions)))
    model = _export(Blend(material, {mapped: 1.0}), limit, material.model.head, {CAUTIOUS: 1.0})
    note(
        f"This transfer is not validated: without standards or answers, its error is unknown, and any intervals are "
        f"the old instrument's. It removes only {listing(correction.shapes)}."
    )
    as_old = mapped.map(material.inputs(material.standards.new))
    return Transferred(model, material, limit.description, unknown_before, as_old, correction=correction)


def _export(blend: Blend, limit: Limit, head: Head, shares: dict[str, float]) -> Model:
    import onnx

    material, graph = blend.material, Graph()
    standards, old = material.standards, material.model
    bands, window, old_graph = len(standards.axis), old.info.window, onnx.load_from_string(old.content).graph
    ends = TileGraph(graph, bands, window) if window > 1 else RowGraph(graph, bands)

    def old_output(name: str, rows: Tensor) -> Tensor:
        return graph.embed(old_graph, ends.as_image(rows) if isinstance(ends, TileGraph) else rows)[name]

    new = inputs = (
        standards.conversion[0].add_to_graph(graph, ends.spectra) if standards.conversion else ends.spectra
    )
    for step in material.steps:
        inputs = step.add_to_graph(graph, inputs)
    ends.output(
        head.output, blend.add_to_graph(graph, inputs, partial(old_output, head.output)), len(head.names)
    )
    for output in old.session.get_outputs():
        if output.name == FEATURES and (standardisation := blend.standardisation):  # for `finetune`
            features = old_output(FEATURES, standardisation.add_to_graph(graph, inputs))
            ends.output(FEATURES, features, output.shape[-1])
    if limit.to_old is None:
        ends.output_novelty(limit.own)
    else:
        graph.output(
            "novelty", limit.add_to_graph(graph, ends.spectra, new, partial(old_output, "novelty")), ["n"]
        )
    proto = ends.build()
    fields = old.info.model_dump() | head.fields() | _instrument_fields(material, limit, shares)
    return Model(seal(proto, ModelInfo.model_validate(fields | {"linear_steps": graph.linear_steps})))


def _instrument_fields(material: Material, limit: Limit, shares: dict[str, float]) -> dict[str, Any]:
    """All that a model's description says of the instrument, and of how the model came to it."""
    standards, source, old = material.standards, material.standards.source_axis, material.model
    ancestor = Ancestor(
        name=old.path.name if old.path else "",
        sha256=old.sha256,
        axis=str(old.axis),
        validation=old.info.validation,
        methods={name: round(share, 3) for name, share in shares.items() if share},
        standards=standards.samples,
        validated=CAUTIOUS not in shares,
    )
    return {
        "axis": standards.axis.values.tolist(),
        "unit": standards.axis.unit,
        "band_steps": standards.steps.tolist(),
        "numbered_bands": len(source) if source.is_numbered else None,
        "source_axis": source.values.tolist() if len(source) > len(standards.axis) else None,
        "band_width": 0.0,
        "filter_span": None,
        "signal": standards.signal,
        "background": None,
        "appearance": moved_appearance(material),
        "false_alarms": limit.own.false_alarms,
        "usual_levels": limit.own.usual_levels_,
        "usual_batch": limit.own.usual_batch_ if limit.to_old is None else None,
        "validation": None,
        "ancestry": [*old.info.ancestry, ancestor],
        "data_sha256": fingerprint(standards.measured),
        "training_sketch": sorted(row_hashes(standards.measured))[:KEPT_ROWS],
        "versions": versions(),
    }

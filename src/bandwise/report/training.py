"""The training report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bandwise.data import Axis, Candidate, Floats, Grouping, Scores, listing
from bandwise.data.results import Catch, ScorePlot
from bandwise.report import figures
from bandwise.report.page import Block, Code, Picture, Section, Table, render_page, verdict_section
from bandwise.report.scores import score_sections, verdict_blocks
from bandwise.report.verdict import versions_text
from bandwise.runtime.metadata import ModelInfo

MOST_CANDIDATES = 15


@dataclass(frozen=True, eq=False)
class TrainingFindings:
    name: str
    info: ModelInfo
    axis: Axis
    spectra: int
    grouping: Grouping
    folds: int
    scores: Scores | None
    catch: Catch | None
    class_spectra: tuple[Floats, Floats]  # means and standard deviations
    score_plot: ScorePlot | None
    candidates: list[Candidate]
    importance: Floats | None
    suspects: pd.DataFrame | None
    notes: list[str]
    command: str


def training_page(findings: TrainingFindings, extra: list[Section]) -> str:
    sections = [
        _verdict(findings),
        _spectra(findings),
        _score_plot(findings),
        *(score_sections(findings.scores) if findings.scores else []),
        _candidates(findings),
        *extra,
        _bands(findings),
        _suspects(findings),
        _repeat(findings),
    ]
    return render_page(f"Classifier for {findings.name}", [section for section in sections if section])


def _verdict(findings: TrainingFindings) -> Section:
    blocks: list[Block] = ["Validation was skipped, so nothing is known of how good this model is."]
    if findings.scores:
        tested = "A held-out part" if findings.folds == 1 else f"Each of {findings.folds} folds"
        method = (
            f"How it was tested: {findings.grouping.reason} {tested} was judged by a model "
            "that was chosen, tuned and fitted without it. Data from another instrument, season or supplier "
            "may do worse."
        )
        blocks = [*verdict_blocks(findings.scores, findings.catch), method]
    return verdict_section(blocks, findings.notes)


def _spectra(findings: TrainingFindings) -> Section:
    info = findings.info
    figure = figures.class_spectra_figure(findings.axis, info.classes, *findings.class_spectra, info.signal)
    shading = ", shaded to one standard deviation" if len(info.classes) <= figures.MOST_SHADED else ""
    caption = f"Each class's mean spectrum{shading}. Below, how the means differ."
    return Section("Class spectra", [Picture.of(figure, caption)])


def _score_plot(findings: TrainingFindings) -> Section | None:
    if (plot := findings.score_plot) is None:
        return None
    caption = (
        f"Principal components of {len(plot.scores):,} {'SNV ' * plot.normalised}spectra, found without the "
        "labels. Classes that overlap here may still differ in finer detail."
    )
    return Section("Score plot", [Picture.of(figures.score_figure(plot, findings.info.classes), caption)])


def _candidates(findings: TrainingFindings) -> Section:
    info = findings.info
    blocks: list[Block] = [f"Model: {info.model}. Preprocessing: {info.recipe}."]
    if info.decision:
        blocks.append(
            f"The verdict is '{info.decision.positive}' from a probability of {info.decision.threshold:.3g}, "
            f"set on held-out spectra for a sensitivity of {info.decision.sensitivity:.1%}."
        )
    if findings.candidates:
        ranked = sorted(findings.candidates, key=lambda one: (-one.weight, -one.balanced_accuracy))
        rows = [(one.name, one.balanced_accuracy, one.weight or np.nan) for one in ranked[:MOST_CANDIDATES]]
        columns = ["candidate", "balanced accuracy", "share of the model"]
        blocks += [
            f"{len(ranked):,} candidates were compared inside the training data; here are the leading ones. "
            "Their scores did the choosing, so they flatter: quote the verdict's.",
            Table(pd.DataFrame(rows, columns=columns), columns[1:]),
        ]
    return Section("Candidates compared" if findings.candidates else "The model", blocks)


def _bands(findings: TrainingFindings) -> Section | None:
    if (importance := findings.importance) is None:
        return None
    bands = Axis(np.array(findings.info.axis), findings.info.unit)
    regions = np.split(np.arange(len(bands)), np.flatnonzero(np.diff(importance)) + 1)
    regions.sort(key=lambda region: -importance[region[0]])
    spans = [
        "–".join(dict.fromkeys(f"{end:.5g}" for end in bands.values[region[[0, -1]]])) for region in regions
    ]
    figure = figures.importance_figure(
        bands, importance, findings.axis, findings.class_spectra[0].mean(axis=0)
    )
    caption = "How far the probabilities move when the detail in a region is wiped out. The line is the mean spectrum."
    lead = f"The model leans most on {bands.with_unit(listing(spans[:4]))}."
    return Section("Bands that matter", [lead, Picture.of(figure, caption)])


def _suspects(findings: TrainingFindings) -> Section | None:
    if findings.suspects is None:
        return None
    if findings.suspects.empty:
        return Section("Suspect samples", ["No spectrum stood out."])
    advice = (
        "Check these against your records, worst first. Correct true mistakes, but do not drop samples just "
        "because the model gets them wrong: that makes the score too good."
    )
    return Section("Suspect samples", [advice, Table(findings.suspects, ["confidence"])])


def _repeat(findings: TrainingFindings) -> Section:
    info = findings.info
    facts = [
        f"Data: {findings.spectra:,} spectra, {findings.axis}.",
        f"SHA-256 of their values: {info.data_sha256}",
        versions_text(info.versions),
    ]
    return Section("Repeat this run", [Code(findings.command), facts])

"""The training report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Axis, listing
from bandwise.report import figures
from bandwise.report.conditions import qualified
from bandwise.report.genuine import acceptance_section
from bandwise.report.network import network_sections
from bandwise.report.page import Block, Picture, Section, Table, render_page, verdict_section
from bandwise.report.scores import batch_sections, record_section, score_sections, verdict_blocks
from bandwise.report.verdict import sample_sentence
from bandwise.runtime.metadata import Quantity
from bandwise.training.insights import Insights
from bandwise.training.run import Trained

MOST_CANDIDATES = 15


@dataclass(frozen=True)
class Words:
    """What the sections that all tasks share call things."""

    model: str
    spectra: str  # a section's title
    stratum: str
    strata: str
    outputs: str
    change: str  # in them, as an axis title


WORDS = {
    "classes": Words(
        "Classifier", "Class spectra", "class", "Classes", "probabilities", "Change in probability"
    ),
    "genuine": Words("Authentication", "Class spectra", "class", "Classes", "verdicts", "Change"),
    "quantities": Words(
        "Calibration", "Spectra", "level", "Levels", "predictions", "Change, as a share of the range"
    ),
}


def training_page(
    trained: Trained, insights: Insights, notes: list[str], command: str, extra: Sequence[Section] = ()
) -> str:
    """`extra` goes before the sections on the model itself."""
    sections = [
        _verdict(trained, notes),
        _spectra(trained, insights),
        _score_plot(trained, insights),
        *(score_sections(trained.scores) if trained.scores else []),
        *(batch_sections(trained.scores, trained.fit.dataset.conditions) if trained.scores else []),
        _unknown(trained, insights),
        _candidates(trained),
        *extra,
        *_network(trained),
        _coefficients(trained),
        _bands(trained, insights),
        _outliers(trained),
        _suspects(insights),
        _repeat(trained, command),
    ]
    title = f"{WORDS[trained.model.info.task].model} for {Path(trained.fit.dataset.name).name}"
    return render_page(title, [section for section in sections if section])


def _network(trained: Trained) -> list[Section]:
    fit = trained.fit
    if fit.spec.frozen:
        text = (
            f"The {fit.estimator.n_features_in_:,} features of {Path(fit.spec.frozen.name).name} are unchanged. "
            "Only the last layer and the rule for unknown were fitted here. The scores hold if the "
            "network was not trained on these same samples."
        )
        return [Section("Frozen features", [text])]
    return network_sections(fit.estimator) if fit.spec.kind.torch else []


def _verdict(trained: Trained, notes: list[str]) -> Section:
    blocks: list[Block] = ["Validation was skipped, so nothing is known of how good this model is."]
    if trained.scores:
        tested = "A held-out part" if trained.folds == 1 else f"Each of {trained.folds} folds"
        method = (
            f"How it was tested: {trained.fit.dataset.grouping.reason} {tested} was judged by a model "
            "that was chosen, tuned and fitted without it. Data from another instrument, season or supplier "
            "may do worse."
        )
        *opening, sentences = verdict_blocks(trained.scores)
        assert isinstance(sentences, list)
        sentences = qualified(sentences, trained.conditions) + sample_sentence(trained.sample_scores)
        blocks, notes = [*opening, sentences, method], [text for text in notes if text not in sentences]
    return verdict_section(blocks, notes)


def _spectra(trained: Trained, insights: Insights) -> Section:
    dataset = trained.fit.dataset
    words, names = WORDS[dataset.task.name], dataset.target.strata_names
    figure = figures.class_spectra_figure(dataset.axis, names, *insights.stratum_spectra, dataset.signal)
    shading = ", shaded to one standard deviation" if len(names) <= figures.MOST_SHADED else ""
    caption = f"Each {words.stratum}'s mean spectrum{shading}. Below, how the means differ."
    return Section(words.spectra, [Picture.of(figure, caption)])


def _score_plot(trained: Trained, insights: Insights) -> Section | None:
    if (plot := insights.score_plot) is None:
        return None
    dataset = trained.fit.dataset
    caption = (
        f"Principal components of {len(plot.scores):,} {'SNV ' * plot.normalised}spectra, found without the "
        f"{dataset.task.answer}s. {WORDS[dataset.task.name].strata} that overlap here may still differ in finer detail."
    )
    return Section(
        "Score plot", [Picture.of(figures.score_figure(plot, dataset.target.strata_names), caption)]
    )


def _unknown(trained: Trained, insights: Insights) -> Section:
    if insights.acceptance:
        return acceptance_section(insights.acceptance, trained.fit.dataset.target.names)
    info = trained.model.info
    blocks: list[Block] = [
        f"A sample is unknown where its novelty is above 1. The limit is set so that at most about "
        f"{100 * (info.false_alarms or 0):g}% of new, good samples are unknown."
    ]
    if info.quantities:
        blocks += [
            "It is also unknown where a prediction's whole interval lies outside the calibrated range:"
        ]
        blocks += [list(map(_interval_text, info.quantities))]
    if (caught := insights.unseen_catch) is not None:
        table = pd.DataFrame({"class left out": trained.model.classes, "called unknown": caught})
        blocks += [
            f"To estimate how often a new kind of product would be caught, each class was left out of training "
            f"in turn: on average {caught.mean():.0%} of it was called unknown. The rest was taken for a known "
            "class. Material that differs more than these classes do is caught more often.",
            Table(table, ["called unknown"]),
        ]
    return Section("Unknown samples", blocks)


def _outliers(trained: Trained) -> Section | None:
    if (outliers := trained.fit.outliers()).empty:
        return None
    advice = (
        "These spectra lie many times farther from the rest than is usual, as failed scans do. They were kept "
        "out of the limits, so spectra like them are unknown. They still count in the scores. Scan those "
        "samples again if you can."
    )
    return Section(f"Gross outliers ({len(outliers):,})", [advice, Table(outliers)])


def _candidates(trained: Trained) -> Section:
    info = trained.model.info
    blocks: list[Block] = [f"Model: {info.model}. Preprocessing: {info.recipe}."]
    if info.decision:
        blocks.append(
            f"The verdict is '{info.decision.positive}' from a probability of {info.decision.threshold:.3g}, "
            f"set on held-out spectra for a sensitivity of {info.decision.sensitivity:.1%}."
        )
    if candidates := getattr(trained.fit.estimator, "candidates_", []):
        blocks += [
            f"{len(candidates):,} candidates were compared inside the training data; here are the leading "
            "ones, with all that were used. "
            "Their scores did the choosing, so they flatter: quote the verdict's.",
            _leading(candidates, trained.model.head.names),
        ]
    return Section("Candidates compared" if candidates else "The model", blocks)


def _interval_text(one: Quantity) -> str:
    first, last = (f"±{margin:.3g}" for margin in one.margins)
    widths = first if first == last else f"{first} at the low end, and {last} at the high end"
    return (
        f"{one.name} runs from {one.low:.4g} to {f'{one.high:.4g} {one.unit}'.strip()}. "
        f"The 95% interval of a prediction is {widths}."
    )


def _leading(candidates: Sequence[Any], names: list[str]) -> Table:
    """A classifier's have an accuracy; a regressor's have an error, and the column that they are for."""
    frame = pd.DataFrame(candidates).replace({"weight": {0: np.nan}})
    if "rmse" in frame:
        frame = frame.sort_values(["column", "weight", "rmse"], ascending=[True, False, True])
        frame = frame[
            frame["weight"].notna() | (frame.groupby("column").cumcount() < MOST_CANDIDATES // len(names))
        ]
        quantities = np.array(names, object)[frame.pop("column")]
        if len(names) > 1:
            frame.insert(0, "quantity", quantities)
    else:
        frame = frame.sort_values(["weight", "balanced_accuracy"], ascending=False)
        frame = frame.head(max(MOST_CANDIDATES, frame["weight"].count()))
    shares = {"balanced_accuracy": "balanced accuracy", "weight": "share of the model"}
    return Table(frame.rename(columns={"name": "candidate", "rmse": "RMSE", **shares}), list(shares.values()))


def _bands(trained: Trained, insights: Insights) -> Section | None:
    if (importance := insights.importance) is None:
        return None
    bands = Axis(np.array(trained.model.info.axis), trained.model.info.unit)
    regions = np.split(np.arange(len(bands)), np.flatnonzero(np.diff(importance)) + 1)
    regions.sort(key=lambda region: -importance[region[0]])
    spans = [
        "–".join(dict.fromkeys(f"{end:.5g}" for end in bands.values[region[[0, -1]]])) for region in regions
    ]
    words = WORDS[trained.model.info.task]
    figure = figures.importance_figure(
        bands, importance, trained.fit.dataset.axis, insights.stratum_spectra[0].mean(axis=0), words.change
    )
    caption = (
        f"How far the {words.outputs} move when the detail in a region is wiped out. "
        "The line is the mean spectrum."
    )
    lead = f"The model leans most on {bands.with_unit(listing(spans[:4]))}."
    return Section("Bands that matter", [lead, Picture.of(figure, caption)])


def _suspects(insights: Insights) -> Section | None:
    if insights.suspects is None:
        return None
    if insights.suspects.empty:
        return Section("Wrong and suspect samples", ["No spectrum stood out."])
    advice = (
        "Check these against your records, worst first. Correct true mistakes, but do not drop samples just "
        "because the model gets them wrong: that makes the score too good."
    )
    return Section(
        f"Wrong and suspect samples ({len(insights.suspects):,})",
        [advice, Table(insights.suspects, ["confidence"])],
    )


def _repeat(trained: Trained, command: str) -> Section:
    fit, info = trained.fit, trained.model.info
    plain = (str, int, float, bool, tuple, list)
    settings = {
        name: value
        for name, value in fit.estimator.get_params(deep=False).items()
        if isinstance(value, plain)
    }
    facts = [
        f"Data: {len(fit.dataset):,} spectra, {fit.dataset.axis}.",
        f"Bands used: {trained.model.axis.listed(20) if fit.selector else trained.model.axis}.",
        f"Preprocessing: {info.recipe}.",
        f"Model: {info.model} ({', '.join(f'{name}={value}' for name, value in settings.items())}).",
    ]
    return record_section(command, trained.model, info.data_sha256, facts)


def _coefficients(trained: Trained) -> Section | None:
    fit = trained.fit
    if not hasattr(fit.estimator, "vip_"):
        return None
    axis = trained.model.axis
    for step in fit.recipe:
        axis = step.output_axis(axis)
    coefficients, ranges = fit.estimator.coef_, [one.high - one.low for one in trained.model.info.quantities]
    scaled = " as a share of each quantity's range," * (len(ranges) > 1)
    coefficients = coefficients / np.array(ranges)[:, None] if scaled else coefficients
    figure = figures.coefficients_figure(axis, fit.head.names, coefficients, fit.estimator.vip_)
    caption = (
        f"Above, the model's weight on each band,{scaled} after preprocessing. Below, the variable importance in "
        "projection (VIP): a band over 1 adds more than the average one to the components."
    )
    return Section("Coefficients and VIP", [Picture.of(figure, caption)])

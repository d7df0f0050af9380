"""The report of a study."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, ScalarFormatter

from bandwise.data.wording import capitalised, counted, short
from bandwise.networks import History
from bandwise.report import study_tables as tables
from bandwise.report.detection import detection_figure
from bandwise.report.figures import (
    ACCENT,
    WIDTH,
    class_spectra_figure,
    confusion_figure,
    confusion_panels,
    heat_map,
    new_axes,
)
from bandwise.report.network import HEADINGS, MARKED_EPOCHS, curves_figure, kernel_density_figure
from bandwise.report.page import Block, Code, Picture, Section, Table, render_page, styled, verdict_section
from bandwise.report.palette import class_colours
from bandwise.report.scores import per_class_table
from bandwise.report.tuning import history_figure
from bandwise.report.verdict import versions_text
from bandwise.studies.design import EVERY_BAND, TPE
from bandwise.studies.findings import Details, ExperimentFindings, StudyFindings, merit

LONGEST_NAME = 60
LEAST_SPAN = 0.1  # of a heat map's shading, so that small differences look small


def score_map(factors: pd.DataFrame, means: pd.DataFrame, measure: str) -> Figure:
    """The factor with the most levels runs down, and the other factors and the splits run across.

    `means` has a row for each of `factors` and a column for each split.
    """
    if "tuning" in factors:  # few models are tuned, so a column for it would be mostly empty
        models = factors["model"].where(factors["tuning"] != TPE, factors["model"] + ", tuned")
        factors = factors.assign(model=models).drop(columns="tuning")
    varying = [name for name in factors.columns if factors[name].nunique() > 1] or ["model"]
    down = max(varying, key=lambda name: factors[name].nunique())
    across = [name for name in varying if name != down]
    cells: dict[str, dict[str, float]] = {}
    for split in means.columns:
        for variant, row in factors.to_dict("index").items():
            column = ", ".join(
                [*(row[name] for name in across if row[name]), *[split] * (means.shape[1] > 1 or not across)]
            )
            cells.setdefault(column.replace(EVERY_BAND, "*"), {})[row[down]] = means[split][str(variant)]
    grid = pd.DataFrame(cells).reindex(factors[down].unique())
    texts = grid.map(lambda mean: "" if pd.isna(mean) else tables.number_text(mean, measure)).to_numpy()
    grid = merit(grid, measure)
    high = np.nanmax(grid)
    span = max(high - np.nanmin(grid), LEAST_SPAN * (1 if tables.is_share(measure) else abs(high) or 1))
    xlabel = ", ".join([*across, *["split"] * (means.shape[1] > 1)])
    return heat_map(0.9 - 0.8 * (high - grid) / span, texts, _plain(xlabel), _plain(down))


@styled
def difference_figure(differences: pd.DataFrame, xlabel: str) -> Figure:
    figure, axes = new_axes(0.9 + 0.21 * len(differences))
    places, (middle, low, high) = np.arange(len(differences)), differences.to_numpy().T
    axes.axvline(0, color="#52606d", linewidth=0.8)
    axes.hlines(places, low, high, color=ACCENT, linewidth=1.4)
    axes.plot(middle, places, "o", color=ACCENT, markersize=4.5)
    axes.set_yticks(places, [short(name, LONGEST_NAME) for name in differences.index], fontsize=8.5)
    axes.set(xlabel=xlabel, ylim=(len(places) - 0.4, -0.6))
    return figure


@styled
def accuracy_lines(
    lines: Mapping[str, Sequence[tuple[float, float | None]]], xlabel: str, falling: bool = False
) -> Figure:
    """Balanced accuracy against a count. A `falling` count, such as bands left, is on a logarithmic axis."""
    figure = Figure(figsize=(WIDTH, 3.4 + 0.2 * -(-len(lines) // 2)))
    axes = figure.add_subplot()
    for (name, points), colour in zip(lines.items(), class_colours(len(lines)), strict=True):
        x, y = np.array(points, float).T
        axes.plot(x, y, marker="." if len(x) < 40 else "", color=colour, label=short(name, LONGEST_NAME))
    if falling:
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter(), inverted=True)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel=xlabel, ylabel="Balanced accuracy on the test set")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, fontsize=8.5)
    return figure


@styled
def compared_curves(histories: Mapping[str, History]) -> Figure:
    """Training accuracy and loss by step, with a line for each network."""
    figure = Figure(figsize=(WIDTH, 3.4 + 0.2 * -(-len(histories) // 2)))
    accuracy, loss = figure.subplots(1, 2, sharex=True)
    for (name, history), colour in zip(histories.items(), class_colours(len(histories)), strict=True):
        epochs = pd.DataFrame(history.epochs).set_index("steps")
        style = {"marker": "." if len(epochs) <= MARKED_EPOCHS else "", "color": colour, "linewidth": 1.2}
        accuracy.plot(epochs["accuracy"], label=short(name, LONGEST_NAME), **style)
        loss.plot(epochs["loss"], **style)
    of_quantities = history.training.loss == "squared-error"
    accuracy.set(xlabel="Step", title="Variance explained" if of_quantities else "Accuracy")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    loss.set(xlabel="Step", title="Loss", ylim=(0, None))
    loss.xaxis.set(major_locator=MaxNLocator(4, integer=True, min_n_ticks=1), major_formatter="{x:,.0f}")
    figure.legend(loc="outside lower center", ncols=2, fontsize=8.5)
    return figure


def _plain(name: str) -> str:
    return name.replace("select.", "").replace("_", " ")


MOST_DRAWN = 120  # variants in one figure
MOST_IN_PANELS = 5  # classes of confusion matrices that stand side by side
MOST_WINNERS = 20


@dataclass
class Gallery:
    """The figures of a page, by the name of the file that each is also saved in."""

    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, name: str, figure: Figure, caption: str) -> Picture:
        picture = Picture.of(figure, caption)
        words = "-".join(re.findall("[a-z0-9]+", name.lower()))[:80]
        self.files[f"{len(self.files) + 1:02}-{words}.svg"] = picture.content
        return picture


def study_page(findings: StudyFindings) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures as SVG by file name."""
    gallery, sections = Gallery(), [_verdict(findings)]
    if findings.failures:
        advice = "These runs failed, and are missing from the scores. The same command tries them again."
        sections.append(Section("Failed runs", [advice, findings.failures]))
    for experiment in findings.experiments:
        blocks = [*_method(experiment), *_scores(experiment, gallery), *_details(experiment, gallery)]
        sections.append(Section(experiment.title, blocks))
    title = findings.title + (" (quick)" if findings.quick else "")
    return render_page(title, [*sections, _repeat(findings)]), gallery.files


def _verdict(findings: StudyFindings) -> Section:
    reading = (
        "The scores that count come from grouped splits. "
        f"{findings.grouping} The best of many scores is partly luck, so go by the intervals."
    )
    blocks: list[Block] = [tables.QUICK] if findings.quick else []
    blocks += [
        f"{findings.about} {findings.runs:,} runs on {findings.data}.",
        tables.verdict_lines(findings),
        reading,
    ]
    return verdict_section(blocks, findings.notes)


def _method(experiment: ExperimentFindings) -> Iterator[Block]:
    train, test, samples = experiment.sizes
    settings = "the paper's" if experiment.protocol == "paper" else "the default"
    fixed = ", ".join(f"{name}={value}" for name, value in experiment.fixed.items())
    repeats = "There is one repeat, so no standard deviation."
    if experiment.repeats > 1:
        how = "with other seeds on one split" if experiment.same_split else "each with its own split and seed"
        repeats = f"Figures are the mean ± sd of {experiment.repeats} repeats, {how}."
    yield (
        f"{experiment.about} Training uses {settings} settings{f', with {fixed}' if fixed else ''}. The first "
        f"split trains on {train:,} spectra and tests {test:,}, from {counted(samples, 'held-out group')}. {repeats}"
    )
    if experiment.copies:
        yield "Every spectrum is a sample of its own here, so the random split is the grouped one and cannot leak."
    elif any(split.startswith("random") for split in experiment.splits):
        yield (
            "A random split, as many papers use, puts spectra of one sample or neighbouring pixels on both sides. "
            "The leak is the points that this adds. It includes the luck of a different test set and, in a "
            "single image, the training pixels that the grouped split's buffer leaves out."
        )
    if any(level.endswith(EVERY_BAND) for level in experiment.factors.get("recipe", [])):
        yield (
            "A recipe marked * needs every band: it sees the whole spectrum before bands are chosen. "
            "A camera that has only the chosen bands cannot reach those scores that way."
        )
    if any("positive" in measure for measure in experiment.measures):
        yield f"F1 is that of the class '{experiment.positive}'."


def _scores(experiment: ExperimentFindings, gallery: Gallery) -> Iterator[Block]:
    key = experiment.measures[0]
    measure, in_percent = tables.measure_name(key), ", in percent" * tables.is_share(key)
    title, splits = experiment.title, [split for split in experiment.splits if split not in experiment.copies]
    yield f"{capitalised(measure)}{in_percent}:"
    yield from tables.leading_tables(experiment)
    factors = experiment.factors.drop(experiment.baselines)
    means = pd.DataFrame({split: experiment.of(split, key)["mean"] for split in splits[:2]})
    is_grid = len(splits) + (factors.nunique() > 1).sum() > 2 or not gallery.files
    if is_grid and 1 < len(factors) <= MOST_DRAWN and means.loc[factors.index].notna().to_numpy().any():
        caption = f"Mean {measure}{in_percent}. Darker is better."
        yield gallery.add(f"{title} heat map", score_map(factors, means.loc[factors.index], key), caption)
    if 0 < len(experiment.differences) <= MOST_DRAWN:
        caption = (
            f"Each variant less the baseline on the same test spectra ({tables.SPLITS[splits[0]]}). The 95% "
            "intervals come from reweighting whole samples and repeats. One that crosses 0 shows no clear difference."
        )
        label = f"Points of {measure}" if in_percent else measure
        figure = difference_figure(
            tables.MEASURES[key][1] * experiment.differences, f"{label} above the baseline"
        )
        yield gallery.add(f"{title} differences", figure, caption)
    yield from tables.further_tables(experiment, splits)


def _details(experiment: ExperimentFindings, gallery: Gallery) -> Iterator[Block]:
    details, title = experiment.details, experiment.title
    source = f"first repeat, {tables.SPLITS[experiment.splits[0]]}"
    if classes := details.classes:
        yield f"The classes, and how they were split ({source}):"
        yield Table(classes.counts.reset_index(names="class"))
        figure = class_spectra_figure(
            classes.axis, list(classes.counts.index), *classes.spectra, classes.signal
        )
        yield gallery.add(f"{title} spectra", figure, "The mean spectrum of each class.")
    yield from _searches(details, title, source, gallery)
    if details.silhouettes:
        used, there = details.silhouette_rows
        covered = f"all {there:,} spectra" if used == there else f"a random {used:,} of the {there:,} spectra"
        yield (
            "The silhouette of the classes runs from −1 to 1, and is higher where they lie further apart. "
            f"It is that of {covered}:"
        )
        yield Table(pd.DataFrame(details.silhouettes.items(), columns=["recipe", "silhouette"]).round(3))
    if details.kernels:
        last = {
            (model, name): analysis.table[list(HEADINGS)].iloc[-1]
            for model, analyses in details.kernels.items()
            for name, analysis in analyses.items()
        }
        yield f"The kernel weights of each network's last convolution ({source}). Those of every layer follow."
        table = pd.DataFrame(last).T.rename(columns=HEADINGS).round(4)
        yield Table(table.reset_index(names=["model", "variant"]))
    for model, analyses in details.kernels.items():
        caption = f"Density of the kernel weights of {model} before BatchNorm is folded in ({source})."
        yield gallery.add(f"{title} kernel weights {model}", kernel_density_figure(analyses), caption)
        parts = pd.concat({name: analysis.table[list(HEADINGS)] for name, analysis in analyses.items()})
        table = parts.rename(columns=HEADINGS).round(4).reset_index(names=[model, "Layer"])
        yield Table(table.sort_values("Layer", kind="stable"))
    for name, history in details.curves.items():
        caption = f"Training curves of {name} ({source}), from its training batches."
        yield gallery.add(f"{title} curves {name}", curves_figure(history), caption)
    if details.curves_together:
        caption = f"Training curves of the networks ({source}), from their training batches."
        yield gallery.add(f"{title} curves together", compared_curves(details.curves_together), caption)
    if details.watched:
        lines = {
            name: [(epoch.number, epoch.validation_accuracy) for epoch in history.epochs]
            for name, history in details.watched.items()
        }
        caption = f"Accuracy after each epoch ({source}), on up to 1,000 test pixels. It decided nothing."
        yield gallery.add(f"{title} accuracy by epoch", accuracy_lines(lines, "Epoch"), caption)
    if details.bands:
        yield f"The bands chosen ({source}):"
        table = pd.DataFrame(details.bands.items(), columns=["variant", "bands"])
        if details.selector_rates:
            table["learning rate found"] = table["variant"].map(details.selector_rates)
        yield Table(table)
    if details.elimination:
        figure = accuracy_lines(details.elimination, "Bands left", falling=True)
        caption = (
            f"Accuracy on the bands left after each round of MLPW-SR ({source}). In the tables, a set of up to four "
            "is instead the best subset of an earlier round's bands."
        )
        yield gallery.add(f"{title} elimination", figure, caption)
    if details.detections:
        caption = f"Detection rate against false positives per image ({source}). The tables give it at one."
        yield gallery.add(f"{title} detection", detection_figure(details.detections), caption)
    for name, grades in details.grades.items():
        caption = f"Objects by their grade in the mask and in the map of {name} ({source})."
        yield gallery.add(f"{title} grades {name}", confusion_figure(grades), caption)
    yield from _confusions(details, title, source, gallery)
    if details.probabilities:
        yield f"For the test spectra of each class, the mean probability given to that class ({source}):"
        table = pd.DataFrame(details.probabilities).dropna(how="all")
        yield Table(table.reset_index(names="class"), list(table.columns))
    for name, measures in details.per_class.items():
        yield f"Each class, for {name} ({source}):"
        yield per_class_table(measures)


def _searches(details: Details, title: str, source: str, gallery: Gallery) -> Iterator[Block]:
    if len(winners := details.winners):
        yield (
            "Each tuned run searched its settings by TPE, on folds of its own training spectra. "
            "No trial trained or was scored on that run's test set. The winners (runs.csv has them all):"
        )
        shown = winners.drop(columns="fold") if (winners["fold"] == 1).all() else winners
        yield Table(shown.head(MOST_WINNERS))
    for name, trials in details.searches.items():
        caption = f"The search of {name} ({source}). Trial 0 is the model's defaults."
        yield gallery.add(f"{title} search {name}", history_figure(trials), caption)


def _confusions(details: Details, title: str, source: str, gallery: Gallery) -> Iterator[Block]:
    parts = {
        "Training": details.training_confusions,
        "Test": details.confusions,
        "Cross-validation": details.fold_confusions,
    }
    shading = "Shading is the share of the true class."
    for name, tested in details.confusions.items():
        matrices = {part: found[name] for part, found in parts.items() if name in found}
        folds = " Cross-validation is on the grouped folds." * (name in details.fold_confusions)
        if len(matrices) > 1 and len(tested) <= MOST_IN_PANELS:
            caption = f"Confusion matrices of {name} ({source}).{folds} {shading}"
            yield gallery.add(f"{title} confusion {name}", confusion_panels(matrices), caption)
            continue
        for part, matrix in matrices.items():
            where = "first repeat, grouped folds" if matrix is details.fold_confusions.get(name) else source
            kind = f"{part} confusion" if len(matrices) > 1 else "Confusion"
            caption = f"{kind} matrix of {name} ({where}). {shading}"
            yield gallery.add(f"{title} {kind} {name}", confusion_figure(matrix), caption)


def _repeat(findings: StudyFindings) -> Section:
    record = findings.record
    seeds = record["seeds"]
    facts = [
        f"SHA-256 of the spectra, labels and groups: {record['data_sha256']}",
        f"Seeds: {seeds[0]} to {seeds[-1]}, one for each repeat" if len(seeds) > 1 else f"Seed: {seeds[0]}",
        *map(versions_text, record["versions_of_runs"]),
        "Times were taken as each run was done, on whichever machine did it.",
    ]
    return Section("Repeat this study", [Code(record["command"]), facts])

"""The band selection report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bandwise.data import Floats, Grouping, TaskScores, counted, option
from bandwise.data.wording import capitalised
from bandwise.report import figures
from bandwise.report.page import (
    Block,
    Code,
    Picture,
    Section,
    Table,
    Tiles,
    render_page,
    styled,
    verdict_section,
)
from bandwise.report.palette import class_colours
from bandwise.selection.results import BandSet

MOST_LISTED_BANDS = 20
MOST_LABELLED_BANDS = 12


@dataclass(frozen=True, eq=False)
class SelectionFindings:
    name: str
    strata: list[str]
    stratum_spectra: tuple[Floats, Floats]  # means and standard deviations
    signal: str | None
    grouping: Grouping
    sets: list[BandSet]  # the first method's are shown in detail
    curve: list[BandSet]
    full_spectrum: TaskScores | None
    filter_width: float
    notes: list[str]
    command: str

    @property
    def main_sets(self) -> list[BandSet]:
        return [found for found in self.sets if found.method == self.sets[0].method]


def selection_page(findings: SelectionFindings) -> str:
    sections = [_verdict(findings), *(_bands(findings, found) for found in findings.main_sets)]
    if findings.full_spectrum:
        sections.append(_curve(findings, findings.full_spectrum))
    if len(findings.main_sets) < len(findings.sets):
        sections.append(_methods(findings))
    advice = (
        f"To save a model of one set, run train with the same options and one count in {option('bands')}."
    )
    sections.append(Section("To repeat this", [Code(findings.command), advice]))
    return render_page(f"Bands for {findings.name}", sections)


def verdict_lines(sets: list[BandSet], full_spectrum: TaskScores | None) -> list[str]:
    lines = [
        f"{_title(found)}: {found.bands.listed(MOST_LISTED_BANDS)}.{_score_text(found.scores)}"
        for found in sets
    ]
    return [
        *lines,
        f"Full spectrum.{_score_text(full_spectrum)}" if full_spectrum else "Validation was skipped.",
    ]


def _title(found: BandSet) -> str:
    return f"{counted(found.count, 'band')} by {found.method}"


def _score_text(scores: TaskScores | None) -> str:
    return f" {capitalised(scores.main.title)} {scores.main} ({scores.main.span})." if scores else ""


def _verdict(findings: SelectionFindings) -> Section:
    blocks: list[Block] = [verdict_lines(findings.main_sets, findings.full_spectrum)]
    if full := findings.full_spectrum:
        scored = [(_title(found), found.scores) for found in findings.main_sets if found.scores]
        tiles = [
            (str(scores.main), title, scores.main.span)
            for title, scores in [*scored, ("Full spectrum", full)]
        ]
        method = (
            f"How it was tested: {findings.grouping.count:,} groups were split into "
            f"{len(findings.sets[0].by_fold)} folds. Each fold was judged by bands and a model that were chosen "
            "without it, and the model saw those bands alone. The bands listed were then chosen on all the data. "
            f"{findings.grouping.reason} Ranges are 95% intervals; guessing would give "
            f"{full.main.guess:{full.main.form}}. Another instrument's noise was not tested."
        )
        blocks = [Tiles(tiles), *blocks, method]
    if findings.filter_width:
        width = findings.sets[0].axis.with_unit(f"{findings.filter_width:g}")
        blocks.append(f"Each band is the mean under a filter {width} wide.")
    return verdict_section(blocks, findings.notes)


def _bands(findings: SelectionFindings, found: BandSet) -> Section:
    caption = "The chosen bands on the mean spectra."
    if found.by_fold:
        caption += (
            " Below, the share of folds that chose a band there, give or take 1% of the range."
            " Where folds disagree, other bands would do about as well."
        )
    return Section(_title(found), [Picture.of(bands_figure(findings, found), caption)])


def _curve(findings: SelectionFindings, full: TaskScores) -> Section:
    caption = f"Held-out {full.main.title}. The shading is the 95% interval of the first method."
    figure = curve_figure(findings.curve, full)
    rows = [found for found in findings.curve if found.method == findings.sets[0].method]
    caveats = dict.fromkeys(found.caveat for found in rows if found.caveat)
    return Section("Accuracy against band count", [Picture.of(figure, caption), _table(rows), *caveats])


def _methods(findings: SelectionFindings) -> Section:
    blocks: list[Block] = [
        "All methods had the same folds and the same model. The best of several scores flatters a little."
    ]
    for count in sorted({found.count for found in findings.sets}):
        sets = [found for found in findings.sets if found.count == count]
        blocks += [Picture.of(methods_figure(sets), f"Each method's set of {count}."), _table(sets)]
    return Section("Methods side by side", blocks)


def _table(sets: list[BandSet]) -> Table:
    rows = []
    for found in sets:
        row: dict[str, object] = {
            "method": found.method,
            "bands": found.count,
            "positions": found.bands.listed(MOST_LISTED_BANDS),
        }
        if scores := found.scores:
            row |= {scores.main.title: str(scores.main), "95% interval": scores.main.span}
        rows.append(row)
    return Table(pd.DataFrame(rows))


@styled
def bands_figure(findings: SelectionFindings, found: BandSet) -> Figure:
    figure = Figure(figsize=(figures.WIDTH, 4.8))
    panels = figure.subplots(1 + bool(found.by_fold), sharex=True, squeeze=False)[:, 0]
    top, positions, half = panels[0], found.axis.values, findings.filter_width / 2
    lines = figures.draw_class_spectra(top, found.axis, *findings.stratum_spectra)
    figures.add_legend(figure, lines, findings.strata)
    top.set_ylabel((findings.signal or "value").capitalize())
    for axes in panels:
        for position in found.bands.values:
            axes.axvline(position, color="#1f2933", linewidth=0.8, linestyle=(0, (4, 2)))
            axes.axvspan(position - half, position + half, color="#1f2933", alpha=0.08, linewidth=0)
    if found.count <= MOST_LABELLED_BANDS:
        # Labels of close bands are pushed apart.
        steps = np.arange(found.count) * np.ptp(positions) / 34
        chosen = np.sort(found.bands.values)
        for position, place in zip(chosen, np.maximum.accumulate(chosen - steps) + steps, strict=True):
            top.text(
                place, 1.02, f"{position:g}", transform=top.get_xaxis_transform(), rotation=90, ha="center"
            )
    if found.by_fold:
        order = np.argsort(positions)
        panels[1].fill_between(
            positions[order], found.frequency()[order], step="mid", color=figures.ACCENT, lw=0
        )
        panels[1].set(ylabel="Share of folds", ylim=(0, 1))
        panels[1].yaxis.set_major_formatter(PercentFormatter(1))
        top.get_gridspec().set_height_ratios((5, 2))
    panels[-1].set_xlabel(found.axis.title)
    return figure


@styled
def curve_figure(curve: list[BandSet], full: TaskScores) -> Figure:
    figure, axes = figures.new_axes(3.8)
    methods, lines = list(dict.fromkeys(found.method for found in curve)), []
    for method, colour in zip(methods, class_colours(len(methods)), strict=True):
        scored = {found.count: found.scores for found in curve if found.method == method and found.scores}
        counts, accuracy = list(scored), [scores.main.value for scores in scored.values()]
        lines += axes.plot(counts, accuracy, "o-", color=colour, markersize=4, linewidth=1.3)
        if method == methods[0]:
            low, high = np.transpose([scores.main.interval for scores in scored.values()])
            axes.fill_between(counts, low, high, color=colour, alpha=0.15, linewidth=0)
            axes.set_xscale("log")
            axes.set_xticks(counts, list(map(str, counts)))
            axes.minorticks_off()
    lines.append(axes.axhline(full.main.value, color="#1f2933", linestyle="--", linewidth=1))
    figures.add_legend(figure, lines, [*methods, "full spectrum"])
    axes.set(xlabel="Bands", ylabel=capitalised(full.main.title))
    axes.yaxis.set_major_formatter(f"{{x:{full.main.form}}}")
    return figure


@styled
def methods_figure(sets: list[BandSet]) -> Figure:
    figure, axes = figures.new_axes(0.9 + 0.28 * len(sets))
    for row, (found, colour) in enumerate(zip(sets, class_colours(len(sets)), strict=True)):
        axes.plot(found.bands.values, np.full(found.count, row), "o", color=colour, markersize=6, alpha=0.8)
    axes.update_datalim([(position, 0) for position in sets[0].axis.values])
    axes.set_yticks(range(len(sets)), [found.method for found in sets])
    axes.set(xlabel=sets[0].axis.title, ylim=(len(sets) - 0.5, -0.5))
    axes.grid(axis="y", color="#e5e7eb")
    return figure

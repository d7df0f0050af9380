"""The report of a transfer."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bandwise.data import Floats, counted, listing
from bandwise.data.wording import short
from bandwise.report.figures import ACCENT, WIDTH
from bandwise.report.page import Block, Picture, Section, Table, Tiles, render_page, styled, verdict_section
from bandwise.report.palette import FIRST_COLOURS
from bandwise.report.scores import record_section
from bandwise.runtime.metadata import Ancestor
from bandwise.training.transfer.methods import NOTHING
from bandwise.training.transfer.run import Transferred

MOST_DRAWN, MOST_PANELS = 60, 4
BEFORE, AFTER, OLD = FIRST_COLOURS[1], ACCENT, "#52606d"
SHARES = ("same class", "gap in probability", "share")


def verdict_lines(moved: Transferred) -> list[str]:
    standards, info = moved.material.standards, moved.model.info
    lines = [f"The new model takes {moved.model.axis}."]
    if moved.correction:
        lines.append("It is not validated: nothing shows how large its errors are.")
    if compared := moved.comparison:
        before, after = moved.figures(compared.by_method[NOTHING]), moved.figures(compared.held_out)
        changes = (
            f"{title} from {_text(title, before[title])} to {_text(title, after[title])}" for title in after
        )
        against = "their answers" if standards.answered.any() else "the old instrument"
        lines.append(
            f"On {counted(standards.samples, 'held-out sample')}, against {against}: {'; '.join(changes)}."
        )
        lines += [
            f"On new samples, expect an RMSE of about {one.rmse:.3g} {one.unit}".strip() + f" for {one.name}."
            for one in info.quantities
        ]
        lines.append(f"Methods: {_methods_text(info.ancestry[-1])}.")
    lines.append(
        f"The old model called {moved.unknown_before:.0%} of the new spectra unknown. The limit is set anew."
    )
    return lines


def transfer_page(moved: Transferred, notes: list[str], command: str) -> str:
    old = moved.material.model
    blocks: list[Block] = [verdict_lines(moved)]
    if compared := moved.comparison:
        before, after = moved.figures(compared.by_method[NOTHING]), moved.figures(compared.held_out)
        tiles = [
            (f"{one.rmse:.3g}", f"RMSE to expect for {one.name}", "on new samples")
            for one in moved.model.info.quantities
        ]
        tiles += [
            (_text(title, after[title]), title, f"on the standards; before: {_text(title, before[title])}")
            for title in after
        ]
        blocks.insert(0, Tiles(tiles))
        blocks.append(
            "How it was tested: each sample was judged by a transfer that was fitted, and whose methods were "
            "weighed, without it."
        )
    if advice := moved.advice():
        blocks += ["What more would buy:", advice]
    sections = [
        verdict_section(blocks, notes),
        _spectra(moved),
        *([_errors(moved), _methods(moved)] if moved.comparison else []),
        *([_standards(moved)] if moved.material.standards.old is not None else []),
        _limit(moved),
        record_section(
            command, moved.model, moved.model.info.data_sha256, _ancestry(moved.model.info.ancestry)
        ),
    ]
    return render_page(f"Transfer of {Path(old.name).name if old.path else 'a model'}", sections)


def _text(title: str, value: float) -> str:
    return f"{value:.1%}" if title in SHARES else f"{value:.3g}"


def _methods_text(ancestor: Ancestor) -> str:
    return listing(
        (
            f"{name} ({share:.0%})"
            for name, share in sorted(ancestor.methods.items(), key=lambda item: -item[1])
        ),
        12,
    )


def _ancestry(ancestry: list[Ancestor]) -> list[str]:
    return [
        f"Transferred from {one.name or 'a model'} ({one.axis}; SHA-256 {one.sha256})" for one in ancestry
    ]


def _spectra(moved: Transferred) -> Section:
    material, standards = moved.material, moved.material.standards
    caption = "The new instrument's spectra, and the old one's where there are any."
    if standards.old is not None:
        caption += " Below, each held-out standard less its spectrum on the old instrument, before and after."
    elif material.training is not None:
        caption += " Below, each new spectrum less the mean training spectrum, before and after."
    if steps := material.model.info.linear_steps:
        caption += f" The differences are those after {listing(steps)}."
    return Section("Spectra", [Picture.of(_spectra_figure(moved), caption)])


@styled
def _spectra_figure(moved: Transferred) -> Figure:
    material, standards, axis = moved.material, moved.material.standards, moved.material.model.axis
    old = (
        standards.old if standards.old is not None or material.training is None else material.training.values
    )
    figure = Figure(figsize=(WIDTH, 3.2 if old is None else 5.8))
    panels = figure.subplot_mosaic("aa" if old is None else "aa;bc")

    def draw(panel: str, positions: Floats, spectra: Floats, colour: str, label: str = "") -> None:
        shown = spectra[:: -(-len(spectra) // MOST_DRAWN)]
        marker = "." if len(positions) <= 20 else ""
        panels[panel].plot(positions, shown.T, color=colour, linewidth=0.6, alpha=0.6, marker=marker)[
            0
        ].set_label(label)
        panels[panel].set_xlabel(axis.title)

    if old is not None:
        draw("a", axis.values, old, OLD, "Old instrument")
        inputs, aim = material.inputs(standards.new), material.old_inputs(old)
        aim = aim.mean(axis=0) if standards.old is None else aim
        draw("b", axis.values, material.interpolation()(inputs) - aim, BEFORE)
        draw("c", axis.values, moved.as_old - aim, AFTER)
        panels["c"].sharey(panels["b"])
        panels["b"].set(title="Before", ylabel="New less old")
        panels["c"].set(title="After")
        panels["b"].autoscale()
    draw("a", standards.positions.values, standards.new, BEFORE, "New instrument")
    panels["a"].set_ylabel((material.model.info.signal or "value").capitalize())
    panels["a"].legend()
    return figure


def _errors(moved: Transferred) -> Section:
    caption = "What the model gives for each held-out sample on the new instrument. On the diagonal, it has no error."
    if not moved.material.link.is_identity:
        caption = "The probability that each held-out sample gets for its class, on the new instrument."
    return Section("Errors", [Picture.of(_errors_figure(moved), caption)])


@styled
def _errors_figure(moved: Transferred) -> Figure:
    assert moved.comparison is not None
    reference, material = moved.reference, moved.material
    stages = {
        "Before": (moved.comparison.by_method[NOTHING], BEFORE),
        "After": (moved.comparison.held_out, AFTER),
    }
    if not material.link.is_identity:
        figure, rows = Figure(figsize=(WIDTH, 3.2)), np.flatnonzero(np.isfinite(reference).all(axis=1))
        axes, classes = figure.add_subplot(), reference[rows].argmax(axis=1)
        rows, classes = rows[np.argsort(classes, kind="stable")], np.sort(classes)
        for title, (outputs, colour) in stages.items():
            axes.plot(outputs[rows, classes], "o", color=colour, alpha=0.75, label=title, markeredgewidth=0)
        present, firsts = np.unique(classes, return_index=True)
        axes.set_xticks(firsts, [short(moved.model.classes[index]) for index in present], ha="left")
        axes.set(ylim=(-0.04, 1.04), xlabel="Samples, by class", ylabel="Probability")
        figure.legend(loc="outside right upper")
        return figure
    columns = np.flatnonzero(np.isfinite(reference).any(axis=0))[:MOST_PANELS]
    figure = Figure(figsize=(WIDTH, 3.2 * len(columns)))
    source = "Reference" if material.standards.answered.any() else "Old instrument"
    for column, panels in zip(columns, figure.subplots(len(columns), 2, squeeze=False), strict=True):
        name, values = short(moved.model.classes[column]), reference[:, column]
        for axes, (title, (outputs, colour)) in zip(panels, stages.items(), strict=True):
            axes.plot(*[[np.nanmin(values), np.nanmax(values)]] * 2, color="#9aa5b1", linewidth=0.8)
            axes.plot(values, outputs[:, column], "o", color=colour, alpha=0.75, markeredgewidth=0)
            axes.set(title=title, xlabel=f"{source}: {name}", ylabel="New instrument")
    return figure


def _methods(moved: Transferred) -> Section:
    assert moved.comparison is not None
    chosen = {
        "method": "this model",
        "what it is": "",
        **moved.figures(moved.comparison.held_out),
        "share": 1.0,
    }
    text = "Each method alone, on held-out samples. Its share in the new model falls as its error grows."
    return Section(
        "Methods compared", [text, Table(pd.concat([moved.methods(), pd.DataFrame([chosen])]), SHARES)]
    )


def _standards(moved: Transferred) -> Section:
    standards = moved.material.standards
    blocks: list[Block] = [f"{counted(standards.samples, 'standard')} were used. {standards.pairing}"]
    if standards.suspects is not None and len(standards.suspects):
        text = (
            "These look mismatched. The disagreement is the distance between a standard's two spectra, as a "
            "multiple of the usual one. Check their names, or scan them again."
        )
        blocks += [text, Table(standards.suspects)]
    elif standards.suspects is not None:
        blocks.append("None looks mismatched.")
    return Section("Standards", blocks)


def _limit(moved: Transferred) -> Section:
    info = moved.model.info
    blocks: list[Block] = [f"A spectrum is unknown where its novelty is above the limit of 1. {moved.limit}"]
    if info.quantities:
        margins = [f"{one.name}: ± {np.mean(one.margins):.3g} {one.unit}".strip() for one in info.quantities]
        blocks += ["The 95% intervals:", margins]
    if correction := moved.correction:
        blocks.append(
            "As a check on the correction, each class or range of values in the training data was taken for a new "
            f"batch and corrected. That changed its outputs by {correction.change:.1%} at most."
        )
    return Section("Unknown and intervals" if info.quantities else "Unknown", blocks)

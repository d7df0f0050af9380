"""The report sections that show the scores of quantities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bandwise.data import Array, Floats, Indices, natural_order
from bandwise.data.agreement import Agreement, QuantityScores
from bandwise.data.wording import short
from bandwise.report.figures import ACCENT, WIDTH, new_axes
from bandwise.report.page import Block, Picture, Section, Table, Tiles, styled
from bandwise.report.quantity_verdict import TITLES, figure_text, number_text, quantity_verdict, span_text
from bandwise.validation.conditions import Condition

GREY, ORANGE = "#6b7280", "#d55e00"
MOST_POINTS = 2000
MOST_CONDITIONS = 3
MEANINGS = (
    "RMSE is the typical error. R² is the share of the values' variance that the model explains: 0 is no better "
    "than their mean. Bias is the mean of predicted less measured, and SEP is the error without it. The slope is "
    "that of measured against predicted, and should be 1. RPD is the values' standard deviation over the SEP. "
    "The reference method's own error is part of all of them."
)
CHECK_ADVICE = (
    "The standard asks for 20 samples or more. With many, a fault too small to matter fails too: weigh it "
    "against the RMSE. A bias or slope that lasts means that the instrument, the product or the reference "
    "method has changed. Add the new samples to the training data, and train again."
)


def quantity_blocks(scores: QuantityScores) -> list[Block]:
    each, (first, *rest) = scores.quantities, quantity_verdict(scores)
    if len(each) == 1:
        (one,) = each.values()
        shown = [(one, figure, TITLES[figure]) for figure in ("rmse", "r2", "bias", "rpd")]
    else:
        shown = [(one, "rmse", f"RMSE of {name}") for name, one in each.items()]
    tiles = [(figure_text(one, figure), title, span_text(one, figure)) for one, figure, title in shown]
    return [*first.splitlines(), Tiles(tiles), rest]


def quantity_sections(scores: QuantityScores) -> list[Section]:
    sections: list[Section] = []
    for name, one in scores.quantities.items():
        caption = (
            f"{len(one.rows):,} spectra of {one.samples:,} samples, each predicted by a model that had not seen it"
            if one.covered is None
            else f"{len(one.rows):,} spectra of {one.samples:,} samples"
        )
        caption += (
            ". Perfect predictions would lie on the grey lines. On the right, the orange line is the bias."
        )
        figures = {"": ["value", "95% interval"]}
        figures |= {title: [figure_text(one, key), span_text(one, key)] for key, title in TITLES.items()}
        blocks: list[Block] = [Picture.of(agreement_figure(name, one), caption), Table(pd.DataFrame(figures))]
        blocks += [] if sections else [MEANINGS]
        if one.checks:
            blocks += [_checks(one)] if sections else [_checks(one), CHECK_ADVICE]
        sections.append(Section(f"Predicted against measured: {name}", blocks))
    return sections


def _checks(one: Agreement) -> Table:
    rows = [
        (
            TITLES[figure],
            number_text(one, figure, check.value),
            f"{number_text(one, figure, check.low)} to {number_text(one, figure, check.high)}",
            "passed" if check.passed else "failed",
        )
        for figure, check in one.checks.items()
    ]
    return Table(pd.DataFrame(rows, columns=["ISO 12099 test", "found", "chance allows", "result"]))


def residual_sections(scores: QuantityScores, conditions: Sequence[Condition]) -> list[Section]:
    likeliest = sorted(conditions, key=lambda condition: not condition.is_certain)[:MOST_CONDITIONS]
    batches = {one.column: one.texts for one in likeliest if one.texts is not None and one.count > 1}
    blocks: list[Block] = [
        Picture.of(batch_figure(one, column, cells[one.rows]), f"Residuals of {name} by '{column}'.")
        for name, one in scores.quantities.items()
        for column, cells in batches.items()
    ]
    lead = "The orange marks are means. One far from 0 shows a batch that the model, or the lab, measures differently."
    return [Section("Residuals by batch", [lead, *blocks])] if blocks else []


@styled
def agreement_figure(name: str, one: Agreement) -> Figure:
    figure = Figure(figsize=(WIDTH, 4.1))
    left, right = figure.subplots(1, 2)
    residuals = one.predicted - one.measured
    shown, label = _shown(residuals), _label(name, one)
    _scatter(left, one.measured[shown], one.predicted[shown])
    ends = np.array([left.get_xlim(), left.get_ylim()])
    limits = ends.min(), ends.max()
    left.plot(limits, limits, color=GREY, linewidth=0.8)
    left.set(xlabel=f"Measured {label}", ylabel=f"Predicted {label}", xlim=limits, ylim=limits)
    # Against the measured value, even a perfect calibration's residuals would slope.
    _scatter(right, one.predicted[shown], residuals[shown])
    right.axhline(0, color=GREY, linewidth=0.8)
    right.axhline(one.bias, color=ORANGE, linewidth=0.8, linestyle="--")
    right.set(xlabel=f"Predicted {label}", ylabel="Predicted less measured")
    return figure


@styled
def batch_figure(one: Agreement, column: str, cells: Array) -> Figure:
    figure, axes = new_axes(3)
    levels = pd.Index(sorted(set(cells), key=natural_order))
    places, residuals = levels.get_indexer(pd.Index(cells)), one.predicted - one.measured
    shown = _shown(residuals)
    _scatter(axes, places[shown] + np.random.default_rng(0).uniform(-0.2, 0.2, len(shown)), residuals[shown])
    means, middles = np.bincount(places, residuals) / np.bincount(places), np.arange(len(levels))
    axes.hlines(means, middles - 0.35, middles + 0.35, color=ORANGE, linewidth=2)
    axes.axhline(0, color=GREY, linewidth=0.8)
    labels = [short(level or "(empty)", 16) for level in levels]
    step, slanted = -(-len(levels) // 30), sum(map(len, labels)) > 70
    axes.set_xticks(
        middles[::step], labels[::step], rotation=50 * slanted, ha="right" if slanted else "center"
    )
    axes.set(xlabel=short(column), ylabel="Predicted less measured")
    return figure


def _label(name: str, one: Agreement) -> str:
    return short(name) if one.unit in name else f"{short(name)} ({short(one.unit)})"


def _shown(residuals: Floats) -> Indices:
    """Evenly through a large table, and its worst few."""
    worst = np.argsort(-np.abs(residuals))[:20]
    return np.union1d(np.arange(0, len(residuals), -(-len(residuals) // MOST_POINTS)), worst)


def _scatter(axes: Axes, x: Floats, y: Floats) -> None:
    alpha = 0.75 if len(x) < 300 else 0.4
    axes.plot(x, y, "o", color=ACCENT, markersize=3.8, alpha=alpha, markeredgewidth=0)

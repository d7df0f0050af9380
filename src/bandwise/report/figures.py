"""Figures of spectra and scores, and the pieces that other figures share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bandwise.data import Array, Axis, Spectra
from bandwise.data.results import ScorePlot
from bandwise.data.wording import short
from bandwise.report.page import styled
from bandwise.report.palette import class_colours

WIDTH = 8.6
ACCENT = "#0b6aa2"
MOST_SHADED = 6  # classes; more would hide each other
MARKERS = "os^Dv"
MOST_LEGEND_ENTRIES = 40
MOST_PREVIEWED = 300


def new_axes(height: float = 3.6, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height))
    return figure, figure.add_subplot()


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[object]) -> None:
    if len(labels) <= MOST_LEGEND_ENTRIES:
        texts = [short(label) for label in labels]
        figure.legend(handles, texts, loc="outside right upper", ncols=-(-len(labels) // 14), fontsize=8.5)


def draw_class_spectra(axes: Axes, axis: Axis, means: Array, spreads: Array | None = None) -> list[Any]:
    """One line per class, returned for a legend."""
    lines = []
    marker = "o" if len(axis) <= 20 else ""
    for index, colour in enumerate(class_colours(len(means))):
        lines += axes.plot(
            axis.values, means[index], color=colour, linewidth=1.2, marker=marker, markersize=4
        )
        if spreads is not None and len(means) <= MOST_SHADED:
            low, high = means[index] - spreads[index], means[index] + spreads[index]
            axes.fill_between(axis.values, low, high, color=colour, alpha=0.13, linewidth=0)
    return lines


@styled
def class_spectra_figure(
    axis: Axis, classes: Sequence[str], means: Array, spreads: Array, signal: str | None
) -> Figure:
    figure = Figure(figsize=(WIDTH, 5))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    add_legend(figure, draw_class_spectra(top, axis, means, spreads), classes)
    draw_class_spectra(bottom, axis, means - means.mean(axis=0))
    bottom.axhline(0, color="#9aa5b1", linewidth=0.6)
    top.set_ylabel((signal or "value").capitalize())
    bottom.set(xlabel=axis.title, ylabel="Less the overall mean")
    return figure


@styled
def spectra_figure(spectra: Spectra) -> Figure:
    figure, axes = new_axes(4.2)
    shown = spectra.values[:: -(-len(spectra) // MOST_PREVIEWED)]
    axes.plot(spectra.axis.values, shown.T, color=ACCENT, linewidth=0.7, alpha=max(0.15, len(shown) ** -0.4))
    axes.set(xlabel=spectra.axis.title, ylabel=(spectra.signal or "value").capitalize())
    axes.set_title(f"{len(shown):,} of {len(spectra):,} spectra")
    return figure


@styled
def score_figure(plot: ScorePlot, classes: Sequence[str]) -> Figure:
    figure, axes = new_axes(4.4)
    points = []
    for index, colour in enumerate(class_colours(len(classes))):
        x, y = plot.scores[plot.classes == index].T
        marker = MARKERS[index % len(MARKERS)]
        points += axes.plot(x, y, marker, color=colour, markersize=4.5, alpha=0.75, markeredgewidth=0)
    add_legend(figure, points, classes)
    first, second = plot.explained
    axes.set(xlabel=f"Component 1 ({first:.0%} of the variance)", ylabel=f"Component 2 ({second:.0%})")
    return figure


@styled
def heat_map(shades: pd.DataFrame, texts: Array, xlabel: str = "", ylabel: str = "") -> Figure:
    """Cells shaded from 0 to 1, each with its text; an empty text draws nothing."""
    rows, columns = shades.shape
    longest = _longest_label(shades)
    figure, axes = new_axes(
        min(1.3 + 0.42 * rows + 0.04 * longest, WIDTH), min(1.6 + 0.7 * columns + 0.08 * longest, WIDTH)
    )
    _draw_heat_map(axes, shades, texts, xlabel, ylabel)
    return figure


def _draw_heat_map(axes: Axes, shades: pd.DataFrame, texts: Array, xlabel: str, ylabel: str) -> None:
    levels, (rows, columns), longest = shades.to_numpy(float), shades.shape, _longest_label(shades)
    axes.pcolormesh(levels, cmap="Blues", vmin=0, vmax=1.1, rasterized=shades.size > 900)
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(rows, 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if max(rows, columns) <= 60:
        size = min(9.5, 230 / max(rows, columns))
        slant: dict[str, Any] = (
            {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if longest > 6 else {}
        )
        axes.set_xticks(np.arange(columns) + 0.5, list(map(short, shades.columns)), fontsize=size, **slant)
        axes.set_yticks(np.arange(rows) + 0.5, list(map(short, shades.index)), fontsize=size)
        for row, column in np.argwhere(texts != ""):
            colour = "white" if levels[row, column] > 0.6 else "#1f2933"
            label = axes.text(
                column + 0.5, row + 0.5, texts[row, column], ha="center", va="center", size=size
            )
            label.set(color=colour, in_layout=False)


def _longest_label(table: pd.DataFrame) -> int:
    return max(len(short(label)) for label in [*table.index, *table.columns])


def confusion_figure(confusion: pd.DataFrame) -> Figure:
    return heat_map(*_confusion_cells(confusion), "Called", "True class")


@styled
def confusion_panels(confusions: Mapping[str, pd.DataFrame]) -> Figure:
    """Matrices of the same classes side by side, each under its title."""
    first = next(iter(confusions.values()))
    figure = Figure(figsize=(WIDTH, 1.4 + 0.35 * len(first) + 0.04 * _longest_label(first)))
    panels = figure.subplots(1, len(confusions), sharey=True)
    for axes, (title, confusion) in zip(panels, confusions.items(), strict=True):
        _draw_heat_map(axes, *_confusion_cells(confusion), "Called", "True class" * (axes is panels[0]))
        axes.set_title(title)
    return figure


def _confusion_cells(confusion: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    counts = confusion.to_numpy()
    shares = confusion / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return shares, np.where(counts > 0, counts.astype(str), "")


@styled
def importance_figure(bands: Axis, importance: Array, axis: Axis, mean: Array, label: str) -> Figure:
    figure, axes = new_axes(3)
    if len(bands) < 16:
        axes.bar(bands.values, importance, width=max(float(np.ptp(axis.values)), 1) / 90, color=ACCENT)
    else:
        axes.fill_between(bands.values, importance, step="mid", color=ACCENT, alpha=0.8, linewidth=0)
    axes.set(xlabel=axis.title, ylabel=label, ylim=(0, None))
    behind = axes.twinx()
    behind.plot(axis.values, mean, color="#52606d", linewidth=1)
    behind.set_axis_off()
    return figure


@styled
def coefficients_figure(axis: Axis, names: Sequence[str], coefficients: Array, vip: Array) -> Figure:
    """`vip` has a row for each name, or one for all."""
    figure = Figure(figsize=(WIDTH, 4.6))
    top, bottom = figure.subplots(2, sharex=True)
    add_legend(figure, draw_class_spectra(top, axis, coefficients), names)
    lines = draw_class_spectra(bottom, axis, vip)
    if len(vip) < len(names):
        lines[0].set_color("#52606d")
    top.axhline(0, color="#9aa5b1", linewidth=0.6)
    bottom.axhline(1, color="#9aa5b1", linestyle="--")
    top.set_ylabel("Coefficient")
    bottom.set(xlabel=axis.title, ylabel="VIP", ylim=(0, None))
    return figure

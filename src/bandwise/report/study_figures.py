"""The figures that only studies have."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, ScalarFormatter

from bandwise.data.wording import short
from bandwise.report.figures import ACCENT, WIDTH, heat_map, new_axes
from bandwise.report.page import styled
from bandwise.report.palette import class_colours
from bandwise.studies.results import EVERY_BAND

LONGEST_NAME = 60
LEAST_SPAN = 0.1  # of a heat map's shading, so that small differences look small


def score_map(factors: pd.DataFrame, means: pd.DataFrame) -> Figure:
    """The factor with the most levels runs down, and the other factors and the splits run across.

    `means` has a row for each of `factors` and a column for each split.
    """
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
    high = np.nanmax(grid)
    span = max(high - np.nanmin(grid), LEAST_SPAN)
    texts = grid.map(lambda mean: "" if pd.isna(mean) else f"{100 * mean:.1f}").to_numpy()
    xlabel = ", ".join([*across, *["split"] * (means.shape[1] > 1)])
    return heat_map(0.9 - 0.8 * (high - grid) / span, texts, _plain(xlabel), _plain(down))


@styled
def difference_figure(differences: pd.DataFrame, xlabel: str) -> Figure:
    figure, axes = new_axes(0.9 + 0.21 * len(differences))
    places, (middle, low, high) = np.arange(len(differences)), 100 * differences.to_numpy().T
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


def _plain(name: str) -> str:
    return name.replace("select.", "").replace("_", " ")

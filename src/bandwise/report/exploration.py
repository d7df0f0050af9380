"""The report of `explore`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bandwise.data import Array, counted
from bandwise.data.wording import short
from bandwise.datasets.exploration import Exploration
from bandwise.report.figures import ACCENT, MOST_LEGEND_ENTRIES, MOST_PREVIEWED, WIDTH, add_legend, new_axes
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
from bandwise.report.palette import class_colours, colour_levels

MOST_POINTS = 3000
NAME_HEIGHT = 0.07  # of the panel; names that would overlap are left to the table
MOST_LOADINGS = 3
GREY = "#9aa5b1"


def exploration_page(
    found: Exploration, colours: Sequence[str], picked: pd.DataFrame | None, notes: list[str], command: str
) -> str:
    table = found.table()
    outliers = table[found.is_outlier].drop(columns=[f"PC{n + 1}" for n in range(len(found.explained))])
    outliers = outliers.iloc[np.argsort(-outliers[["T2", "Q"]].max(axis=1).to_numpy())]
    tiles = [
        (f"{len(table):,}", "spectra", str(found.spectra.axis)),
        (
            str(len(found.explained)),
            "components",
            f"{found.explained.sum():.1%} of the variance after {found.recipe}",
        ),
        (f"{len(outliers):,}", "outliers", "by T² or Q"),
    ]
    sections = [Section("Summary", verdict_section([Tiles(tiles)], notes).blocks)]
    caption = (
        "Above, the spectra as measured. Below left, the first two components. Below right, T² (how extreme a "
        "spectrum is within the components) against Q (how much of it they miss); past a dashed line it is an outlier."
    )
    for column in colours or [""]:
        title = f"Coloured by {column}" if column else "Spectra and scores"
        sections.append(Section(title, [Picture.of(overview_figure(found, column), caption)]))
    loadings = "Where each component takes its variance from. A loading's sign has no meaning."
    sections.append(Section("Loadings", [Picture.of(loadings_figure(found), loadings)]))
    listed: list[Block] = ["No spectrum stood out."]
    if len(outliers):
        advice = (
            f"{counted(len(outliers), 'spectrum', 'spectra')} stood out, worst first; 1 is the limit of T² and Q. "
            "Measure them again or check your records. A small class may stand out and still be sound."
        )
        listed = [advice, Table(outliers)]
    sections.append(Section("Outliers", listed))
    if picked is not None:
        text = "These samples span the data best (Kennard-Stone). The first few of the list do so too."
        sections.append(Section("Samples to measure", [text, Table(picked)]))
    sections.append(Section("Repeat this run", [Code(command)]))
    return render_page(f"A look at {Path(found.spectra.name).name}", sections)


@styled
def overview_figure(found: Exploration, column: str) -> Figure:
    figure = Figure(figsize=(WIDTH, 6.6))
    panels = figure.subplot_mosaic("aa;bc")
    colours = _colours(figure, list(panels.values()), found, column)
    spectra, rows = found.spectra, _shown(found, MOST_PREVIEWED // 2)
    values = spectra[rows].measured()
    lines = np.stack([np.broadcast_to(spectra.axis.values, values.shape), values], axis=2)
    panels["a"].add_collection(
        LineCollection(list(lines), colors=colours[rows], linewidths=0.6, alpha=0.6, rasterized=True)
    )
    panels["a"].autoscale_view()
    panels["a"].set(xlabel=spectra.axis.title, ylabel=(spectra.signal or "value").capitalize())
    rows = _shown(found, MOST_POINTS)
    scores = np.pad(found.scores, [(0, 0), (0, 1)])
    shares = [f"Component {number} ({share:.0%})" for number, share in enumerate([*found.explained, 0], 1)]
    for axes, x, y in ((panels["b"], scores[:, 0], scores[:, 1]), (panels["c"], found.t2, found.q)):
        axes.scatter(
            x[rows], y[rows], c=colours[rows], s=14, alpha=0.75, linewidths=0, rasterized=len(rows) > 500
        )
    panels["b"].set(xlabel=shares[0], ylabel=shares[1])
    _mark_outliers(panels["c"], found)
    return figure


@styled
def loadings_figure(found: Exploration) -> Figure:
    figure, axes = new_axes(3)
    shown = found.loadings[:MOST_LOADINGS]
    lines = [
        axes.plot(found.axis.values, loading, color=colour, linewidth=1.1)[0]
        for loading, colour in zip(shown, class_colours(len(shown)), strict=True)
    ]
    add_legend(figure, lines, [f"Component {at + 1} ({found.explained[at]:.0%})" for at in range(len(shown))])
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set(xlabel=found.axis.title, ylabel="Loading")
    return figure


def _shown(found: Exploration, most: int) -> Array:
    """Some rows at random, so that no class is drawn over the others, and the outliers on top."""
    rows = np.random.default_rng(0).permutation(len(found.t2))
    return np.concatenate([rows[~found.is_outlier[rows]][:most], rows[found.is_outlier[rows]][:most]])


def _colours(figure: Figure, panels: list[Axes], found: Exploration, column: str) -> Array:
    """A colour for each spectrum. The figure gets their legend or scale."""
    if not column:
        return to_rgba_array([ACCENT] * len(found.t2))
    cells = found.spectra.column(column)
    names, places, numbers = colour_levels(cells)
    is_measure = numbers is not None
    if is_measure or len(names) > MOST_LEGEND_ENTRIES:
        levels = places.astype(float) if numbers is None else numbers
        scale = ScalarMappable(
            Normalize(float(np.nanmin(levels)), float(np.nanmax(levels))),
            colormaps["viridis"].with_extremes(bad=GREY),
        )
        bar = figure.colorbar(scale, ax=panels, label=short(column), shrink=0.6)
        if not is_measure:
            bar.set_ticks([0, len(names) - 1], labels=[short(names[0]), short(names[-1])])
        return scale.to_rgba(levels)
    palette = np.array([to_rgba(colour) for colour in class_colours(len(names))])
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in palette]
    add_legend(figure, handles, [name or "(empty)" for name in names])
    return palette[places]


def _mark_outliers(axes: Axes, found: Exploration) -> None:
    axes.axvline(1, color=GREY, linestyle="--")
    axes.axhline(1, color=GREY, linestyle="--")
    axes.set_xscale("symlog", linthresh=1)
    axes.set_yscale("symlog", linthresh=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")  # the usual one needs formulas, which are off
    axes.set(
        xlabel="T², as a share of its limit",
        ylabel="Q, as a share of its limit",
        xlim=(0, None),
        ylim=(0, None),
    )
    heights = np.log1p(found.q) / (np.log1p(found.q.max()) or 1)
    named: list[int] = []
    for row in sorted(np.flatnonzero(found.is_outlier).tolist(), key=lambda row: -heights[row]):
        if named and heights[named[-1]] - heights[row] < NAME_HEIGHT:
            continue
        named.append(row)
        label = axes.annotate(
            short(found.spectra.place(row), 18),
            (found.t2[row], found.q[row]),
            (-4, 3),
            textcoords="offset points",
        )
        label.set(size=7.5, ha="right", in_layout=False)

"""The app's figures, as Plotly takes them. A large table is shown by a sample of its rows."""

from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.path import Path

from bandwise.data import Array, Floats, Indices
from bandwise.data.wording import short
from bandwise.datasets.exploration import Exploration
from bandwise.report.palette import class_colours, colour_levels

MOST_POINTS, MOST_LINES, MOST_BANDS = 2500, 80, 300
MOST_NAMES = 24  # in a legend; more are coloured in order along a scale
SHADES = 8
RATE_POINTS = 4
GREY = "#c3cad2"

Figure = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Colouring:
    names: list[str]
    colours: list[str]
    places: Indices  # of each row among `names`

    @classmethod
    def by(cls, cells: Array) -> "Colouring":
        names, places, numbers = colour_levels(cells)
        if numbers is None and len(names) <= MOST_NAMES:
            return cls([name or "(empty)" for name in names], list(class_colours(len(names))), places)
        levels = places if numbers is None else numbers
        edges = np.unique(np.nanquantile(levels, np.linspace(0, 1, SHADES + 1), method="nearest"))
        ends = [names[int(edge)] if numbers is None else f"{edge:.4g}" for edge in edges]
        spans = [f"{low} to {high}" for low, high in pairwise(ends)] or ends
        shades = [to_hex(shade) for shade in colormaps["viridis"](np.linspace(0, 0.9, len(spans)))]
        places = np.where(np.isnan(levels), len(spans), np.searchsorted(edges[1:-1], levels, side="right"))
        return cls([*spans, "(no number)"], [*shades, GREY], places)


def score_points(found: Exploration) -> Floats:
    return np.pad(found.scores, [(0, 0), (0, 1)])[:, :2]


def distance_points(found: Exploration) -> Floats:
    """Logarithms, so that one gross outlier does not squeeze the rest into a corner. The limits are at 0."""
    return np.log10(np.maximum(np.column_stack([found.t2, found.q]), 1e-3))


def rows_within(points: Floats, outline: dict[str, list[float]]) -> Indices:
    """Of all rows, drawn or not, those inside a lasso, or inside a box given by two corners."""
    x, y = outline["x"], outline["y"]
    corners = (
        [(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])]
        if len(x) == 2
        else list(zip(x, y, strict=True))
    )
    return np.flatnonzero(Path(corners).contains_points(points))


def score_figure(found: Exploration, colouring: Colouring, selected: Indices) -> Figure:
    titles = [f"Component {number} ({share:.0%})" for number, share in enumerate([*found.explained, 0], 1)]
    return _scatter(found, score_points(found), colouring, selected, titles[0], titles[1])


def distance_figure(found: Exploration, colouring: Colouring, selected: Indices) -> Figure:
    figure = _scatter(found, distance_points(found), colouring, selected, "T² (1 is the limit)", "Q")
    line = {"type": "line", "line": {"color": "#8793a0", "dash": "dash", "width": 1}}
    figure["layout"]["shapes"] = [
        line | {"x0": 0, "x1": 0, "y0": 0, "y1": 1, "yref": "paper"},
        line | {"y0": 0, "y1": 0, "x0": 0, "x1": 1, "xref": "paper"},
    ]
    for axis in ("xaxis", "yaxis"):
        figure["layout"][axis] |= {
            "tickvals": list(range(-3, 7)),
            "ticktext": [f"{10**power:g}" for power in range(-3, 7)],
        }
    return figure


def spectra_figure(found: Exploration, colouring: Colouring, selected: Indices) -> Figure:
    """Where some are selected, the rest are grey."""
    spectra, step = found.spectra, len(found.spectra.axis) // MOST_BANDS + 1

    def lines(rows: Indices, colour: str, opacity: float) -> Figure:
        values = np.pad(spectra[rows].measured()[:, ::step], [(0, 0), (0, 1)], constant_values=np.nan)
        positions = np.tile(np.append(spectra.axis.values[::step], np.nan), len(rows))
        style = {
            "mode": "lines",
            "line": {"color": colour, "width": 1},
            "opacity": opacity,
            "hoverinfo": "skip",
        }
        return {"x": positions.astype(np.float32), "y": values.ravel(), **style}

    some = _sample(np.arange(len(spectra)), MOST_LINES)
    shown = _sample(selected, MOST_LINES) if len(selected) else some
    traces = [lines(some, GREY, 0.5)] if len(selected) else []
    traces += [
        lines(shown[colouring.places[shown] == at], colouring.colours[at], 0.75)
        for at in np.unique(colouring.places[shown])
    ]
    return _figure(traces, spectra.axis.title, (spectra.signal or "value").capitalize(), "zoom")


def reject_rate_figure(history: list[list[float]]) -> Figure:
    """From (seconds, objects, rejected) so far, as a share of the objects of each few points."""
    seconds, objects, rejected = np.array(history).reshape(-1, 3).T
    before = np.maximum(np.arange(len(seconds)) - RATE_POINTS, -1)
    new_objects, new_rejects = (counts - np.append(counts, 0)[before] for counts in (objects, rejected))
    in_minutes = len(seconds) and seconds[-1] > 600
    trace = {
        "x": seconds / (60 if in_minutes else 1),
        "y": 100 * new_rejects / np.where(new_objects > 0, new_objects, np.nan),
        "mode": "lines",
        "line": {"color": "#d55e00"},
    }
    figure = _figure([trace], "Minutes" if in_minutes else "Seconds", "% of the objects", "zoom")
    figure["layout"]["yaxis"]["rangemode"] = figure["layout"]["xaxis"]["rangemode"] = "tozero"
    return figure | {"config": {"staticPlot": True}}


def _scatter(
    found: Exploration, points: Floats, colouring: Colouring, selected: Indices, across: str, up: str
) -> Figure:
    usual, outliers = np.flatnonzero(~found.is_outlier), np.flatnonzero(found.is_outlier)
    rows = np.concatenate([_sample(usual, MOST_POINTS), _sample(outliers, MOST_POINTS // 5)])
    trace = {
        "x": points[rows, 0].astype(np.float32),
        "y": points[rows, 1].astype(np.float32),
        "customdata": rows,
        "text": [escape(short(found.spectra.place(row), 40)) for row in rows.tolist()],
        "mode": "markers",
        "marker": {
            "color": np.array(colouring.colours)[colouring.places[rows]].tolist(),
            "size": 7,
            "opacity": 0.8,
        },
        "selectedpoints": np.flatnonzero(np.isin(rows, selected)) if len(selected) else None,
        "unselected": {"marker": {"opacity": 0.15}},
        "hoverinfo": "text",
    }
    return _figure([trace], across, up, "lasso")


def _figure(traces: list[Figure], across: str, up: str, dragging: str) -> Figure:
    axis = {"gridcolor": "#edf0f3", "zeroline": False, "automargin": True}
    layout = {
        "margin": {"l": 52, "r": 8, "t": 8, "b": 40},
        "font": {"size": 12, "color": "#1c2530", "family": "Roboto, sans-serif"},
        "xaxis": axis | {"title": {"text": across, "standoff": 6}},
        "yaxis": axis | {"title": {"text": up, "standoff": 6}},
        "showlegend": False,
        "hovermode": "closest",
        "dragmode": dragging,
    }
    buttons = [["lasso2d", "select2d", "zoom2d", "resetScale2d"]]
    return {"data": traces, "layout": layout, "config": {"displaylogo": False, "modeBarButtons": buttons}}


def _sample(rows: Indices, most: int) -> Indices:
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)

"""The report sections of a genuine model."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bandwise.data import Floats, Indices
from bandwise.data.authentication import AcceptancePlot, Authentication
from bandwise.data.wording import short
from bandwise.report.figures import MARKERS, add_legend, new_axes
from bandwise.report.genuine_verdict import genuine_verdict, span
from bandwise.report.page import Block, Picture, Section, Table, Tiles, styled
from bandwise.report.palette import class_colours

LIMIT_COLOUR = "#1f2933"
MOST_POINTS = 2000
MOST_SHOWN_NOVELTY = 100


def genuine_blocks(scores: Authentication) -> list[Block]:
    titles = {"kept": "of the genuine kept", "caught": "of the others caught"}
    tiles = [(f"{getattr(scores, name):.1%}", titles[name], span(scores, name)) for name in scores.intervals]
    if scores.auc is not None:
        tiles.append((f"{scores.auc:.3f}", "AUC", "0.5 is guessing"))
    first, *rest = genuine_verdict(scores)
    return [first, Tiles(tiles), rest]


def genuine_sections(scores: Authentication) -> list[Section]:
    blocks: list[Block] = [Table(scores.per_class.reset_index(names="class"), ["accepted"])]
    if scores.novelty is not None:
        caption = f"Spectra to the right of the line are unknown. Those beyond {MOST_SHOWN_NOVELTY} are drawn there."
        figure = novelty_figure(scores.novelty, scores.classes, list(scores.per_class.index))
        blocks.insert(0, Picture.of(figure, caption))
    return [Section("Each class", blocks)]


def acceptance_section(plot: AcceptancePlot, classes: Sequence[str]) -> Section:
    caption = (
        f"Spectra under the curve are accepted. Components: {plot.components}; degrees of freedom: "
        f"{plot.degrees[0]:.0f} for h and {plot.degrees[1]:.0f} for q. The genuine spectra here are those that the "
        "model was fitted on, so new ones will lie farther out."
    )
    return Section("Acceptance plot", [Picture.of(acceptance_figure(plot, classes), caption)])


@styled
def novelty_figure(novelty: Floats, classes: Indices, names: Sequence[str]) -> Figure:
    figure, axes = new_axes(min(1.3 + 0.35 * len(names), 14))
    rng = np.random.default_rng(0)
    for index, colour in enumerate(class_colours(len(names))):
        own = rng.permutation(novelty[classes == index])[: max(MOST_POINTS // len(names), 30)]
        heights = index + rng.uniform(-0.3, 0.3, len(own))
        axes.plot(own.clip(0.01, MOST_SHOWN_NOVELTY), heights, ".", color=colour, alpha=0.6)
    axes.axvline(1, color=LIMIT_COLOUR, linewidth=1)
    axes.set(xscale="log", xlabel="Novelty", ylim=(len(names) - 0.5, -0.5))
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
    )
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    return figure


@styled
def acceptance_figure(plot: AcceptancePlot, names: Sequence[str]) -> Figure:
    figure, axes = new_axes(4.6)
    handles = []
    for index, colour in enumerate(class_colours(len(names))):
        h, q = np.log1p(plot.distances[plot.classes == index]).T
        handles += axes.plot(h, q, MARKERS[index % len(MARKERS)], color=colour, markersize=4, alpha=0.7)
    share = np.linspace(0, 1, 400)
    edge = np.log1p(plot.limit * np.column_stack([share, 1 - share]) / plot.degrees)
    handles += axes.plot(*edge.T, color=LIMIT_COLOUR, linewidth=1.2)
    add_legend(figure, handles, [*names, "limit"])
    axes.set(xlabel="Score distance, ln(1 + h/h0)", ylabel="Orthogonal distance, ln(1 + q/q0)")
    axes.set(xlim=(0, None), ylim=(0, None))
    return figure

"""The detection curve, as a sentence, a figure and a section."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bandwise.report.figures import add_legend, new_axes
from bandwise.report.page import Picture, Section, Tiles, styled
from bandwise.report.palette import class_colours
from bandwise.validation.detection import DetectionCurve

MOST_FALSE = 10  # per image, on the figure


@styled
def detection_figure(curves: Mapping[str, DetectionCurve]) -> Figure:
    """For each named model, the best rate that a number of false positives allows."""
    figure, axes = new_axes(3.4)
    lines = []
    for curve, colour in zip(curves.values(), class_colours(len(curves)), strict=True):
        allowed = np.union1d(curve.false_per_image[curve.false_per_image < MOST_FALSE], [0, MOST_FALSE])
        rates = [curve.at(count)[0] for count in allowed]
        lines += axes.step(allowed, rates, where="post", color=colour, clip_on=False)
        axes.plot(1, curve.at(1)[0], "o", color=colour, clip_on=False)
    axes.axvline(1, color="#9aa5b1", linestyle=":")
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xticks([0, 0.5, 1, 2, 5, 10], ["0", "0.5", "1", "2", "5", "10"])
    axes.set(xlim=(0, MOST_FALSE), ylim=(0, 1), xlabel="False positives per image", ylabel="Detection rate")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(curves) > 1:
        add_legend(figure, lines, list(curves))
    return figure


def detection_section(curve: DetectionCurve) -> Section:
    rate, threshold = curve.at(1)
    tiles = [
        (f"{rate:.1%}", "detection rate", "at one false positive per image"),
        ("none" if threshold is None else f"{threshold:g}", "probability threshold", "read from this curve"),
        (f"{curve.regions:,}", "true regions", f"in {curve.images:,} images"),
    ]
    method = (
        f"A detection is a connected region of the map in which the probability of '{curve.positive}' reaches "
        "the threshold. It is true if its box overlaps that of a painted region, not yet taken, by half or more "
        "(intersection over union). Every other detection is false, so paint every region of this class."
    )
    picture = Picture.of(
        detection_figure({"": curve}), "The best rate that each number of false positives allows."
    )
    return Section("Detection", [Tiles(tiles), picture, method])

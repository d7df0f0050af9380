"""A network's training curves and kernel weights, as figures and sections."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bandwise.networks.architectures import ConvolutionalNetwork
from bandwise.networks.layout import Layout
from bandwise.networks.training import History
from bandwise.networks.weights import KernelWeights, convolution_kernels, kernel_weights, parameter_count
from bandwise.report.figures import WIDTH, add_legend
from bandwise.report.page import Picture, Section, Table, Tiles, styled
from bandwise.report.palette import class_colours

DENSITY_COLUMNS = 4
MARKED_EPOCHS = 30
HEADINGS = {
    "mean": "Mean",
    "sd": "SD",
    "minimum": "Min",
    "maximum": "Max",
    "range": "Range",
    "skewness": "Skewness",
    "kurtosis": "Kurtosis",
    "density_at_zero": "Density at 0",
}


@styled
def curves_figure(history: History) -> Figure:
    """Loss, accuracy and learning rate by epoch."""
    epochs = pd.DataFrame(history.epochs).set_index("number").dropna(axis="columns", how="all")
    figure = Figure(figsize=(WIDTH, 2.7))
    loss, accuracy, rate = figure.subplots(1, 3, sharex=True)
    marker, colours = "." if len(epochs) <= MARKED_EPOCHS else "", class_colours(2)
    for axes, name in ((loss, "loss"), (accuracy, "accuracy"), (rate, "rate")):
        axes.plot(epochs[name], marker=marker, color=colours[0], label="Training")
        if f"validation_{name}" in epochs:
            axes.plot(epochs[f"validation_{name}"], marker=marker, color=colours[1], label="Set aside")
            axes.axvline(history.kept, color="#9aa5b1", linestyle=":", label="Epoch kept")
        axes.set_xlabel("Epoch")
    loss.set(title="Loss", ylim=(0, None))
    accuracy.set_title("Accuracy")
    if history.training.loss == "squared-error":
        accuracy.set(title="Variance explained", ylim=(0, 1))
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    rate.set(title="Learning rate", ylim=(0, None))
    rate.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if "validation_loss" in epochs:
        loss.legend(fontsize=8.5)
    return figure


@styled
def kernel_density_figure(analyses: Mapping[str, KernelWeights]) -> Figure:
    """A panel for each convolution, with one curve for each named network, such as one per normalisation."""
    count = max(len(analysis.densities) for analysis in analyses.values())
    columns = min(count, DENSITY_COLUMNS)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, 0.3 + 1.9 * rows))
    panels = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for analysis, colour in zip(analyses.values(), class_colours(len(analyses)), strict=True):
        for axes, curve in zip(panels, analysis.densities, strict=False):
            axes.plot(*curve, color=colour, linewidth=1.1)
    for at, axes in enumerate(panels):
        axes.set_title(f"Convolution {at + 1}", fontsize=9.5)
        axes.set(ylim=(0, None), ylabel="" if at % columns else "Density")
        axes.set_xlabel("Weight" if at >= count - columns else "")
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.tick_params(labelsize=8)
    if len(analyses) > 1:
        add_legend(figure, list(panels[0].lines), list(analyses))
    return figure


def network_sections(network: Any) -> list[Section]:
    """For any estimator with a trained `module_` and its `history_`."""
    sections = [training_section(network.history_, parameter_count(network))]
    if isinstance(network, ConvolutionalNetwork):
        sections.append(convolutions_section(network.module_.layout))
    if convolution_kernels(network):
        sections.append(kernel_section(kernel_weights(network)))
    return sections


def training_section(history: History, parameters: int) -> Section:
    training, last = history.training, history.epochs[-1]
    tiles = [
        (f"{parameters:,}", "parameters", "learned from the data"),
        (f"{last.number:,}", "epochs", f"{last.steps:,} batches of {training.batch_size}"),
        (f"{last.seconds:,.1f} s", "training time", f"{history.device}, {history.number_format}"),
    ]
    text = (
        f"The saved network was trained by {training.optimiser} with the {training.schedule} schedule, "
        f"a learning rate of {training.learning_rate:g} and an L2 strength of {training.l2:g}. "
    )
    if last.validation_loss is None or not training.patience:
        text += "It learned from all of the training data."
    else:
        text += (
            "About a tenth of the training data, in whole samples, was set aside, "
            f"and the weights are those of epoch {history.kept}, where its loss was lowest."
        )
    caption = "The training curves come from the batches that the network learned from, not from new samples."
    return Section("Network training", [Tiles(tiles), text, Picture.of(curves_figure(history), caption)])


def convolutions_section(layout: Layout) -> Section:
    lengths, read = layout.lengths(), layout.lengths_read()
    table = pd.DataFrame(
        {
            "Layer": range(1, len(layout.blocks) + 1),
            "Channels": [block.channels for block in layout.blocks],
            "Kernel": [block.kernel for block in layout.blocks],
            "Stride": [block.stride for block in layout.blocks],
            "BatchNorm": ["yes" if block.batch_norm else "no" for block in layout.blocks],
            "Output length": lengths[1:],
        }
    )
    text = f"The input has {lengths[0]:,} points. "
    if read != lengths:
        table["Of which read"] = read[1:]
        text += f"Strides drop whatever does not fill a kernel, so only the first {read[0]:,} are read. "
        text += (
            "The whole spectrum is resampled onto those, and positions that are never read are not computed."
            if layout.squeeze
            else "As in the paper, the rest of the spectrum is ignored. The default protocol reads all of it."
        )
    return Section("Convolutions", [text, Table(table)])


def kernel_section(analysis: KernelWeights) -> Section:
    table = analysis.table[list(HEADINGS)].rename(columns=HEADINGS).round(4).reset_index(names="Layer")
    text = (
        "The weights of each convolution as trained, before BatchNorm is folded into them. Kurtosis is 3 for a "
        "normal distribution and 1.8 for a uniform one. A much higher value, with a tall peak at zero, means "
        "that a few weights do most of the work."
    )
    figure = kernel_density_figure({"": analysis})
    return Section(
        "Kernel weights", [text, Table(table), Picture.of(figure, "Density of the kernel weights.")]
    )

"""The kernel-weight analysis, and the report's figures."""

import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bandwise.data import InputError
from bandwise.networks import NETWORKS, kernel_weights
from bandwise.report.network import curves_figure, kernel_density_figure, network_sections

pytest.importorskip("torch")

X, Y = np.random.default_rng(0).normal(size=(40, 30)), np.arange(40) % 2


@pytest.fixture(scope="module")
def network():
    return NETWORKS["cnn-msra"](depth=3, width=0.5, dense_width=8, epochs=3, patience=3).fit(X, Y)


def test_statistics_and_densities_equal_scipys_on_the_unfolded_weights(network):
    analysis = kernel_weights(network)
    assert list(analysis.table.index) == [1, 2, 3]
    for number, block in enumerate(network.module_.blocks, start=1):
        weights = block.weight.detach().numpy().ravel().astype(float)
        row, density = analysis.table.loc[number], stats.gaussian_kde(weights)
        wanted = [len(weights), weights.mean(), weights.std(), weights.min(), weights.max(), np.ptp(weights)]
        wanted += [stats.skew(weights), stats.kurtosis(weights, fisher=False)]
        np.testing.assert_allclose(row.iloc[:-1], wanted, rtol=1e-6)
        assert row["density_at_zero"] == pytest.approx(density(0)[0], rel=0.01)
        values, heights = (part[::50] for part in analysis.densities[number - 1])
        np.testing.assert_allclose(heights, density(values), atol=0.01 * heights.max())


def test_a_pipeline_is_accepted_and_a_dense_network_is_refused():
    pipeline = make_pipeline(StandardScaler(), NETWORKS["cnn"](width=0.02, max_steps=1)).fit(X, Y)
    assert len(kernel_weights(pipeline).table) == 8
    dense = NETWORKS["ann"](max_steps=1).fit(X, Y)
    with pytest.raises(InputError, match="no convolutions"):
        kernel_weights(dense)
    (section,) = network_sections(dense)
    assert section.blocks[0].items[0][0] == f"{30 * 128 + 128 + 128 * 2 + 2:,}"


def test_the_density_figure_has_a_panel_per_convolution_and_a_curve_per_network(network):
    figure = kernel_density_figure(dict.fromkeys(["none", "snv"], kernel_weights(network)))
    assert [len(axes.lines) for axes in figure.axes] == [2, 2, 2]
    assert [text.get_text() for text in figure.legends[0].texts] == ["none", "snv"]


def test_the_curves_show_loss_accuracy_and_rate(network):
    figure = curves_figure(network.history_)
    for axes, name in zip(figure.axes, ["loss", "accuracy", "rate"], strict=True):
        assert list(axes.lines[0].get_ydata()) == [getattr(epoch, name) for epoch in network.history_.epochs]
    assert list(figure.axes[0].lines[1].get_ydata()) == [e.validation_loss for e in network.history_.epochs]


@pytest.mark.parametrize(("protocol", "words"), [("default", "whole spectrum"), ("paper", "is ignored")])
def test_the_report_gives_the_honey_papers_lengths_and_says_what_is_read(protocol, words):
    network = NETWORKS["cnn"](width=0.02, max_steps=1, protocol=protocol).fit(X, Y)
    text, table = network_sections(network)[1].blocks
    assert list(table.frame["Output length"]) == [125, 122, 119, 58, 28, 13, 5, 1]
    assert "first 103" in text
    assert words in text

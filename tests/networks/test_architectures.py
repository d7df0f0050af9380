"""Each network is the paper's, and its settings change what they say."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import InputError
from bandwise.networks import NETWORKS

torch = pytest.importorskip("torch")
from bandwise.networks.module import SpectralModule  # noqa: E402


def build(name, bands, classes=8, **settings):
    torch.manual_seed(0)
    return SpectralModule(NETWORKS[name](**{"protocol": "paper", **settings}).layout(bands), classes)


def block_shapes(module):
    """(length, channels) of each block's real output."""
    x, shapes = torch.randn(2, module.layout.length, 1), []
    for block in module.blocks:
        x = block(x)
        shapes.append(tuple(x.shape[1:]))
    return shapes


def dense_shapes(module):
    return [(layer.in_features, layer.out_features) for layer in [*module.hidden, module.classifier]]


@pytest.mark.parametrize(("protocol", "bands"), [("paper", 128), ("default", 128), ("default", 37)])
def test_honey_cnn_has_the_papers_lengths_and_channels(protocol, bands):
    module = build("cnn-bn", bands, classes=23, protocol=protocol)
    assert module.layout.lengths() == [128, 125, 122, 119, 58, 28, 13, 5, 1]
    lengths, channels = zip(*block_shapes(module), strict=True)
    assert lengths == (125, 122, 119, 58, 28, 13, 5, 1)
    assert channels == (32, 64, 96, 128, 256, 512, 1024, 2048)
    assert dense_shapes(module) == [(2048, 256), (256, 23)]
    assert isinstance(module.activation, torch.nn.LeakyReLU)


@pytest.mark.parametrize(("name", "count"), [("cnn", 0), ("cnn-bn1", 1), ("cnn-bn2", 2), ("cnn-bn", 8)])
def test_honey_variants_have_batch_norm_on_their_last_convolutions(name, count):
    module = build(name, 300, width=0.05)
    assert [block.norm is not None for block in module.blocks] == [False] * (8 - count) + [True] * count
    assert module.layout.length == 128


@pytest.mark.parametrize(
    ("settings", "read", "length"),
    [({}, 103, 128), ({"protocol": "default"}, 103, 103), ({"protocol": "default", "length": 256}, 231, 231)],
)
def test_only_the_default_protocol_lets_the_honey_cnn_read_the_whole_spectrum(settings, read, length):
    module = build("cnn", 128, width=0.1, **settings).double()
    x = torch.randn(4, module.layout.points, dtype=torch.float64, requires_grad=True)
    module(x).sum().backward()
    assert (x.grad != 0).any(0).tolist() == [True] * read + [False] * (length - read)


def test_leaving_out_the_unread_points_changes_no_output():
    module = build("cnn-bn", 128, width=0.1, protocol="default").double().eval()
    x = torch.randn(4, 128, dtype=torch.float64)
    torch.testing.assert_close(module(x[:, : module.layout.points]), module(x))


def test_tobacco_cnn_is_the_papers():
    module = build("cnn-msra", 1609)
    assert block_shapes(module) == [(805, 32), (403, 48), (202, 64), (101, 128), (51, 192), (26, 256)]
    assert [block.weight.shape[1] for block in module.blocks] == [9, 9, 9, 3, 3, 3]
    assert all(block.norm for block in module.blocks)
    assert module.input_norm is not None
    assert dense_shapes(module) == [(26 * 256, 512), (512, 512), (512, 8)]
    assert module.dropout.p == 0.5
    assert isinstance(module.activation, torch.nn.ReLU)


def test_dense_networks_are_the_papers():
    assert dense_shapes(build("mlp", 128)) == [(128, 256), (256, 512), (512, 256), (256, 128), (128, 8)]
    assert dense_shapes(build("ann", 1609)) == [(1609, 128), (128, 8)]


def test_msra_is_normal_with_variance_two_over_the_fan_in():
    module = build("cnn-msra", 1609)
    for weights, fan_in in [(module.blocks[2].weight, 9 * 48), (module.hidden[0].weight, 26 * 256)]:
        assert weights.var().item() == pytest.approx(2 / fan_in, rel=0.03)
        assert (weights**4).mean().item() / weights.var().item() ** 2 == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    "settings", [{"activation": "sigmoid"}, {"activation": "tanh"}, {"initialisation": "xavier"}]
)
def test_xavier_is_used_for_saturating_activations_and_where_msra_is_off(settings):
    weights = build("cnn-msra", 64, **settings).blocks[2].weight
    reference = torch.nn.init.xavier_uniform_(torch.empty(64, 48, 9))
    assert weights.var().item() == pytest.approx(reference.var().item(), rel=0.04)


def test_tobacco_rate_falls_599_times_at_even_intervals():
    training = NETWORKS["cnn-msra"]().paper_regime.training(rows=10_696, seed=0)
    assert (training.steps, training.batch_size, training.optimiser, training.l2) == (
        990_000,
        16,
        "sgd",
        1e-4,
    )
    assert training.rate(0) == training.rate(1649) == 0.01
    assert training.rate(1650) == pytest.approx(0.0099)
    assert training.rate(989_999) == pytest.approx(2.43e-5, rel=1e-3)
    assert len({training.rate(step) for step in range(0, 990_000, 825)}) == 600


@pytest.mark.parametrize(("name", "epochs"), [("cnn-bn", 100), ("mlp", 300)])
def test_honey_paper_training(name, epochs):
    training = NETWORKS[name]().paper_regime.training(rows=640, seed=0)
    assert (training.epochs, training.steps, training.optimiser) == (epochs, 10 * epochs, "adam")
    assert training.rate(0) == training.rate(training.steps - 1) == 0.001


def test_settings_reshape_the_network():
    module = build("cnn-msra", 64, depth=3, dense_layers=4, dense_width=20, kernel_size=5, width=0.5)
    assert block_shapes(module) == [(32, 16), (16, 24), (8, 32)]
    assert dense_shapes(module) == [(256, 20), (20, 20), (20, 20), (20, 8)]
    assert dense_shapes(build("mlp", 10, widths="6,4", depth=3)) == [(10, 6), (6, 4), (4, 4), (4, 8)]


@given(
    name=st.sampled_from(sorted(NETWORKS)),
    bands=st.integers(1, 3000),
    depth=st.integers(1, 10),
    protocol=st.sampled_from(["default", "paper"]),
)
def test_any_band_count_and_depth_gives_a_working_network(name, bands, depth, protocol):
    layout = NETWORKS[name](depth=depth, width=0.02, protocol=protocol).layout(bands)
    module = SpectralModule(layout, 3)
    assert module(torch.randn(2, layout.points)).shape == (2, 3)
    layers = [*module.blocks, *module.hidden]
    assert layout.weight_count() == sum(layer.weight.numel() for layer in layers)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mlp", {"dropout": 1.0}, "dropout=1.0"),
        ("mlp", {"activation": "swish"}, "'relu'"),
        ("mlp", {"widths": (8, 0)}, "widths"),
        ("mlp", {"batch_size": 1}, "batch_size=1"),
        ("mlp", {"learning_rate": float("nan")}, "learning_rate"),
        ("mlp", {"epochs": 2, "max_steps": 5}, "Leave one out"),
        ("mlp", {"device": "tpu"}, "'cuda'"),
        ("cnn", {"length": 64}, "103 or more"),
        ("cnn-msra", {"batch_size": 4096, "length": 4096}, "too much memory"),
        ("cnn", {"width": 16}, "past the limit"),
        ("cnn", {"kernel_size": 63, "depth": 16}, "past the limit"),
    ],
)
def test_bad_settings_are_refused_by_name(name, settings, message):
    with pytest.raises(InputError, match=message):
        NETWORKS[name](**settings).fit(np.eye(4), [0, 1, 0, 1])


def test_networks_can_be_listed_without_torch_and_name_the_extra_when_fitted():
    script = """
import sys
from bandwise.networks import NETWORKS
import bandwise.report.network
assert "torch" not in sys.modules
import bandwise.data.errors
bandwise.data.errors.find_spec = lambda name: None
NETWORKS["mlp"]().fit([[0], [1]], [0, 1])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert 'pip install ".[deep]"' in result.stderr

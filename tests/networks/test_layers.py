"""The fast layers compute what plain torch.nn ones do."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.networks import NETWORKS
from bandwise.networks.layout import Convolution1D

torch = pytest.importorskip("torch")
from bandwise.networks.module import (  # noqa: E402
    ACTIVATIONS,
    ConvolutionBlock,
    Dense,
    SpectralModule,
    _pool,
    initialise,
)

nn = torch.nn


def plain_block(fast):
    """Conv1d, BatchNorm1d, the activation and MaxPool1d, with the same weights."""
    block, inputs = fast.block, fast.weight.shape[2]
    convolution = nn.Conv1d(inputs, block.channels, block.kernel, block.stride, block.padding)
    convolution.weight.data = fast.weight.detach().transpose(1, 2).contiguous()
    convolution.bias.data = torch.zeros(block.channels) if fast.bias is None else fast.bias.detach().clone()
    return nn.Sequential(
        convolution,
        nn.BatchNorm1d(block.channels) if block.batch_norm else nn.Identity(),
        fast.activation,
        nn.MaxPool1d(2, ceil_mode=True) if block.pool else nn.Identity(),
    ).to(fast.weight.dtype)


@given(
    block=st.builds(
        Convolution1D,
        st.integers(1, 9),
        st.integers(1, 5),
        st.integers(1, 3),
        st.integers(0, 2),
        st.booleans(),
        st.booleans(),
    ),
    inputs=st.integers(1, 5),
    length=st.integers(5, 20),
    activation=st.sampled_from(sorted(ACTIVATIONS)),
)
@pytest.mark.parametrize("as_product", [False, True])
def test_a_block_equals_plain_layers_in_outputs_and_gradients(as_product, block, inputs, length, activation):
    torch.manual_seed(0)
    fast = ConvolutionBlock(inputs, block, activation).double()
    initialise(fast.weight, fast.bias, "uniform")
    plain = plain_block(fast)
    x = torch.randn(3, length, inputs, dtype=torch.float64, requires_grad=True)
    with mock.patch.object(ConvolutionBlock, "_product_is_faster", return_value=as_product):
        ours, theirs = fast(x), plain(x.transpose(1, 2)).transpose(1, 2)
    torch.testing.assert_close(ours, theirs)

    direction = torch.randn_like(ours)
    other, plain_other = (
        (fast.norm.weight, plain[1].weight) if block.batch_norm else (fast.bias, plain[0].bias)
    )
    got = torch.autograd.grad(ours, [x, fast.weight, other], direction)
    wanted = torch.autograd.grad(theirs, [x, plain[0].weight, plain_other], direction)
    torch.testing.assert_close(got, (wanted[0], wanted[1].transpose(1, 2), wanted[2]))
    if block.batch_norm:
        torch.testing.assert_close(fast.norm.running_var, plain[1].running_var)


@given(length=st.integers(1, 12), kind=st.sampled_from([torch.float32, torch.bfloat16]))
def test_pooling_equals_the_plain_layer_to_the_bit_even_on_ties(length, kind):
    torch.manual_seed(0)
    x = torch.randint(-2, 3, (3, length, 40)).to(kind).requires_grad_()
    ours, theirs = _pool(x), nn.MaxPool1d(2, ceil_mode=True)(x.mT).mT
    direction = torch.randn_like(theirs)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(y, x, direction)[0] for y in (ours, theirs)))


@pytest.mark.parametrize("rows", [(1,), (5,), (3, 2)])
def test_a_large_dense_layer_equals_the_plain_one_in_outputs_and_gradients(rows):
    torch.manual_seed(0)
    layer, x = Dense(2048, 512), torch.randn(*rows, 2048, requires_grad=True)
    ours, theirs = layer(x), nn.Linear.forward(layer, x)
    direction, leaves = torch.randn_like(theirs), [x, *layer.parameters()]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, direction) for y in (ours, theirs)))


@pytest.mark.parametrize(("name", "bands"), [("cnn-bn", 128), ("cnn-msra", 301)])
@pytest.mark.parametrize(("precision", "agreement"), [(torch.float32, 0.9999), (torch.bfloat16, 0.9)])
def test_whole_networks_equal_plain_ones(name, bands, precision, agreement):
    torch.manual_seed(0)
    # A smooth activation: at a kink, rounding alone would decide one unit's whole gradient.
    network = NETWORKS[name](protocol="paper", width=0.25, dropout=0, activation="elu")
    fast = SpectralModule(network.layout(bands), 5)
    blocks = nn.Sequential(*map(plain_block, fast.blocks))
    x, truth = torch.randn(16, bands), torch.arange(16) % 5
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        ours = fast(x).float()
    theirs = (
        blocks(nn.BatchNorm1d(1)(x[:, None]) if fast.input_norm else x[:, None]).transpose(1, 2).flatten(1)
    )
    for layer in fast.hidden:
        theirs = fast.activation(layer(theirs))
    theirs = fast.classifier(theirs)

    for scores in (ours, theirs):
        nn.functional.cross_entropy(scores, truth).backward()
    pairs = [(ours, theirs)]
    pairs += [
        (a.weight.grad, b[0].weight.grad.transpose(1, 2)) for a, b in zip(fast.blocks, blocks, strict=True)
    ]
    for got, wanted in pairs:
        assert torch.cosine_similarity(got.flatten(), wanted.flatten(), dim=0) > agreement
        assert got.norm().item() == pytest.approx(wanted.norm().item(), rel=10 * (1 - agreement) ** 2 + 1e-3)


@pytest.mark.parametrize("name", ["mlp", "cnn-bn", "cnn-msra"])
def test_the_layers_that_a_gpu_uses_give_the_same_shapes_and_stay_on_their_device(name):
    layout = NETWORKS[name]().layout(301)
    with torch.device("meta"):
        module, x = SpectralModule(layout, 5), torch.empty(4, layout.points)
    scores = module(x)
    scores.sum().backward()
    assert scores.shape == (4, 5)
    assert all(weight.grad.is_meta for weight in module.parameters())

from functools import cache
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import InputError
from bandwise.networks.spatial import SPATIAL_NETWORKS, ArrayImage, ResNet2D, ResNet3D, Windows
from bandwise.networks.spatial.windows import WindowBatches
from bandwise.runtime import tiles
from bandwise.runtime.graph import Graph
from bandwise.runtime.model_file import open_session
from bandwise.training.export import TileGraph

torch = pytest.importorskip("torch")


def stripes(bands, seed=0, side=24):
    """Two classes with the same spectra: stripes one pixel wide, and three. Only a window tells them apart."""
    line, sample = np.indices((side, side))
    classes = (sample >= side // 2).astype(int)
    bright = np.where(classes, line // 3, line) % 2
    noise = np.random.default_rng(seed).normal(0, 0.02, (side, side, bands))
    return (0.4 + 0.3 * bright[..., None] * np.linspace(1, 0.5, bands) + noise).astype(np.float32), classes


def every_window(image, side):
    places = np.arange(image[..., 0].size)
    return Windows.around([ArrayImage(image)], places * 0, places, side)


def exported(network, bands):
    tile = TileGraph(Graph(), bands, network.window)
    tile.output("probabilities", network.add_to_graph(tile.graph, tile.spectra, tile.as_image)[1], 2)
    return tile.build().SerializeToString()


@cache
def saved(name, window, bands, protocol="default"):
    image, classes = stripes(bands)
    network = SPATIAL_NETWORKS[name](window=window, width=0.25, max_steps=4, batch_size=8, protocol=protocol)
    network.fit(every_window(image, window), classes.ravel())
    return network, open_session(exported(network, bands), name, threads=1)


def dense_map(session, window, image, side=4):
    with mock.patch.object(tiles, "TILE_SIDE", side):
        whole = slice(0, len(image))
        return tiles.map_lines(session, window, image.__getitem__, len(image), whole, ["probabilities"])[0]


def window_by_window(network, image):
    """In PyTorch, with each window cut out on its own."""
    inputs = network.input_map_.apply(image.reshape(-1, image.shape[2])).reshape(*image.shape[:2], -1)
    inputs[np.isnan(image).any(axis=2)] = 0
    inputs = inputs.clip(-network.largest_input_, network.largest_input_)
    padded = np.pad(inputs, [(network.window // 2,) * 2] * 2 + [(0, 0)], "reflect")
    cut = [padded[i : i + network.window, j : j + network.window] for i, j in np.ndindex(image.shape[:2])]
    with torch.inference_mode():
        scores = network.module_(torch.from_numpy(np.array(cut)))
    assert scores.shape[2:] == (1, 1)
    return scores.softmax(1).numpy().reshape(*image.shape[:2], -1)


@pytest.mark.parametrize("name", SPATIAL_NETWORKS)
@given(
    st.sampled_from([(5, 1), (7, 4), (7, 45), (9, 19, "paper"), (17, 6)]),
    st.tuples(st.integers(1, 11), st.integers(1, 11)),
    st.integers(2, 7),
    st.booleans(),
)
def test_the_dense_map_equals_window_by_window_prediction(name, kind, shape, tile_side, bad_pixel):
    network, session = saved(name, *kind)
    image = np.random.default_rng(0).uniform(0.3, 0.8, (*shape, kind[1])).astype(np.float32)
    if bad_pixel:
        image[shape[0] // 2, 0, -1] = np.nan
    expected = window_by_window(network, image)
    np.testing.assert_allclose(dense_map(session, kind[0], image, tile_side), expected, atol=2e-4)
    np.testing.assert_allclose(
        network.predict_proba(every_window(image, kind[0])), expected.reshape(-1, 2), atol=2e-4
    )


@pytest.mark.parametrize("name", ["resnet3d", "cnn3d"])
@pytest.mark.parametrize("activation", ["elu", "leaky-relu", "tanh"])
def test_the_saved_network_follows_kernels_widths_and_activation(name, activation):
    image, classes = stripes(23, side=10)
    network = SPATIAL_NETWORKS[name](
        kernel=5, first_kernel=3, widths=(6, 20), activation=activation, max_steps=3
    )
    network.fit(every_window(image, 7), classes.ravel())
    session = open_session(exported(network, 23), name, threads=1)
    np.testing.assert_allclose(dense_map(session, 7, image), window_by_window(network, image), atol=2e-4)


@pytest.mark.parametrize("name", SPATIAL_NETWORKS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -3e38, 1e9])
def test_a_bad_pixel_reaches_its_own_window_and_no_further(name, value):
    session, image = saved(name, 7, 4)[1], stripes(4)[0]
    before = dense_map(session, 7, image, 48)
    image[10, 12, 1] = value
    after = dense_map(session, 7, image, 48)
    assert np.isfinite(after).all()
    lines, samples = np.nonzero((after != before).any(axis=2))
    assert (lines.min(), lines.max(), samples.min(), samples.max()) == (7, 13, 9, 15)


def test_resnet3d_is_the_published_network_in_pytorchs_own_layers():
    from torch.nn import functional

    network = ResNet3D(protocol="paper", widths=(8, 12), max_steps=3)
    image, classes = stripes(21)
    module = network.fit(every_window(image, 7), classes.ravel()).module_
    layers = (layer for layer in module.modules() if hasattr(layer, "norm"))

    def convolve(x, kernel, stride=1):
        layer = next(layers)
        weight, norm = layer.weight.permute(0, 4, 1, 2, 3), layer.norm
        assert weight.shape[2:] == kernel
        x = functional.conv3d(x, weight, stride=(1, 1, stride), padding=(0, 0, kernel[2] // 2))
        return functional.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)

    windows = torch.randn(5, 7, 7, 21, generator=torch.Generator().manual_seed(0))
    x = functional.elu(convolve(windows[:, None], (1, 1, 7), 2))
    x = functional.max_pool3d(x, (1, 1, 3), (1, 1, 2), (0, 0, 1))
    for side in (1, 1, 3, 3):
        body = functional.elu(convolve(functional.elu(convolve(x, (1, 1, 1))), (side, side, 3)))
        body, x = convolve(body, (1, 1, 1)), x[:, :, 1:-1, 1:-1] if side == 3 else x
        x = functional.elu(body + convolve(x, (1, 1, 1)))
    assert x.shape == (5, 12, 3, 3, 6)
    expected = module.classifier(x.mean((2, 3)).flatten(1))
    torch.testing.assert_close(module(windows)[..., 0, 0], expected, atol=1e-4, rtol=1e-4)
    training = network.history_.training
    assert (training.optimiser, training.learning_rate, training.batch_size) == ("adam", 0.001, 16)


@pytest.mark.parametrize("name", SPATIAL_NETWORKS)
def test_each_network_learns_a_texture_that_no_single_pixel_shows(name):
    (image, classes), new = stripes(6), stripes(6, seed=1)[0]
    network = SPATIAL_NETWORKS[name](max_steps=120, width=0.5, batch_size=16, rotation=0, zoom=1)
    names = np.array(["fine", "coarse"])[classes.ravel()]
    network.fit(every_window(image, 7), names, watched=(every_window(new, 7), names))
    accuracy = (network.classes_[network.predict_proba(every_window(new, 7)).argmax(axis=1)] == names).mean()
    assert accuracy > 0.9
    assert network.history_.epochs[-1].validation_accuracy == pytest.approx(accuracy, abs=0.02)


@pytest.mark.parametrize("name", ["resnet3d", "cnn3d"])
@pytest.mark.parametrize("bands", [1, 2, 3, 5])
def test_mixed_precision_gives_the_same_gradients_for_few_bands(name, bands):
    from bandwise.networks.devices import repeatable
    from bandwise.networks.spatial.module import SpatialModule

    with repeatable(0):
        module = SpatialModule(SPATIAL_NETWORKS[name](activation="elu").layout(bands), 2).eval()
        windows, gradients = torch.randn(8, 7, 7, bands), []
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            loss = module(windows).float().square().sum()
        gradients.append(
            torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(module.parameters()))])
        )
    assert (gradients[1] - gradients[0]).norm() < 0.1 * gradients[0].norm()


@pytest.mark.parametrize("window", [5, 9])
def test_early_stopping_watches_no_pixel_that_trains(window):
    image, classes = stripes(4, side=60)
    with mock.patch("bandwise.networks.spatial.estimator.WindowBatches", wraps=WindowBatches) as batches:
        ResNet2D(window=window, width=0.1, max_steps=2, patience=1).fit(
            every_window(image, window), classes.ravel()
        )
    (training, _), (watched, _) = batches.call_args.args[:2]
    assert min(len(training), len(watched)) > 200
    assert not np.intersect1d(training.keys, watched.keys).size


def test_onnx_runtime_folds_every_sum_of_resnet3d_into_a_convolution(tmp_path):
    image, classes = stripes(12)
    network = ResNet3D(max_steps=1).fit(every_window(image, 7), classes.ravel())
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 4
    onnxruntime.InferenceSession(exported(network, 12), options)
    nodes = onnx.load(tmp_path / "run.onnx").graph.node
    if not any(node.domain == "com.microsoft.nchwc" for node in nodes):
        pytest.skip("This processor has no blocked layout.")
    assert sum(node.op_type == "Add" for node in nodes) <= 2  # the biases of the input map and the last layer


def test_a_seed_repeats_and_watching_changes_nothing():
    image, classes = stripes(4)
    windows, y = every_window(image, 7), classes.ravel()
    plain, watching, other = (
        ResNet2D(max_steps=30, width=0.2, random_state=seed)
        .fit(windows, y, watched=watched)
        .predict_proba(windows)
        for seed, watched in [(0, None), (0, (windows, 1 - y)), (1, None)]
    )
    np.testing.assert_array_equal(plain, watching)
    assert not np.array_equal(plain, other)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 6}, "must be odd"),
        ({"window": 3}, "greater than or equal to 5"),
        ({"kernel": 4}, "must be odd"),
        ({"widths": (100_000,)}, "channels, past the limit"),
        ({"window": 63, "batch_size": 4096}, "one batch, past the limit"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    image, classes = stripes(4)
    with pytest.raises(InputError, match=message):
        ResNet3D(**settings).fit(every_window(image, 63), classes.ravel())


@pytest.mark.parametrize(
    ("setting", "variance"), [(None, 2 / 432), ("xavier", 1 / 432), ("uniform", 1 / 3 / 432)]
)
def test_the_kernels_start_as_the_setting_says(setting, variance):
    from bandwise.networks.spatial.module import SpatialModule

    module = SpatialModule(ResNet3D(initialisation=setting).layout(40), 2)
    kernels = [weights for weights in module.parameters() if weights.shape == (16, 3, 3, 3, 16)]
    assert torch.stack(kernels).var().item() == pytest.approx(variance, rel=0.1)

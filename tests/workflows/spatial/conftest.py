import pytest

import bandwise
from bandwise.simulate import write_captures


def berries(folder, count, seed):
    return write_captures(folder, count, 96, 96, 24, ("sound",), mixed=True, decayed=0.5, noise=4, seed=seed)


@pytest.fixture(scope="session")
def fruit(tmp_path_factory):
    """Simulated fruit, half of them with a decayed patch."""
    return berries(tmp_path_factory.mktemp("fruit"), 3, seed=1)


@pytest.fixture(scope="session")
def new_fruit(tmp_path_factory):
    return berries(tmp_path_factory.mktemp("new-fruit"), 6, seed=2)


@pytest.fixture(scope="session")
def trained(fruit, tmp_path_factory):
    pytest.importorskip("torch")
    path = tmp_path_factory.mktemp("model") / "fruit.onnx"
    bandwise.train(fruit.sheet, path, model="resnet3d", settings={"max_steps": 200, "width": 0.5}, folds=0)
    return path

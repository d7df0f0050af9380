import numpy as np
import pytest
from scipy import ndimage

import bandwise
from bandwise.data import Axis, Cube, InputError
from bandwise.io.cubes import write_envi

LINE, COLUMN = np.mgrid[:60, :80]
AXIS = Axis(np.linspace(900, 1700, 16), "nm")
FOOD = 0.55 - 0.2 * np.exp(-(((AXIS.values - 1200) / 100) ** 2))


def disc(radius, line=30, column=40):
    return np.hypot(LINE - line, COLUMN - column) <= radius


def scene(behind, *layers, blur=0.0):
    values = np.full((60, 80, 16), behind, float)
    for place, spectrum in layers:
        values[place] = spectrum
    values = ndimage.gaussian_filter(values, (blur, blur, 0))
    return Cube(values + np.random.default_rng(0).normal(0, 0.003, values.shape), AXIS)


NUTS = disc(8, 15, 15) | disc(8, 20, 60) | disc(8, 35, 35)
TRAY = (abs(LINE - 30) < 27) & (abs(COLUMN - 40) < 37)
SCENES = {
    "grey dish": (1, 0.05, (disc(28), 0.25), (disc(20), FOOD)),
    "black dish on white": (1, 0.8, (disc(28), 0.05), (disc(18), FOOD)),
    "glass dish": (1, 0.05, (disc(28), 0.4), (disc(25), 0.06), (disc(15), FOOD)),
    "dish cut by the frame": (1, 0.05, (disc(35), 0.85), (disc(29), FOOD)),
    "dish in the corners": (1, 0.05, (disc(46), 0.85), (disc(40), FOOD)),
    "dark corners": (1, 0.05, (disc(45), FOOD)),
    "white corners": (1, 0.9, (disc(45), FOOD)),
    "filled": (1, FOOD),
    "filled, with glare": (1, FOOD, (disc(3), FOOD + 0.5)),
    "tray on a bench": (3, 0.04, (TRAY, 0.85), (NUTS, FOOD)),
    "white tile": (3, 0.05, (NUTS, FOOD), (LINE > 50, 1.0)),
}


@pytest.mark.parametrize("blur", [0, 0.8])
@pytest.mark.parametrize("name", SCENES)
def test_only_the_sample_is_measured(name, blur):
    count, *layers = SCENES[name]
    values = bandwise.extract(scene(*layers, blur=blur)).spectra.values
    assert values == pytest.approx(np.tile(FOOD, (count, 1)), abs=0.012)


def test_objects_cut_out_with_no_data_are_found():
    assert bandwise.extract(scene(np.nan, (NUTS, FOOD))).spectra.meta["area"].tolist() == [disc(8).sum()] * 3


@pytest.mark.parametrize(
    ("layers", "radius"),
    [
        ((0.05, (disc(25), FOOD), (disc(8), 0.6 * FOOD[::-1])), 25),  # a fruit is no dish for its bruise
        ((0.05, (disc(25), 0.4)), 25),  # a large stone
        ((FOOD, (disc(4), 0.9)), 4),  # a stone on a coloured belt is no glare
    ],
)
def test_what_is_no_holder_stays_whole(layers, radius):
    assert bandwise.extract(scene(*layers)).spectra.meta["area"].tolist() == [disc(radius).sum()]


def test_an_empty_belt_is_no_sample(tmp_path):
    with pytest.raises(InputError, match="no object stands out"):
        bandwise.extract(scene(0.9))
    for name, layers in {"a": [(NUTS, FOOD[::-1] / 3)], "empty": []}.items():
        write_envi(tmp_path / f"{name}.hdr", scene(FOOD, *layers))
    result = bandwise.extract(tmp_path)
    assert result.spectra.meta["capture"].tolist() == ["a"] * 3
    assert "empty.hdr: no object stands out" in result.failures[0]


def test_a_strip_without_signal_does_not_split_an_object(tmp_path):
    lamp = np.where(abs(COLUMN[:2, :, None] - 40) < 4, 0.0, np.ones(16))
    write_envi(tmp_path / "white.hdr", Cube(lamp, AXIS))
    cube = Cube(scene(0.05, (disc(15), FOOD)).values * lamp[0], AXIS)
    values = bandwise.extract(cube, white=tmp_path / "white.hdr").spectra.values
    assert values == pytest.approx(FOOD[None], abs=0.002)

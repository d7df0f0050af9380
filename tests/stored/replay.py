"""Open every stored model and compare its outputs with those recorded when it was made. Needs no extra.

All were trained on simulated data. Users have their like, so they are never made again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import bandwise

MODELS = sorted(Path(__file__).parent.glob("format-*/*.onnx"))


def replay(path):
    model = bandwise.load(path)
    with np.load(path.with_suffix(".npz")) as recorded:
        REPLAYS[path.parent.name](model, recorded, path)


def replay_format_1(model, recorded, path):
    if model.info.window > 1:
        cube = bandwise.Cube(recorded["values"], model.axis)
        (class_map,) = bandwise.predict(model, cube).maps.values()
        np.testing.assert_array_equal(class_map.labels, recorded["map"])
        return
    spectra = bandwise.Spectra(recorded["values"], bandwise.Axis(recorded["axis"], "nm"))
    verdicts = model.predict(spectra)
    assert list(verdicts["class"]) == list(recorded["verdicts"])
    np.testing.assert_allclose(verdicts.filter(like="p_"), recorded["probabilities"], atol=1e-4)


def replay_format_2(model, recorded, path):
    """The .npz holds spectra or a cube, and the .csv the verdict on each spectrum or object."""
    values, axis = recorded["values"], bandwise.Axis(recorded["axis"], "nm")
    kind = bandwise.Cube if values.ndim == 3 else bandwise.Spectra
    found = bandwise.predict(model, kind(values, axis))
    expected = pd.read_csv(path.with_suffix(".csv"), keep_default_na=False)
    pd.testing.assert_frame_equal(
        found.table[expected.columns], expected, check_dtype=False, rtol=2e-3, atol=1e-3
    )
    if "map" in recorded:
        (class_map,) = found.maps.values()
        np.testing.assert_array_equal(class_map.labels, recorded["map"])
    else:
        assert str(found.shifted) == recorded["shifted"]


REPLAYS = {"format-1": replay_format_1, "format-2": replay_format_2}

if __name__ == "__main__":
    assert {stored.parent.name for stored in MODELS} == set(REPLAYS)
    for stored in MODELS:
        replay(stored)

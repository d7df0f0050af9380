"""Open every stored model and compare its outputs with those recorded when it was made. Needs no extra."""

from pathlib import Path

import numpy as np

import bandwise

MODELS = sorted(Path(__file__).parent.glob("format-*/*.onnx"))


def replay(path):
    model = bandwise.load(path)
    with np.load(path.with_suffix(".npz")) as recorded:
        if model.info.window > 1:
            cube = bandwise.Cube(recorded["values"], model.axis)
            (class_map,) = bandwise.predict(model, cube).maps.values()
            np.testing.assert_array_equal(class_map.labels, recorded["map"])
            return
        spectra = bandwise.Spectra(recorded["values"], bandwise.Axis(recorded["axis"], "nm"))
        verdicts = model.predict(spectra)
        assert list(verdicts["class"]) == list(recorded["verdicts"])
        np.testing.assert_allclose(verdicts.filter(like="p_"), recorded["probabilities"], atol=1e-4)


if __name__ == "__main__":
    assert MODELS
    for stored in MODELS:
        replay(stored)

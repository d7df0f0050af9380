"""A recording, a stream in any blocks and `predict` find the same objects and give the same verdicts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bandwise
from bandwise.io.cubes import write_envi
from bandwise.simulate import CROWDED, tray, write_captures

BANDS, SAMPLES = 12, 128
BELTS = {"dark": {}, "bright": {"level": 0.8}}
DEFECTS = {"decayed": 0.15, "blemished": 0.15, "slivers": 0.15, "debris": 0.1, "foreign": 0.05, "glare": 0.1}
FIELDS = ["area", "class", "rejected", "reason"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("one-judge")


@pytest.fixture(scope="module")
def trained(folder):
    @cache
    def train(level, belt):
        kind = {"mixed": True, "decayed": 0.4} if level == "pixel" else {}
        trays = write_captures(
            folder / level / belt, 6, 96, SAMPLES, BANDS, rough=True, texture=0.15, **kind, **BELTS[belt]
        )
        label = "label" if level == "object" else None
        return bandwise.train(trays.sheet, label=label, model="lda", preprocess="snv", folds=0).model

    return train


def in_order(objects):
    table = pd.DataFrame(objects)
    if "centre" in table:
        table[["line", "column"]] = np.stack(table["centre"])
    if "shares" in table:
        table = table.join(pd.DataFrame(list(table.pop("shares"))).add_prefix("share_"))
    return table.fillna({"reason": ""}).sort_values(["area", "line", "column"], ignore_index=True)


@pytest.mark.parametrize("belt", BELTS)
@pytest.mark.parametrize("level", ["pixel", "object"])
@settings(max_examples=6, derandomize=True, deadline=None)
@given(
    seed=st.integers(10, 10_000),
    touching=st.sampled_from([0, 0.4, 0.9]),
    drift=st.sampled_from([0, -0.15]),
    lines=st.integers(70, 160),
    blocks=st.lists(st.integers(1, 50), min_size=1, max_size=5),
)
def test_three_ways_agree(trained, folder, level, belt, seed, touching, drift, lines, blocks):
    scene = {**CROWDED, **DEFECTS, **BELTS[belt], "touching": touching, "drift": drift, "drift_lines": 160}
    capture, model = tray(160, SAMPLES, BANDS, seed=seed, **scene), trained(level, belt)
    cube = bandwise.Cube(capture.cube.values[:lines], capture.cube.axis, saturation=capture.cube.saturation)
    options = {
        "accept": ["almond", "hazelnut"],
        **({"reject": {"decayed": 0.05}} if level == "pixel" else {}),
    }
    for name in ("white", "dark"):
        options[name] = folder / f"{name}.hdr"
        write_envi(options[name], getattr(capture, name))

    recording = in_order(bandwise.sort(model, cube, **options).objects)
    sorter, ends = bandwise.Sorter(model, like=cube, **options), np.cumsum(np.resize(blocks, lines))
    pushed = [one for block in np.split(cube.values, ends[ends < lines]) for one in sorter.push(block)]
    stream = in_order(pushed + sorter.flush())
    predicted = in_order(bandwise.predict(model, cube, **options).table)

    assert len(recording) >= 2
    pd.testing.assert_frame_equal(
        stream.drop(columns="timestamp"), recording.drop(columns="timestamp"), atol=1e-3
    )
    assert predicted[FIELDS].to_dict("records") == recording[FIELDS].to_dict("records")
    assert np.allclose(predicted[["line", "column"]], recording[["line", "column"]], atol=0.1)
    assert np.allclose(
        predicted["confidence"], recording["confidence"].astype(float), atol=0.01, equal_nan=True
    )

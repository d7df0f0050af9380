import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from scipy import ndimage

import bandwise
from bandwise import Cube, InputError, Sorter
from bandwise.imaging.objects import find_objects
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import write_envi
from bandwise.runtime.graph import Graph
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.runtime.sorting import tracking
from bandwise.simulate import Belt, spectra_table, tray


@pytest.fixture(scope="module")
def belt():
    return tray(192, 128, 12, decayed=0.3, foreign=0.15, glare=0.3, seed=21)


def with_info(model, graph=None, **fields):
    return Model(seal(graph or onnx.load_from_string(model.content), model.info.model_copy(update=fields)))


def by_place(objects):
    return sorted(objects, key=lambda one: (one["centre"][0] // 32, one["centre"][1]))


def predicted(model, belt, folder):
    for name in ("cube", "white", "dark"):
        write_envi(folder / f"{name}.hdr", getattr(belt, name))
    table = bandwise.predict(
        model, folder / "cube.hdr", white=folder / "white.hdr", dark=folder / "dark.hdr"
    ).table
    return table.assign(row=table["line"] // 32).sort_values(["row", "column"])


def test_verdicts_match_the_simulators_truth(pixel_model, belt, sort_in_chunks):
    sorter = Sorter(pixel_model, belt.white, belt.dark, reject={"decayed": 0.05})
    found = by_place(sort_in_chunks(sorter, belt.cube.values, 50))
    truth = [
        "unknown" if one.label == "foreign" else "decayed" if one.decayed_share else one.label
        for one in belt.objects
    ]
    assert sorter.fused and {"unknown", "decayed", "almond"} < set(truth)
    assert [one["class"] for one in found] == truth
    assert [one["area"] for one in found] == [one.area for one in belt.objects]
    assert all(one["rejected"] for one in found if one["class"] == "decayed")
    summary = sorter.summary()
    assert (summary["lines"], summary["objects"], summary["unknown_objects"]) == (
        192,
        len(truth),
        truth.count("unknown"),
    )
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"] <= summary["latency_ms"]["max"]


@pytest.mark.parametrize(("level", "prefix"), [("pixel", "share"), ("object", "p")])
def test_objects_get_predicts_verdicts(pixel_model, belt, sort_in_chunks, tmp_path, level, prefix):
    model = with_info(pixel_model, level=level)
    found = by_place(sort_in_chunks(Sorter(model, belt.white, belt.dark), belt.cube.values, 7))
    table = predicted(model, belt, tmp_path)
    assert [one["class"] for one in found] == list(table["class"])
    assert [one["area"] for one in found] == list(table["area"])
    shares = np.array([list(one["shares"].values()) for one in found if not one["is_unknown"]])
    table = table[~table["is_unknown"]]
    assert shares == pytest.approx(table[[f"{prefix}_{name}" for name in model.classes]].to_numpy(), abs=1e-4)


def test_chunk_size_and_layout_change_nothing(pixel_model, belt, sort_in_chunks, monkeypatch):
    def run(frames, chunk):
        return sort_in_chunks(Sorter(pixel_model, belt.white, belt.dark), frames, chunk)

    expected = run(belt.cube.values, 192)
    assert all(run(belt.cube.values, chunk) == expected for chunk in (1, 2, 3, 33))
    assert run(np.ascontiguousarray(belt.cube.values).astype(">u2"), 40) == expected
    monkeypatch.setattr(tracking, "BLOCK_LINES", 5)
    assert run(belt.cube.values, 192) == expected


def test_unsaturated_glare_and_a_mixed_rim_stay_out_of_the_mean(table_model, drawn, sort_in_chunks):
    _, frames = drawn(np.pad(np.ones((12, 14)), 2))
    clean = frames.copy()
    frames[6:9, 7:10] += 1200
    frames[2, 2:16, ::2] //= 2
    model, white = table_model(level="object"), np.full(frames.shape[1:], 1000.0)
    found = [sort_in_chunks(Sorter(model, white, background=0.15), values, 4) for values in (frames, clean)]
    assert found[0] == found[1] and found[0][0]["class"] == "class 1"


@pytest.mark.parametrize("recipe", [None, "msc"])
def test_a_rim_votes_unless_belt_mixes_into_it(table_model, sort_in_chunks, recipe):
    first, second, _ = spectra_table(3, 12, 3, noise=0).values
    belt, frames = np.linspace(0.02, 0.1, 12), np.empty((14, 30, 12))
    frames[:] = belt
    frames[2:12, 2:12] = 0.4 * second + 0.6 * belt
    frames[3:11, 3:11] = frames[2:12, 16:26] = first
    frames[2, 16:26] = second
    sorter = Sorter(table_model(recipe), samples=30, background=0.15)
    found = sort_in_chunks(sorter, frames.astype(np.float32), 5)
    assert [one["shares"]["class 1"] for one in found] == [1, 0.9]


@pytest.mark.parametrize("round_", [False, True])
def test_a_blurred_rim_stays_out_of_the_mean_and_the_vote(table_model, sort_in_chunks, monkeypatch, round_):
    first, second, _ = spectra_table(3, 12, 3, noise=0).values
    line, column = np.abs(np.mgrid[-35:35, -35:35])
    shape = (np.hypot(line, column) if round_ else np.maximum(line, column)) <= 26
    share = ndimage.gaussian_filter(shape.astype(np.float32), 2)[..., None]
    belt = 0.1 + 1.5 * (second - first - np.mean(second - first))
    model, means = table_model(None), []
    sorter = Sorter(model, samples=70, background=0.15, reject={"class 2": 0.05})
    monkeypatch.setattr(model, "run", lambda values, run=model.run: means.append(values) or run(values))
    frames = (share * first + (1 - share) * belt).astype(np.float32)
    (found,) = sort_in_chunks(sorter, frames, 9)
    assert found["class"] == "class 1"
    core = find_objects(Scene.of(Cube(frames, model.axis)).survey(), 0.15).cores() > 0  # as in training
    assert np.linalg.norm(means[0] - frames[core].mean(axis=0)) < 0.01 * np.linalg.norm(belt - first)


@pytest.mark.parametrize("bright", [False, True])
def test_the_belt_is_found_in_the_first_line(pixel_model, sort_in_chunks, bright):
    belt, model = (
        tray(64, 128, 12, bright=bright, seed=3),
        with_info(pixel_model, background=None, appearance=None),
    )
    runs = [
        sort_in_chunks(Sorter(model, belt.white, belt.dark), belt.cube.values, chunk) for chunk in (1, 64)
    ]
    assert runs[0] == runs[1]
    found = [(one["class"], one["area"]) for one in by_place(runs[0])]
    assert found == [(one.label, one.area) for one in belt.objects]


def test_a_wholly_saturated_object_is_unknown(drawn, sort_in_chunks):
    sorter, frames = drawn(np.pad(np.ones((4, 4)), 1))
    frames[frames > 20] = 1023
    (found,) = sort_in_chunks(sorter, frames, 6)
    assert (found["class"], found["best_class"], found["confidence"], found["area"]) == (
        "unknown",
        None,
        None,
        16,
    )


def test_a_bright_belt(pixel_model, sort_in_chunks):
    belt = tray(64, 128, 12, bright=True, seed=3)
    sorter = Sorter(pixel_model, belt.white, belt.dark, belt="bright", background=0.75)
    found = by_place(sort_in_chunks(sorter, belt.cube.values, 9))
    assert [(one["class"], one["area"]) for one in found] == [(one.label, one.area) for one in belt.objects]


def test_references_are_replaced_in_the_middle_of_an_object(pixel_model, belt, sort_in_chunks):
    expected = sort_in_chunks(Sorter(pixel_model, belt.white, belt.dark), belt.cube.values, 192)
    lamp, dark = np.linspace(0.9, 0.5, 12), belt.dark.values.mean(axis=0)
    aged, white = ((cube.values - dark) * lamp + dark for cube in (belt.cube, belt.white))
    aged = np.where(belt.cube.values == 4095, 4095, aged.round()).astype(np.uint16)

    def classes(new_white):
        sorter = Sorter(pixel_model, belt.white, belt.dark)
        found = sorter.push(belt.cube.values[:48])
        with pytest.raises(InputError, match="wide"):
            sorter.set_references(white=white[:, :50])
        sorter.set_references(white=new_white)
        return [one["class"] for one in found + sorter.push(aged[48:])]

    assert classes(white) == [one["class"] for one in expected] != classes(None)


def test_a_spatial_network_runs_on_a_rolling_window(pixel_model, belt, sort_in_chunks, tmp_path):
    form, graph = pixel_model.linear_form(), Graph()
    tile = graph.input("tile", ["n", "lines", "samples", 12])
    pooled = graph.op("AveragePool", graph.op("Transpose", tile, perm=[0, 3, 1, 2]), kernel_shape=[5, 5])
    x = graph.op("Transpose", pooled, perm=[0, 2, 3, 1])
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, [-1]))
    spread = graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", centred, centred), [-1]))
    scores = graph.affine(
        graph.op("Div", centred, spread), form.weights, centre=form.centre, offset=form.bias
    )
    graph.output("probabilities", graph.op("Softmax", scores, axis=-1), ["n", "a", "b", 4])
    graph.output(
        "novelty", graph.op("ReduceSum", graph.op("Div", spread, 0.12), [-1], keepdims=0), ["n", "a", "b"]
    )
    model = with_info(pixel_model, graph.build(), window=5, linear_steps=None)
    belt = tray(96, 128, 12, decayed=0.5, foreign=0.2, seed=5)
    runs = [
        sort_in_chunks(Sorter(model, belt.white, belt.dark), belt.cube.values, chunk) for chunk in (1, 7, 96)
    ]
    assert runs[0] == runs[1] == runs[2]
    table, found = predicted(model, belt, tmp_path), by_place(runs[0])
    assert [one["class"] for one in found] == list(table["class"])
    assert {"unknown"} < set(table["class"])
    assert [one["shares"]["decayed"] for one in found] == pytest.approx(
        list(table["share_decayed"]), abs=0.01
    )

    sorter = Sorter(model, belt.white, belt.dark)
    found = (
        sorter.push(belt.cube.values[:16])
        + sorter.skip(1)
        + sorter.push(belt.cube.values[17:])
        + sorter.flush()
    )
    assert [one["lost_lines"] for one in by_place(found)] == [one.first_line <= 16 for one in belt.objects]


def test_nothing_is_compiled_once_the_sorter_is_made(pixel_model, tmp_path):
    pixel_model.save(tmp_path / "m.onnx")
    script = f"""
import numpy, bandwise, bandwise.simulate
from bandwise.runtime.sorting import detector, pixel_kernel
from bandwise.imaging import outlines
from bandwise.runtime import tally
belt = bandwise.simulate.tray(64, 128, 12, glare=1)
sorter = bandwise.Sorter({str(tmp_path / "m.onnx")!r}, belt.white, belt.dark)
def compiled():
    modules = detector, pixel_kernel, outlines, tally
    kernels = (value for module in modules for value in vars(module).values())
    return sum(len(getattr(kernel, "signatures", ())) for kernel in kernels)
before = compiled()
sorter.push(belt.cube.values[0]), sorter.push(numpy.ascontiguousarray(belt.cube.values)), sorter.push(belt.cube.values)
sorter.skip(9), sorter.set_references(belt.white), sorter.push(belt.cube.values[::2]), sorter.flush()
assert compiled() == before > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_what_cannot_be_sorted_is_refused(pixel_model, table_model, belt):
    references = belt.white, belt.dark
    sorter, frames = Sorter(pixel_model, *references), belt.cube.values
    refusals = {
        "raw counts": lambda: Sorter(pixel_model, like=belt.cube),
        "holds raw counts": lambda: Sorter(pixel_model, samples=128).push(frames.astype(np.float32)),
        "width of a line": lambda: Sorter(pixel_model),
        "first line does not show": lambda: Sorter(table_model(), *references).push(
            np.repeat(frames[16:17, 16:17], 128, 1)
        ),
        "Did you mean 'decayed'": lambda: Sorter(pixel_model, *references, reject={"decay": 0.05}),
        "5%": lambda: Sorter(pixel_model, *references, reject={"decayed": 5}),
        "whole objects": lambda: Sorter(
            with_info(pixel_model, level="object"), *references, reject={"decayed": 0.1}
        ),
        "model needs": lambda: Sorter(pixel_model, Belt(64, [970, 1200]).white),
        "128 samples × 12 bands. Pass frame.T": lambda: sorter.push(frames[0].T),
        "each of the 3 lines": lambda: sorter.push(frames[:3], encoder=5),
        "A reference has the shape": lambda: sorter.set_references(np.ones((128, 5))),
        "swapped": lambda: sorter.set_references(belt.dark, replace(belt.white)),
    }
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()
    assert sorter.summary()["lines"] == 0

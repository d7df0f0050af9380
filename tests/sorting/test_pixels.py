"""The fused pass and the ONNX Runtime path, held to what `predict` says of the same pixels."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwise import Axis, Cube, Spectra
from bandwise.imaging.belt import Belt
from bandwise.imaging.calibration import GOOD, MISSING
from bandwise.imaging.outlines import NOVEL, PRESENT, SPOILT
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.metadata import Decision
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.runtime.sorting.detector import band_rows
from bandwise.runtime.sorting.reading import BeltChoice, Optics, Reader
from bandwise.runtime.tally import Pixels
from bandwise.simulate import nir_axis, spectra_table, tray

FUSED = [
    None,
    "snv",
    "snv,d1",
    "minmax",
    "pareto",
    "power",
    "absorbance",
    "absorbance,snv,d2",
    "power,minmax",
]


def capture(axis, samples, dtype, seed, stated):
    """Blends of the classes, so that many pixels lie near a boundary, with every fault of a detector."""
    rng, shape = np.random.default_rng(seed), (9, samples, len(axis))
    pure = spectra_table(30, axis, 6, noise=0).values
    blend = rng.random((*shape[:2], 1))
    reflectance = blend * rng.choice(pure, shape[:2]) + (1 - blend) * rng.choice(pure, shape[:2])
    reflectance[rng.random(shape[:2]) < 0.3] = 0.03
    dark, span = rng.normal(100, 5, shape[1:]), rng.normal(3000, 100, shape[1:])
    span[rng.integers(samples, size=2), rng.integers(len(axis), size=2)] = 0
    raw = (dark + span * reflectance).astype(dtype)
    raw[rng.random(shape) < 0.005] = 4095
    no_data = -99 if dtype == "i2" else None
    if dtype != "u2":
        raw[rng.random(shape) < 0.005] = no_data or np.nan
    cube = Cube(raw, axis, no_data=no_data, saturation=4095 if stated else None)
    return cube, Cube((dark + span)[None], axis), Cube(dark[None], axis)


def check_pixels(model, cubes, fused, bright=False):
    scene, belt = scene_for(model, *cubes), Belt(0.2, bright)
    optics, (lines, samples) = Optics.of(model, scene), scene.shape
    assert (optics.linear is not None) == fused
    reader, pixels = Reader(model, optics, BeltChoice(0.2, bright)), Pixels.room(lines, max(samples, 16), 1)
    reader.do_without_belt()
    reader.read(band_rows(scene.cube.values), pixels, 0)
    survey, state = scene.survey(), pixels.state[:, :samples]
    present, known = belt.holds_object(survey.brightness), survey.status != MISSING
    assert np.array_equal(state[known] & PRESENT > 0, present[known])
    assert np.array_equal(state & SPOILT > 0, survey.status != GOOD)
    everything = scene.read(slice(0, lines))
    assert pixels.brightness[:, :samples][survey.good] == pytest.approx(
        everything[survey.good].mean(axis=1), abs=1e-5
    )

    measured = present & survey.good
    spectra = everything[measured]
    table = model.predict(Spectra(spectra, model.axis))
    probabilities = np.sort(table.filter(regex="^p_").to_numpy(), axis=1)
    clear = probabilities[:, -1] - probabilities[:, -2] > 1e-3
    if decision := model.info.decision:
        clear &= np.abs(table[f"p_{decision.positive}"] / decision.threshold - 1) > 1e-3
    found = np.array(model.classes)[pixels.layers[:, 0, :samples][measured].astype(int)]
    assert np.array_equal(found[clear], table["best_class"][clear])
    if model.info.level == "pixel":
        novelty = model.run(spectra)[1]
        clear = abs(novelty - 1) > 0.01
        assert np.array_equal(state[measured][clear] & NOVEL > 0, novelty[clear] > 1)
    return optics, measured, spectra, found


@pytest.mark.parametrize("recipe", FUSED)
@settings(max_examples=8)
@given(
    samples=st.sampled_from([11, 16, 37, 64]),
    dtype=st.sampled_from(["u2", "f4", "i2"]),
    threshold=st.sampled_from([None, 0.02, 0.9]),
    seed=st.integers(0, 99),
    stated=st.booleans(),
)
def test_the_fused_pass_agrees_with_predict(table_model, recipe, samples, dtype, threshold, seed, stated):
    decision = threshold and Decision(positive="class 2", threshold=threshold, sensitivity=0.9)
    model = table_model(recipe, decision=decision)
    check_pixels(model, capture(model.axis, samples, dtype, seed, stated), fused=True)


@pytest.mark.parametrize(("recipe", "name"), [("msc", "lda"), ("snv,minmax", "lda"), ("snv", "forest")])
@settings(max_examples=5)
@given(samples=st.sampled_from([11, 37]), dtype=st.sampled_from(["u2", "f4"]), seed=st.integers(0, 99))
def test_other_models_agree_with_predict(table_model, recipe, name, samples, dtype, seed):
    model = table_model(recipe, name)
    check_pixels(model, capture(model.axis, samples, dtype, seed, True), fused=False)


def test_more_classes_than_one_pass_holds(table_model):
    model = table_model(classes=6)
    *_, found = check_pixels(model, capture(model.axis, 64, "u2", 0, True), fused=True)
    assert len(set(found)) == 6


def test_a_few_band_model_picks_its_bands_from_full_frames(table_model):
    axis = nir_axis(12)
    model = table_model(wavelengths=tuple(axis.values[[1, 4, 7, 9]]))
    check_pixels(model, capture(axis, 37, "u2", 1, False), fused=True)
    check_pixels(model, capture(axis[[1, 4, 7, 9]], 37, "u2", 1, False), fused=True, bright=True)


def test_frames_on_a_finer_axis_are_interpolated(table_model):
    check_pixels(
        table_model(), capture(Axis(np.linspace(890, 1710, 31), "nm"), 37, "u2", 2, True), fused=False
    )


@given(st.sampled_from([11, 37, 64]), st.sampled_from(["u2", "f4", "i2"]), st.integers(0, 99))
def test_spans_sum_the_calibrated_and_repaired_spectra(table_model, samples, dtype, seed):
    model = table_model()
    optics, measured, spectra, _ = check_pixels(
        model, capture(model.axis, samples, dtype, seed, True), fused=True
    )
    rows, edges = np.nonzero(np.diff(measured, axis=1, prepend=False, append=False))
    spans = np.column_stack([np.zeros_like(rows[::2]), rows[::2], edges[::2], edges[1::2]])
    sums, raw = np.zeros((1, len(model.axis)), np.float32), band_rows(optics.scene.cube.values)
    optics.add_spectra(raw, (0, len(raw), 0), np.tile(np.float32([0.5, 1]), (len(raw), 1)), spans, sums)
    assert sums[0] == pytest.approx(2 * spectra.sum(axis=0), rel=1e-5)


def test_a_pixel_model_without_a_memory_checks_each_pixels_novelty(pixel_model):
    info = pixel_model.info.model_copy(update={"appearance": None})
    model, made = (
        Model(seal(onnx.load_from_string(pixel_model.content), info)),
        tray(32, 128, 12, foreign=0.5),
    )
    _, _, spectra, _ = check_pixels(model, (made.cube, made.white, made.dark), fused=True)
    assert 0.1 < np.mean(model.run(spectra)[1] > 1) < 0.9

"""The fused pass and the ONNX Runtime path, held to what `predict` says of the same pixels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwise import Axis, Cube, Spectra
from bandwise.imaging.belt import Belt
from bandwise.imaging.calibration import GOOD, MISSING
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.metadata import Decision
from bandwise.runtime.sorting.pixel_kernel import BELT, MEASURED, SPOILT, STRANGE
from bandwise.runtime.sorting.scoring import Scorer
from bandwise.runtime.sorting.tracking import Line, find_runs
from bandwise.simulate import nir_axis, spectra_table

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
    scorer, (lines, samples) = Scorer.of(model, scene, belt), scene.shape
    assert (scorer.linear is not None) == fused
    pixels, survey = scorer.pixels(scene.cube.values), scene.survey()
    state = np.where(
        belt.holds_object(survey.brightness), np.where(survey.status == GOOD, MEASURED, SPOILT), BELT
    )
    known, found_state = survey.status != MISSING, pixels.state[:, :samples].clip(max=MEASURED)
    assert np.array_equal(found_state[known], state[known]) and (found_state[~known] < MEASURED).all()
    assert pixels.brightness[:, :samples] == pytest.approx(survey.brightness, abs=1e-5, nan_ok=True)

    spectra = scene.read(slice(0, lines))[state == MEASURED]
    table = model.predict(Spectra(spectra, model.axis))
    probabilities = np.sort(table.filter(regex="^p_").to_numpy(), axis=1)
    clear = probabilities[:, -1] - probabilities[:, -2] > 1e-3
    if decision := model.info.decision:
        clear &= np.abs(table[f"p_{decision.positive}"] / decision.threshold - 1) > 1e-3
    found = np.array(model.classes)[pixels.best[:, :samples][state == MEASURED]]
    assert np.array_equal(found[clear], table["best_class"][clear])
    if not fused:
        assert np.array_equal(pixels.state[:, :samples][state == MEASURED] == STRANGE, table["is_unknown"])
    return scorer, pixels, spectra, found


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
def test_runs_sum_the_calibrated_and_repaired_spectra(table_model, samples, dtype, seed):
    model = table_model()
    scorer, pixels, spectra, _ = check_pixels(
        model, capture(model.axis, samples, dtype, seed, True), fused=True
    )
    pixels.brightness[:] = 0.5  # no glare
    belt = Line(np.zeros_like(pixels.state[0]), pixels.brightness[0])
    rows = [find_runs(pixels, scorer.detector, 3, slice(row, row + 1), belt, belt) for row in range(9)]
    sums = np.concatenate([runs.sums for runs in rows]).sum(axis=0)
    assert sums[-1] == sum(runs.votes.sum() for runs in rows) == len(spectra)
    assert sums[:-1] == pytest.approx(spectra.sum(axis=0), rel=1e-5)

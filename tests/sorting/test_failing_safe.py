"""Drawn nuts on several belts, with each kind of fault that must not pass."""

from functools import cache

import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from scipy.interpolate import make_interp_spline

import bandwise
from bandwise import Axis, Cube, InputError, Sorter, Spectra
from bandwise.data import collect_notes
from bandwise.io.cubes import write_envi
from bandwise.line import Line, Valves
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal

AXIS = Axis(np.linspace(900, 1700, 20), "nm")
LINE, COLUMN = np.mgrid[:48, :160]
WHITE, DARK = (Cube(np.full((2, 160, 20), level, np.uint16), AXIS, saturation=4095) for level in (3900, 100))
BELTS = {
    "dark": 0.04,
    "grey": 0.3,
    "bright": 0.85,
    "woven": 0.1 + 0.03 * np.sin(COLUMN / 2) * np.sin(LINE / 3),
}


def dip(centre, depth, width=60):
    return depth * np.exp(-(((AXIS.values - centre) / width) ** 2))


NUT, SHELL = 0.6 - dip(1200, 0.15) - dip(1450, 0.2), 0.5 - dip(1200, 0.04) - dip(1500, 0.2, 100)
ROT, PLASTIC = 0.13 - dip(1440, 0.08) - dip(900, 0.04, 200), 0.6 - dip(1140, 0.3) - dip(1680, 0.3)


def disc(column, radius=11, line=22):
    return np.hypot(LINE - line, COLUMN - column) < radius


GOOD = [(disc(110), NUT), (disc(140), NUT)]
MIXED = [(disc(50), SHELL), *GOOD]


def frames(parts, belt="dark", light=1, spread=0.03, seed=0):
    rng, values = np.random.default_rng(seed), np.empty((48, 160, 20))
    values[:] = np.broadcast_to(BELTS[belt], LINE.shape)[..., None]
    for where, spectrum in parts:
        values[where] = spectrum * rng.uniform(1 - spread, 1 + spread) + dip(1450, rng.normal(0, spread / 20))
    values = ndimage.gaussian_filter(values, (0.5, 0.5, 0)) * light + rng.normal(0, 0.002, values.shape)
    return (100 + 3800 * values).clip(0, 4095).astype(np.uint16)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def train(belt="dark", painted=False, wavelengths=None):
        folder, rows = tmp_path_factory.mktemp("nuts"), []
        write_envi(folder / "white_reference.hdr", WHITE)
        write_envi(folder / "dark_reference.hdr", DARK)
        for index in range(6):
            kind, mask = index % 2, np.zeros(LINE.shape, np.uint8)
            parts = [(disc(18 + 30 * at, 9.5 + (at + index) % 3), (NUT, SHELL)[kind]) for at in range(5)]
            mask[np.any([where for where, _ in parts], axis=0)], mask[:4] = 1 + kind, 4
            if painted and not kind:
                parts.append((disc(48, 6), ROT))
                mask[disc(48, 6)] = 3
            write_envi(folder / f"t{index}.hdr", Cube(frames(parts, belt, spread=0.1, seed=index), AXIS))
            Image.fromarray(mask).save(folder / f"t{index}.png")
            truth = {"mask": f"t{index}.png"} if painted else {"label": ("nut", "shell")[kind]}
            rows.append({"file": f"t{index}.hdr", **truth})
        pd.DataFrame(rows).to_csv(folder / "sheet.csv", index=False)
        names = {"merge": ["1=nut", "2=shell", "3=rot", "4=belt"]} if painted else {"label": "label"}
        options = {"model": "lda", "preprocess": "none", "folds": 0, "wavelengths": wavelengths, **names}
        return bandwise.train(folder / "sheet.csv", **options).model

    return train


def forgetful(model):
    return Model(
        seal(onnx.load_from_string(model.content), model.info.model_copy(update={"appearance": None}))
    )


def judged(model, values, **options):
    """The objects from left to right. A stream and `predict` must agree on them."""
    sorter = Sorter(model, WHITE, DARK, accept="nut", **options)
    found = [
        one for at in range(0, len(values), 7) for one in sorter.push(values[at : at + 7])
    ] + sorter.flush()
    calibrated = Cube(
        ((values - 100.0) / 3800).astype(np.float32), AXIS, signal="reflectance", saturation=1.05
    )
    table = bandwise.predict(model, calibrated, accept="nut", **options).table
    fields = ["area", "class", "rejected", "reason", "length"]
    assert sorted(table[fields].to_numpy().tolist()) == sorted(
        [one[name] for name in fields] for one in found
    )
    return sorted(found, key=lambda one: one["centre"][1])


def reasons(model, parts, belt="dark", **options):
    return [one["reason"] for one in judged(model, frames(parts, belt), **options)]


@pytest.mark.parametrize("belt", BELTS)
def test_things_darker_and_brighter_than_any_belt_are_seen(trained, belt):
    parts = [(disc(20), 0.13 * PLASTIC), (disc(50), 1.4 * PLASTIC), *GOOD]
    assert reasons(trained(belt), parts, belt) == ["unlike the training data"] * 2 + ["", ""]


@pytest.mark.parametrize("remembers", [True, False])
def test_another_belt_is_learned_from_the_first_line(trained, remembers):
    model = trained() if remembers else forgetful(trained())
    assert reasons(model, [(disc(20), 0.2 * PLASTIC), *GOOD], "bright") == [
        "unlike the training data",
        "",
        "",
    ]


@pytest.mark.parametrize("painted", [False, True])
def test_a_patch_of_plastic_rejects_its_nut_and_is_located(trained, painted):
    model, values = trained(painted=painted), frames([*GOOD, (disc(113, 2.9, 20), PLASTIC)])
    bad, good = judged(model, values)
    (defect,) = bad["defects"]
    assert bad["is_unknown"] and bad["rejected"] and not good["rejected"]
    assert defect["centre"] == pytest.approx([20, 113], abs=0.5) and 20 <= defect["area"] <= 45
    if painted:
        assert not judged(model, values, reject="unknown=60px")[0]["rejected"]
        assert judged(model, values, reject=["unknown=60px", "unknown=4%"])[0]["rejected"]


@pytest.mark.parametrize("options", [{}, {"background": 0.2}])
def test_dark_rot_is_part_of_its_nut(trained, options):
    model, values = trained(painted=True), frames([*GOOD, (disc(110, 6), ROT)])
    assert model.classes == ["nut", "rot", "shell"]
    bad, good = judged(model, values, reject="rot=5%", grade="rot", **options)
    assert (bad["class"], bad["reason"], good["grade"], bad["area"]) == (
        "rot",
        "rot=5%",
        "sound",
        good["area"],
    )
    assert bad["shares"]["rot"] == pytest.approx(disc(110, 6).sum() / disc(110).sum(), abs=0.08)
    rejected = [judged(model, values, reject={"rot": area})[0]["rejected"] for area in ("60px", "200px")]
    assert rejected == [True, False]


def test_plastic_that_was_left_unpainted_in_training_is_not_learned_as_good(tmp_path):
    good = [(disc(20 + 40 * at, 17), (NUT, SHELL)[at % 2]) for at in range(4)]
    spoilt, mask = [*good, (disc(20, 6, 28), PLASTIC)], np.zeros(LINE.shape, np.uint8)
    for at in range(4):
        mask[disc(20 + 40 * at, 5, 14)] = 1 + at % 2
    write_envi(tmp_path / "tray.hdr", Cube(((frames(spoilt) - 100.0) / 3800).astype(np.float32), AXIS))
    Image.fromarray(mask).save(tmp_path / "mask.png")
    options = {"mask": tmp_path / "mask.png", "merge": ["1=nut", "2=shell"], "model": "lda", "folds": 0}
    result = bandwise.train(tmp_path / "tray.hdr", **options)
    assert any("1 unpainted patch unlike" in text for text in result.notes)
    assert [one["is_unknown"] for one in judged(result.model, frames(spoilt))] == [True, False, False, False]


@pytest.mark.parametrize("axis", [AXIS, Axis(np.linspace(900, 1700, 14), "nm")], ids=["same", "coarser"])
def test_a_transferred_model_still_finds_a_small_patch(trained, axis):
    def on_second_camera(values):
        resampled = make_interp_spline(AXIS.values, values, k=1, axis=-1)(axis.values)
        return (resampled * np.linspace(0.8, 1.25, len(axis)) + 0.02).astype(np.float32)

    rng = np.random.default_rng(0)
    old = np.array([(NUT, SHELL)[row % 2] * rng.uniform(0.9, 1.1) for row in range(16)])
    old += rng.normal(0, 2e-4, old.shape)
    moved = bandwise.transfer(trained(), old=Spectra(old, AXIS), new=Spectra(on_second_camera(old), axis))
    values = on_second_camera((frames([*MIXED, (disc(110, 3), PLASTIC)]) - 100.0) / 3800)
    table = bandwise.predict(moved.model, Cube(values, axis), reject="unknown=12px").table
    table = table.sort_values("column")
    assert list(table["class"]) == ["shell", "unknown", "nut"]
    assert [len(found) > 2 for found in table["defects"].fillna("")] == [False, True, False]


@pytest.mark.parametrize("seed", range(4))
def test_poor_standards_do_not_let_a_patch_through_a_transferred_model(trained, seed):
    rng = np.random.default_rng(seed)
    old = np.array([(NUT, SHELL)[row % 2] * rng.uniform(0.7, 1.3) for row in range(10)])
    repacked = old * rng.normal(1, 0.06, (10, 1))
    moved = bandwise.transfer(trained(), old=Spectra(old, AXIS), new=Spectra(repacked, AXIS), method="offset")
    values = ((frames([*GOOD, (disc(110, 4), 1.45 * NUT)]) - 100.0) / 3800).astype(np.float32)
    for model in (trained(), moved.model):
        table = bandwise.predict(model, Cube(values, AXIS), reject="unknown=12px").table.sort_values("column")
        assert [len(found) > 2 for found in table["defects"].fillna("")] == [True, False]


def test_shaded_corners_of_a_capture_are_not_taken_for_a_change_of_light(trained):
    values = ((under(np.ones(240), "grey", GOOD) - 100.0) / 3800).astype(np.float32)
    values[:3] += dip(1000, 0.1, 200) - 0.15
    values[200:, :90] *= 0.88
    with collect_notes() as notes:
        table = bandwise.predict(trained("grey"), Cube(values, AXIS)).table
    assert (table["class"] == "nut").sum() == 10 and not any("light ranged" in text for text in notes)


def test_a_hole_belongs_to_its_nut_but_a_gap_between_nuts_is_belt(trained):
    assert reasons(trained(), [*GOOD, (disc(110, 4), np.full(20, 0.04))]) == ["unknown patch", ""]
    ring = [(disc(column, 11, line), NUT) for line, column in ((12, 30), (12, 51), (33, 30), (33, 51))]
    assert reasons(trained(), ring) == [""] * 4


@pytest.mark.parametrize(("painted", "step"), [(False, 21), (True, 21), (True, 16)])
def test_a_shell_in_a_chain_is_split_off(trained, painted, step):
    chain = [(disc(20 + step * at), SHELL if at == 2 else NUT) for at in range(6)]
    assert reasons(trained(painted=painted), chain) == ["", "", "not accepted", "", "", ""]


@pytest.mark.parametrize("painted", [False, True])
def test_a_clump_that_cannot_be_split_does_not_pass(trained, painted):
    found = judged(trained(painted=painted), frames([(disc(36), SHELL), (disc(30), NUT), *GOOD]))
    assert [one["is_unknown"] for one in found] == [True, False, False]


def test_glare_passes_but_a_saturated_stone_does_not(trained):
    parts = [*GOOD, (disc(110, 5), np.full(20, 3)), (disc(140, 1), np.full(20, 1.6))]
    assert reasons(forgetful(trained()), parts) == ["hidden pixels", ""]


def test_an_object_beside_blind_columns_is_unknown_and_they_are_named(trained):
    white = np.array(WHITE.values)
    white[:, 116:126] = white[:, 60:103] = 4095
    sorter = Sorter(trained(), Cube(white, AXIS, saturation=4095), DARK)
    assert [one["reason"] for one in sorter.push(frames(GOOD))] == ["blind columns", ""]
    assert sorter.summary()["blind_columns"] == [[60, 102], [116, 125]]


def under(light, belt="dark", parts=MIXED):
    lights = np.split(np.reshape(light, (len(light), 1, -1)), len(light) // 48)
    return np.concatenate([frames(parts, belt, own, seed=seed) for seed, own in enumerate(lights)])


LIGHTS = {
    "fade": np.linspace(1, 0.6, 480),
    "rise": np.linspace(1, 1.3, 480),
    "step": np.where(np.arange(480) < 260, 1, 0.6),
    "redden": np.linspace(1, 0.65, 480)[:, None] ** (1300 / AXIS.values),
}


@pytest.mark.parametrize("change", LIGHTS)
def test_the_light_is_followed_and_corrected(trained, change):
    sorter = Sorter(trained("grey", painted=change == "redden"), WHITE, DARK)
    found = sorter.push(under(LIGHTS[change], "grey"))
    assert sorted(one["class"] for one in found) == ["nut"] * 20 + ["shell"] * 10
    assert sorter.light == pytest.approx(np.mean(LIGHTS[change][-1]), abs=0.015)


def test_nothing_passes_once_the_light_is_past_correcting_until_new_references_come(trained):
    sorter = Sorter(trained(painted=True), WHITE, DARK)
    found = sorter.push(under(np.linspace(1, 0.4, 480)))
    assert {one["reason"] for one in found if one["last_line"] > 420} == {"light out of range"}
    assert not sorter.light_ok
    sorter.set_references(np.full((160, 20), 100 + 0.4 * 3800))
    assert [one["rejected"] for one in sorter.push(under(np.full(96, 0.4)))][3:] == [False] * 3


def test_a_white_strip_tells_a_dirty_belt_from_a_fading_lamp(trained):
    values = under(np.linspace(1, 0.8, 192), "grey", [(COLUMN < 8, np.full(20, 0.9)), *GOOD])
    strip = 100 + 3420 * np.linspace(1, 0.9, 192)
    values[:, :12] = strip[:, None, None]
    sorter = Sorter(trained("grey"), WHITE, DARK, white_strip="0-11")
    assert len(sorter.push(values)) == 8 and sorter.light == pytest.approx(0.9, abs=0.005)


def test_sizes_are_in_millimetres_given_a_scale(trained):
    bar = (abs(LINE - 22) < 5) & (abs(COLUMN - 40) < 16)
    found, round_, _ = judged(trained(), frames([(bar, NUT), *GOOD]), pixel_size=0.5)
    assert (found["length"], found["width"], found["length_mm"], found["area_mm2"]) == (
        31,
        9,
        15.5,
        31 * 9 / 4,
    )
    assert round_["roundness"] > 0.9 > 0.4 > found["roundness"]
    stretched = judged(trained(), frames([(bar, NUT)]), pixel_size=(0.5, 2))[0]
    assert (stretched["length_mm"], stretched["width_mm"]) == (18, 15.5)


def test_the_map_is_background_outside_the_objects(trained):
    cube = Cube(((frames(GOOD) - 100.0) / 3800).astype(np.float32), AXIS)
    (found,) = bandwise.predict(trained(painted=True), cube).maps.values()
    assert np.array_equal(found.labels > 0, disc(110) | disc(140))


def test_a_few_band_model_takes_references_with_all_bands(trained):
    model, values = trained(wavelengths=tuple(AXIS.values[[2, 7, 13, 15]])), frames(GOOD)
    whole = Sorter(model, WHITE.values, DARK.values).push(values)
    few = Sorter(model, WHITE.values, DARK.values, wavelengths=model.axis).push(values[..., [2, 7, 13, 15]])
    assert [one["class"] for one in whole] == [one["class"] for one in few] == ["nut", "nut"]


def test_a_new_model_takes_over_in_the_middle_of_an_object(trained):
    sorter, values = Sorter(trained(), WHITE, DARK), frames(GOOD)
    assert not sorter.push(values[:20])
    assert sorter.open_boxes()[:, 1].tolist() == [19, 19]
    sorter.set_model(trained(painted=True))
    found = sorter.push(values[20:])
    assert [(one["area"], one["class"], len(one["shares"])) for one in found] == [
        (disc(110).sum(), "nut", 3)
    ] * 2


def test_a_new_model_keeps_the_blind_columns_and_needs_no_belt_in_its_first_line(trained):
    sorter, values = Sorter(trained("grey"), WHITE, DARK), under(np.ones(96), "grey", [])
    values[:, 60:80] = 100
    sorter.push(values)
    sorter.set_model(trained("grey"))
    assert sorter.blind_columns == [[60, 79]]

    sorter, covered = Sorter(trained(), WHITE, DARK), frames([(COLUMN >= 0, NUT)])
    sorter.push(frames([]))
    sorter.set_model(forgetful(trained()))
    (found,) = sorter.push(covered[:20]) + sorter.flush()
    assert found["area"] == 20 * 160


def test_a_source_that_repeats_one_frame_raises_an_alarm_and_opens_every_valve(trained):
    values, sent = frames([]), []
    valves = Valves(8, 160, 60, lambda *state: sent.append(state))
    with Line(Sorter(trained(), WHITE, DARK), valves) as line:
        line.push(values)
        line.push(np.full_like(values, 252))  # without noise, as in a drawing
        assert not line.state().alarms
        for _ in range(30):
            line.push(values[0])
        line.push(values[1:])
        assert line.state().alarms == ("frozen",)
    assert dict(sent)[96 + 4 + 60] == 255 and dict(sent)[96 + 30 + 60] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reject": "shell=5%"}, "judges whole objects"),
        ({"reject": "unknown=0px"}, "one pixel or more"),
        ({"reject": "shell>20"}, "can never"),
        ({"accept": "nuts"}, "Did you mean 'nut'"),
        ({"pixel_size": "0,1"}, "millimetres"),
        ({"white_strip": "150-170"}, "last column"),
    ],
)
def test_bad_rules_are_refused(trained, options, message):
    with pytest.raises(InputError, match=message):
        Sorter(trained(), WHITE, DARK, **options)

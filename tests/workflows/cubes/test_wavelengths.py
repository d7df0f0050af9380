"""Cubes without wavelengths: giving them some, and what is safe without."""

import numpy as np
import pytest

import bandwise
from bandwise.data import Axis, Cube, InputError
from bandwise.simulate import tray

POSITIONS = np.array([950, 1050, 1200, 1300, 1450, 1580])
ORDERS = {"rising": np.arange(6), "falling": np.arange(6)[::-1], "wheel": np.array([2, 0, 5, 1, 4, 3])}
TRAY = tray(96, 128, POSITIONS, contrast=3, fill=1)
QUICK = {"model": "lda", "folds": 0}


def save(folder, order):
    """The tray as arrays without wavelengths, and the options that calibrate it."""
    for name in ("cube", "white", "dark"):
        np.save(folder / f"{name}.npy", getattr(TRAY, name).values[:, :, order])
    np.save(folder / "mask.npy", TRAY.mask)
    return folder / "cube.npy", {"white": folder / "white.npy", "dark": folder / "dark.npy"}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_every_command_gives_the_axis_to_the_cube_and_its_references(order, tmp_path):
    (tmp_path / "plain").mkdir()
    plain, plain_references = save(tmp_path / "plain", ORDERS["rising"])
    cube, options = save(tmp_path, order)
    options["wavelengths"], mask = POSITIONS[order].tolist(), tmp_path / "mask.npy"
    facts = bandwise.info(cube, tmp_path / "preview.png", **options)
    assert (facts["from"], facts["to"], facts["unit"]) == (950, 1580, "nm")
    spectra = bandwise.extract(cube, **options).spectra
    assert spectra.axis == Axis(POSITIONS, "nm")
    assert np.allclose(spectra.values, bandwise.extract(plain, **plain_references).spectra.values)
    model = bandwise.train(cube, mask=mask, **QUICK, **options).model
    assert model.axis == spectra.axis
    assert bandwise.evaluate(model, cube, mask=mask, **options).scores.accuracy > 0.9
    assert len(bandwise.predict(model, cube, **options).table) == len(TRAY.objects)
    few = bandwise.train(cube, mask=mask, bands=2, **QUICK, **options).model
    assert len(few.axis) == 2

    np.load(cube).tofile(tmp_path / "frames.raw")
    header = tmp_path / "frames.hdr"
    header.write_text(
        "ENVI\nsamples = 128\nlines = 96\nbands = 6\ninterleave = bip\ndata type = 12\nbyte order = 0\n"
    )
    for one in (model, few):
        expected = bandwise.sort(one, plain, wavelengths=POSITIONS.tolist(), **plain_references).objects
        assert len(expected) == len(TRAY.objects) and sum(found["rejected"] for found in expected) <= 2
        results = [bandwise.sort(one, cube, **options)]
        for layout in ({"header": header}, {"interleave": "bip"}):
            with (tmp_path / "frames.raw").open("rb", buffering=0) as stream:
                results.append(bandwise.sort(one, stream, **layout, **options))
        for result in results:
            assert [found["class"] for found in result.objects] == [found["class"] for found in expected]


def test_units_and_the_wrong_count(tmp_path):
    cube, _ = save(tmp_path, ORDERS["rising"])
    assert bandwise.info(cube, wavelengths=(POSITIONS / 1000).tolist(), unit="um")["to"] == 1580
    assert bandwise.info(cube, wavelengths=(POSITIONS + 4000).tolist(), unit="cm-1")["unit"] == "cm-1"
    for job in (
        bandwise.extract,
        lambda *data, **more: bandwise.train(*data, mask=tmp_path / "mask.npy", **more),
    ):
        with pytest.raises(InputError, match="has 6 bands, but wavelengths= gives 2"):
            job(cube, wavelengths="970,1200")


def test_numbered_bands_match_only_the_same_number_of_them(tmp_path):
    cube, references = save(tmp_path, ORDERS["rising"])
    values = (TRAY.cube.values / TRAY.white.values.mean(axis=0)).astype(np.float32)
    for chosen in ({}, {"wavelengths": "1,3"}):
        model = bandwise.train(cube, mask=tmp_path / "mask.npy", **QUICK, **references, **chosen).model
        assert len(model.axis) == (2 if chosen else 6) and len(
            bandwise.predict(model, cube, **references).table
        )
        for count in (4, 7):
            other = Cube(values[:, :, np.arange(count) % 6], Axis.numbered(count))
            for job in (bandwise.predict, bandwise.sort):
                with pytest.raises(InputError, match=f"has {count} bands, but the model was trained on 6"):
                    job(model, other)
    own = Cube(values[:, :, [0, 2]], Axis.numbered(2))
    assert len(bandwise.predict(model, own, wavelengths="1,3").table) == len(TRAY.objects)


def test_captures_with_other_numbers_of_bands_are_not_mixed(tmp_path):
    for name, count in {"a": 5, "b": 5, "c": 6}.items():
        np.save(tmp_path / f"{name}.npy", TRAY.cube.values[:, :, :count])
    (failure,) = bandwise.extract(tmp_path).failures
    assert "c.npy has 6 bands" in failure

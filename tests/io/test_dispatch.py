"""Published files, and what reading costs."""

import json
import pickle
import subprocess
import sys
from dataclasses import fields
from inspect import signature

import numpy as np
import pytest

import bandwise
from bandwise import InputError
from bandwise.io import ReadOptions

AS_FOUND = {
    "Chickpea.data.csv": (950, 331, "Predictor", 19),
    "Wine_FTIR_Triplicate_Spectra.csv": (111, 235, "name", 111),
    "FTIR_Spectra_olive_oils.csv": (120, 570, "label", 4),
    "MIR_Fruit_purees.csv": (983, 235, "label", 2),
    "Manga2.csv": (186, 1557, "Cultivo", 4),
    "Honey2021.csv": (165, 450, None, None),
    "demo_multiple_samples.csv": (5, 128, None, None),
}


@pytest.mark.parametrize("name", AS_FOUND)
def test_tables_as_their_authors_published_them(real_data, name):
    rows, bands, column, different = AS_FOUND[name]
    spectra = bandwise.read(real_data / "as-found" / name)
    assert spectra.values.shape == (rows, bands)
    assert np.isfinite(spectra.values).all()
    assert column is None or spectra.meta[column].nunique() == different


def test_published_stacked_tables_are_named(real_data):
    with pytest.raises(InputError, match="4 tables"):
        bandwise.read(real_data / "as-found" / "SpectroFood.csv")


@pytest.mark.parametrize(
    "kind", ["asd", "envi_sli", "foss", "jcamp", "mat", "omnic", "opus", "perkinelmer", "spc", "text"]
)
def test_instrument_files_give_their_known_values(real_data, kind):
    expected = json.loads((real_data / "formats" / "expected.json").read_text(encoding="utf-8"))
    files = {
        real_data / "formats" / name: want for name, want in expected.items() if name.startswith(f"{kind}/")
    }
    assert files
    for path, want in files.items():
        if "must_refuse" in want or "buchi" in path.name:
            with pytest.raises(InputError):
                bandwise.read(path)
            continue
        spectra = bandwise.read(path)
        values = spectra.values[:, :: 1 if want["axis"][0] < want["axis"][1] else -1]
        assert values.shape == (want["spectra"], want["bands"]), path
        assert spectra.axis.values[[0, -1]] == pytest.approx(sorted(want["axis"]), rel=1e-4), path
        assert values[0, 0] == pytest.approx(want["first"], rel=1e-4), path
        assert want["last"] is None or values[-1, -1] == pytest.approx(want["last"], rel=1e-4), path


def test_a_clean_table_loads_no_other_reader(tmp_path, make_table):
    make_table().to_csv(tmp_path / "t.csv", index=False)
    script = "import sys, bandwise.io as io; io.holds_cubes(sys.argv[1]); io.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.csv"], text=True).split()
    assert not {"pandas", "scipy", "chardet", "python_calamine", "bandwise.io.instruments"} & set(loaded)


def test_spectra_can_be_pickled_before_their_other_columns_are_used(tmp_path):
    (tmp_path / "t.csv").write_text("label,900,902\na,1,2\nb,3,4\n")
    spectra = pickle.loads(pickle.dumps(bandwise.read(tmp_path / "t.csv")))
    assert spectra.meta is spectra.meta
    assert (spectra[1:].meta.to_dict("list"), spectra[1:].place(0)) == ({"label": ["b"]}, "line 3")


def test_wrong_options_are_named(tmp_path):
    with pytest.raises(TypeError, match="unexpected keyword"):
        bandwise.read(tmp_path, layuot="rows")
    with pytest.raises(InputError, match="Did you mean 'rows'"):
        bandwise.read(tmp_path, layout="row")


def test_read_has_a_keyword_for_each_reading_option():
    keywords = list(signature(bandwise.read).parameters)
    assert keywords == [
        "path",
        *(field.name for field in fields(ReadOptions)),
        "expect",
        "prefer",
        "keep_damaged",
    ]

import json

import numpy as np
import pandas as pd

import bandwise
from bandwise import Axis, Spectra
from bandwise.cli.app import run


def test_the_table_reads_back_as_the_same_spectra(tmp_path):
    meta = pd.DataFrame({"label": ["=A1", "007"], "signal": ["weak", "good"]})
    values = np.array([[10.5, 11, np.nan, 30], [1 / 3, 2, 3, 4]])
    spectra = Spectra(values, Axis([999, 1000, 1001, 1002], "nm"), meta, "reflectance", True, (1000.0,))
    bandwise.convert(spectra, tmp_path / "t.csv")
    again = bandwise.read(tmp_path / "t.csv")
    np.testing.assert_allclose(again.values, values, rtol=1e-9)
    assert (again.axis, again.signal, again.percent, again.joins) == (
        spectra.axis,
        "reflectance",
        True,
        (1000,),
    )
    assert again.meta.to_dict("list") == {"label": ["=A1", "007"], "input_signal": ["weak", "good"]}
    assert "\n'=A1" in (tmp_path / "t.csv").read_text(encoding="utf-8")


def test_the_command_tidies_columns_and_never_replaces_its_input(tmp_path, capsys):
    source, output = tmp_path / "wine.csv", tmp_path / "tidy.csv"
    source.write_text("Wavenumber;Cab_1;Syr_2\n904;0,1;0,2\n902;0,3;0,4\n900;0,5;0,6\n", encoding="utf-8")
    assert run(["convert", str(source), "-o", str(output), "--pattern", "{label}_*", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["spectra"] == 2
    assert output.read_text(encoding="utf-8").splitlines()[:2] == [
        "name,label,900cm-1,902cm-1,904cm-1",
        "Cab_1,Cab,0.5,0.3,0.1",
    ]
    assert run(["convert", str(source), "-o", str(source)]) == 2
    assert run(["convert", str(source), "-o", str(tmp_path / "tidy.xlsx")]) == 2

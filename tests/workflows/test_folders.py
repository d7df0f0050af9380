"""Folders as instruments save them, from training to verdicts."""

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise import InputError
from bandwise.cli.app import run

NM = np.arange(900, 1000, 2)


def scan(folder, name, index, signals=("Reflectance",)):
    random = np.random.default_rng(index)
    reflectance = 0.5 + 0.1 * np.sin(NM / (9 + 3 * (index % 2))) + random.normal(0, 0.003, len(NM))
    header = f"Date: 2024-05-0{1 + index % 3} 10:{index:02}:00\nUser: {'ann' if index % 4 < 2 else 'bo'}\n"
    folder.mkdir(parents=True, exist_ok=True)
    for signal in signals:
        values = reflectance if signal == "Reflectance" else -np.log10(reflectance)
        table = pd.DataFrame({"Wavelength (nm)": NM, signal: values}).to_csv(index=False)
        (folder / f"{name}_{signal[0].lower()}.csv").write_text(header + table)


def test_predict_takes_the_models_signal_and_a_damaged_file_costs_one_row(tmp_path):
    for index in range(20):
        scan(tmp_path / "old" / "ab"[index % 2], f"s{index}", index)
    bandwise.train(tmp_path / "old", tmp_path / "m.onnx", model="lda", folds=0)
    for index in range(4):
        scan(tmp_path / "new", f"s{index}", 20 + index, ("Absorbance", "Reflectance"))
    (tmp_path / "new" / "s4_r.csv").write_bytes((tmp_path / "new" / "s0_r.csv").read_bytes()[:500])
    assert (
        run(["predict", *(str(tmp_path / name) for name in ("m.onnx", "new")), "-o", str(tmp_path / "p.csv")])
        == 1
    )
    table = pd.read_csv(tmp_path / "p.csv")
    assert table["file"].tolist() == [f"s{index}_r.csv" for index in range(5)]
    assert table["best_class"].tolist()[:4] == ["a", "b", "a", "b"]
    assert table["class"].iloc[4] == "unknown"


def test_an_operator_is_not_taken_for_the_label(tmp_path):
    for index in range(20):
        scan(tmp_path / "scans", f"s{index}", index)
    with pytest.raises(InputError, match="label="):
        bandwise.train(tmp_path / "scans", tmp_path / "m.onnx", model="lda", folds=0)

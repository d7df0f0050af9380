import html
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise.cli.app import run
from bandwise.simulate import spectra_table, write_captures

ROW = np.arange(80)
LABEL = ROW % 2


def table(shifts=0, contrast=0, **columns):
    """Two classes, alike by default, and a ripple of the instrument's as large as `shifts`."""
    spectra = spectra_table(80, 40, ["a", "b"], contrast=contrast)
    values = spectra.values + np.outer(shifts, 0.02 * np.sin(np.arange(40)))
    return replace(spectra, values=values, meta=spectra.meta[["label"]].assign(**columns).astype(str))


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("date", ["2024-03-05", "2024-03-12"]),
        ("Operator", ["AB", "CD"]),
        ("Messtag", ["5.3.2024", "12.3.2024"]),
    ],
)
def test_a_confounded_column_takes_the_place_of_the_promise(column, values, tmp_path, capsys):
    table(LABEL, **{column: np.array(values)[LABEL]}).to_frame().to_csv(tmp_path / "t.csv", index=False)
    run(
        [
            "train",
            str(tmp_path / "t.csv"),
            "--label",
            "label",
            "--model",
            "lda",
            "-o",
            str(tmp_path / "m.onnx"),
        ]
    )
    printed, page = capsys.readouterr(), html.unescape((tmp_path / "m.html").read_text(encoding="utf-8"))
    for text in (printed.out, printed.err, page):
        assert text.count(f"'{column}' cannot be told apart from 'label'") == 1
        assert "like these, expect" not in text


def test_a_column_of_unknown_meaning_is_only_pointed_out():
    result = bandwise.train(table(LABEL, Rack=LABEL + 7), label="label", model="lda", folds=0)
    assert any("'Rack' cannot be told apart" in note for note in result.notes) and not result.conditions


def test_one_burst_of_scans_is_no_promise_for_another_day():
    times = pd.Timestamp("2024-03-05 10:00") + pd.to_timedelta(15 * ROW, "s")
    result = bandwise.train(table(contrast=1, date=times), label="label", model="lda")
    assert result.summary()["conditions"] == {"date": {"levels": 1, "confounded": True, "held_out": None}}
    assert "one unbroken burst of 20 min" in result.report()


def test_whole_instruments_held_out_show_what_mixed_folds_hide():
    unit = ROW // 40
    spectra = table(LABEL + 5 * unit, instrument=unit, operator=ROW // 2 % 2)
    spectra.values[:, 7] += 0.1 * unit  # by which a model that has seen both can tell them apart
    result = bandwise.train(spectra, label="label", model="lda")
    held = {
        name: found["held_out"]["balanced_accuracy"] for name, found in result.summary()["conditions"].items()
    }
    assert result.scores.balanced_accuracy > 0.95 and held["operator"] > 0.9 and held["instrument"] < 0.6
    assert "whole values of 'instrument' held out" in html.unescape(result.report())


def test_a_capture_sheets_days_are_held_out(tmp_path):
    written = write_captures(tmp_path, 8, 32, 64, 8, ["a", "b"], fill=1, contrast=3)
    pd.read_csv(written.sheet).assign(day=np.repeat(["2024-03-05", "2024-03-06"], 4)).to_csv(
        written.sheet, index=False
    )
    result = bandwise.train(written.sheet, model="lda", folds=2)
    assert result.summary()["conditions"]["day"]["held_out"]["balanced_accuracy"] > 0.9


@pytest.mark.parametrize("in_percent", [LABEL == 1, ROW == 5, ROW != 5])
def test_rows_in_percent_change_no_score_and_no_verdict(in_percent):
    clean = table(contrast=0.1)
    mixed = replace(clean, values=clean.values * np.where(in_percent, 100, 1)[:, None])
    results = [bandwise.train(spectra, model="lda", folds=3) for spectra in (clean, mixed)]
    assert results[1].scores.accuracy == pytest.approx(results[0].scores.accuracy, abs=0.02)
    assert "mixes percent and fractions" in results[1].notes[0]
    for result in results:
        assert (
            result.model.predict(mixed)["class"] == results[0].model.predict(clean)["class"]
        ).mean() > 0.97

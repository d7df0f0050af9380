import json
import shlex
import subprocess
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise.cli.app import COMMANDS, run

LABELS = ("007", "NA", "<b>$x^$</b>")


@pytest.fixture
def folder(tmp_path, monkeypatch, make_table):
    place = tmp_path / "données 1"
    place.mkdir()
    monkeypatch.chdir(place)
    make_table(classes=LABELS, scans=2).to_csv("my data.csv", index=False)
    return place


def test_train_predict_evaluate_and_info(folder, capsys):
    assert run(["train", "my data.csv", "--label", "label", "-o", "m.onnx", "--folds", "3", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["groups"] == 30 and summary["balanced_accuracy"] > 0.9 and summary["bands"][0] == 1000
    page = (folder / "m.html").read_text(encoding="utf-8")
    assert "<b>$x" not in page and "&lt;b&gt;$x^$" in page and 'src="http' not in page

    assert run(["predict", "m.onnx", "my data.csv", "-o", "out.csv"]) == 0
    verdicts = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert list(verdicts["best_class"]) == list(verdicts["label"]) == list(np.repeat(LABELS, 20))

    capsys.readouterr()
    assert run(["evaluate", "m.onnx", "my data.csv", "-o", "scores.html", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kappa"] == 1
    assert run(["info", "m.onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["classes"] == summary["classes"]
    assert run(["info", "my data.csv", "--preview", "p.png"]) == 0
    assert "007 (20)" in capsys.readouterr().out and (folder / "p.png").read_bytes()[1:4] == b"PNG"


def test_the_reports_command_repeats_the_run(folder, capsys):
    options = ["--model", "lda", "--preprocess", "snv,d1", "--merge", "007,NA=a b", "--folds", "0", "--json"]
    assert run(["train", "my data.csv", "-o", "m.onnx", *options]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] is None
    first = (folder / "m.onnx").read_bytes()
    command = unescape((folder / "m.html").read_text(encoding="utf-8").split("<pre>")[1].split("</pre>")[0])
    (folder / "m.onnx").unlink()
    assert run(shlex.split(command)[1:]) == 0
    assert (folder / "m.onnx").read_bytes() == first


def cell(row, column, value):
    def change(table):
        table = table.astype(object)
        table.loc[row, column] = value
        return table

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, "--label lable", "Did you mean 'label'"),
        (None, "--group batch", "no column 'batch'"),
        (None, "--label sample --group sample", "each class needs two separate samples"),
        (None, "--model smv", "Did you mean 'svm'"),
        (None, "--preprocess snv,d9", "d9"),
        (None, "--model forest --set tree=3", "no setting 'tree'"),
        (None, "--set oops", "KEY=VALUE"),
        (None, "--sensitivity 0.9", "--positive"),
        (None, "--positive NA --sensitivity 98", "--sensitivity 98"),
        (None, "--merge 7,NA=bad", "no label '7'"),
        (None, "--folds 1", "--folds 1"),
        (None, "--wavelengths 400,1100", "does not cover"),
        (None, "--wavelengths 1005,1100 --filter-width 40", "filter at 1005 reaches past"),
        (None, "--white w.hdr", "is for cubes"),
        (None, "-o 'my data.csv'", "is an input"),
        (None, "-o 'my data.csv/m.onnx'", "cannot be written"),
        (None, "-o m.html", "End the name in .onnx"),
        (cell(3, "1010nm", -9999), "", "line 5: the value -9999 at band 1010nm is far beyond"),
        (lambda table: table.assign(label=np.repeat(np.geomspace(1, 9, 12).round(3), 5)), "", "continuous"),
        (lambda table: table.assign(label="x"), "--model lda", "only one class"),
        (lambda table: table.assign(label=np.linspace(1, 2, 60)), "", "looks continuous"),
        (lambda table: table[:0], "", "my data.csv"),
        (cell(3, "1010nm", "oops"), "", "line 5"),
        (cell(3, "1010nm", None), "", "line 5: the value at band 1010nm is missing"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(folder, capsys, make_table, change, options, message):
    if change:
        change(make_table(scans=2)).to_csv("my data.csv", index=False)
    assert run(["train", "my data.csv", "-o", "m.onnx", *shlex.split(options)]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.out == ""
    assert [file.name for file in folder.iterdir()] == ["my data.csv"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(command, capsys):
    assert run([command, "--help"]) == 0
    assert f"Example: bandwise {command}" in " ".join(capsys.readouterr().out.split())


def test_the_options_that_most_people_need_come_first(capsys):
    assert run(["train", "--help"]) == 0
    first = capsys.readouterr().out.split("Options:")[1].split("\n\n")[0]
    flags = {word for line in first.splitlines() if line.startswith("  -") for word in line.split()[:2]}
    assert {"--output", "--label", "--value", "--genuine", "--group"} <= flags and "--decimal" not in flags


@pytest.mark.parametrize(
    ("job", "needed"),
    [(["predict", "-o", "o.csv"], set()), (["evaluate"], {"scipy"})],
    ids=["predict", "evaluate"],
)
def test_using_a_model_on_a_table_loads_nothing_heavy(folder, job, needed):
    assert run(["train", "my data.csv", "-o", "m.onnx", "--model", "lda", "--folds", "0"]) == 0
    command = [sys.executable, "-X", "importtime", "-m", "bandwise", *job, "m.onnx", "my data.csv"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "onnxruntime" in loaded
    assert loaded & {"sklearn", "scipy", "torch", "numba", "matplotlib", "onnx", "rich", "h5py"} == needed


@pytest.mark.parametrize(
    ("job", "inputs", "option"),
    [
        ("select", ["a.csv"], {"positive": "a"}),
        ("tune", ["a.csv"], {"line_rate": 100}),
        ("finetune", ["m.onnx", "a.csv"], {"preprocess": "snv"}),
        ("study", ["honey", "a.csv"], {"folds": 3}),
        ("info", ["a.hdr"], {"mask": "mask.png"}),
        ("extract", ["a.hdr"], {"layout": "rows"}),
        ("sort", ["m.onnx", "a.hdr"], {"unit": "nm"}),
    ],
)
def test_a_call_refuses_the_options_that_its_command_lacks(job, inputs, option, capsys):
    flag = "--" + next(iter(option)).replace("_", "-")
    with pytest.raises(bandwise.InputError, match=f"no option '{next(iter(option))}'"):
        getattr(bandwise, job)(*inputs, **option)
    assert run([job, *inputs, flag, "1"]) == 2
    assert "No such option" in capsys.readouterr().err


def test_every_json_summary_lists_what_was_written_and_noted(folder, capsys):
    for arguments in (
        ["train", "my data.csv", "-o", "m.onnx", "--model", "lda"],
        ["predict", "m.onnx", "my data.csv", "-o", "o.csv"],
        ["evaluate", "m.onnx", "my data.csv", "-o", "e.html"],
        ["convert", "my data.csv", "-o", "c.csv"],
        ["info", "my data.csv"],
    ):
        before = set(folder.iterdir())
        assert run([*arguments, "--json"]) == 0
        printed = capsys.readouterr()
        summary = json.loads(printed.out)
        assert {folder / name for name in summary["written"]} == set(folder.iterdir()) - before
        assert [f"Note: {text}" for text in summary["notes"]] == printed.err.splitlines()

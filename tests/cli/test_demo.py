import json
import re
import shlex

from bandwise.cli.app import run


def test_the_demo_runs_and_its_commands_repeat_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["demo", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["simulated"] and summary["balanced_accuracy"] > 0.9
    assert "simulated" in (tmp_path / summary["report"]).read_text(encoding="utf-8")
    commands = [shlex.split(step["command"])[1:] for step in summary["steps"]]
    assert [words[0] for words in commands] == ["extract", "train", "predict", "train", "train", "sort"]
    foreign, _, unknown = map(int, re.findall(r"\d+", summary["steps"][2]["outcome"]))
    assert 0 < foreign <= unknown <= foreign + 2
    assert "moisture" in summary["steps"][3]["outcome"]
    removed, lost = map(int, re.findall(r"(\d+)% of what", str(summary["steps"][-1])))
    assert removed > 90 and lost < 10
    assert [run(words) for words in commands] == [0] * 6


def test_the_demo_keeps_out_of_a_folder_with_other_files(tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("mine")
    assert run(["demo", str(tmp_path)]) == 2
    assert "holds other files" in capsys.readouterr().err
    assert (tmp_path / "labels.csv").read_text() == "mine"

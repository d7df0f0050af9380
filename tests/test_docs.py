"""The manual is true: tutorials run as written, examples use real options, and links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
import typer

from bandwise.cli.app import COMMANDS, _app, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
EXAMPLE = re.compile(r"(?:^|[|\\/] ?)bandwise +(\w.*)", re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def words_of(line):
    """A shell line's arguments, and the files after < and >."""
    words, redirected = shlex.split(line, comments=True), {}
    words = words[: words.index("|")] if "|" in words else words
    while len(words) > 2 and words[-2] in ("<", ">"):
        *words, sign, redirected[sign] = words
    return words, redirected


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Do what a page says, in an empty folder, and give all that was printed."""
    monkeypatch.chdir(tmp_path)

    def shell(line):
        (program, *arguments), redirected = words_of(line)
        assert program == "bandwise"
        if "<" in redirected:
            with Path(redirected["<"]).open("rb") as source:
                subprocess.run([sys.executable, "-m", program, *arguments], stdin=source, check=True)
        else:
            assert run(arguments) == 0, line
        printed = capsys.readouterr()
        if ">" in redirected:
            Path(redirected[">"]).write_text(printed.out, encoding="utf-8")
        return printed.out + printed.err

    def follow(name):
        text, variables, printed = read(ROOT / "docs" / name), {}, ""
        for block in FENCE.finditer(text):
            language, code = block.groups()
            if language == "python":
                exec(compile(code, name, "exec"), variables)
            elif language == "toml":
                file = re.findall(r"`(\S+\.toml)`", text[: block.start()])[-1]
                Path(file).write_text(code, encoding="utf-8")
            else:
                assert language == "sh"
                printed += "".join(map(shell, code.splitlines()))
        assert "was trained on" not in printed  # no page tests a model on its own training data
        return printed + capsys.readouterr().out

    return follow


def test_table_tutorial(follow):
    assert "The 135 spectra count as 45 samples" in follow("tutorial-table.md")
    verdicts, truth = pd.read_csv("verdicts.csv"), pd.read_csv("checked.csv")["label"]
    assert verdicts["class"].tail(5).tolist() == ["unknown"] * 5
    assert (verdicts["class"].head(30) == truth).mean() > 0.8


def test_quantities_tutorial(follow):
    assert "The 158 spectra count as 79 samples" in follow("tutorial-quantities.md")
    results, objects = pd.read_csv("results.csv"), pd.read_csv("map-objects.csv")
    assert results["is_unknown"].equals(results["moisture"] > 16.5)
    assert results["reason"].dropna().str.endswith("outside the calibrated range").all()
    assert objects["rejected"].tolist() == (objects["predicted_moisture"] > 14).tolist()
    assert len(read(Path("objects.jsonl")).splitlines()) == len(objects)


def test_cubes_tutorial(follow):
    follow("tutorial-cubes.md")
    objects = pd.read_csv("maps/objects.csv")
    assert objects["grade"].nunique() > 1
    assert objects["share_decayed"].min() < 0.02 < objects["share_decayed"].max()
    assert Path("maps/tray01-map-legend.png").is_file()
    assert Path("maps/tray01-map-confidence.png").is_file()


def test_line_tutorial(follow):
    printed = follow("tutorial-line.md")
    assert "eject shell" in printed and re.search(r"from line 1\d\d open valves \[\d", printed)
    recorded, live = (
        [json.loads(line)["class"] for line in read(Path(name)).splitlines()]
        for name in ("objects.jsonl", "live.jsonl")
    )
    assert recorded == live
    assert set(live) == {"almond", "hazelnut", "shell", "unknown"}
    assert live.count("unknown") < len(live) / 4


def test_study_tutorial(follow):
    assert "40 runs, of which the journal has 30" in follow("tutorial-study.md")
    assert pd.read_csv("study/runs.csv")["seed"].nunique() == 4
    assert "[[experiments]]" in read(Path("honey.toml"))


def test_python_page(follow):
    follow("python.md")
    assert Path("model.onnx").is_file()
    assert Path("model.html").is_file()


def parse(line):
    """Raises for an unknown command or option, a missing argument or a value of the wrong type."""
    name, *arguments = words_of(line)[0]
    assert name in COMMANDS
    typer.main.get_command(_app([name])).commands[name].make_context(name, arguments)


@each_page
def test_examples_parse(page):
    for language, code in FENCE.findall(read(page)):
        if language == "python":
            compile(code, page.name, "exec")
        elif language in ("", "sh"):
            for line in EXAMPLE.findall(code.replace("\\\n", " ")):
                parse(line)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name):
    text = getattr(import_module(f"bandwise.cli.{COMMANDS[name]}"), name).__doc__
    (example,) = re.findall(rf"Example: bandwise ({name}.*)", text)
    parse(example)


@pytest.mark.parametrize("line", ["train a.csv -o m.onnx --lable x", "train a.csv", "demo --seed x"])
def test_a_wrong_example_would_be_caught(line):
    with pytest.raises(Exception, match=r"lable|output|valid"):
        parse(line)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCE.sub("", read(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken

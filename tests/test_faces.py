"""What Python, the command and the app share: options, their spelling in messages, and cancellation."""

import ast
import inspect
import pickle
import re
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest

import bandwise
from bandwise.cli.app import COMMANDS, run
from bandwise.data.feedback import Cancelled, cancellable, display
from bandwise.data.options import as_flag

SOURCE = Path(bandwise.__file__).parent


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "app"])
def test_a_function_shows_and_explains_the_options_of_its_command(name, capsys):
    job = getattr(bandwise, name)
    parameters = inspect.signature(job).parameters.values()
    assert run([name, "--help"]) == 0
    flags = capsys.readouterr().out
    assert f"import {name} as {name}" in (SOURCE / "__init__.pyi").read_text(encoding="utf-8")
    assert not any(one.kind is one.VAR_KEYWORD for one in parameters)
    for one in (one for one in parameters if one.kind is one.KEYWORD_ONLY):
        assert as_flag(one.name) in flags and f"{one.name}: " in job.__doc__


def test_each_face_spells_an_option_its_own_way(make_table, tmp_path, capsys):
    make_table().to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(bandwise.InputError, match=r"^folds=1 leaves") as raised:
        bandwise.train(tmp_path / "t.csv", folds=1)
    assert pickle.loads(pickle.dumps(raised.value)).options == ["folds"]
    assert run(["train", str(tmp_path / "t.csv"), "--folds", "1", "-o", str(tmp_path / "m.onnx")]) == 2
    assert "Error: --folds 1 leaves" in capsys.readouterr().err


def test_no_text_outside_the_command_spells_a_flag():
    files = [path for path in SOURCE.rglob("*.py") if "cli" not in path.parts and path.name != "options.py"]
    texts = [
        (path.name, node.value)
        for path in files
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert len(texts) > 1000
    assert [found for found in texts if re.search(r"(^|[ (`])--[a-z]{2}", found[1])] == []


@pytest.mark.parametrize("job", ["train", "select"])
def test_a_cancelled_job_stops_early_and_writes_nothing(make_table, tmp_path, job):
    stop, steps = Event(), []

    @contextmanager
    def cancel_at_first_step(description, total):
        yield lambda count: steps.append(count) or stop.set()

    token = display.set(cancel_at_first_step)
    try:
        with cancellable(stop), pytest.raises(Cancelled):
            output = tmp_path / ("m.onnx" if job == "train" else "bands.csv")
            getattr(bandwise, job)(make_table(), output, model="lda", folds=10)
    finally:
        display.reset(token)
    assert 0 < len(steps) < 10 and not list(tmp_path.iterdir())

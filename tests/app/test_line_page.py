"""The operator's screen: the file that a line keeps, and the page that shows it."""

import json
import time
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import bandwise
from bandwise.io.cubes import write_envi
from bandwise.line.monitor import SHOWN_LINES
from bandwise.simulate import Belt, write_captures


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    trays = write_captures(tmp_path_factory.mktemp("trays"), count=6, lines=64, samples=96, bands=12)
    return bandwise.train(trays.captures, labels=trays.labels, model="lda", folds=0).model


def record(folder, lines, **belt):
    recording = Belt(bands=12, samples=96, seed=3, **belt).capture(lines)
    for name, cube in (("belt", recording.cube), ("white", recording.white), ("dark", recording.dark)):
        write_envi(folder / f"{name}.hdr", cube)
    return recording, {name: folder / f"{name}.hdr" for name in ("white", "dark")}


def test_the_file_shows_the_latest_lines_and_verdicts(model, tmp_path):
    (recording, references), path = record(tmp_path, 900), tmp_path / "line.json"
    objects = bandwise.sort(model, tmp_path / "belt.hdr", accept="almond", monitor=path, **references).objects
    state, rejected = json.loads(path.read_bytes()), [one for one in objects if one["rejected"]]
    assert (state["phase"], state["objects"], state["rejected"]) == ("stopped", len(objects), len(rejected))
    assert [one["reason"] for one in state["rejects"]] == [one["reason"] for one in rejected[::-1][:12]]
    belt, marks = (np.array(Image.open(BytesIO(b64decode(state[part])))) for part in ("belt", "marks"))
    assert np.corrcoef(belt.ravel(), recording.cube.values[-SHOWN_LINES:, :, 6].ravel())[0, 1] > 0.95
    shown = [one for one in objects if one["first_line"] >= 900 - SHOWN_LINES]
    assert len(shown) > 10
    for one in shown:
        line, column = map(round, one["centre"])
        assert marks[line - 900, column] == 1 + one["rejected"]

    (tmp_path / "notes.json").write_text("{}", encoding="utf-8")
    with pytest.raises(bandwise.InputError, match="would be replaced"):
        bandwise.sort(model, tmp_path / "belt.hdr", monitor=tmp_path / "notes.json", **references)


def test_the_screen_shows_a_lines_alarms_and_plays_a_recording(app, page, model):
    expect = pytest.importorskip("playwright.sync_api").expect
    _, references = record(app.folder, 600, foreign=0.5)
    model.save(app.folder / "m.onnx")
    summary = bandwise.sort(
        model, app.folder / "belt.hdr", monitor=app.folder / "line.json", **references
    ).summary()
    page.goto(app.url("/line"))
    expect(page.get_by_role("alert")).to_contain_text("The product, or the camera, has changed")
    expect(page.locator(".tiles")).to_contain_text(f"Rejected{summary['rejected']} (")

    page.get_by_label("Accept only").click()
    page.get_by_role("option", name="almond").click()
    page.keyboard.press("Escape")
    page.get_by_label("Lines a second").fill("2000")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".tiles")).to_contain_text(
        f"Rejected{summary['objects'] - summary['counts']['almond']} ("
    )
    expect(page.locator(".rejects img")).to_have_count(12)

    expect(page.locator(".tiles")).to_contain_text("Stopped")
    page.get_by_label("Reject", exact=True).fill("nonsense")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Play").click()
    expect(page.get_by_role("alert")).to_contain_text("write the rule as")
    expect(page.locator(".tiles")).to_be_empty()


def test_a_line_that_stalls_or_loses_its_file_is_not_shown_as_sorting(app, page, model):
    expect, path = pytest.importorskip("playwright.sync_api").expect, app.folder / "line.json"
    bandwise.sort(model, app.folder / "belt.hdr", monitor=path, **record(app.folder, 40)[1])
    ahead = {"phase": "stalled", "alarms": [], "time": time.time() + 3600}
    path.write_text(json.dumps(json.loads(path.read_bytes()) | ahead), encoding="utf-8")
    page.goto(app.url("/line"))
    expect(page.get_by_role("alert")).to_contain_text("No lines come")
    path.unlink()
    expect(page.get_by_role("alert")).to_contain_text("no longer reports")

"""The Tables, Train and Use pages, in Chromium."""

import shlex

import pandas as pd
import pytest

import bandwise
from bandwise.cli.app import run
from bandwise.datasets.table_edits import TableEdits
from bandwise.datasets.workspace import Workspace
from bandwise.simulate import write_captures

expect = pytest.importorskip("playwright.sync_api").expect


def choose(page, label, option):
    expect(page.get_by_role("listbox")).to_have_count(0)  # the last menu fades out
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def test_edits_of_a_table_reach_training_and_its_command(app, page, make_table, monkeypatch):
    table = make_table(classes=("a", "<b>b</b>", "c"), samples=12, scans=2)
    table.iloc[5, 10:14] += 0.3
    table.to_csv(app.folder / "t.csv", index=False)
    before = (app.folder / "t.csv").read_bytes()
    page.goto(app.url("/tables"))
    page.get_by_role("button", name="Select the 1 outlier").click()
    expect(page.locator(".grid")).to_contain_text("line 7")
    page.get_by_role("button", name="Exclude").click()
    expect(page.locator(".key").first).to_have_text("<b>b</b> (24)")
    expect(page.get_by_text("Exclusions: 1")).to_be_visible()

    page.locator(".key", has_text="c (24)").click()
    page.get_by_label("New label").fill("a")
    page.get_by_role("button", name="Relabel").click()
    expect(page.locator(".key").last).to_have_text("a (47)")

    page.locator(".plot .nsewdrag").nth(1).wait_for()
    box = page.locator(".plot .nsewdrag").nth(1).bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    for across, down in ((1, 0), (1, 1), (0, 1)):
        page.mouse.move(
            box["x"] + 2 + across * (box["width"] - 4), box["y"] + 2 + down * (box["height"] - 4), steps=4
        )
    page.mouse.up()
    expect(page.get_by_text("71 spectra selected")).to_be_visible()

    page.get_by_role("link", name="Train on this table").click()
    choose(page, "Sample column", "sample")
    expect(page.locator(".samples")).to_contain_text("The 71 spectra count as 36 samples")
    page.get_by_text("Further options").click()
    choose(page, "Model", "lda")
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.frame_locator(".report").locator("h1")).to_have_text("Classifier for t.csv")
    expect(page.locator(".grid")).to_contain_text("balanced accuracy")
    made = bandwise.load(app.folder / "bandwise-app/models/t.onnx")
    assert made.classes == ["<b>b</b>", "a"] and (app.folder / "t.csv").read_bytes() == before

    monkeypatch.chdir(app.folder)
    assert run(shlex.split(page.locator(".command div").first.inner_text())[1:]) == 0
    assert bandwise.load(app.folder / "bandwise-app/models/t.onnx").info.data_sha256 == made.info.data_sha256


def test_training_outlasts_a_reload_and_can_be_cancelled(app, page, make_table):
    table = make_table(samples=150, contrast=0.001)
    table.insert(0, "brix", table.iloc[:, 20] * 20)
    table.to_csv(app.folder / "t.csv", index=False)
    page.goto(app.url("/train"))
    page.get_by_role("button", name="How much?").click()
    expect(page.locator(".samples")).to_have_text("Choose the value column.")
    choose(page, "Value column", "brix")
    page.keyboard.press("Escape")
    page.get_by_text("Further options").click()
    page.get_by_label("Folds").fill("400")
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.get_by_text("Validating and fitting")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled: Training on t.")).to_be_visible()
    assert not list(app.folder.rglob("*.onnx"))


def test_rules_change_the_verdicts_on_objects_at_once(app, page, tmp_path):
    trays = write_captures(tmp_path, count=6, lines=64, samples=96, bands=12)
    bandwise.train(trays.captures, labels=trays.labels, model="lda", folds=0).model.save(
        app.folder / "m.onnx"
    )
    write_captures(app.folder, count=1, lines=96, samples=128, bands=12, mixed=True, seed=7)
    classes = bandwise.predict(app.folder / "m.onnx", app.folder / "captures.csv").table["class"]
    page.goto(app.url("/use"))
    choose(page, "New data", "captures.csv")
    expect(page.locator(".map")).to_be_visible()
    choose(page, "Accept only", "almond")
    page.keyboard.press("Escape")
    expect(page.locator(".command")).to_contain_text("--accept almond")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the table").click()
    objects = pd.read_csv(download.value.path())
    assert (objects["rejected"] == (classes != "almond")).all() and 0 < objects["rejected"].sum() < len(
        objects
    )
    expect(page.locator(".result .section-title")).to_contain_text(f"{objects['rejected'].sum()} rejected")
    for _ in range(2):
        page.get_by_role("columnheader", name="rejected").click()
    expect(page.locator(".grid tbody tr").first).to_contain_text("yes")
    page.locator(".grid tbody tr").first.click()
    expect(page.get_by_text("is rejected: ")).to_be_visible()


def test_a_model_is_moved_to_another_instrument(app, page, make_table):
    bandwise.train(make_table(), app.folder / "m.onnx", model="lda", folds=0)
    old = make_table(samples=5, seed=1)
    new = old.iloc[:, :2].join(old.iloc[:, 2:] * 1.1 + 0.3 * old.iloc[:, 2:].mean() ** 2)
    old.to_csv(app.folder / "old.csv", index=False)
    new.to_csv(app.folder / "new.csv", index=False)
    page.goto(app.url("/transfer"))
    choose(page, "New", "new.csv")
    choose(page, "Old", "old.csv")
    page.get_by_role("button", name="Transfer").click()
    expect(page.locator(".command")).to_contain_text("--old old.csv --new new.csv")
    before, after = (
        (bandwise.predict(app.folder / name, new).table["class"] == new["label"]).mean()
        for name in ("m.onnx", "bandwise-app/models/m-transferred.onnx")
    )
    assert before < 0.5 and after > 0.8


def test_limits_reject_spectra_and_a_transfer_follows_the_edits_of_its_tables(app, page, make_table):
    table = make_table(samples=12)
    table.insert(0, "brix", table.iloc[:, 20] * 20)
    table.insert(0, "rejected", "no")
    table.to_csv(app.folder / "t.csv", index=False)
    model = bandwise.train(app.folder / "t.csv", value="brix", model="pls", folds=0).model
    model.save(app.folder / "m.onnx")
    page.goto(app.url("/use"))
    choose(page, "New data", "t.csv")
    page.locator(".grid tbody tr").first.click()
    expect(page.get_by_text("Spectrum 1 passes")).to_be_visible()
    page.get_by_label("Reject", exact=True).fill("brix>-1000")
    page.keyboard.press("Enter")
    expect(page.locator(".result .section-title").first).to_contain_text(f"{len(table)} rejected")

    from bandwise.app.transfer_page import _keywords

    workspace = Workspace(app.folder)
    TableEdits(workspace, "t.csv").exclude(bandwise.read(app.folder / "t.csv")[:5], None, "")
    keywords = _keywords(workspace, dict.fromkeys(("new", "old", "training"), "t.csv"))
    moved = bandwise.transfer(model, **keywords)
    assert len(keywords["training"]) == len(moved.material.standards.new) == len(table) - 5

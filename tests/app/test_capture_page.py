"""Painting, in Chromium."""

import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import distance_transform_edt, label
from skimage.feature import peak_local_max

import bandwise
from bandwise.io.cubes import read_captures, read_mask
from bandwise.simulate import write_captures
from bandwise.workflows.demo import trays_to_paint

expect = pytest.importorskip("playwright.sync_api").expect
SIDE = 96


def trays_in(folder, with_objects=False):
    made = write_captures(folder, count=2, lines=SIDE, samples=SIDE, bands=24, classes=["almond"], mixed=True)
    made.sheet.unlink()
    if with_objects:
        bandwise.extract(made.captures)  # compiles the search for objects, so that no page waits for that
    return [one.centre[::-1] for one in made.objects["tray01"]]


def on_screen(page, x, y, size=(SIDE, SIDE)):
    """Where a point of the fitted image is."""
    box = page.locator(".stage").bounding_box()
    corner, room = np.array([box["x"], box["y"]]), np.array([box["width"], box["height"]])
    return (corner + room / 2 + (np.array([x, y]) - np.array(size) / 2) * 0.94 * min(room / size)).tolist()


def drag(page, start, end, size=(SIDE, SIDE)):
    page.mouse.move(*on_screen(page, *start, size))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end, size))
    page.mouse.up()


def open_painter(page, app):
    page.goto(app.url("/captures", file="captures/tray01.hdr"))
    expect(page.locator(".stage")).not_to_have_attribute("data-colourings", "0")


def add_class(page, name):
    page.get_by_placeholder("Add a class").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("radio", checked=True)).to_contain_text(name)


def saved(page, app):
    expect(page.get_by_role("status")).to_contain_text("Saved in")
    mask = read_mask(read_captures(app.folder / "bandwise-app" / "painted-24-bands.csv")[0].mask)
    return lambda x, y: mask.names.get(mask.labels[int(y), int(x)])


def shown_colour(page, x, y):
    """The median around a point, since a nut's centre may glare."""
    picture = page.locator(".stage canvas").first.evaluate("canvas => canvas.toDataURL()")
    box, place = page.locator(".stage").bounding_box(), on_screen(page, x, y)
    with Image.open(BytesIO(b64decode(picture.partition(",")[2]))) as image:
        left, top = round(place[0] - box["x"]), round(place[1] - box["y"])
        return np.median(np.asarray(image)[top - 25 : top + 25, left - 25 : left + 25, :3], axis=(0, 1))


def test_every_tool_paints_the_saved_mask_and_a_second_tab_follows(app, page):
    nuts = trays_in(app.folder, with_objects=True)
    open_painter(page, app)
    add_class(page, "<i>belt</i>")
    drag(page, (2.5, 1.5), (90.5, 1.5))
    add_class(page, "almond")
    page.get_by_role("button", name="Object").click()
    page.mouse.click(*on_screen(page, *nuts[1]))
    page.keyboard.press("f")
    page.mouse.click(*on_screen(page, *nuts[2]))
    page.keyboard.type("1p")
    for corner in [(-3, 88), (8, 99), (-3, 99)]:
        page.mouse.click(*on_screen(page, *corner))
    page.keyboard.press("Enter")
    page.keyboard.press("e")
    drag(page, (50.5, 0), (50.5, 3))
    at = saved(page, app)
    assert [at(20, 1), at(20, 4), at(50, 1), at(0, 95)] == ["<i>belt</i>", None, None, "<i>belt</i>"]
    assert [at(*nut) for nut in nuts[1:4]] == ["almond", "almond", None]

    expect(page.get_by_text("Unsure on")).to_be_visible()
    expect(page.locator(".chart polyline")).to_have_count(3)  # two means, and the pointer's
    assert np.allclose(shown_colour(page, *nuts[1]), (0xD5, 0x5E, 0), atol=30)
    red, _, blue = shown_colour(page, *nuts[3])
    assert red > blue + 40  # coloured as an almond, though nobody painted it

    second = page.context.new_page()
    open_painter(second, app)
    second.keyboard.press("Control+z")
    assert saved(second, app)(50, 1) == "<i>belt</i>"
    expect(page.get_by_role("button", name="Redo")).to_be_enabled()


def test_zooming_keeps_the_pixel_under_the_pointer_and_views_change(app, page):
    trays_in(app.folder)
    open_painter(page, app)
    x, y = on_screen(page, 70.5, 20.5)
    page.mouse.move(x, y)
    expect(page.locator(".place")).to_have_text("line 20, column 70")
    page.mouse.wheel(0, -np.log(2) / 0.002)
    expect(page.locator(".zoom")).to_contain_text(re.compile(r"1[23]\d\d%"))
    page.mouse.move(*on_screen(page, 50.5, 40.5))
    expect(page.locator(".place")).to_have_text("line 30, column 60")
    for count, view in enumerate(["Band", "Components"], start=2):
        page.get_by_role("button", name=view).click()
        expect(page.locator(".stage")).to_have_attribute("data-pictures", str(count))


def test_a_clicked_lab_value_reaches_the_table_of_objects(app, page):
    nuts = trays_in(app.folder, with_objects=True)
    open_painter(page, app)
    page.keyboard.press("v")
    page.mouse.click(*on_screen(page, *nuts[2]))
    page.get_by_label("Quantity").fill("moisture")
    page.get_by_label("Value", exact=True).fill("8,5")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Make a table").click()
    expect(page.locator(".command")).to_contain_text("bandwise extract bandwise-app")
    table = pd.read_csv(app.folder / "bandwise-app" / "objects-24-bands.csv")
    assert table.dropna(subset="moisture")[["object", "moisture"]].to_numpy().tolist() == [[3, 8.5]]


def test_a_stroke_made_while_the_app_is_stopped_is_saved_after_a_restart(start_app, page, tmp_path):
    trays_in(tmp_path)
    with start_app(tmp_path) as app:
        open_painter(page, app)
        add_class(page, "belt")
        drag(page, (5, 5), (20, 5))
        saved(page, app)
    drag(page, (5, 50), (20, 50))
    expect(page.get_by_role("status")).to_contain_text("Not saved yet")
    page.goto("about:blank")
    with start_app(tmp_path, port=app.origin.rpartition(":")[2]) as app:
        open_painter(page, app)
        at = saved(page, app)
    assert at(10, 5) == at(10, 50) == "belt"


def test_the_tutorial_goes_from_an_empty_folder_to_rejected_almonds(app, page, tmp_path):
    """The long timeouts are for the first run, which compiles."""
    truths, size = trays_to_paint(tmp_path), (240, 192)
    page.goto(app.url())
    page.get_by_role("button", name="Try the simulated demo").click()
    page.locator(".card", has_text="almonds1.hdr").get_by_role("link", name="Open and paint").click(
        timeout=300_000
    )
    for name in ("belt", "decayed", "sound"):
        add_class(page, name)
    for tray in ("almonds1", "almonds2", "almonds3"):
        expect(page.locator(".picker")).to_contain_text(tray)
        expect(page.locator(".stage")).not_to_have_attribute("data-colourings", "0")
        page.get_by_role("button", name="Brush").click()
        page.keyboard.press("1")
        drag(page, (5, 48), (235, 48), size)
        for key, value in (("2", 2), ("3", 1)):
            page.keyboard.press(key)
            depth = distance_transform_edt(truths[tray] == value)
            for y, x in peak_local_max(depth, min_distance=20, num_peaks=4, exclude_border=False):
                reach = max(depth[y, x] - 4, 0)
                drag(page, (x - reach, y), (x + reach, y + 0.5), size)
        page.keyboard.press("PageDown")
    expect(page.locator(".picker")).to_contain_text("almonds4")
    expect(page.locator(".notes")).to_have_count(0)  # those of the demo's other files are not this capture's
    page.get_by_role("link", name="Train on 3 painted captures").click()
    page.get_by_role("button", name="Train", exact=True).click()
    page.get_by_role("link", name="Use this model").click(timeout=300_000)
    page.get_by_label("New data", exact=True).click()
    page.get_by_role("option", name="new-lot.hdr").click()
    page.get_by_label("Reject", exact=True).fill("decayed=2%")
    page.keyboard.press("Enter")
    expect(page.locator(".command")).to_contain_text("decayed=2%", timeout=300_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the table").click()
    verdicts, (nuts, count) = pd.read_csv(download.value.path()), label(truths["new-lot"] > 0)
    own = nuts[verdicts["line"].round().astype(int), verdicts["column"].round().astype(int)]
    is_decayed = np.isin(own, nuts[truths["new-lot"] == 2])
    assert len(verdicts) == count and 0 < is_decayed.sum() < count
    assert verdicts["rejected"][is_decayed].all() and verdicts["rejected"][~is_decayed].mean() < 0.25

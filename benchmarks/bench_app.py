"""The app in Chromium on simulated data: how long a user waits, and the server's memory.

On a 640 × 2,000 × 224 cube, times run inside the page, from the event to the frame that shows its result. Beside
each is the CPU time of the server and the browser together, which other programs on the machine disturb less.
Each job on a table is timed from the click to its result on the page, beside the same Python call.

Arguments name the parts to run: `painting`, or a table's number of rows.
"""

import logging
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from harness import best_time, show
from playwright.sync_api import expect, sync_playwright

import bandwise
from bandwise.io.cubes import write_envi
from bandwise.io.writing import write_csv
from bandwise.simulate import Belt, spectra_table

LINES, SAMPLES, BANDS = 2000, 640, 224
STROKES, POINTS, SPECTRA = 12, 40, 50_000
JOB_BANDS = 331

# Resolves `window.waited` with the milliseconds from the next such event to a change of that element.
STOPWATCH = """([event, selector, options]) => {
  let start;
  addEventListener(event, (happened) => (start = happened.timeStamp), { once: true, capture: true });
  window.waited = new Promise((resolve) =>
    new MutationObserver((_, observer) => {
      if (!start) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - start));
    }).observe(document.querySelector(selector), options));
}"""
NEW_TEXT = {"childList": True, "characterData": True, "subtree": True}


def cpu_seconds():
    """Of the server and the browser. Playwright's own driver is left out."""
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:2]) if "run-driver" not in child.cmdline() else 0
    return total


@contextmanager
def serving(folder):
    """The address, and a list whose one item is the server's peak memory in bytes, without mapped files."""
    command = [sys.executable, "-m", "bandwise", "app", folder, "--port", "0", "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        peak = [0]

        def watch():
            with suppress(psutil.Error):
                while server.poll() is None:
                    used = server.memory_info()
                    peak[0] = max(peak[0], used.rss - getattr(used, "shared", 0))
                    time.sleep(0.05)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0], peak
        finally:
            server.terminate()


def report(job, waits, cpu, target=None):
    wait = np.median(waits)
    longest = f" (median; longest {max(waits):,.0f})" if len(waits) > 1 else ""
    figure = f"{wait:,.0f} ms{longest}, CPU {1000 * cpu / len(waits):,.0f} ms"
    show(job, figure, target and f"{target:,} ms", target and wait <= target)


def memory(job, peak):
    show(job, f"{peak[0] / 1e6:,.0f} MB", "1,500 MB", peak[0] < 1.5e9)


def first_picture(page):
    page.wait_for_selector(".card img")
    cpu = cpu_seconds()
    page.get_by_role("link", name="Open and paint").click()
    page.wait_for_url("**/captures*", wait_until="commit")
    drawn = "() => document.querySelector('.stage')?.dataset.pictures > 0 && performance.now()"
    report(
        "First picture, from the click",
        [page.wait_for_function(drawn).json_value()],
        cpu_seconds() - cpu,
        2000,
    )
    ready = page.wait_for_function(drawn.replace("pictures", "colourings")).json_value()
    report("Ready for live colouring, from the click", [ready], cpu_seconds() - cpu)


def spectra(page, job):
    box, waits, cpu = page.locator(".stage").bounding_box(), [], cpu_seconds()
    for down in np.linspace(0.1, 0.85, POINTS):
        page.evaluate(STOPWATCH, ["pointermove", ".place", NEW_TEXT])
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + down * box["height"])
        waits.append(page.evaluate("waited"))
    report(job, waits, cpu_seconds() - cpu, 50)


def strokes(page, job, across, target=300):
    """Short strokes of each class in turn. The CPU time is from each release."""
    box, waits, cpu = page.locator(".stage").bounding_box(), [], 0
    for index, down in enumerate(np.linspace(0.1, 0.8, STROKES)):
        page.keyboard.press(str(1 + index % 4))
        x, y = box["x"] + box["width"] / 2 + across, box["y"] + down * box["height"]
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 25, y + 15, steps=3)
        page.evaluate(STOPWATCH, ["pointerup", ".stage", {"attributeFilter": ["data-colourings"]}])
        cpu -= cpu_seconds()
        page.mouse.up()
        waits.append(page.evaluate("waited"))
        cpu += cpu_seconds()
    report(job, waits, cpu, target)


def large_table(page, origin):
    cpu = cpu_seconds()
    page.goto(f"{origin}/tables?file=table.csv")
    drawn = "() => document.querySelectorAll('.plot .nsewdrag').length == 3 && performance.now()"
    shown = page.wait_for_function(drawn).json_value()
    report(f"A table of {SPECTRA:,} spectra: read and explored", [shown], cpu_seconds() - cpu)
    waits, cpu = [], cpu_seconds()
    for index in range(6):
        page.evaluate(STOPWATCH, ["click", ".plots", NEW_TEXT])
        page.locator(".key").nth(index % 3).click()
        waits.append(page.evaluate("waited"))
    report("Selecting a third of them", waits, cpu_seconds() - cpu)


def start_training(page, origin):
    page.goto(f"{origin}/train?file=table.csv")
    expect(page.locator(".samples")).to_contain_text(re.compile("sample|spectr"))
    page.get_by_role("button", name="Train", exact=True).click()
    page.wait_for_selector(".running")


def painting(page, folder):
    tray = Belt(SAMPLES, BANDS, seed=9).capture(LINES)
    for name, cube in {"tray": tray.cube, "white_reference": tray.white, "dark_reference": tray.dark}.items():
        write_envi(folder / f"{name}.hdr", cube)
    del tray, cube
    with serving(folder) as (address, peak):
        page.goto(address)
        first_picture(page)
        spectra(page, "The spectrum under the pointer")
        for name in "abcd":
            page.get_by_placeholder("Add a class").fill(name)
            page.keyboard.press("Enter")
            expect(page.get_by_role("radio", checked=True)).to_contain_text(name)
        page.get_by_role("button", name="Brush").click()
        strokes(page, "A stroke saved and coloured, four classes: whole image", -60)
        page.keyboard.type("+++")
        strokes(page, "The same, a pixel for each pixel of the screen", 30)
        memory("The server's peak memory", peak)

        origin, painter = address.partition("/?")[0], page.url
        write_csv(folder / "table.csv", spectra_table(SPECTRA, BANDS, 3).to_frame())
        large_table(page, origin)
        memory("Its peak memory, with the table too", peak)
        start_training(page, origin)
        page.goto(painter)
        page.wait_for_selector(".stage:not([data-colourings='0'])")
        strokes(page, "A stroke while that table trains (the CPU time includes training's)", 0, None)
        assert page.locator(".running").count(), "training ended too soon to tell"
        memory("Its peak memory, with training too", peak)


def choose(page, field, name):
    """Gives the option to click."""
    page.get_by_label(field, exact=True).click()
    return page.get_by_role("option", name=name, exact=True)


def beside_python(job, start, wait, call):
    """From the click on `start` until `wait` returns. The call has its imports done, and the server may not."""
    start.wait_for()
    begun = time.perf_counter()
    start.click()
    wait()
    seconds = time.perf_counter() - begun
    show(job, f"{seconds:.2f} s; the call {best_time(call, 1):.2f} s")


def table_jobs(page, folder, rows):
    data, old, new = (folder / f"{name}.csv" for name in ("data", "old", "new"))
    write_csv(data, spectra_table(rows, JOB_BANDS, 3, moisture=(8, 16), seed=3).to_frame())
    standards = spectra_table(20, JOB_BANDS, 3, moisture=(8, 16), seed=4)
    write_csv(old, standards.to_frame())
    write_csv(new, replace(standards, values=1.1 * standards.values + 0.05).to_frame())
    shape, model = f"{rows:,} × {JOB_BANDS}", folder / "amount.onnx"

    def report_shown():
        page.frame_locator(".report").locator("h1").wait_for()

    def until(condition):
        return lambda: page.wait_for_function(condition)

    with serving(folder) as (address, _):
        origin = address.partition("/?")[0]
        page.goto(address)
        beside_python(
            f"Explore, {shape}",
            page.locator(".card", has_text="data.csv").get_by_role("link", name="Look"),
            until("document.querySelectorAll('.plot .nsewdrag').length == 3"),
            partial(bandwise.explore, data),
        )
        for question, options in (
            ("Which class?", {}),
            ("Is it genuine?", {"genuine": "class 1"}),
            ("How much?", {"value": "moisture"}),
        ):
            page.goto(f"{origin}/train?file=old.csv")  # the page of the last job would show its report
            choose(page, "Data", "data.csv").click()
            expect(page.locator(".samples")).to_contain_text(f"{rows:,}")
            page.get_by_role("button", name=question).click()
            if "value" in options:
                choose(page, "Value column", "moisture").click()
                page.keyboard.press("Escape")
            expect(page.locator(".samples")).to_contain_text(f"{rows:,}")
            beside_python(
                f"Train, “{question}”, {shape}",
                page.get_by_role("button", name="Train", exact=True),
                report_shown,
                partial(bandwise.train, data, model, **options),
            )
        page.goto(f"{origin}/use?file={model.name}")
        beside_python(
            f"Predict, {shape}",
            choose(page, "New data", "data.csv"),
            until("document.querySelector('.grid td')"),
            partial(bandwise.predict, model, data, folder / "values.csv"),
        )
        page.goto(f"{origin}/transfer?file={model.name}")
        for field, table in (("New", new), ("Old", old), ("Training", data)):
            choose(page, field, table.name).click()
            expect(page.get_by_role("option")).to_have_count(0)
        beside_python(
            f"Transfer, {shape}",
            page.get_by_role("button", name="Transfer"),
            report_shown,
            partial(bandwise.transfer, model, folder / "moved.onnx", old=old, new=new, training=data),
        )


def main(parts):
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        context = browser.new_context(viewport={"width": 1366, "height": 768})
        context.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        bandwise.train(spectra_table(60, JOB_BANDS, 3), Path(temporary, "warm-up.onnx"))
        for part in parts:
            folder = Path(temporary, part)
            folder.mkdir()
            with context.new_page() as page:
                painting(page, folder) if part == "painting" else table_jobs(page, folder, int(part))


if __name__ == "__main__":
    main(sys.argv[1:] or ["painting", "300", "10000"])

"""The app in Chromium on a simulated 640 × 2,000 × 224 cube: how long a user waits, and the server's memory.

Times run inside the page, from the event to the frame that shows its result. Beside each is the CPU time of the
server and the browser together, which other programs on the machine disturb less.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from harness import show
from playwright.sync_api import expect, sync_playwright

from bandwise.io.cubes import write_envi
from bandwise.io.writing import write_csv
from bandwise.simulate import Belt, spectra_table

LINES, SAMPLES, BANDS = 2000, 640, 224
STROKES, POINTS, SPECTRA = 12, 40, 50_000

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


with tempfile.TemporaryDirectory() as temporary, sync_playwright() as driver:
    folder, tray = Path(temporary), Belt(SAMPLES, BANDS, seed=9).capture(LINES)
    for name, cube in {"tray": tray.cube, "white_reference": tray.white, "dark_reference": tray.dark}.items():
        write_envi(folder / f"{name}.hdr", cube)
    del tray
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page = context.new_page()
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

"""The real app in a process of its own, and the system's Chromium to drive it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pytest


@dataclass
class Running:
    folder: Path
    origin: str
    token: str

    def url(self, path="/", **query):
        return f"{self.origin}{path}?{urlencode({**query, 'token': self.token})}"


@contextmanager
def running(folder, port=0):
    pytest.importorskip("nicegui", reason='the app needs its extra: pip install ".[app]"')
    command = [sys.executable, "-m", "bandwise", "app", str(folder), "--port", str(port), "--no-browser"]
    # NiceGUI changes its ways where it sees pytest's variable.
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            origin, token = re.search(r"(http://\S+)/\?token=(\S+)", process.stdout.readline()).groups()
            yield Running(folder, origin, token)
        finally:
            process.send_signal(signal.SIGTERM)


@pytest.fixture(scope="session")
def start_app():
    """For a test that restarts the app: `with start_app(folder) as app`."""
    return running


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("folder")) as app:
        yield app


@pytest.fixture
def app(_server):
    """One app serves all tests, since it takes seconds to start. Each finds its folder empty."""
    for path in _server.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return _server


@pytest.fixture(scope="module")
def _browser():
    """Not for the session: Playwright keeps an event loop running, beside which no other test could start one."""
    playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need Playwright")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("the browser tests need Chromium on the PATH (Debian: apt-get install chromium)")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser.new_context(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
        browser.close()


@pytest.fixture
def page(_browser):
    """A tab. The test fails if a script fails in it, or if it asks for anything from another host."""
    tab, faults = _browser.new_page(), []
    tab.set_default_timeout(30_000)
    tab.on("pageerror", lambda error: faults.append(error.message))
    tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    tab.on(
        "request",
        lambda sent: re.match(r"data:|blob:|http://127\.0\.0\.1:", sent.url) or faults.append(sent.url),
    )
    yield tab
    for opened in _browser.pages:
        opened.close()
    assert not faults

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from bandwise.data.feedback import display

HERE = Path(__file__).parent
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def _wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


class Cluster:
    """A real Dask scheduler and its worker processes, on loopback."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        described = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", described)
        _wait_for(lambda: described.exists() and described.read_bytes().rstrip().endswith(b"}"))
        self.address = json.loads(described.read_bytes())["address"]

    def _start(self, *words):
        paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK]
        return subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL)

    def keep_workers(self, count):
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < count:
            self.workers.append(self._start("worker", self.address, "--nthreads", "1", "--no-nanny"))
        with Client(self.address, set_as_default=False) as client:
            _wait_for(lambda: len(client.nthreads()) == count)

    def stop(self):
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def _shared_cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    started.stop()


@pytest.fixture
def cluster(_shared_cluster):
    _shared_cluster.keep_workers(2)
    return _shared_cluster


@pytest.fixture
def empty_cluster(tmp_path):
    pytest.importorskip("distributed")
    started = Cluster(tmp_path)
    yield started
    started.stop()


@pytest.fixture
def tasks(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    import worker_tasks

    return worker_tasks


@pytest.fixture
def wait_for():
    return _wait_for


@pytest.fixture
def after_steps():
    """For a `with` block: call `action` once the progress bar with this description has made these steps."""

    @contextmanager
    def watching(watched, count, action):
        @contextmanager
        def bar(description, total):
            done = 0

            def advance(steps=1):
                nonlocal done
                done += steps
                if description == watched and done - steps < count <= done:
                    action()

            yield advance

        token = display.set(bar)
        try:
            yield
        finally:
            display.reset(token)

    return watching


@pytest.fixture
def interrupt():
    def press_control_c():
        raise KeyboardInterrupt

    return press_control_c

import os
import socket
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import loky
import numpy as np
import psutil
import pytest

from bandwise.data import InputError, collect_notes
from bandwise.data.feedback import Cancelled, cancellable
from bandwise.data.options import as_flag, spelling
from bandwise.execution import parallel
from bandwise.execution.parallel import Workers


@pytest.fixture(params=["inline", "processes", "cluster"])
def where(request):
    if request.param == "cluster":
        return {"cluster": request.getfixturevalue("cluster").address}
    return {"jobs": 2} if request.param == "processes" else {}


def test_results_errors_and_notes_are_the_same_everywhere(where, tasks):
    with collect_notes() as notes, Workers(12, **where) as workers:
        finished = sorted(workers.run(tasks.divide, [1, 0, 4, -1, 6]), key=lambda done: done.index)
        assert not list(workers.run(tasks.divide, []))
    assert [done.result for done in finished] == [12, None, 3, None, 2]
    assert [done.failure for done in finished if done.error] == [
        "ZeroDivisionError: division by zero",
        "Negative.",
    ]
    assert isinstance(finished[3].error, InputError) and not isinstance(finished[1].error, InputError)
    assert notes.count("Dividing.") == 1


def test_workers_spell_options_as_the_caller_does_and_errors_keep_their_marks(where, tasks):
    token = spelling.set(as_flag)
    try:
        with collect_notes() as notes, Workers(None, **where) as workers:
            (done,) = workers.run(tasks.advise, [3])
    finally:
        spelling.reset(token)
    assert "Try --folds 3." in notes
    assert (done.error.options, str(done.error)) == (["group"], "Give group=.")


@pytest.mark.parametrize("where", ["processes", "cluster"], indirect=True)
def test_a_job_is_cancelled_while_its_task_runs(where, tasks, tmp_path, wait_for):
    stop = threading.Event()
    threading.Thread(target=lambda: wait_for(lambda: list(tmp_path.iterdir())) and stop.set()).start()
    try:
        with pytest.raises(Cancelled), cancellable(stop), Workers(tmp_path, **where) as workers:
            list(workers.run(tasks.linger, [0]))
        assert not (tmp_path / "ended").exists()
    finally:
        (tmp_path / "enough").touch()


def test_a_paused_worker_does_not_hold_up_a_job(cluster, tasks, tmp_path):
    """The worker that holds the shared data is paused, with a second task already in its queue."""
    from distributed import Client

    stop = threading.Event()
    watchdog = threading.Timer(60, stop.set)
    watchdog.start()
    try:
        with cancellable(stop), Workers(tmp_path, cluster=cluster.address) as workers:
            processes = [done.result for done in workers.run(tasks.pause_once, range(6))]
        assert len(processes) == 6 and len(set(processes)) == 2
    finally:
        watchdog.cancel()
        with Client(cluster.address, set_as_default=False) as client:
            client.run(tasks.set_status, "running")


@pytest.mark.parametrize("where", ["processes", "cluster"], indirect=True)
def test_each_worker_gets_the_shared_data_once_and_keeps_to_its_cores(where, tasks, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    with Workers(tasks.Counted("table"), **where) as workers:
        seen = {done.result for _ in range(2) for done in workers.run(tasks.arrivals, range(12))}
        threads = [done.result for done in workers.run(tasks.threads, range(2))]
    assert len(seen) == (2 if "cluster" in where else min(2, loky.cpu_count()))
    assert all(process != os.getpid() and count == 1 for process, count in seen)
    assert max(threads) * len(seen) <= max(loky.cpu_count(), 2)


def test_a_dead_process_loses_nothing_and_a_deadly_task_fails_alone(tasks, tmp_path):
    with Workers(tmp_path, jobs=2) as workers:
        finished = {done.item: done for done in workers.run(tasks.die, ["a", "once", "always", "b"])}
    assert [finished[item].result for item in ("a", "once", "b")] == ["a", "once", "b"]
    assert "3 workers in turn died" in finished["always"].failure


def test_an_unguarded_script_works_and_its_workers_end_when_it_is_killed(tmp_path, wait_for):
    script, started = tmp_path / "script.py", tmp_path / "started"
    started.mkdir()
    script.write_text(
        f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
        "from worker_tasks import linger\n"
        "from bandwise.execution.parallel import Workers\n"
        f"list(Workers({str(started)!r}, jobs=2).run(linger, [0]))\n",
        encoding="utf-8",
    )
    parent = subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL)
    try:
        worker = psutil.Process(int(wait_for(lambda: list(started.iterdir()))[0].name))
    finally:
        parent.kill()
        parent.wait()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for(has_ended, 20)


def test_a_worker_that_forgot_the_data_is_sent_it_again(cluster, tasks):
    with Workers(12, cluster=cluster.address) as first:
        assert [done.result for done in first.run(tasks.divide, [2, 2])] == [6, 6]
        for shared in (1, 2):
            with Workers(shared, cluster=cluster.address) as other:
                assert [done.result for done in other.run(tasks.divide, [1, 1])] == [shared] * 2
        assert [done.result for done in first.run(tasks.divide, [3, 3])] == [4, 4]


def test_a_worker_with_another_version_is_refused(cluster, tasks, monkeypatch):
    monkeypatch.setattr(parallel, "__version__", "0.0.1")
    with Workers(1, cluster=cluster.address) as workers, pytest.raises(InputError, match="one version"):
        list(workers.run(tasks.divide, [1]))


def test_a_scheduler_that_is_lost_while_we_wait_for_workers_gives_a_message(empty_cluster, tasks, caplog):
    with Workers(1, cluster=empty_cluster.address) as workers:
        caplog.handler.addFilter(
            lambda record: "no worker" not in record.getMessage() or empty_cluster.stop()
        )
        with pytest.raises(InputError, match="no longer answers"):
            list(workers.run(tasks.divide, [1]))


def test_an_unreachable_scheduler_gives_a_message_within_seconds():
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    start = time.monotonic()
    with pytest.raises(InputError, match=f"cluster='{address}': no Dask scheduler answers"):
        Workers(None, cluster=address)
    assert time.monotonic() - start < 20
    with pytest.raises(InputError, match="not both"):
        Workers(None, jobs=2, cluster=address)


def test_a_worker_starts_without_the_libraries_that_few_runs_need():
    code = "import sys, bandwise.studies.runs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "sklearn" in loaded.split() and not {"matplotlib", "torch", "optuna"} & set(loaded.split())


def test_a_refused_task_holds_on_to_nothing_that_it_opened():
    opened = []

    def refuse(shared, item):
        cube = np.zeros(3)
        opened.append(weakref.ref(cube))
        raise InputError("No good.")

    with Workers(None) as workers:
        (done,) = workers.run(refuse, [0])
    assert (done.failure, opened[0]()) == ("No good.", None)

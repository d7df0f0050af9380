"""What a worker process does with a task."""

import gc
import logging
import os
import pickle
import threading
import traceback
from contextlib import chdir, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from bandwise import __version__
from bandwise.data import InputError, collect_notes
from bandwise.data.threads import allowed_threads

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
KEPT_JOBS = 2  # a cluster's worker outlives the jobs that it serves

_shared_by_job: dict[str, Any] = {}
# PyTorch's seed, the thread limits and the current folder belong to the whole process.
_one_at_a_time = threading.Lock()


class Job(NamedTuple):
    name: str
    version: str
    folder: Path | None  # that relative paths start from


class Reply(NamedTuple):
    result: Any
    error: Exception | None
    notes: list[str]


class TaskError(RuntimeError):
    """An unforeseen error in a worker. Its message starts with that error's type."""


class NotSent(Exception):
    """The worker does not hold the job's shared data, as after a restart."""


def perform(job: Job, parcel: bytes | None, call: bytes) -> Reply:
    """Run one task. An error of the task is part of the reply; one raised here ends the whole job."""
    if job.version != __version__:
        raise InputError(
            f"A worker has bandwise {__version__}, and this is {job.version}. Install one version on all machines."
        )
    if job.folder and not job.folder.is_dir():
        raise InputError(
            f"A worker cannot see the folder {job.folder}. Run the command from shared storage that has the "
            "same path on every machine."
        )
    with _one_at_a_time, chdir(job.folder) if job.folder else nullcontext(), collect_notes() as notes:
        _set_up()
        if parcel is not None:
            _shared_by_job[job.name] = _unpacked(parcel)
            for old in list(_shared_by_job)[:-KEPT_JOBS]:
                del _shared_by_job[old]
        if job.name not in _shared_by_job:
            raise NotSent
        task, item = pickle.loads(call)
        try:
            return Reply(task(_shared_by_job[job.name], item), None, notes)
        except InputError as error:
            return Reply(None, InputError(str(error)), notes)
        except Exception as error:  # not every exception survives the way back
            plain = TaskError(described(error))
            plain.add_note(traceback.format_exc())
            return Reply(None, plain, notes)


def described(error: Exception) -> str:
    """An error that we did not foresee starts with its type."""
    if isinstance(error, InputError | TaskError):
        return str(error)
    return ": ".join(filter(None, [type(error).__name__, str(error)]))


def _unpacked(parcel: bytes) -> Any:
    """The first parcel imports the libraries. Their objects last, so the collector need never scan them."""
    if _shared_by_job:
        return pickle.loads(parcel)
    gc.disable()
    try:
        return pickle.loads(parcel)
    finally:
        gc.freeze()
        gc.enable()


@cache
def _set_up() -> None:
    """Hold every library to OMP_NUM_THREADS, or to one thread. The client shows the notes."""
    threads = allowed_threads(1)
    for name in THREAD_VARIABLES:
        os.environ.setdefault(name, str(threads))
    threadpool_limits(threads)
    logger = logging.getLogger("bandwise")
    logger.addHandler(logging.NullHandler())
    logger.propagate = False

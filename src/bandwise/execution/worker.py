"""What a worker process does with a task."""

import ctypes
import gc
import logging
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from bandwise import __version__
from bandwise.data import InputError, collect_notes
from bandwise.data.feedback import logger
from bandwise.data.options import Spelling, spelling
from bandwise.data.threads import allowed_threads

THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
THREAD_VARIABLES += ["VECLIB_MAXIMUM_THREADS"]
KEPT_JOBS = 2  # a cluster's worker outlives the jobs that it serves

_shared_by_job: dict[str, Any] = {}
# PyTorch's seed, the thread limits and the current folder belong to the whole process.
_one_at_a_time = threading.Lock()


class Job(NamedTuple):
    name: str
    version: str
    folder: Path | None  # that relative paths start from
    spelling: Spelling


class Reply(NamedTuple):
    result: Any
    error: Exception | None
    notes: list[str]


class TaskError(RuntimeError):
    """An unforeseen error in a worker. Its message starts with that error's type."""


def attempt(task: Callable[[Any, Any], Any], shared: Any, item: Any) -> tuple[Any, Exception | None]:
    """The task's result and no error, or no result and its error."""
    try:
        return task(shared, item), None
    except InputError as error:  # without its traceback, which keeps a cube mapped, and locked on Windows
        return None, InputError(error.marked)
    except Exception as error:
        return None, error


def perform(job: Job, parcel: bytes, call: bytes) -> Reply:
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
        spelling.set(job.spelling)
        if job.name not in _shared_by_job:
            _shared_by_job[job.name] = pickle.loads(parcel) if _shared_by_job else _start_with(parcel)
            for old in list(_shared_by_job)[:-KEPT_JOBS]:
                del _shared_by_job[old]
        task, item = pickle.loads(call)
        result, error = attempt(task, _shared_by_job[job.name], item)
    if error and not isinstance(error, InputError):  # not every exception survives the way back
        trace, error = traceback.format_exception(error), TaskError(described(error))
        error.add_note("".join(trace))
    return Reply(result, error, notes)


def described(error: Exception) -> str:
    """An error that we did not foresee starts with its type."""
    if isinstance(error, InputError | TaskError):
        return str(error)
    return ": ".join(filter(None, [type(error).__name__, str(error)]))


def follow_parent(lifeline: Any) -> None:
    """Leave Ctrl+C to the parent, and end when it does, even if it is killed."""

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _start_with(parcel: bytes) -> Any:
    """Hold every library to OMP_NUM_THREADS, or to one thread, and unpack the process's first parcel."""
    threads = allowed_threads(1)
    for name in THREAD_VARIABLES:
        os.environ.setdefault(name, str(threads))
    threadpool_limits(threads)
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:
        _keep_freed_memory()
    logger.addHandler(logging.NullHandler())  # the caller shows the notes
    logger.propagate = False
    gc.disable()  # unpacking imports the libraries, whose objects last and need never be scanned
    try:
        return pickle.loads(parcel)
    finally:
        gc.freeze()
        gc.enable()


def _keep_freed_memory() -> None:
    """Dask's nanny makes glibc give back every freed block, so a network faults its pages in at each step.

    These are the largest thresholds that glibc itself settles on (see mallopt(3)).
    """
    trim_threshold, mmap_threshold = -1, -3
    with suppress(AttributeError, OSError, TypeError):  # another C library, which ignores the variable
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 2**25)
        mallopt(trim_threshold, 2**26)

"""Tasks for the tests. They are in a module of their own because workers must import them."""

import os
import time
from pathlib import Path
from typing import ClassVar

from bandwise.data import InputError, note, option


class Counted:
    """Counts how often this process received one with its name."""

    arrivals: ClassVar[list] = []

    def __init__(self, name):
        self.name = name

    def __setstate__(self, state):
        vars(self).update(state)
        self.arrivals.append(self.name)


def arrivals(shared, _):
    time.sleep(0.02)
    return os.getpid(), Counted.arrivals.count(shared.name)


def divide(shared, item):
    note("Dividing.")
    if item < 0:
        raise InputError("Negative.")
    return shared / item


def die(folder, item):
    """'once' kills the first worker that gets it, and 'always' every one."""
    marker = Path(folder) / item
    if item == "always" or (item == "once" and not marker.exists()):
        marker.touch()
        os._exit(1)
    return item


def threads(*_):
    import numpy  # noqa: F401 - loads the BLAS
    from threadpoolctl import threadpool_info

    return max(int(os.environ["NUMBA_NUM_THREADS"]), *(pool["num_threads"] for pool in threadpool_info()))


def linger(folder, _):
    (Path(folder) / str(os.getpid())).touch()
    for _ in range(600):
        if (Path(folder) / "enough").exists():
            break
        time.sleep(0.1)
    (Path(folder) / "ended").touch()


def advise(_, folds):
    note(f"Try {option('folds', folds)}.")
    raise InputError(f"Give {option('group')}.")


def pause_once(folder, _):
    """Pause the first worker that gets here, as Dask does to one that is short of memory."""
    from distributed import get_worker

    if not (marker := Path(folder) / "paused").exists():
        marker.touch()
        get_worker().loop.add_callback(set_status, "paused", get_worker())
        time.sleep(0.1)
    return os.getpid()


def set_status(status, dask_worker):
    from distributed import Status

    dask_worker.memory_manager.memory_pause_fraction = False  # or it resumes by itself
    dask_worker.status = Status[status]

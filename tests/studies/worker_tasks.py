"""Tasks for the tests. They are in a module of their own because workers must import them."""

import os
import time
from pathlib import Path
from typing import ClassVar

from bandwise.data import InputError, note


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
    time.sleep(60)

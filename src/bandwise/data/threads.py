"""How many threads a job may use, so that workers which share a machine never oversubscribe it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

MOST_THREADS = 8  # memory bandwidth is spent by then

Task = TypeVar("Task")
Result = TypeVar("Result")


def allowed_threads(default: int) -> int:
    """OMP_NUM_THREADS, which holds a worker process to its share of the cores, or else `default`."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(given), 1) if given.isdecimal() else default


def thread_count() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS, allowed_threads(cores))


def in_threads(
    job: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None
) -> list[Result]:
    """The results in order, by default on all cores. A single task, such as a small file, starts no thread."""
    if len(tasks) < 2 or (threads := threads or thread_count()) == 1:
        return list(map(job, tasks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, tasks))


def fit_threads() -> int:
    """As many as BLAS may use just now, so that fits which already run side by side add none."""
    from threadpoolctl import threadpool_info

    return min((pool["num_threads"] for pool in threadpool_info()), default=thread_count())

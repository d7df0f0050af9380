"""How many threads a job may use, so that workers which share a machine never oversubscribe it."""

import os

MOST_THREADS = 8  # memory bandwidth is spent by then


def thread_count() -> int:
    """The cores that this process may use. Worker processes are held to theirs by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, MOST_THREADS, int(allowed) if allowed.isdecimal() else cores))


def fit_threads() -> int:
    """As many as BLAS may use just now, so that fits which already run side by side add none."""
    from threadpoolctl import threadpool_info

    return min((pool["num_threads"] for pool in threadpool_info()), default=thread_count())

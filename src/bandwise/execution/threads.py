"""Small jobs side by side in threads."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

from threadpoolctl import threadpool_limits

from bandwise.data import progress
from bandwise.data.feedback import check_cancelled, display
from bandwise.data.threads import fit_threads

Result = TypeVar("Result")


def run_jobs(
    jobs: Sequence[Callable[[], Result]], description: str | None = None, side_by_side: bool = False
) -> Iterator[Result]:
    """Each job's result, in order. Unless `side_by_side`, a job starts only when its result is asked for.

    Small fits leave a threaded BLAS idle, so they are quicker side by side with one thread each.
    """
    cores = fit_threads() if side_by_side else 1
    workers = min(cores, len(jobs))
    with progress(description, len(jobs)) if description else nullcontext(check_cancelled) as advance:

        def counted(job: Callable[[], Result]) -> Result:
            check_cancelled()
            if workers > 1:
                display.set(None)
            result = job()
            advance()
            return result

        if workers <= 1:
            yield from map(counted, jobs)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            with threadpool_limits(cores // workers):
                futures = deque(pool.submit(contextvars.copy_context().run, counted, job) for job in jobs)
                while futures:
                    yield futures.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

"""Running compiled kernels, which release the GIL, side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_info

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """On as many threads as BLAS may use, so that folds which already run side by side add none."""
    threads = min((pool["num_threads"] for pool in threadpool_info()), default=1)
    if threads == 1:
        return list(map(job, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, items))

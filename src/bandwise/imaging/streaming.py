"""Working through a cube in blocks of lines, on every core, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from bandwise.data.threads import thread_count

Result = TypeVar("Result")


def in_order(work: Callable[[slice], Result], blocks: Sequence[slice]) -> Iterator[tuple[slice, Result]]:
    """Each block with its result. Only a few results wait at any time."""
    threads = min(thread_count(), len(blocks))
    if threads <= 1:
        yield from ((block, work(block)) for block in blocks)
        return
    waiting: deque[tuple[slice, Future[Result]]] = deque()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            waiting.append((block, pool.submit(work, block)))
            if len(waiting) > 2 * threads:
                done, future = waiting.popleft()
                yield done, future.result()
        yield from ((done, future.result()) for done, future in waiting)

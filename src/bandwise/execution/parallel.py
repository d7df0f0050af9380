"""Handing out tasks, wherever the workers are.

Each worker is a `concurrent.futures` executor that gets one task at a time. What all tasks share goes
with a worker's first task and stays there. The task of a worker that dies goes to another.
"""

import logging
import pickle
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from bandwise import __version__
from bandwise.data import InputError, note
from bandwise.execution.pools import DaskPool, LocalPool, Pool
from bandwise.execution.worker import Job, NotSent, Reply, described, perform

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # a task that outlives no worker is probably what kills them
POLL_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Done(Generic[Item, Result]):
    """A finished task: its result, or else the error that it raised."""

    index: int  # of the item
    item: Item
    result: Result | None
    error: Exception | None

    @property
    def failure(self) -> str | None:
        return described(self.error) if self.error else None


@dataclass(eq=False)
class _Ticket:
    index: int
    item: Any
    attempts: int = 0


class Workers(Generic[Shared]):
    """For a `with` block. `jobs` is a number of local processes, and `cluster` a Dask scheduler's address.

    With `files`, tasks read or write files, so a cluster's workers must see the current folder.
    """

    def __init__(
        self, shared: Shared, jobs: int = 1, cluster: str | None = None, files: bool = False
    ) -> None:
        if cluster and jobs > 1:
            raise InputError(
                "--jobs starts local processes and --cluster uses a cluster's. Give one of the two."
            )
        self._shared = shared
        self._job = Job(secrets.token_hex(8), __version__, Path.cwd() if files else None)
        self._pool: Pool | None = DaskPool(cluster) if cluster else LocalPool(jobs) if jobs > 1 else None
        self._supplied: set[str] = set()
        self._parcel = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.close()

    def run(
        self, task: Callable[[Shared, Item], Result], items: Iterable[Item]
    ) -> Iterator[Done[Item, Result]]:
        """Call `task(shared, item)` for each item, and give each as it ends.

        `task` is a module's function. An item is drawn from `items` only when a worker is free for it.
        """
        if self._pool:
            yield from self._spread(self._pool, task, (_Ticket(*numbered) for numbered in enumerate(items)))
            return
        for index, item in enumerate(items):
            try:
                done = Done(index, item, task(self._shared, item), None)
            except InputError as error:
                # Without its traceback, which would keep a cube mapped, and so locked on Windows.
                done = Done(index, item, None, InputError(str(error)))
            except Exception as error:
                done = Done(index, item, None, error)
            yield done

    def _spread(self, pool: Pool, task: Any, fresh: Iterator[_Ticket]) -> Iterator[Done[Any, Any]]:
        again: deque[_Ticket] = deque()
        busy: dict[str, tuple[Future[Reply], _Ticket]] = {}
        ended: list[Done[Any, Any]] = []
        drained = warned = False
        while True:
            present = pool.workers()
            for name, (future, ticket) in list(busy.items()):
                if future.done() or name not in present:
                    del busy[name]
                    done = self._collect(pool, name, future, ticket)
                    ended.append(done) if done else again.append(ticket)
            # Workers get their next task before the caller gets the last one's result.
            for name in [name for name in pool.workers() if name not in busy]:
                if (drawn := again.popleft() if again else next(fresh, None)) is None:
                    drained = True
                    break
                busy[name] = self._submit(pool, name, task, drawn), drawn
            yield from ended
            ended.clear()
            if busy:
                wait([future for future, _ in busy.values()], POLL_SECONDS, FIRST_COMPLETED)
            elif drained and not again:
                return
            else:
                if not warned:
                    logging.getLogger("bandwise").warning("The cluster has no worker now. Waiting for one.")
                warned = True
                time.sleep(POLL_SECONDS)

    def _submit(self, pool: Pool, name: str, task: Any, ticket: _Ticket) -> Future[Reply]:
        # As bytes, so that a scheduler does not unpack them, and a worker sets its threads before it does.
        self._parcel = self._parcel or pickle.dumps(self._shared, pickle.HIGHEST_PROTOCOL)
        parcel = None if name in self._supplied else self._parcel
        self._supplied.add(name)
        return pool.submit(name, perform, self._job, parcel, pickle.dumps((task, ticket.item)))

    def _collect(
        self, pool: Pool, name: str, future: Future[Reply], ticket: _Ticket
    ) -> Done[Any, Any] | None:
        """The task's outcome, or None if it must run again."""
        try:
            reply = pool.result(name, future)
        except NotSent:
            self._supplied.discard(name)
            return None
        if reply is None:
            self._supplied.discard(name)
            ticket.attempts += 1
            if ticket.attempts < ATTEMPTS:
                return None
            message = f"{ATTEMPTS} workers in turn died on this task. They may need more memory each."
            return Done(ticket.index, ticket.item, None, InputError(message))
        for text in reply.notes:
            note(text)
        return Done(ticket.index, ticket.item, reply.result, reply.error)

"""Running tasks in this process, in local processes or on a Dask cluster."""

import pickle
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from bandwise import __version__
from bandwise.data import InputError, note, option, require_extra
from bandwise.data.feedback import check_cancelled, logger
from bandwise.data.options import spelling
from bandwise.data.threads import allowed_threads
from bandwise.execution.worker import THREAD_VARIABLES, Job, Reply, attempt, described, follow_parent, perform

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # a task that outlives no worker is probably what kills them
CONNECT_SECONDS = 4
POLL_SECONDS = 0.2
MOST_TASKS = 4096  # at a time
_DEADLY = "workers in turn died on this task. They may need more memory each."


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


class Workers(Generic[Shared]):
    """For a `with` block. `jobs` is a number of local processes, and `cluster` a Dask scheduler's address.

    With `files`, tasks read or write files, so a cluster's workers must see the current folder.
    """

    def __init__(
        self, shared: Shared, jobs: int = 1, cluster: str | None = None, files: bool = False
    ) -> None:
        if cluster and jobs > 1:
            raise InputError(f"Give {option('jobs')} for local processes or {option('cluster')}, not both.")
        self._shared = shared
        self._threads = futures.ThreadPoolExecutor(MOST_TASKS)  # each waits for one task
        self._pool: _Cluster | _Processes | None = None
        if cluster or jobs > 1:
            job = Job(secrets.token_hex(8), __version__, Path.cwd() if files else None, spelling.get())
            # As bytes, so that a scheduler does not unpack them, and a worker sets its threads before it does.
            parcel = pickle.dumps(shared, pickle.HIGHEST_PROTOCOL)
            self._pool = _Cluster(cluster, job, parcel) if cluster else _Processes(jobs, job, parcel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.close()
            self._threads.shutdown(cancel_futures=True)

    def run(
        self, task: Callable[[Shared, Item], Result], items: Iterable[Item]
    ) -> Iterator[Done[Item, Result]]:
        """Call `task(shared, item)` for each item, and give each as it ends.

        `task` is a module's function. An item is drawn from `items` only when there is room for it.
        """
        pool, waiting = self._pool, enumerate(items)
        if not pool:
            for index, item in waiting:
                check_cancelled()
                yield Done(index, item, *attempt(task, self._shared, item))
            return
        running: dict[futures.Future[Reply], tuple[int, Item]] = {}
        ended: list[Done[Item, Result]] = []
        while True:
            for index, item in islice(waiting, max(pool.size() - len(running), 0)):
                running[self._threads.submit(pool.perform, pickle.dumps((task, item)))] = index, item
            yield from ended  # only now, so that the workers are busy while the caller is
            if not running:
                return
            check_cancelled()
            ended = []
            for future in futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED).done:
                result, error, notes = future.result()
                for text in notes:
                    note(text)
                ended.append(Done(*running.pop(future), result, error))


class _Processes:
    """Each process has an executor of its own, so that one that dies takes no other task with it.

    loky starts fresh interpreters as `spawn` does, but does not run the caller's script again.
    """

    def __init__(self, jobs: int, job: Job, parcel: bytes) -> None:
        import loky

        cores = loky.cpu_count()
        if jobs > cores:
            note(f"{option('jobs', jobs)} is more than this machine's {cores} cores, so {cores} are used.")
        self._count, self._job, self._parcel = min(jobs, cores), job, parcel
        share = cores // self._count
        self._environment = dict.fromkeys(THREAD_VARIABLES, str(min(share, allowed_threads(share))))
        self._started: list[Any] = []
        self._idle: list[Any] = []  # these have the parcel
        self._lifeline, self._held_end = Pipe(duplex=False)

    def size(self) -> int:
        return self._count

    def perform(self, call: bytes) -> Reply:
        import loky

        for _ in range(ATTEMPTS):
            if self._held_end.closed:
                raise futures.CancelledError
            try:
                process, parcel = self._idle.pop(), b""
            except IndexError:
                start = {
                    "initializer": follow_parent,
                    "initargs": (self._lifeline,),
                    "env": self._environment,
                }
                process, parcel = loky.ProcessPoolExecutor(1, **start), self._parcel
                self._started.append(process)
            with suppress(futures.BrokenExecutor):
                reply = process.submit(perform, self._job, parcel, call).result()
                self._idle.append(process)
                return reply
        return Reply(None, InputError(f"{ATTEMPTS} {_DEADLY}"), [])

    def close(self) -> None:
        self._held_end.close()
        for process in self._started:
            process.shutdown(kill_workers=True)
        self._lifeline.close()


class _Cluster:
    """A client of a running scheduler, which places the tasks and repeats those of a worker that dies."""

    def __init__(self, address: str, job: Job, parcel: bytes) -> None:
        require_extra("distributed", "cluster")
        from distributed import Client

        self._name, self._job, self._had_workers = option("cluster", address), job, True
        self._stranded: set[str] = set()
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{self._name}: no Dask scheduler answers there ({error}). Check the address, which "
                "looks like tcp://HOST:8786, and that `dask scheduler` is running."
            ) from None
        # Scattered data would be lost with the worker that holds it. The scheduler can repeat a task.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "Sending large graph"
            self._parcel = self._client.submit(bytes, parcel, key=f"shared-{job.name}")

    def size(self) -> int:
        """How many tasks there is room for. Also finds those that a paused worker will never start."""
        try:
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            paused = [name for name, worker in workers.items() if worker["status"] == "paused"]
            stalled = [
                name for name in paused if not workers[name]["metrics"]["task_counts"].get("executing")
            ]
            self._stranded = set(chain(*self._client.processing(stalled).values())) if stalled else set()
        except (OSError, futures.CancelledError):
            raise self._lost() from None
        if self._had_workers and len(paused) == len(workers):
            logger.warning("The cluster has no worker that takes tasks now. Waiting for one.")
        self._had_workers = len(paused) < len(workers)
        return max(sum(worker["nthreads"] for worker in workers.values()), 1)

    def perform(self, call: bytes) -> Reply:
        from distributed import KilledWorker

        try:
            future = self._submit(call)
            while self._client.status == "running":
                with suppress(TimeoutError):
                    future.exception(timeout=1)  # unlike `result`, sets no limit on the transfer
                if future.done():
                    return future.result()
                if future.key in self._stranded:  # Dask leaves a worker its last task, even while paused
                    future.cancel()
                    future = self._submit(call)
            raise self._lost()
        except KilledWorker as error:
            return Reply(None, InputError(f"{error.allowed_failures + 1} {_DEADLY}"), [])
        except (OSError, futures.CancelledError):
            raise self._lost() from None
        except ImportError as error:
            raise InputError(
                f"{self._name}: a worker cannot run the task ({error}). "
                "Install bandwise, with the same extras, on every machine."
            ) from None

    def close(self) -> None:
        self._client.close()

    def _submit(self, call: bytes) -> Any:
        if self._client.status != "running":
            raise self._lost()
        return self._client.submit(perform, self._job, self._parcel, call, pure=False)

    def _lost(self) -> InputError:
        return InputError(f"{self._name}: the scheduler no longer answers. Start it and repeat the command.")

"""The two kinds of worker: local processes, and those of a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from typing import Any, Protocol

from bandwise.data import InputError, note, require_extra
from bandwise.data.threads import allowed_threads
from bandwise.execution.worker import THREAD_VARIABLES, Reply

CONNECT_SECONDS = 4
ROLL_CALL_SECONDS = 1.0


class Pool(Protocol):
    def workers(self) -> list[str]:
        """The names of the workers that are there now."""

    def submit(self, name: str, function: Callable[..., Reply], *arguments: Any) -> Future[Reply]: ...

    def result(self, name: str, future: Future[Reply]) -> Reply | None:
        """Of a future that is done or whose worker has gone. None where the worker died."""

    def close(self) -> None: ...


class LocalPool:
    """Each process has an executor of its own, so that one that dies takes no other task with it.

    loky starts fresh interpreters as `spawn` does, but does not run the caller's script again.
    """

    def __init__(self, jobs: int) -> None:
        from multiprocessing import Pipe

        import loky

        cores = loky.cpu_count()
        if jobs > cores:
            note(f"--jobs {jobs} is more than this machine's {cores} cores, so {cores} are used.")
        self._count = min(jobs, cores)
        share = cores // self._count
        self._environment = dict.fromkeys(THREAD_VARIABLES, str(min(share, allowed_threads(share))))
        self._executors: dict[str, Any] = {}
        self._lifeline, self._held_end = Pipe(duplex=False)

    def workers(self) -> list[str]:
        return [str(number) for number in range(self._count)]

    def submit(self, name: str, function: Callable[..., Reply], *arguments: Any) -> Future[Reply]:
        import loky

        if name not in self._executors:
            self._executors[name] = loky.ProcessPoolExecutor(
                1, initializer=_follow_parent, initargs=(self._lifeline,), env=self._environment
            )
        try:
            return self._executors[name].submit(function, *arguments)
        except BrokenExecutor:  # it died while idle
            del self._executors[name]
            return self.submit(name, function, *arguments)

    def result(self, name: str, future: Future[Reply]) -> Reply | None:
        try:
            return future.result()
        except BrokenExecutor:
            del self._executors[name]
            return None

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)
        self._lifeline.close()
        self._held_end.close()


def _follow_parent(lifeline: Any) -> None:
    """Leave Ctrl+C to the parent, and end when it does, even if it is killed."""

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


class DaskPool:
    """A client of a running scheduler. It listens on no port. Workers may come and go."""

    def __init__(self, address: str) -> None:
        require_extra("distributed", "cluster")
        from distributed import Client

        self._address, self._called, self._names = address, -ROLL_CALL_SECONDS, list[str]()
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--cluster {address}: no Dask scheduler answers there ({error}). Check the address, which "
                "looks like tcp://HOST:8786, and that `dask scheduler` is running."
            ) from None

    def workers(self) -> list[str]:
        if time.monotonic() - self._called >= ROLL_CALL_SECONDS:
            try:
                if self._client.status != "running":
                    raise OSError
                self._names = sorted(self._client.nthreads())
            except (OSError, CancelledError):
                raise self._lost() from None
            self._called = time.monotonic()
        return self._names

    def submit(self, name: str, function: Callable[..., Reply], *arguments: Any) -> Future[Reply]:
        if self._client.status != "running":
            raise self._lost()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the shared data, once
            return self._client.get_executor(workers=[name], pure=False).submit(function, *arguments)

    def result(self, name: str, future: Future[Reply]) -> Reply | None:
        from distributed import KilledWorker

        if future.cancel():
            return None
        try:
            return future.result()
        except (KilledWorker, CancelledError):
            return None
        except ImportError as error:
            raise InputError(
                f"--cluster {self._address}: the worker {name} cannot run the task ({error}). "
                "Install bandwise, with the same extras, on every machine."
            ) from None

    def close(self) -> None:
        self._client.close()

    def _lost(self) -> InputError:
        return InputError(
            f"--cluster {self._address}: the scheduler no longer answers. Start it again and repeat the command."
        )

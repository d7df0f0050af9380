"""Results kept in SQLite as they finish, each under a hash of everything that it depends on."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from bandwise import __version__
from bandwise.data import InputError, listing, note

APPLICATION = int.from_bytes(b"bndw")
FORMAT = 1


def digest(*parts: Any) -> str:
    """SHA-256 of arrays and of plain values, the same on every machine."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            values = np.ascontiguousarray(part, dtype="<f4" if part.dtype.kind == "f" else "<i8")
            total.update(str(values.shape).encode())
            total.update(values.data)
        else:
            total.update(json.dumps([part], sort_keys=True).encode())
    return total.hexdigest()


def note_other_versions(versions: Iterable[str]) -> None:
    """Kept results stay valid in later releases, which may train a little differently."""
    if others := sorted(set(versions) - {__version__}):
        note(
            f"Some results were kept from bandwise {listing(others)}, and this is {__version__}. "
            "To do them again, choose another output."
        )


class Journal:
    """JSON objects by key, for a `with` block. Without a path they last only as long as the block."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        with self._explained():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path or ":memory:", timeout=30, isolation_level=None)
            try:
                self._set_up()
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def get(self, key: str) -> dict[str, Any] | None:
        with self._explained():
            row = self._connection.execute("SELECT result FROM results WHERE key = ?", [key]).fetchone()
            return json.loads(row[0]) if row else None

    def put(self, key: str, result: dict[str, Any]) -> dict[str, Any]:
        """Keep a result, safely on disk, and give it back as `get` will."""
        text = json.dumps(result, separators=(",", ":"))
        with self._explained():
            self._connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", [key, text])
        return json.loads(text)

    def _set_up(self) -> None:
        run = self._connection.execute
        run("BEGIN IMMEDIATE")
        if not run("SELECT 1 FROM sqlite_master").fetchone():
            run("CREATE TABLE results (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
            run(f"PRAGMA application_id = {APPLICATION}")
            run(f"PRAGMA user_version = {FORMAT}")
        run("COMMIT")
        if run("PRAGMA application_id").fetchone()[0] != APPLICATION:
            raise InputError(f"{self.path} is another program's database. Move it, or choose another output.")
        if (found := run("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise InputError(
                f"{self.path} is a journal of format {found}, and this bandwise reads format {FORMAT}. "
                "Upgrade bandwise, or choose another output."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise InputError(
                f"{self.path} cannot be used: {error}. Close it if it is open elsewhere, free some space, "
                "or choose another output. It needs file locks, which some network drives lack."
            ) from None
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise InputError(
                f"{self.path} is damaged or is not a journal ({error}). Move it away to start afresh."
            ) from None

"""What an operator's screen shows, as one small file that a running line rewrites twice a second.

The screen is another process, so that it can neither hold up the sorter nor take it down.
"""

import json
import threading
import time
from base64 import b64encode
from collections import deque
from contextlib import suppress
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from bandwise.data import Array, InputError
from bandwise.io.writing import check_writable, write_bytes
from bandwise.line.running import Line
from bandwise.runtime.sorting import SortedObject

START = b'{"bandwise_monitor": 1,'
SECONDS_BETWEEN = 0.5
SHOWN_LINES, MOST_COLUMNS = 320, 640
LATEST_REJECTS, MARGIN, THUMBNAIL = 12, 4, 96  # the last two in pixels
MOST_POINTS = 240  # of the history; past it, every second one goes
# Models of captures call about 1% of good objects unknown.
RECENT_OBJECTS, LEAST_OBJECTS, SHIFTED_SHARE = 200, 30, 0.2
DRIFT = 0.1  # of the light
PASSED, REJECTED = 1, 2


class Monitor:
    """A `Line`'s watcher, for a `with` block. It keeps one band of the latest lines."""

    def __init__(self, line: Line, path: Path) -> None:
        if path.exists() and not is_monitor_file(path):
            raise InputError(
                f"{path} is not the file of an operator's screen, and would be replaced. Choose another name."
            )
        check_writable(path)
        self._line, self._path = line, path
        samples = line.sorter.scene.shape[1]
        self._step = -(-samples // MOST_COLUMNS)
        self._belt = np.zeros(
            (2 * SHOWN_LINES, -(-samples // self._step)), np.float32
        )  # a ring, by line number
        self._next_line = 0
        self._objects: deque[SortedObject] = deque(maxlen=RECENT_OBJECTS)
        self._rejects: deque[tuple[SortedObject, Array]] = deque(maxlen=LATEST_REJECTS)
        self._history: list[tuple[float, int, int]] = []
        self._spacing = SECONDS_BETWEEN
        self._ended = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="bandwise-monitor", daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._writer.join()

    def __call__(self, first_line: int, frames: Array, records: list[SortedObject]) -> None:
        size = len(self._belt)
        if count := len(frames):
            start, band = (
                (first_line + max(count - size, 0)) % size,
                frames[-size:, :: self._step, frames.shape[2] // 2],
            )
            fits = min(len(band), size - start)
            self._belt[start : start + fits] = band[:fits]
            if fits < len(band):
                self._belt[: len(band) - fits] = band[fits:]
            self._next_line = first_line + count
        if records:
            self._objects.extend(records)
            rejected = [record for record in records if record["rejected"]][-LATEST_REJECTS:]
            self._rejects.extend((record, self._around(record)) for record in rejected)

    def snapshot(self) -> dict[str, Any]:
        state, objects, end = self._line.state(), list(self._objects), self._next_line
        if (
            not self._history
            or state.seconds - self._history[-1][0] >= 0.9 * self._spacing
            or state.phase == "stopped"
        ):
            self._history.append((round(state.seconds, 2), state.objects, state.rejected))
        if len(self._history) > MOST_POINTS:
            self._history, self._spacing = self._history[::2], 2 * self._spacing
        alarms: list[str] = [*state.alarms]
        if "light" not in alarms and abs((state.light or 1) - 1) > DRIFT:
            alarms.append("drift")
        if len(objects) >= LEAST_OBJECTS and sum(one["is_unknown"] for one in objects) > SHIFTED_SHARE * len(
            objects
        ):
            alarms.append("shifted")
        belt = self._belt[np.arange(max(end - SHOWN_LINES, 0), max(end, 1)) % len(self._belt)]
        levels = np.quantile(np.nan_to_num(belt[::5, ::5]), [0.01, 0.995])
        return {
            "bandwise_monitor": 1,
            **asdict(state),
            "time": time.time(),
            "alarms": alarms,
            "blind_columns": self._line.sorter.blind_columns,
            "history": self._history,
            "belt": _encoded(_grey(belt, levels), "JPEG"),
            "marks": _encoded(self._marks(objects, end - len(belt), belt.shape), "PNG"),
            "rejects": [
                {
                    "line": one["first_line"],
                    "reason": one["reason"],
                    "picture": _encoded(_grey(patch, levels), "JPEG"),
                }
                for one, patch in reversed(list(self._rejects))
            ],
        }

    def _around(self, record: SortedObject) -> Array:
        """A copy of the object's part of the belt, as far as the ring still holds it."""
        last = min(record["last_line"] + MARGIN, self._next_line - 1)
        first = min(max(record["first_line"] - MARGIN, self._next_line - len(self._belt), 0), last)
        left, right = (column // self._step for column in record["columns"])
        step = max(last - first, right - left) // THUMBNAIL + 1
        columns = self._belt[:, max(left - MARGIN, 0) : right + MARGIN + 1 : step]
        return columns[np.arange(first, last + 1, step) % len(self._belt)]

    def _marks(self, objects: list[SortedObject], first_line: int, shape: tuple[int, ...]) -> Array:
        marks = np.zeros(shape, np.uint8)
        for record in (one for one in objects if one["last_line"] >= first_line):
            lines, columns = record.mask()
            shown = (lines >= first_line) & (lines < first_line + shape[0])
            marks[lines[shown] - first_line, columns[shown] // self._step] = (
                REJECTED if record["rejected"] else PASSED
            )
            time.sleep(0)  # lets the sorter's thread go on
        return marks

    def _keep_writing(self) -> None:
        ended = False
        while not ended:
            ended = self._ended.wait(SECONDS_BETWEEN)
            with suppress(
                OSError, InputError
            ):  # a full disk, or on Windows a reader, costs only this picture
                write_bytes(self._path, json.dumps(self.snapshot()).encode())


def is_monitor_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(START)) == START
    return False


def _grey(values: Array, levels: Array) -> Array:
    share = (np.nan_to_num(values) - levels[0]) / (levels[1] - levels[0] or 1)
    return (255 * share.clip(0, 1)).astype(np.uint8)


def _encoded(picture: Array, kind: str) -> str:
    Image.fromarray(picture).save(content := BytesIO(), kind, compress_level=1)
    return b64encode(content.getvalue()).decode()

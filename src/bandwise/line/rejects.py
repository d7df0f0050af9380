"""Keeping rejected objects as small captures, to look at and to train on."""

import contextvars
import csv
import io
import queue
import threading
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from bandwise.data import Array, Cube, InputError, note, option
from bandwise.imaging.calibration import GOOD
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import write_envi
from bandwise.io.formulas import as_text_cell
from bandwise.io.writing import check_writable, write_bytes
from bandwise.runtime.sorting import SortedObject, Sorter

SHEET = "rejects.csv"
BORDER = 2  # columns of belt on each side
HELD_BYTES = 2**28  # of frames whose objects are still open
WAITING = 16  # objects that may wait for the disk
FILE_BYTES = 2**14  # allowed for an object's header, mask and row


class _Reject(NamedTuple):
    record: SortedObject
    pixels: tuple[Array, Array]  # the line and the column of each
    pieces: list[tuple[int, Array]]  # runs of whole frames, each with its first line
    scene: Scene


class RejectKeeper:
    """A watcher for `Line`, in a `with` block. It saves on a thread of its own, so the disk never holds up sorting.

    Each run gets a new folder inside `folder`, with a capture sheet. Saving ends when `folder` holds `most_bytes`,
    or when the disk is full; nothing is ever deleted. Frames are not copied, so their source must not reuse them.
    `patient` suits a recording: sorting then waits for the disk, where a live line would leave objects out.
    """

    def __init__(self, sorter: Sorter, folder: Path, most_bytes: float, patient: bool = False) -> None:
        check_writable(folder / SHEET)
        self._sorter, self._parent, self._patient = sorter, folder, patient
        self._room = most_bytes - sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        self.folder: Path | None = None
        self.saved = self.offered = 0
        self.stopped = False
        self._held: deque[tuple[int, Array]] = deque()
        self._held_bytes = 0
        self._waiting: queue.Queue[_Reject | None] = queue.Queue(WAITING)
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._save_all,),
            name="bandwise-rejects",
            daemon=True,
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        self._thread.join()

    def __call__(self, first_line: int, frames: Array, records: list[SortedObject]) -> None:
        rejected = [record for record in records if record["rejected"]]
        self.offered += len(rejected)
        if self.stopped:
            self._held.clear()
            return
        if len(frames):
            self._held.append((first_line, frames))
            self._held_bytes += frames.nbytes
        for record in rejected:
            if self._patient or not self._waiting.full():
                self._waiting.put(self._reject(record))
        needed = min(self._sorter.open_boxes()[:, 0], default=self._sorter.next_line)
        while self._held and (self._held[0][0] + len(self._held[0][1]) <= needed or self._is_too_much()):
            self._held_bytes -= self._held.popleft()[1].nbytes

    def _is_too_much(self) -> bool:
        return self._held_bytes > HELD_BYTES and len(self._held) > 1

    def _reject(self, record: SortedObject) -> _Reject:
        first, stop = record["first_line"], record["last_line"] + 1
        pieces = [
            (max(start, first), frames[max(first - start, 0) : stop - start])
            for start, frames in self._held
            if start < stop and first < start + len(frames)
        ]
        lines, columns = record.mask()
        return _Reject(record, (lines.copy(), columns.copy()), pieces, self._sorter.scene)

    def _save_all(self) -> None:
        while (reject := self._waiting.get()) is not None:
            try:
                if not self.stopped and reject.pieces:
                    self._save(reject)
            except Exception as error:  # if this thread ended, sorting could wait for it for ever
                self.stopped = True
                note(
                    f"Rejected objects are no longer saved, but sorting goes on. {getattr(error, 'marked', error)}"
                )

    def _save(self, reject: _Reject) -> None:
        record, calibration = reject.record, reject.scene.calibration
        first, (left, right) = reject.pieces[0][0], record["columns"]
        columns = range(reject.scene.shape[1])[max(left - BORDER, 0) : right + BORDER + 1]
        shape = record["last_line"] + 1 - first, len(columns), len(calibration.usable)
        self._room -= 4 * int(np.prod(shape)) + FILE_BYTES
        if self._room < 0:
            raise InputError(f"{self._parent} has reached {option('keep_size')}.")
        values, mask = np.full(shape, np.nan, np.float32), np.zeros(shape[:2], np.uint8)
        for start, frames in reject.pieces:
            for at in range(len(frames)):  # whole lines, since a dead element is mended from its neighbours
                line, status = calibration.apply(np.asarray(frames[at : at + 1]))
                own = np.where((status == GOOD)[0, columns, None], line[0, columns], np.nan)
                values[start - first + at] = own
        lines, across = reject.pixels
        mask[lines[lines >= first] - first, across[lines >= first] - columns.start] = 255
        cube = Cube(values, reject.scene.cube.axis, calibration.signal, good_bands=calibration.usable)
        self._write(record, cube, mask)
        self.saved += 1

    def _write(self, record: SortedObject, cube: Cube, mask: Array) -> None:
        rows: list[list[str]] = []
        if self.folder is None:
            self._parent.mkdir(parents=True, exist_ok=True)
            self.folder = _new_folder(self._parent / time.strftime("%Y-%m-%d-%H%M%S"))
            rows.append(["file", "mask", "verdict", "why"])
        header, picture = f"object{record['id']}.hdr", f"object{record['id']}-mask.png"
        content = io.BytesIO()
        Image.fromarray(mask).save(content, "PNG")
        write_envi(self.folder / header, cube, description="A rejected object, calibrated")
        write_bytes(self.folder / picture, content.getvalue())
        verdict = record.get("class", "")  # a model of quantities gives none
        rows.append([header, picture, as_text_cell(verdict), as_text_cell(record["reason"] or "")])
        with (self.folder / SHEET).open("a", encoding="utf-8-sig", newline="") as sheet:
            csv.writer(sheet, quoting=csv.QUOTE_ALL).writerows(rows)


def _new_folder(wanted: Path) -> Path:
    folder, number = wanted, 1
    while folder.exists():
        number += 1
        folder = wanted.with_name(f"{wanted.name}-{number}")
    folder.mkdir()
    return folder

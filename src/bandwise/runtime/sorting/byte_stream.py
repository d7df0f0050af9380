"""Raw frames on a pipe, read by a thread of their own so that a stop is never stuck behind a read."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import RawIOBase
from typing import Any

import numpy as np

from bandwise.data import Array, InputError, note
from bandwise.runtime.sorting.sources import Batch, FrameQueue

READ_BYTES = 2**22
_ENCODER = np.dtype("<i8")


@dataclass(frozen=True)
class FrameFormat:
    samples: int
    bands: int
    dtype: np.dtype[Any]
    band_rows: bool  # BIL; otherwise BIP
    descending: bool = False  # the bands come in the reverse of the axis's order
    offset: int = 0  # bytes before the first frame
    encoder: bool = False  # each frame follows its encoder count

    @property
    def record(self) -> np.dtype[Any]:
        shape = (self.bands, self.samples) if self.band_rows else (self.samples, self.bands)
        return np.dtype([("encoder", _ENCODER)] * self.encoder + [("frame", self.dtype, shape)])

    def unpack(self, content: Array) -> tuple[Array, Array | None]:
        records = content.view(self.record)
        frames = records["frame"].transpose(0, 2, 1) if self.band_rows else records["frame"]
        return frames[:, :, :: -1 if self.descending else 1], records["encoder"] if self.encoder else None


def streamed(
    stream: RawIOBase, form: FrameFormat, buffer: int, live: bool, stopped: Callable[[], bool]
) -> Iterator[Batch]:
    """Frames as they come. Past `buffer` lines the sender has to wait or, if it is `live`, lines are dropped."""
    queue = FrameQueue(buffer, wait=not live, stopped=stopped)
    outcome: list[int | OSError] = []

    def read() -> None:
        try:
            outcome.append(_pump(stream, form, queue, buffer))
        except OSError as error:
            outcome.append(error)
        finally:
            queue.close()

    threading.Thread(target=read, name="bandwise-frames", daemon=True).start()
    try:
        yield from queue
    finally:
        queue.close()
    if outcome and isinstance(outcome[0], OSError):
        raise InputError(f"The frames could not be read: {outcome[0]}. Check the program that sends them.")
    if outcome and outcome[0]:
        note(
            f"The stream ended {outcome[0]:,} bytes into a frame of {form.record.itemsize:,}, which was left out. "
            "If the sender was not cut off, check the frames' width, bands and number type."
        )


def _pump(stream: RawIOBase, form: FrameFormat, queue: FrameQueue, most_lines: int) -> int:
    """Queue each frame as soon as it is whole. Gives the bytes that were left over."""
    size = form.record.itemsize
    room = np.empty(size * min(READ_BYTES // size + 1, most_lines), np.uint8)
    filled, unwanted = 0, form.offset
    while unwanted and (count := stream.readinto(room[:unwanted].data)):
        unwanted -= count
    while not queue.closed and (count := stream.readinto(room[filled:].data)):
        filled += count
        if whole := filled - filled % size:
            queue.put(*form.unpack(room[:whole]))
            filled -= whole
            room[:filled] = room[whole : whole + filled]
    return 0 if queue.closed else filled

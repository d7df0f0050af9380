"""Where frames come from (a recording, a camera's callback or a stream of bytes), and what they look like."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from io import RawIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bandwise.data import Array, Axis, Cube, InputError, check_limit, note, option
from bandwise.data.matching import SAME_BAND
from bandwise.imaging.calibration import HIGHEST_REFLECTANCE
from bandwise.io.cubes import read_cube
from bandwise.runtime.model import Model

BATCH_VALUES, BATCH_LINES = 2**26, 8192  # the most in one batch
FIRST_LINES, BATCH_SECONDS = 16, 0.1
POLL_SECONDS = 0.05  # Windows does not interrupt a wait for Ctrl-C


@dataclass(frozen=True, eq=False)
class Batch:
    frames: Array  # (lines, samples, bands)
    dropped: int = 0  # lines lost just before these
    encoder: ArrayLike | None = None
    arrived: float | None = None  # time.perf_counter() when the first of them came


def played(
    values: Array, stopped: Callable[[], bool], rate: float = math.inf, buffer: int = sys.maxsize
) -> Iterator[Batch]:
    """A cube's lines as a camera would send them at this `rate`: those that overflow its `buffer` are lost."""
    start, taken, size = time.perf_counter(), 0, _BatchSize(BATCH_VALUES)
    while taken < len(values) and not stopped():
        wait = start + taken / rate - (now := time.perf_counter())
        if wait > 0:
            time.sleep(min(wait, POLL_SECONDS))
            continue
        due = min(taken + 1 + int(min(-wait * rate if wait else 0, len(values))), len(values))
        first = max(taken, due - buffer)
        frames = values[first : min(due, first + size.lines)]
        yield Batch(frames, first - taken, arrived=start + first / rate if rate < math.inf else None)
        size.adapt(frames, time.perf_counter() - now)
        taken = first + len(frames)


class _BatchSize:
    """Many lines at once are sorted faster, but a slow model must not hold back verdicts, or a stop, for long."""

    def __init__(self, most_values: int) -> None:
        self.lines, self._most_values = FIRST_LINES, most_values

    def adapt(self, frames: Array, seconds: float) -> None:
        in_time = int(len(frames) * BATCH_SECONDS / max(seconds, 1e-6))
        self.lines = max(
            min(in_time, self._most_values // math.prod(frames.shape[1:]) + 1, BATCH_LINES), FIRST_LINES
        )


class FrameQueue:
    """Carries frames from a camera's thread to `Sorter.run`, and holds at most `lines` of them.

    When it is full, `put` drops the oldest frames, whose objects have moved on; or waits, with `wait=True`.
    """

    def __init__(self, lines: int, *, wait: bool = False, stopped: Callable[[], bool] = bool) -> None:
        self._capacity, self._wait, self._stopped = lines, wait, stopped
        self._batches: deque[Batch] = deque()
        self._held = self._dropped = 0
        self.closed = False
        self._changed = threading.Condition()

    def put(self, frames: Array, encoder: ArrayLike | None = None, dropped: int = 0) -> None:
        """Copy in one frame or several. `dropped` counts lines that the camera itself lost before them."""
        counts = None if encoder is None else np.array(encoder, ndmin=1)
        batch = Batch(np.array(frames, order="K", ndmin=3), dropped, counts, time.perf_counter())
        with self._changed:
            while self._batches and self._held + len(batch.frames) > self._capacity and not self.closed:
                if self._wait:
                    self._changed.wait()
                else:
                    oldest = self._batches.popleft()
                    self._held -= len(oldest.frames)
                    self._dropped += oldest.dropped + len(oldest.frames)
            if not self.closed:
                self._batches.append(batch)
                self._held += len(batch.frames)
                self._changed.notify_all()

    def close(self) -> None:
        """End the iteration once what is held has been taken."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Batch]:
        size = _BatchSize(BATCH_VALUES // 16)  # these are copied
        while True:
            if self._stopped():
                self.close()
            with self._changed:
                if not self._changed.wait_for(lambda: self._batches or self.closed, POLL_SECONDS):
                    continue
                if not self._batches:
                    return
                taken, dropped = self._take(size.lines), self._dropped
                self._dropped = 0
                self._changed.notify_all()
            batch, start = _joined(taken, dropped), time.perf_counter()
            yield batch
            size.adapt(batch.frames, time.perf_counter() - start)

    def _take(self, most_lines: int) -> list[Batch]:
        """A backlog of small batches goes as one, which is sorted faster."""
        taken = [self._batches.popleft()]
        lines = len(taken[0].frames)
        while self._batches and lines < most_lines and _follows(taken[0], self._batches[0]):
            taken.append(self._batches.popleft())
            lines += len(taken[-1].frames)
        self._held -= lines
        return taken


def _follows(first: Batch, other: Batch) -> bool:
    alike = first.frames.shape[1:] == other.frames.shape[1:] and (first.encoder is None) == (
        other.encoder is None
    )
    return alike and not other.dropped


def _joined(batches: list[Batch], dropped: int) -> Batch:
    first = batches[0]
    frames = first.frames if len(batches) == 1 else np.concatenate([batch.frames for batch in batches])
    encoder = (
        None if first.encoder is None else np.concatenate([np.asarray(batch.encoder) for batch in batches])
    )
    return Batch(frames, dropped + first.dropped, encoder, first.arrived)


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


Reference = Cube | Array | str | Path


def opened(reference: Reference | None) -> Cube | Array | None:
    return read_cube(reference) if isinstance(reference, str | Path) else reference


def as_cube(reference: Reference | None, axis: Axis, model: Model) -> Cube | None:
    """A reference on the frames' axis. It may have further bands, as the camera's before a choice of some."""
    reference = opened(reference)
    if reference is not None and not isinstance(reference, Cube):
        values = np.array(reference, ndmin=3)
        own = axis if values.shape[-1] == len(axis) else _axis_of(values, model)
        if values.ndim != 3 or values.shape[2] != len(own) or not values.size:
            raise InputError(
                f"A reference has the shape {np.shape(reference)}, but frames have {len(axis)} bands. "
                f"Give (samples, bands) or (lines, samples, bands), and the frames' {option('wavelengths')}."
            )
        reference = Cube(values, own)
    if reference is None or len(reference.axis) <= len(axis) or reference.axis.unit != axis.unit:
        return reference
    offsets = np.abs(reference.axis.values - axis.values[:, None])
    bands = offsets.argmin(axis=1)
    if (offsets.min(axis=1) > 5 * SAME_BAND * reference.axis.steps()[bands]).any():
        return reference
    good = None if reference.good_bands is None else np.asarray(reference.good_bands)[bands]
    gains = reference.gains and (reference.gains[0][bands], reference.gains[1][bands])
    return replace(reference, values=reference.values[:, :, bands], axis=axis, good_bands=good, gains=gains)


def _axis_of(frames: Array, model: Model) -> Axis:
    """The axis of the training data where frames have as many bands, and else the model's."""
    source = model.info.source_axis or []
    return Axis(np.array(source), model.axis.unit) if frames.shape[-1] == len(source) else model.axis


def describe_frames(
    model: Model,
    white: Cube | Array | None,
    samples: int | None = None,
    wavelengths: Axis | ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Cube:
    """A cube of no lines. What is not given is the white reference's, or else the model's."""
    like = white if isinstance(white, Cube) else Cube(np.zeros((0, 0, 0)), model.axis)
    stored = white.values if isinstance(white, Cube) else None if white is None else np.array(white, ndmin=3)
    if samples is None and stored is None:
        raise InputError(f"The width of a line is not known. Give {option('samples')} or {option('white')}.")
    width = stored.shape[1] if samples is None and stored is not None else samples or 0
    check_limit("values in memory", 64 * width * len(like.axis), "The frames")
    axis = like.axis if isinstance(white, Cube) or stored is None else _axis_of(stored, model)
    if wavelengths is not None:
        axis = wavelengths if isinstance(wavelengths, Axis) else Axis(np.array(wavelengths), model.axis.unit)
    if dtype is None and stored is not None:
        dtype = np.uint16 if is_mean_of_counts(stored) else stored.dtype
    elif dtype is None:
        dtype = np.uint16 if model.info.signal == "counts" else np.float32
    values = np.zeros((0, width, len(axis)), dtype)
    good = like.good_bands if axis is like.axis else None
    return replace(Cube(values, axis), saturation=like.saturation, good_bands=good, path=Path("The stream"))


def check_frames(frames: Array, like: Cube) -> None:
    shape = like.values.shape[1:]
    if frames.ndim not in (2, 3) or frames.shape[-2:] != shape or frames.dtype.kind not in "iuf":
        turned = " Pass frame.T, which copies nothing." if frames.shape[:-3:-1] == shape else ""
        raise InputError(
            f"Frames of {frames.dtype} in the shape {frames.shape} were pushed, but the sorter takes numbers "
            f"in {shape[0]} samples × {shape[1]} bands.{turned}"
        )


def is_mean_of_counts(white: Array) -> bool:
    """Whether a reference may have been averaged from integer frames, so that its type is not the camera's."""
    return white.dtype.kind == "f" and len(white) == 1 and bool((white > HIGHEST_REFLECTANCE).any())

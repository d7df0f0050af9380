"""A cube seen through its calibration, on the bands that a job needs, and read in blocks on every core."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from bandwise.data import Array, Axis, BandMap, Cube, Floats, Indices, InputError, progress
from bandwise.data.blocks import line_blocks
from bandwise.data.threads import thread_count
from bandwise.imaging.calibration import GOOD, MISSING, SATURATED, Calibration, calibrate

Result = TypeVar("Result")
CACHED_VALUES = 2**19  # calibrated at once, so that they stay in the processor's cache
PIECES_PER_BLOCK = 8


class Faults(NamedTuple):
    saturated: int  # pixels
    dead: int  # detector elements
    unlit: int  # columns


@dataclass(frozen=True, eq=False)
class Survey:
    """Two images of (lines, samples): mean value over the usable bands, and the status of each pixel."""

    brightness: Floats  # NaN where there is no data
    status: Array
    scene: Scene | None = None  # for a closer look, where brightness does not tell objects from the belt

    @property
    def good(self) -> Array:
        return self.status == GOOD

    @property
    def saturated(self) -> int:
        return int(np.count_nonzero(self.status == SATURATED))


@dataclass(frozen=True, eq=False)
class Scene:
    """Calibrated spectra on `axis`, computed from the mapped file as they are asked for."""

    cube: Cube
    calibration: Calibration
    bands: BandMap  # from the cube's bands to `axis`
    axis: Axis
    light: Floats | None = None  # (lines, 2): its strength and its colour, which are 1 as calibrated

    @classmethod
    def of(cls, cube: Cube, white: Cube | None = None, dark: Cube | None = None) -> Scene:
        """The scene on all the bands that are fit to train on."""
        calibration = calibrate(cube, white, dark)
        kept = np.flatnonzero(calibration.trainable)
        return cls(cube, calibration, BandMap.picking(kept), cube.axis[kept])

    def on(self, axis: Axis, bands: BandMap) -> Scene:
        """The scene on a model's bands, refused where one of them cannot be calibrated."""
        scene = replace(self, axis=axis, bands=bands)
        lost = self.cube.axis[scene.needed & ~self.calibration.usable]
        if len(lost):
            raise InputError(
                f"{self.cube.name}: the model needs bands that are unusable here ({lost.listed(5)}): white is barely "
                "above dark or saturated, or the file marks them bad or empty. Check the lamp and the "
                "references, or train on captures like this one."
            )
        return scene

    @property
    def shape(self) -> tuple[int, int]:
        return self.cube.values.shape[0], self.cube.values.shape[1]

    @cached_property
    def needed(self) -> Array:
        """Which of the cube's bands are used."""
        return np.isin(np.arange(len(self.cube.axis)), self.bands.columns)

    @cached_property
    def brightness_weights(self) -> Floats:
        return (self.calibration.usable / self.calibration.usable.sum()).astype(np.float32)

    def calibrated(self, lines: slice | Indices) -> tuple[Floats, Array]:
        """Finite values on all the cube's bands, and each pixel's status."""
        values, status = self.calibration.apply(np.asarray(self.cube.values[lines]), self.needed)
        if self.light is not None:
            values *= self.corrections(self.light[lines])[:, None]
        return values, status

    def corrections(self, light: Floats) -> Floats:
        """The factor for each of the cube's bands, under lights (..., 2) of a strength and a colour."""
        return (1 - (light[..., 1:] - 1) * self.colour_ramp) / light[..., :1]

    @cached_property
    def colour_ramp(self) -> Floats:
        """How each band changes as a glowing lamp cools: with its frequency. Standardised on the needed bands."""
        axis = self.cube.axis
        ramp = -1 / axis.values if axis.unit == "nm" and axis.values.min() > 0 else axis.values
        return ((ramp - ramp[self.needed].mean()) / (ramp[self.needed].std() or 1)).astype(np.float32)

    def light_on(self, lines: slice) -> Floats:
        return np.ones((lines.stop - lines.start, 2), np.float32) if self.light is None else self.light[lines]

    def read(self, lines: slice | Indices) -> Floats:
        """(lines, samples, bands of `axis`), with NaN for a pixel that is saturated or has no data."""
        return self.spectra(*self.calibrated(lines))

    def on_axis(self, values: Floats) -> Floats:
        """From the cube's bands to those of `axis`: a view where they are one run, and in the same layout."""
        if self._run is not None:
            return values[..., self._run]
        if self.bands.columns.shape[1] == 1 and not values.flags.c_contiguous:
            return np.swapaxes(np.swapaxes(values, -1, -2).take(self.bands.columns[:, 0], axis=-2), -1, -2)
        return self.bands.apply(values)

    def spectra(self, values: Floats, status: Array) -> Floats:
        spectra = self.on_axis(values)
        spectra[status != GOOD] = np.nan
        return spectra

    def pieces(self, lines: slice) -> list[slice]:
        """A block of lines in parts that fit the cache."""
        return line_blocks(lines.start, lines.stop, self._piece_lines)

    def stream(
        self, work: Callable[[slice], Result], description: str, block_lines: int | None = None
    ) -> Iterator[Result]:
        """The result of `work` for each block of lines, in order.

        Slow work names the `block_lines` that suit it, and gets about so many, shared evenly among the threads.
        """
        lines, step = self.shape[0], self._piece_lines * PIECES_PER_BLOCK
        if block_lines:
            count = thread_count() * max(round(lines / (thread_count() * block_lines)), 1)
            step = max(-(-lines // count), block_lines // 4, 1)
        blocks = line_blocks(0, lines, step)
        threads = min(thread_count(), len(blocks))
        blas = threadpool_limits(1, "blas") if threads > 1 else nullcontext()
        with progress(description, len(blocks)) as advance, blas, ThreadPoolExecutor(max(threads, 1)) as pool:
            for result in in_order(work, blocks, pool, threads):
                yield result
                advance()

    def visit(self, work: Callable[[slice], None], description: str, block_lines: int | None = None) -> None:
        """`stream`, for work that keeps its own results."""
        deque(self.stream(work, description, block_lines), maxlen=0)

    def survey(self) -> Survey:
        (brightness,), status = self.images(self.brightness_weights[None])
        return Survey(brightness, status, self)

    def images(self, weights: Floats) -> tuple[list[Floats], Array]:
        """One image for each row of weights on the cube's bands, NaN where there is no data; and the status."""
        images, status = [np.empty(self.shape, np.float32) for _ in weights], np.empty(self.shape, np.uint8)

        def measure(block: slice) -> None:
            for lines in self.pieces(block):
                values, status[lines] = self.calibrated(lines)
                sums = weights @ values.transpose(0, 2, 1)
                for index, image in enumerate(images):
                    image[lines] = np.where(status[lines] == MISSING, np.nan, sums[:, index])

        self.visit(measure, "Reading the image")
        return images, status

    def pixels(self, places: Indices) -> Floats:
        """The spectra at places (line * samples + sample). Only the lines that hold one are read."""
        line, sample = np.divmod(places, self.shape[1])
        order = np.argsort(line, kind="stable")
        lines, starts = np.unique(line[order], return_index=True)
        starts = np.append(starts, len(places))
        spectra = np.empty((len(places), len(self.axis)), np.float32)
        for part in self.pieces(slice(0, len(lines))):
            rows = order[starts[part.start] : starts[part.stop]]
            values, status = self.calibrated(lines[part])
            at = np.searchsorted(lines[part], line[rows]), sample[rows]
            spectra[rows] = self.spectra(values[at], status[at])
        return spectra

    def means(self, regions: Array, count: int) -> Floats:
        """The mean spectrum of the good pixels of regions 1 to `count`; NaN for a region that has none."""

        def add_up(block: slice) -> list[tuple[Indices, Floats, Floats]]:
            pieces = (lines for lines in self.pieces(block) if regions[lines].any())
            return [sums for at in pieces for sums in map(_line_sums, *self.calibrated(at), regions[at])]

        totals, sizes = np.zeros((count + 1, len(self.cube.axis))), np.zeros((count + 1, 1))
        for parts in self.stream(add_up, "Averaging objects"):
            for present, sums, pixels in parts:
                totals[present] += sums
                sizes[present, 0] += pixels
        with np.errstate(invalid="ignore"):
            return self.bands.apply(totals[1:] / sizes[1:])

    def faults(self, saturated: int) -> Faults:
        return Faults(saturated, len(self.calibration.repairs), int(self.calibration.unlit.sum()))

    @cached_property
    def _run(self) -> slice | None:
        columns = self.bands.columns
        is_run = columns.shape[1] == 1 and np.all(np.diff(columns[:, 0]) == 1)
        return slice(columns[0, 0], columns[-1, 0] + 1) if is_run else None

    @cached_property
    def _piece_lines(self) -> int:
        _, samples, bands = self.cube.values.shape
        steps = np.abs(self.cube.values.strides)
        # MATLAB stores lines next to each other, and reading few of them wastes most of each fetch.
        return max(CACHED_VALUES // (samples * max(bands, 32)), 16 if steps[0] < steps[1:].min() else 1)


def _line_sums(values: Floats, status: Array, regions: Array) -> tuple[Indices, Floats, Floats]:
    """The regions on one line, and the sum and the count of each one's good pixels there."""
    regions = np.where(status == GOOD, regions, 0)
    present = np.unique(regions[regions > 0])
    members = (regions == present[:, None]).astype(np.float32)
    return present, members @ values, members.sum(axis=1)


def in_order(
    work: Callable[[slice], Result], blocks: Sequence[slice], pool: Executor, threads: int
) -> Iterator[Result]:
    """Each block's result. Threads work only a little ahead, so memory is bounded."""
    if threads <= 1 or len(blocks) <= 1:
        yield from map(work, blocks)
        return
    waiting: deque[Future[Result]] = deque()
    for block in blocks:
        waiting.append(pool.submit(work, block))
        if len(waiting) > 2 * threads:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


RED_GREEN_BLUE = (640.0, 550.0, 470.0)  # nm
STRETCH = (0.005, 0.995)


def survey_in_colour(scene: Scene) -> tuple[Survey, Array]:
    """The survey and an 8-bit picture (lines, samples, 3), from one pass over the file."""
    (brightness, *channels), status = scene.images(
        np.vstack([scene.brightness_weights, colour_weights(scene)])
    )
    return Survey(brightness, status, scene), np.stack([stretched(channel) for channel in channels], axis=-1)


def colour_weights(scene: Scene) -> Floats:
    """Weights for true colour where the axis covers it, else for bands from its end, middle and start."""
    bands = np.flatnonzero(scene.needed)
    positions = scene.cube.axis.values[bands]
    centres = np.round(np.array([5, 3, 1]) / 6 * len(bands) - 0.5).astype(int)
    if scene.cube.axis.unit == "nm":
        offsets = np.abs(positions - np.array(RED_GREEN_BLUE)[:, None])
        if offsets.min(axis=1).max() < 30:
            centres = offsets.argmin(axis=1)
    near = np.abs(np.arange(len(bands)) - centres[:, None]) <= len(bands) // 100
    weights = np.zeros((3, len(scene.cube.axis)), np.float32)
    weights[:, bands] = near / near.sum(axis=1, keepdims=True)
    return weights


def stretched(channel: Floats) -> Array:
    some = channel.ravel()[:: 1 + channel.size // 500_000]
    some = some[np.isfinite(some)]
    low, high = np.quantile(some, STRETCH) if len(some) else (0, 0)
    if high <= low:
        low, high = some.min(initial=0), some.max(initial=0)
    low = min(low, high - abs(high) / 2)  # or an even image would show only its noise
    scaled = np.nan_to_num((channel - np.float32(low)) / np.float32(high - low or 1), copy=False)
    return (255 * scaled.clip(0, 1) ** 0.7 + 0.5).astype(np.uint8)

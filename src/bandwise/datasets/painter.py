"""One capture, open for painting: its tools, its history, and its colouring by a quick model."""

import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field
from skimage.segmentation import find_boundaries

from bandwise.data import Array, Floats, Indices, InputError, note
from bandwise.datasets.catalogue import Catalogue, open_capture
from bandwise.datasets.extraction import Locator
from bandwise.datasets.painted import Painted, Version
from bandwise.datasets.workspace import Workspace
from bandwise.imaging.objects import Objects
from bandwise.imaging.painting import QuickModel, brushed, enclosed, flooded
from bandwise.imaging.sampling import at_most, places_by_region
from bandwise.imaging.viewing import Components

Kept = TypeVar("Kept")
Snapshot = tuple[bytes, dict[int, str]]  # packed labels, and the classes that they meant
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]

MOST_PIXELS, LONGEST_SIDE = 2**24, 2**15 - 1  # what browsers' canvases hold
UNDO_STEPS = 200
OWN_PIXELS, OTHERS_PIXELS = 2000, 300  # of each class, for the quick model
OTHER_CAPTURES = 8  # the last painted, from which the quick model learns too


class Stroke(BaseModel):
    id: str = Field(max_length=64)  # a stroke that is sent again is not painted again
    tool: Literal["brush", "polygon", "fill", "object"]
    number: int = Field(ge=0, le=250)  # of the class; 0 erases
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, max_length=50_000)
    radius: float = Field(4, ge=0.5, le=500)
    tolerance: float = Field(0.05, ge=0, le=1)


class Painter:
    """Every change is in the mask's file before it returns. Any thread may call any method."""

    def __init__(self, workspace: Workspace, found: Catalogue, name: str) -> None:
        if name not in found.captures:
            raise InputError(f"{name} is not among the folder's captures. Choose one from the folder.")
        self.name, self.lock = name, workspace.lock
        self.scene = open_capture(workspace, found.captures[name])
        lines, samples = self.shape = self.scene.shape
        if lines * samples > MOST_PIXELS or max(self.shape) > LONGEST_SIDE:
            raise InputError(
                f"{name} has {samples:,} × {lines:,} pixels, and a browser can show {MOST_PIXELS:,}, with "
                f"{LONGEST_SIDE:,} on a side. Paint on a shorter recording: its model applies to any length."
            )
        self.painted = Painted(workspace, found, len(self.scene.cube.axis))
        try:
            self.painted.adopt(name)
        except InputError as error:
            note(f"The masks of your sheet are not shown. {error.marked}")
        self._version: Version | None = None  # of the file that `_labels` is
        self._labels, self._revision = np.zeros(self.shape, np.uint8), ""
        self._undo: deque[Snapshot] = deque(maxlen=UNDO_STEPS)
        self._redo: list[Snapshot] = []
        self._done: deque[str] = deque(maxlen=1000)
        self._kept: dict[str, tuple[object, Any]] = {}
        self._making: dict[str, threading.Lock] = {}

    def _keep(self, key: str, make: Callable[[], Kept], version: object = None) -> Kept:
        """What `make` gives, made once for each version, however many threads ask."""
        with self._making.setdefault(key, threading.Lock()):
            if key not in self._kept or self._kept[key][0] != version:
                self._kept[key] = version, make()
            return self._kept[key][1]

    @property
    def components(self) -> Components:
        return self._keep("components", lambda: Components.of(self.scene))

    @property
    def objects(self) -> Objects:
        """As `extract` finds them."""
        return self._keep("objects", lambda: Locator()(self.scene.survey()))

    def outlines(self) -> Array:
        return find_boundaries(self.objects.regions, mode="inner")

    def mask(self) -> tuple[Array, str]:
        """The labels, which are never changed in place, and a token that changes when they do."""
        with self.lock:
            if self.painted.version(self.name) != self._version:  # as when a class is removed
                self._hold(self.painted.load(self.name, self.shape))
                self._undo.clear()
                self._redo.clear()
            return self._labels, self._revision

    def _hold(self, labels: Array) -> None:
        self._labels, self._version, self._revision = labels, self.painted.version(self.name), token_hex(8)

    def _snapshot(self, labels: Array) -> Snapshot:
        return zlib.compress(labels.tobytes(), 1), self.painted.classes()

    def pixel_counts(self) -> Array:
        """By class number."""
        labels, version = self.mask()
        return self._keep("counts", lambda: np.bincount(labels[labels > 0], minlength=256), version)

    def paint(self, stroke: Stroke) -> None:
        area = self._area(stroke)
        with self.lock:
            if stroke.number and stroke.number not in self.painted.classes():
                raise InputError("That class has been removed. Choose another.")
            before = self.mask()[0]
            after = np.where(area, np.uint8(stroke.number), before)
            if stroke.id in self._done:
                return
            self._save(after)
            self._done.append(stroke.id)
            if not np.array_equal(before, after):
                self._undo.append(self._snapshot(before))
                self._redo.clear()

    def _area(self, stroke: Stroke) -> Array:
        if stroke.tool == "brush":
            return brushed(self.shape, stroke.points, stroke.radius)
        if stroke.tool == "polygon":
            return enclosed(self.shape, stroke.points)
        line, sample = self._pixel(*stroke.points[0])
        if stroke.tool == "fill":
            return flooded(self.components, line, sample, stroke.tolerance)
        regions = self.objects.cores() if stroke.number else self.objects.regions  # a rim is part belt
        return regions == self._object_number(line, sample)

    def _pixel(self, x: float, y: float) -> tuple[int, int]:
        if not (0 <= y < self.shape[0] and 0 <= x < self.shape[1]):
            raise InputError("That point is outside the image.")
        return int(y), int(x)

    def _object_number(self, line: int, sample: int) -> int:
        if not (number := int(self.objects.regions[line, sample])):
            raise InputError("No object stands out from the belt there. Click inside one, or use the brush.")
        return number

    def _save(self, labels: Array) -> None:
        self.painted.save(self.name, labels)
        self._hold(labels)

    @property
    def steps(self) -> tuple[int, int]:
        """How many can be undone, and how many redone."""
        return len(self._undo), len(self._redo)

    def step(self, back: bool) -> None:
        """Undo, or redo."""
        with self.lock:
            now = self.mask()[0]
            source, target = (self._undo, self._redo) if back else (self._redo, self._undo)
            if source:
                packed, classes = source[-1]
                labels = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(self.shape)
                still_there = [number for number, _ in classes.items() & self.painted.classes().items()]
                self._save(labels * np.isin(labels, still_there))
                source.pop()
                target.append(self._snapshot(now))

    def spectrum(self, x: float, y: float) -> Floats:
        """NaN where the pixel is saturated or empty."""
        line, sample = self._pixel(x, y)
        return self.scene.read(slice(line, line + 1))[0, sample]

    def class_means(self) -> dict[int, Floats]:
        labels, version = self.mask()
        means = self._keep("means", lambda: self.scene.means(labels, int(labels.max())), version)
        return {number: mean for number, mean in enumerate(means, 1) if np.isfinite(mean).all()}

    def centre_of_object(self, x: float, y: float) -> tuple[int, int]:
        """Its line and column, by which the lab sheet knows it."""
        row = self.objects.table().iloc[self._object_number(*self._pixel(x, y)) - 1]
        return round(row["line"]), round(row["column"])

    def colouring(self, lines: slice, samples: slice) -> Array:
        """The quick model's class for these pixels, or `UNSURE`. All 0 until something is painted."""
        scores, good = self.components.scores[lines, samples], self.components.good[lines, samples]
        painted: dict[int, list[Floats]] = defaultdict(list)
        for part in self._painted_scores():
            for number, some in part.items():
                painted[number] += [some] if len(some) else []
        joined = {number: np.concatenate(parts) for number, parts in painted.items() if parts}
        if not joined or not good.size:
            return np.zeros(good.shape, np.uint8)
        return QuickModel.fit(joined).colouring(scores) * good

    def _painted_scores(self) -> list[dict[int, Floats]]:
        labels, version = self.mask()
        flat = self.components.scores.reshape(labels.size, -1)
        parts = [
            self._keep(
                "own", lambda: _drawn(labels * self.components.good, OWN_PIXELS, flat.__getitem__), version
            )
        ]
        others = {name: version for name, version in self.painted.captures().items() if name != self.name}
        for name in sorted(others, key=others.__getitem__)[-OTHER_CAPTURES:]:
            parts.append(self._keep(f"of {name}", partial(self._scores_of, name), others[name]))
        return parts

    def _scores_of(self, name: str) -> dict[int, Floats]:
        """Another capture's painted pixels, on this one's components. One that does not fit teaches nothing."""
        with suppress(InputError):
            other = open_capture(self.painted.workspace, self.painted.found.captures[name])
            if (other.cube.axis, other.calibration.signal) == (
                self.scene.cube.axis,
                self.scene.calibration.signal,
            ):
                read = other.on(self.scene.axis, self.scene.bands).pixels
                spectra = _drawn(self.painted.load(name, other.shape), OTHERS_PIXELS, read)
                return {
                    n: some[np.isfinite(some).all(axis=1)] @ self.components.basis
                    for n, some in spectra.items()
                }
        return {}


def _drawn(labels: Array, most: int, read: Callable[[Indices], Floats]) -> dict[int, Floats]:
    """What `read` gives for some pixels of each class."""
    rng, offered = np.random.default_rng(0), places_by_region(labels, int(labels.max()))
    return {
        number: read(at_most(places, most, rng)) for number, places in enumerate(offered, 1) if len(places)
    }

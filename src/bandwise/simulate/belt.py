"""Simulated objects under a line-scan camera: an endless belt, and a tray as one piece of it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandwise.data import Array, Axis, Cube
from bandwise.simulate.camera import Camera
from bandwise.simulate.materials import CLASSES, DECAYED, FOREIGN, Materials, nir_axis

_DARK_BELT, _BRIGHT_BELT = 0.04, 0.92


@dataclass(frozen=True)
class TrueObject:
    """Lines and columns count from 0, and both ends belong to the object."""

    label: str  # its class, or 'foreign'
    first_line: int
    last_line: int
    first_column: int
    last_column: int
    centre: tuple[float, float]  # line, column
    area: int
    decayed_share: float


@dataclass(frozen=True, eq=False)
class Stretch:
    frames: Array  # raw counts, (lines, samples, bands), a view of band-interleaved lines
    mask: Array  # (lines, samples); 0 is belt, and `Belt.names` has the rest
    objects: list[TrueObject]


@dataclass(frozen=True, eq=False)
class Tray:
    cube: Cube
    white: Cube
    dark: Cube
    mask: Array
    names: dict[int, str]
    objects: list[TrueObject]


class Belt:
    """Domed, elliptical objects that never touch, at most one in each square of `pitch` pixels.

    `fill` is the share of squares that hold one. `decayed`, `foreign` and `glare` are the shares of objects
    with a decayed patch, of plastic, and with a specular spot. `only` keeps the belt to one of `classes`.
    """

    def __init__(
        self,
        samples: int = 640,
        bands: int | Sequence[float] | Axis = 224,
        classes: Sequence[str] = CLASSES,
        *,
        only: str | None = None,
        pitch: int = 32,
        fill: float = 0.8,
        decayed: float = 0.0,
        foreign: float = 0.0,
        glare: float = 0.0,
        contrast: float = 1.0,
        noise: float = 1.0,
        bright: bool = False,
        seed: int = 0,
    ) -> None:
        if not 12 <= pitch <= samples:
            raise ValueError(f"pitch is {pitch}; it must lie between 12 and the {samples} samples of a line")
        self.samples, self.axis, self.pitch, self.seed = samples, nir_axis(bands), pitch, seed
        self.names = dict(enumerate([*classes, DECAYED, FOREIGN], start=1))
        self.camera = Camera(samples, self.axis, noise)
        self.white, self.dark = self.camera.reference(1), self.camera.reference(0)
        self._materials = Materials(self.axis, len(classes), contrast)
        self._choices = np.arange(len(classes)) if only is None else np.array([classes.index(only)])
        self._shares = np.array([fill, decayed, foreign, glare])
        self._level = _BRIGHT_BELT if bright else _DARK_BELT

    def stretches(self, lines: int | None = None) -> Iterator[Stretch]:
        """`pitch` lines at a time, without end unless `lines` is given. No object is cut by the end."""
        for row in itertools.count() if lines is None else range(-(-lines // self.pitch)):
            height = self.pitch if lines is None else min(self.pitch, lines - row * self.pitch)
            stretch = self._stretch(row, empty=height < self.pitch)
            yield Stretch(stretch.frames[:height], stretch.mask[:height], stretch.objects)

    def capture(self, lines: int) -> Tray:
        """The first `lines` lines as one raw cube in memory."""
        counts = np.empty((lines, len(self.axis), self.samples), np.uint16)
        cube, mask, objects = self.camera.cube(counts), np.empty((lines, self.samples), np.uint8), []
        for row, stretch in enumerate(self.stretches(lines)):
            place = slice(row * self.pitch, (row + 1) * self.pitch)
            cube.values[place], mask[place] = stretch.frames, stretch.mask
            objects += stretch.objects
        return Tray(cube, self.white, self.dark, mask, self.names, objects)

    def _stretch(self, row: int, empty: bool) -> Stretch:
        rng, pitch, lanes = np.random.default_rng([self.seed, row]), self.pitch, self.samples // self.pitch
        present, decayed, foreign, glaring = rng.random((4, lanes)) < self._shares[:, None]
        classes = rng.choice(self._choices, lanes)
        along, across = _ellipse_coordinates(lanes, pitch, rng)
        radius = along**2 + across**2
        inside = (radius < 1) & (present & (not empty))[:, None, None]
        patch = inside & _spot(along, across, rng, (0.35, 0.65)) & (decayed & ~foreign)[:, None, None]
        spot = inside & _spot(along, across, rng, (0.1, 0.16)) & glaring[:, None, None]
        shading = inside * np.sqrt(np.maximum(1 - 0.55 * radius, 0))  # a dome is darker towards its rim

        sound = self._materials.samples(classes, rng)
        sound[foreign] = self._materials.plastic
        tilt = shading * rng.normal(0, 0.005, shading.shape)
        amounts = [shading * ~patch, shading * patch, tilt, self._level * ~inside + 1.6 * spot]
        spectra = [sound, sound * self._materials.decay, sound * self._materials.slope, np.ones_like(sound)]
        reflectance = np.full((pitch, len(self.axis), self.samples), self._level, np.float32)
        cells = reflectance[:, :, : lanes * pitch].reshape(pitch, -1, lanes, pitch).transpose(2, 0, 1, 3)
        basis = np.stack(spectra, axis=2, dtype=np.float32)[:, None]
        np.matmul(basis, np.stack(amounts, axis=2, dtype=np.float32), out=cells)

        numbers = np.where(foreign, len(self.names), classes + 1)
        labels = np.where(patch, len(self.names) - 1, inside * numbers[:, None, None])
        mask = np.zeros((pitch, self.samples), np.uint8)
        mask[:, : lanes * pitch] = np.hstack(list(labels))
        objects = [
            _true_object(self.names[numbers[lane]], inside[lane], patch[lane], row * pitch, lane * pitch)
            for lane in np.flatnonzero(inside.any(axis=(1, 2))).tolist()
        ]
        return Stretch(self.camera.expose(reflectance, rng).transpose(0, 2, 1), mask, objects)


def tray(lines: int = 96, samples: int = 128, bands: int | Sequence[float] | Axis = 64, **belt: Any) -> Tray:
    """One raw capture with its references and its truth. The other arguments are `Belt`'s."""
    return Belt(samples, bands, **belt).capture(lines)


def _ellipse_coordinates(count: int, pitch: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each square's pixels along and across its ellipse, in units of the half axes."""
    long = rng.uniform(0.7, 1, (count, 1, 1)) * (pitch / 2 - 2)
    short, angle = long * rng.uniform(0.65, 0.95, long.shape), rng.uniform(0, np.pi, long.shape)
    line, column = (pitch - 1) / 2 + (pitch / 2 - 1.5 - long) * rng.uniform(-1, 1, (2, *long.shape))
    down, right = np.arange(pitch)[:, None] - line, np.arange(pitch) - column
    cos, sin = np.cos(angle), np.sin(angle)
    return down * (cos / long) + right * (sin / long), right * (cos / short) - down * (sin / short)


def _spot(along: Array, across: Array, rng: np.random.Generator, radii: tuple[float, float]) -> Array:
    x, y = rng.uniform(-0.35, 0.35, (2, len(along), 1, 1))
    return (along - x) ** 2 + (across - y) ** 2 < rng.uniform(*radii, x.shape) ** 2


def _true_object(label: str, inside: Array, patch: Array, top: int, left: int) -> TrueObject:
    lines, columns = np.nonzero(inside)
    area = len(lines)
    return TrueObject(
        label,
        top + int(lines[0]),
        top + int(lines[-1]),
        left + int(columns.min()),
        left + int(columns.max()),
        (top + int(lines.sum()) / area, left + int(columns.sum()) / area),
        area,
        int(patch.sum()) / area,
    )

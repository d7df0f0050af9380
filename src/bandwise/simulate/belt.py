"""Simulated objects under a line-scan camera: an endless belt, and a tray as one piece of it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Axis, Cube, Floats
from bandwise.simulate.camera import Camera
from bandwise.simulate.materials import BLEMISH, CLASSES, DECAYED, FOREIGN, Materials, nir_axis

_DARK_BELT, _BRIGHT_BELT = 0.04, 0.92
_GLARE = 1.6
_SLIVER_WIDTH = 2.0  # pixels
_BLEND_WIDTH = 2.5  # pixels over which the lens blends a rough object into the belt
# Steps in lines and in columns to a pixel's eight neighbours
_AROUND = np.array([[0, 0, 1, -1, 1, 1, -1, -1], [1, -1, 0, 0, 1, -1, 1, -1]])[:, :, None]

#: Options of `Belt` for good product as a real line shows it: rough, touching, and on a worn belt.
CROWDED = MappingProxyType({"touching": 0.4, "overlapping": 0.25, "rough": True, "texture": 0.15})


@dataclass(frozen=True)
class TrueObject:
    """What the camera sees of one object. Lines and columns count from 0, and both ends belong to it."""

    label: str  # its class, or 'foreign'
    first_line: int
    last_line: int
    first_column: int
    last_column: int
    centre: tuple[float, float]  # line, column
    area: int
    decayed_share: float
    number: int = 0  # from 1, as in `owners`
    blemish_share: float = 0.0
    sliver_area: int = 0  # pixels of plastic that lie on it
    hidden_share: float = 0.0  # of its outline, under other objects
    touches: tuple[int, ...] = ()  # their numbers
    moisture: float | None = None  # percent

    @property
    def is_sound(self) -> bool:
        """Whether it is food with no defect to be seen."""
        return self.label != FOREIGN and not (self.decayed_share or self.blemish_share or self.sliver_area)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some lines of a belt. An object that was pushed against another may begin in the stretch before."""

    frames: Array  # raw counts, (lines, samples, bands), a view of band-interleaved lines
    mask: Array  # (lines, samples); 0 is belt, and `Belt.names` has the rest
    objects: list[TrueObject]
    owners: Array  # (lines, samples); each pixel's `TrueObject.number`, or 0


@dataclass(frozen=True, eq=False)
class Tray:
    """A raw capture with its references and its truth. The fields are those of a `Stretch`."""

    cube: Cube
    white: Cube
    dark: Cube
    mask: Array
    names: dict[int, str]
    objects: list[TrueObject]
    owners: Array


@dataclass(eq=False)
class _Piece:
    """One object in a square of `pitch` pixels. Its reflectance is `spectra` times `amounts`."""

    label: str
    top: int
    left: int
    mask: Array  # (pitch, pitch), as in `Stretch`
    cover: Floats  # (pitch, pitch); the share of each pixel that it hides
    spectra: Floats  # (bands, parts)
    amounts: Floats  # (pitch, parts, pitch)
    moisture: float | None
    number: int = 0

    def pixels(self) -> tuple[Array, Array]:
        lines, columns = np.nonzero(self.mask)
        return lines + self.top, columns + self.left


class Belt:
    """An endless belt of domed objects, at most one from each square of `pitch` pixels.

    Parameters
    ----------
    samples, bands : the camera's pixels in a line, and its number of bands or their wavelengths in nm
    classes, only : the kinds of food, and the one of them that the belt is kept to
    fill : the share of squares that hold an object
    decayed, blemished, slivers, glare : the shares of food with a decayed patch, with rot nearly as dark as
        the belt, with a thin strip of plastic on it, and with a specular spot
    foreign, debris : the shares of objects that are plastic in the food's shape, and that are dark plastic,
        stones or splinters of wood in shapes of their own
    touching, overlapping : the share of objects that touch another, and of those contacts in which one lies
        partly on the other
    rough : lumpy outlines, mottled surfaces, and rims that the lens blends with the belt
    moisture : the lowest and highest moisture in percent, between which each object draws its own
    contrast, noise : scale the differences between classes, and the camera's noise
    bright, level, texture : a white belt in place of a black one; any other reflectance of the belt; and the
        relative spread that its weave, streaks and stains give it
    drift, drift_lines : the lamp's change, such as -0.2, which is complete after that many lines. A dimmer
        lamp is also redder. The references show it as it was at the start

    Examples
    --------
    >>> capture = Belt(128, 8, blemished=0.1, debris=0.05, **CROWDED).capture(96)
    >>> capture.cube.values.shape
    (96, 128, 8)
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
        blemished: float = 0.0,
        slivers: float = 0.0,
        glare: float = 0.0,
        foreign: float = 0.0,
        debris: float = 0.0,
        touching: float = 0.0,
        overlapping: float = 0.0,
        rough: bool = False,
        moisture: tuple[float, float] | None = None,
        contrast: float = 1.0,
        noise: float = 1.0,
        bright: bool = False,
        level: float | None = None,
        texture: float = 0.0,
        drift: float = 0.0,
        drift_lines: int = 1000,
        seed: int = 0,
    ) -> None:
        if not 12 <= pitch <= samples:
            raise ValueError(f"pitch is {pitch}; it must lie between 12 and the {samples} samples of a line")
        if drift <= -1 or drift_lines < 1:
            raise ValueError(f"drift is {drift} over {drift_lines} lines; give more than -1, over 1 or more")
        self.samples, self.axis, self.pitch, self.seed = samples, nir_axis(bands), pitch, seed
        self.names = dict(enumerate([*classes, DECAYED, FOREIGN, *[BLEMISH] * (blemished > 0)], start=1))
        self.camera = Camera(samples, self.axis, noise)
        self.white, self.dark = self.camera.reference(1), self.camera.reference(0)
        self._decayed, self._foreign, self._blemish = len(classes) + np.arange(1, 4)  # their mask values
        self._materials = Materials(self.axis, len(classes), contrast)
        self._choices = np.arange(len(classes)) if only is None else np.array([classes.index(only)])
        self._shares = np.array([fill, decayed, foreign, glare])
        self._hard_shares = np.array([blemished, slivers, debris])
        self._touching, self._overlapping = touching, overlapping
        self._rough, self._moisture, self._texture = rough, moisture, texture
        self._level = level if level is not None else _BRIGHT_BELT if bright else _DARK_BELT
        self._drift, self._drift_lines = drift, drift_lines

    def light(self, lines: Array | int) -> Floats:
        """The lamp's strength at 1300 nm at those lines, where the references saw 1."""
        return np.asarray(1 + self._drift * np.minimum(np.asarray(lines) / self._drift_lines, 1))

    def stretches(self, lines: int | None = None) -> Iterator[Stretch]:
        """`pitch` lines at a time, without end unless `lines` is given. No object is cut by the end."""
        above: list[_Piece] = []
        rows = itertools.pairwise(self._rows(lines))
        for row, ((pieces, rng), (below, _)) in enumerate(rows):
            top = row * self.pitch
            if lines is not None and top >= lines:
                return
            owners, mask = self._truth([*above, *pieces, *below], top - 2 * self.pitch)
            objects = [self._true_object(piece, owners, mask, top - 2 * self.pitch) for piece in pieces]
            frames = self.camera.expose(self._reflectance([*pieces, *below], top), rng).transpose(0, 2, 1)
            height = self.pitch if lines is None else min(self.pitch, lines - top)
            own = slice(2 * self.pitch, 2 * self.pitch + height)
            yield Stretch(frames[:height], mask[own], list(filter(None, objects)), owners[own])
            above = pieces

    def capture(self, lines: int) -> Tray:
        """The first `lines` lines as one raw cube in memory."""
        cube = self.camera.cube(np.empty((lines, len(self.axis), self.samples), np.uint16))
        mask, owners = np.empty((lines, self.samples), np.uint8), np.empty((lines, self.samples), np.int32)
        objects = []
        for row, stretch in enumerate(self.stretches(lines)):
            place = slice(row * self.pitch, (row + 1) * self.pitch)
            cube.values[place], mask[place], owners[place] = stretch.frames, stretch.mask, stretch.owners
            objects += stretch.objects
        return Tray(cube, self.white, self.dark, mask, self.names, objects, owners)

    def _rows(self, lines: int | None) -> Iterator[tuple[list[_Piece], np.random.Generator]]:
        """Each row of squares' objects in their final places, with the generator that goes on to its noise."""
        above: list[_Piece] = []
        in_contact: set[int] = set()
        count = touching = 0
        for row in itertools.count():
            rng, hard = np.random.default_rng([self.seed, row]), np.random.default_rng([self.seed, row, 1])
            pieces = self._pieces(row, rng, hard)
            if lines is not None and (row + 1) * self.pitch > lines:
                pieces = []
            for place, piece in enumerate(pieces):
                piece.number = count = count + 1
                if touching + 1 <= self._touching * count:
                    depth = hard.uniform(0.1, 0.25) * self.pitch * (hard.random() < self._overlapping)
                    met = _push(piece, [*above, *pieces[:place]], round(depth), hard) - in_contact
                    touching += len(met)
                    in_contact |= met
            in_contact &= {piece.number for piece in pieces}
            yield pieces, rng
            above = pieces

    def _pieces(self, row: int, rng: np.random.Generator, hard: np.random.Generator) -> list[_Piece]:
        """One row's objects. What makes a belt hard draws from `hard`, and so leaves the rest as it is."""
        pitch, lanes, materials = self.pitch, self.samples // self.pitch, self._materials
        present, decayed, foreign, glaring = rng.random((4, lanes, 1, 1)) < self._shares[:, None, None, None]
        blemished, slivered, debris = hard.random((3, lanes, 1, 1)) < self._hard_shares[:, None, None, None]
        classes, kinds = rng.choice(self._choices, lanes), hard.integers(len(materials.debris), size=lanes)
        along, across, short = _ellipse_coordinates(lanes, pitch, rng)
        shrunk = np.where(debris, hard.uniform(0.45, 0.9, short.shape), 1)
        splinters = debris & (kinds == len(materials.debris) - 1)[:, None, None]
        along = along / np.where(splinters, 1, shrunk)
        across = across / np.where(splinters, np.minimum(2 / short, 1), shrunk)
        radius = (along**2 + across**2) * _lumps(along, across, hard, 0.2 * (self._rough | debris))
        inside, food = (radius < 1) & present, ~(foreign | debris)
        cover = inside.astype(float)
        if self._rough:
            cover = ndimage.gaussian_filter(cover, (0, _BLEND_WIDTH / 4, _BLEND_WIDTH / 4), radius=(0, 1, 1))

        patch = inside & _spot(along, across, rng, (0.35, 0.65)) & decayed & food
        spot = inside & _spot(along, across, rng, (0.1, 0.16)) & glaring
        sliver = inside & _strip(along, across, hard, _SLIVER_WIDTH / short) & slivered & food
        blemish = inside & _spot(along, across, hard, (0.3, 0.6), reach=0.55) & blemished & food & ~sliver
        patch &= ~(blemish | sliver)
        masks = np.select(
            [~inside, sliver | ~food, blemish, patch],
            [0, self._foreign, self._blemish, self._decayed],
            classes[:, None, None] + 1,
        ).astype(np.uint8)

        moisture = None if self._moisture is None else hard.uniform(*self._moisture, lanes)
        sound = materials.samples(classes, rng, moisture)
        sound[foreign.ravel()] = materials.plastic
        sound[debris.ravel()] = materials.debris[kinds[debris.ravel()]]
        shading = cover * np.sqrt(1 - 0.55 * np.minimum(radius, 1))  # a dome is darker towards its rim
        tilt = shading * rng.normal(0, 0.005, shading.shape)
        mottle = self._rough * ndimage.gaussian_filter(
            hard.normal(size=(2, *shading.shape)), (0, 0, 1.5, 1.5)
        )
        shading *= 1 + 0.25 * mottle[0]
        parts = [
            (sound, shading * ~(patch | blemish | sliver)),
            (sound * materials.decay, shading * patch),
            (sound * materials.slope, tilt),
            (np.ones_like(sound), _GLARE * spot),
            (sound * materials.rot, shading * blemish),
            (np.broadcast_to(materials.plastic, sound.shape), shading * sliver),
            (sound * materials.water, 0.4 * shading * mottle[1] * ~(blemish | sliver) * food),
        ]
        spectra, amounts = (np.stack(arrays, axis=2, dtype=np.float32) for arrays in zip(*parts, strict=True))
        return [
            _Piece(
                self.names[classes[lane] + 1] if food[lane] else FOREIGN,
                row * pitch,
                lane * pitch,
                masks[lane],
                cover[lane].astype(np.float32),
                spectra[lane],
                amounts[lane],
                None if moisture is None or not food[lane] else float(moisture[lane]),
            )
            for lane in np.flatnonzero(inside.any(axis=(1, 2))).tolist()
        ]

    def _truth(self, pieces: list[_Piece], top: int) -> tuple[Array, Array]:
        """The owner and the mask value of each pixel, for four rows of squares from the line `top`."""
        shape = (4 * self.pitch, self.samples)
        owners, mask = np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
        for piece in pieces:
            lines, columns = piece.pixels()
            owners[lines - top, columns] = piece.number
            mask[lines - top, columns] = piece.mask[piece.mask > 0]
        return owners, mask

    def _true_object(self, piece: _Piece, owners: Array, mask: Array, top: int) -> TrueObject | None:
        """None for an object that others hide altogether."""
        lines, columns = piece.pixels()
        seen = owners[lines - top, columns] == piece.number
        lines, columns, area = lines[seen], columns[seen], int(seen.sum())
        if not area:
            return None
        values = np.bincount(mask[lines - top, columns], minlength=self._blemish + 1).tolist()
        around = owners[lines - top + _AROUND[0], (columns + _AROUND[1]).clip(0, self.samples - 1)]
        return TrueObject(
            piece.label,
            int(lines[0]),
            int(lines[-1]),
            int(columns.min()),
            int(columns.max()),
            (float(lines.mean()), float(columns.mean())),
            area,
            decayed_share=values[self._decayed] / area,
            number=piece.number,
            blemish_share=values[self._blemish] / area,
            sliver_area=0 if piece.label == FOREIGN else values[self._foreign],
            hidden_share=1 - area / len(seen),
            touches=tuple(np.unique(around[(around != 0) & (around != piece.number)]).tolist()),
            moisture=piece.moisture,
        )

    def _reflectance(self, pieces: list[_Piece], top: int) -> Floats:
        """`pitch` lines from `top` in (lines, bands, samples), as the references' lamp would show them."""
        scene = np.full((self.pitch, len(self.axis), self.samples), self._level, np.float32)
        if self._texture:
            scene *= self._wear(top)
        for piece in pieces:
            first, left = max(top - piece.top, 0), max(-piece.left, 0)
            lines = slice(first, max(first, min(self.pitch, top + self.pitch - piece.top)))
            if piece.cover[lines].any():
                square = scene[piece.top + first - top :, :, piece.left + left : piece.left + self.pitch]
                square = square[: lines.stop - first]
                square *= 1 - piece.cover[lines, None, left:]
                square += piece.spectra @ piece.amounts[lines, :, left:]
        if self._drift:
            light = self.light(top + np.arange(self.pitch))[:, None]
            scene *= (light ** np.sqrt(1300 / self.axis.positions_in("nm")))[:, :, None]
        return scene

    def _wear(self, top: int) -> Floats:
        """Factors on the belt's reflectance: a weave, streaks along it, and damp stains with a colour."""
        lines, columns = np.ogrid[top : top + self.pitch, : self.samples]
        rng = np.random.default_rng(0)  # it is the same belt whatever lies on it
        streaks = 2 * ndimage.gaussian_filter1d(rng.normal(size=self.samples), 2)
        waves = zip(*rng.normal(0, 0.06, (2, 8)), rng.uniform(0, 2 * np.pi, 8), strict=True)
        stains = sum(np.sin(down * lines + right * columns + phase) for down, right, phase in waves) / 2
        grey = np.sin(1.3 * lines) * np.sin(1.1 * columns) + 0.7 * streaks
        colour = 0.4 + 2 * self._materials.water
        factors = 1 + self._texture * (grey[:, None] - np.maximum(stains, 0)[:, None] * colour[:, None])
        return np.asarray(factors.clip(0.05), np.float32)


def tray(lines: int = 96, samples: int = 128, bands: int | Sequence[float] | Axis = 64, **belt: Any) -> Tray:
    """One raw capture with its references and its truth. The other arguments are `Belt`'s."""
    return Belt(samples, bands, **belt).capture(lines)


def _push(piece: _Piece, others: list[_Piece], depth: int, rng: np.random.Generator) -> set[int]:
    """Slide a piece up or left until it touches another, and then `depth` pixels on to it.

    Returns the numbers of all that are now in contact. With nothing in reach, the piece stays.
    """
    pitch = len(piece.mask)
    top, left = piece.top - pitch - 1, piece.left - 2 * pitch - 1  # of the area that it can reach
    owners = np.zeros((2 * pitch + 2, 3 * pitch + 2), np.int32)
    for other in others:
        if other.left + pitch > left and other.left <= piece.left + pitch:
            lines, columns = np.array(other.pixels()) - [[top], [left]]
            within = (lines >= 0) & (columns >= 0) & (columns < owners.shape[1])
            owners[lines[within], columns[within]] = other.number
    lines, columns = np.array(piece.pixels()) - [[top], [left]]
    for up, across in rng.permutation([(0, 1), (1, 0), (1, 1)]).tolist():
        room = min(min(pitch, piece.top) if up else 2 * pitch, columns.min() + left if across else pitch)
        beside = ndimage.binary_dilation(owners, ndimage.generate_binary_structure(2, up + across))
        steps = np.arange(room + 1)[:, None]
        meets = beside[lines - up * steps, columns - across * steps].any(axis=1)
        if meets.any():
            step = int(min(meets.argmax() + depth, room))
            piece.top, piece.left = piece.top - up * step, piece.left - across * step
            met = owners[lines - up * step + _AROUND[0], columns - across * step + _AROUND[1]]
            return {piece.number, *met[met > 0].tolist()}
    return set()


def _ellipse_coordinates(count: int, pitch: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each square's pixels along and across its ellipse in units of the half axes, and the shorter of those."""
    long = rng.uniform(0.7, 1, (count, 1, 1)) * (pitch / 2 - 2)
    short, angle = long * rng.uniform(0.65, 0.95, long.shape), rng.uniform(0, np.pi, long.shape)
    line, column = (pitch - 1) / 2 + (pitch / 2 - 1.5 - long) * rng.uniform(-1, 1, (2, *long.shape))
    down, right = np.arange(pitch)[:, None] - line, np.arange(pitch) - column
    cos, sin = np.cos(angle), np.sin(angle)
    return down * (cos / long) + right * (sin / long), right * (cos / short) - down * (sin / short), short


def _lumps(along: Array, across: Array, rng: np.random.Generator, depth: Array) -> Array:
    """Factors of 1 or more on the squared radius, which dent an ellipse at three and at five places."""
    angle, phases = np.arctan2(across, along), rng.uniform(0, 2 * np.pi, (2, len(along), 1, 1))
    return 1 + depth * (1 + 0.7 * np.sin(3 * angle + phases[0]) + 0.3 * np.sin(5 * angle + phases[1]))


def _spot(
    along: Array, across: Array, rng: np.random.Generator, radii: tuple[float, float], reach: float = 0.35
) -> Array:
    x, y = rng.uniform(-reach, reach, (2, len(along), 1, 1))
    return (along - x) ** 2 + (across - y) ** 2 < rng.uniform(*radii, x.shape) ** 2


def _strip(along: Array, across: Array, rng: np.random.Generator, width: Array) -> Array:
    angle, offset = rng.uniform(0, np.pi, width.shape), rng.uniform(-0.4, 0.4, width.shape)
    cos, sin = np.cos(angle), np.sin(angle)
    lengthwise, sideways = along * cos + across * sin, across * cos - along * sin - offset
    return (abs(lengthwise) < rng.uniform(0.4, 0.8, width.shape)) & (abs(sideways) < width / 2)

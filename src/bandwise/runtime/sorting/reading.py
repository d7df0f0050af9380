"""Reading lines pixel by pixel, in the fastest way that the model allows, and keeping track of the belt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise.data import Array, BandMap, Floats, Indices, InputError, listing, note, option
from bandwise.imaging.appearance import (
    EDGE,
    Appearance,
    BeltLook,
    Cloud,
    belt_cloud,
    bin_weights,
    is_belt_class,
    nearest,
    normal_limit,
)
from bandwise.imaging.calibration import GOOD
from bandwise.imaging.outlines import LIKE_BELT, NOVEL, SPOILT
from bandwise.imaging.scene import Scene
from bandwise.runtime.judge import checks_novelty, layer_count
from bandwise.runtime.model import Model
from bandwise.runtime.sorting import pixel_kernel as fused
from bandwise.runtime.sorting.detector import (
    Detector,
    add_spectra,
    aligned,
    chosen_spectra,
    kernel_type,
    lay_out,
)
from bandwise.runtime.sorting.lanes import WIDTH
from bandwise.runtime.sorting.light import forget, light_state, settle
from bandwise.runtime.sorting.linear import NO_SCORES, SCORES_AT_ONCE, Linear, fused_form, known_form
from bandwise.runtime.sorting.pixel_kernel import Background, Bins, Clouds
from bandwise.runtime.tally import LIGHT_RANGE, Pixels

DARK, BRIGHT = 0.5, 1.5  # times the usual object's brightness, beyond which a pixel can be belt
# Shares of a line that must show the belt.
TO_RECOGNISE, TO_LEARN, TO_RECOVER = 0.1, 0.2, 0.25
SAME_BRIGHTNESS = 0.04  # a belt within this share of the training captures' says nothing of the light
ONE_LINE_SPREAD = 0.02  # taken for the spread from line to line, where only one has been seen
NOISIEST_BELT = 1.0  # in a pixel's brightness, as a share of it, for the light to be followed
NOTED_LIGHT = 0.04  # a change that the user is told of
UNSURE_CHANGES = 0.04, 0.01  # of the light and its colour, which the blur of objects may feign on such a belt
FEWEST_BINS = 3  # that show the colour of the light
SHORTEST_RUN = 32  # lines, in which a column can be seen to be blind


class UnseenBeltError(InputError):
    """Neither the model nor the first line shows what the belt looks like."""


class BeltChoice(NamedTuple):
    """What the user says of the belt."""

    level: float | None = None
    bright: bool | None = None
    strip: tuple[int, int] | None = None  # the first and the last column of a white strip

    @classmethod
    def of(cls, model: Model, background: float | None, belt: str | None, strip: str | None) -> BeltChoice:
        """A model that knows the belt's spectrum does not fall back on the level that it was trained with."""
        appearance = model.info.appearance
        if background is None and belt != "bright" and not (appearance and appearance.belt):
            background = model.info.background
        first, _, last = (strip or "").partition("-")
        if strip and not (first.strip().isdecimal() and last.strip().isdecimal() and int(first) <= int(last)):
            raise InputError(f"{option('white_strip', strip)}: give its first and last column, as in 0-15.")
        return cls(background, belt == "bright" if belt else None, (int(first), int(last)) if strip else None)


@dataclass(frozen=True, eq=False)
class Optics:
    """All that is fixed for one model and one pair of references."""

    scene: Scene
    detector: Detector
    bands: BandMap  # from the detector's needed bands to the model's
    bins: Bins
    linear: Linear | None

    @classmethod
    def of(cls, model: Model, scene: Scene, by_pixel: bool = False) -> Optics:
        """With `by_pixel`, even a model that judges only means is folded."""
        columns = scene.bands.columns
        picked = columns.shape[1] == 1 and len(np.unique(columns)) == len(columns)
        if picked:
            needed, bands = columns[:, 0], BandMap.picking(np.arange(len(columns)))
        else:
            needed, places = np.unique(columns, return_inverse=True)
            bands = BandMap(places, scene.bands.weights)
        floats = kernel_type(scene.cube.values.dtype).kind == "f"
        detector = lay_out(scene, needed, floats, picked)
        weights = bin_weights(bands, len(needed))
        sizes = np.bincount(np.arange(len(columns)) * len(weights) // len(columns))
        linear = fused_form(model) if picked and (by_pixel or layer_count(model)) else None
        return cls(scene, detector, bands, Bins.of(weights, sizes / len(columns)), linear)

    def add_spectra(
        self, raw: Array, rows: tuple[int, int, int], light: Floats, spans: Indices, sums: Floats
    ) -> None:
        add_spectra(raw, rows, self.detector, light, spans, aligned((1, self.detector.needed, WIDTH)), sums)


class _Line(NamedTuple):
    """The good pixels of one line, as calibrated."""

    spectra: Floats
    bins: Floats
    all_bands: Floats  # the mean of the usable bands
    on_strip: Array


class Reader:
    """Fills `Pixels` from lines in their order. Without `scores`, the caller fills the layers and novelty."""

    def __init__(self, model: Model, optics: Optics, choice: BeltChoice, scores: bool = True) -> None:
        self.model, self.optics, self._choice, self.count = model, optics, choice, 0
        self.belt: BeltLook | None = None
        self._noise = 1.0  # as a multiple of that under the first references
        self.is_remembered = False  # whether that is the belt of the training captures
        self._appearance, self._started, self._first_light = model.info.appearance, False, 1.0
        self._linear = (scores and optics.linear) or NO_SCORES
        self._runs_graph = scores and layer_count(model) > 0 and model.info.window == 1 and not optics.linear
        self._known = known_form(model) if len(self._linear.bias) and checks_novelty(model) else None
        bins, (tiles, _), samples = len(optics.bins.spans), optics.detector.table.shape, optics.scene.shape[1]
        self._product = Clouds.of(self._appearance.groups() if self._appearance else [], bins)
        self._sums = aligned(
            (fused.LINES_AT_ONCE, tiles, fused.SCORES + self._linear.weights.shape[1], WIDTH)
        )
        rows = max(optics.detector.needed, self._known.basis.shape[1] if self._known else SCORES_AT_ONCE)
        self._scratch = aligned((2, rows, WIDTH))
        strip = np.zeros(max(samples, WIDTH), np.float32)
        if choice.strip:
            if choice.strip[1] >= samples:
                raise InputError(
                    f"{option('white_strip')} reaches past the last column, which is {samples - 1}."
                )
            strip[choice.strip[0] : choice.strip[1] + 1] = 1
        test = fused.BY_SPECTRUM if choice.level is None else fused.DARK_BELT + bool(choice.bright)
        self._background = Background(
            test,
            float(choice.level or 0),
            Clouds.of([], bins),
            brightness=0.0,
            faintest=-np.inf,
            strip=strip,
            has_strip=bool(choice.strip),
            light=light_state(),
            tilts=np.zeros(bins, np.float32),
            corrections=np.ones(optics.detector.needed, np.float32),
            dark_runs=np.zeros(samples, np.int32),
        )

    @property
    def light(self) -> float | None:
        state = self._background.light[0]
        return float(state["light"]) if state["expected"] else None

    @property
    def is_learned(self) -> bool:
        """Whether the belt is still the one that was learned from the first line."""
        return self.belt is not (self._appearance and self._appearance.belt)

    @property
    def blind(self) -> Array:
        """The columns that cannot be calibrated, or have had no signal for long."""
        lasting = min(max(self.count, SHORTEST_RUN), fused.LASTING)
        unlit = self.optics.scene.calibration.unlit | (self._background.dark_runs >= lasting)
        return unlit & (self._background.strip[: len(unlit)] == 0)

    def light_summary(self) -> dict[str, float] | None:
        state = self._background.light[0]
        figures = {"last": state["light"], "lowest": state["lowest"], "highest": state["highest"]}
        return (
            {name: round(float(light), 3) for name, light in figures.items()} if state["expected"] else None
        )

    def use(self, optics: Optics, new_white: bool) -> None:
        before, self.optics = self.optics, optics
        if new_white:
            # References of a dimmer lamp raise the noise, as correcting for it did.
            noise = max(self._noise * _usual_gain(optics) / _usual_gain(before), 1)
            self._background.clouds.whitening[:] *= self._noise / noise
            self._product.whitening[:] *= np.sqrt(self._noise / noise)
            self._noise = noise
            state = self._background.light[:1]
            state["brightness"] /= state["light"]
            settle(state, 1)
            self._background.light[1:][["brightness", "anchor"]] = 1
            settle(self._background.light[1:], 1)
            self._background.dark_runs[:] = 0

    def take_over(self, other: Reader, recent: Array | None) -> None:
        """Start at another reader's light and blind columns, on a recent line.

        So a model that cannot tell the belt is refused now, and does not end sorting at the next line.
        """
        self._first_light = other.light or 1.0
        self._background.dark_runs[:] = np.where(other.blind, other._background.dark_runs, 0)
        if recent is not None:
            self.start(recent)

    def do_without_belt(self) -> None:
        self._started = True

    def read(self, raw: Array, pixels: Pixels, first_row: int) -> None:
        """`raw` is from `band_rows`."""
        optics, done, searched = self.optics, 0, False
        if not self._started:
            self.start(raw[0])
        while True:
            lines = fused.read_lines(
                raw[done:],
                first_row + done,
                self.count,
                searched,
                optics.detector,
                optics.bins,
                self._background,
                self._product,
                self._linear,
                self._known,
                self._sums,
                self._scratch,
                pixels,
            )
            done, self.count, searched = done + lines, self.count + lines, True
            if done == len(raw):
                break
            self._recover(self._line(raw[done]))
        if self._runs_graph:
            rows = slice(first_row, first_row + done)
            chosen = pixels.state[rows] & (SPOILT | LIKE_BELT) == 0
            spectra = np.empty((np.count_nonzero(chosen), optics.detector.needed), np.float32)
            chosen_spectra(raw, optics.detector, pixels.light[rows], chosen, self._scratch, spectra)
            outputs, novelty = self.model.run(optics.bands.apply(spectra))
            pixels.layers[rows, 0][chosen] = self.model.head.decide(outputs)
            pixels.state[rows][chosen] |= novel_bits(self.model, outputs, novelty)

    def start(self, raw: Array) -> None:
        """Recognise the belt in the first line, or else learn it from there."""
        line, choice = self._line(raw), self._choice
        free = ~line.on_strip
        if choice.level is not None:
            free &= (line.all_bands >= choice.level * self._first_light) == bool(choice.bright)
        remembered = self._appearance.belt if self._appearance else None
        ratio = remembered and _match(remembered, line.bins[free], TO_RECOGNISE * len(free), LIGHT_RANGE)
        belt = None if ratio else self._learn(line, free)
        if belt is None and remembered is None and choice.level is None:
            raise UnseenBeltError(
                "The model does not record the belt, and the first line does not show it. Start on an empty "
                f"belt, or give {option('background')}: a mean reflectance between the belt's and the objects'."
            )
        if belt and remembered:
            note("The belt is not the one in the training captures, so it was learned from the first line.")
        if belt and not choice.strip:
            self._background.light["least_change"] = UNSURE_CHANGES
        if belt and self._appearance:
            groups = [*self._appearance.groups(), (EDGE, _rims(self._appearance, belt))]
            self._product = Clouds.of(groups, len(self.optics.bins.spans))
        self.is_remembered, self._started = belt is None and remembered is not None, True
        self._follow(belt or remembered, ratio or 1.0)
        state = self._background.light[:1]
        settle(state, self._first_light)
        if remembered and ratio and self._first_light == 1:
            self._compare_with_training(remembered, ratio, int(free.sum()))
        if choice.strip:
            brightness = line.bins[line.on_strip].mean(axis=1)
            if not len(brightness) or brightness.mean() <= 0:
                raise InputError(f"{option('white_strip')}: those columns are dark or saturated. Check them.")
            state[["expected", "line_spread"]] = brightness.mean(), 0
            state["pixel_spread"] = brightness.std() / brightness.mean()
            self._follow_colour(line.bins[line.on_strip].mean(axis=0))
            state["belt_ratio"], state["anchor"], state["brightness"] = (
                state["brightness"],
                1 / state["light"],
                1,
            )

    def _follow(self, belt: BeltLook | None, ratio: float) -> None:
        self.belt, state = belt, self._background.light[:1]
        if belt is None:
            return
        clear = belt.brightness > 0 and belt.pixel_spread < NOISIEST_BELT
        self._background = self._background._replace(
            clouds=Clouds.of([(1, belt.clouds)], len(self.optics.bins.spans)),
            brightness=belt.brightness,
            faintest=belt.brightness / 4 if clear and belt.pixel_spread < 0.1 else -np.inf,
        )
        state[["expected", "brightness", "anchor"]] = belt.brightness * clear, ratio, ratio
        state[["pixel_spread", "line_spread"]] = belt.pixel_spread, belt.line_spread
        self._follow_colour(np.array(belt.clouds[0].centre))

    def _follow_colour(self, spectrum: Floats) -> None:
        """Measure the colour of the light on the belt or strip whose brightness is followed."""
        strength, colour, optics = self._background.light[0], self._background.light[1:], self.optics
        ramp = optics.bins.weights @ optics.detector.colour_ramp[: optics.detector.needed]
        ramp -= ramp.mean()
        if not strength["expected"] or len(ramp) < FEWEST_BINS or spectrum.min() < 0.1 * spectrum.mean():
            return
        tilts = ramp / (ramp @ ramp) / (spectrum * strength["expected"] / spectrum.mean())
        self._background.tilts[:] = tilts[fused.spread_out(len(ramp))]
        # Texture changes the brightness far more than the colour.
        spreads = strength["pixel_spread"] * 1.5, strength["line_spread"] / 8
        colour[["expected", "brightness", "anchor", "pixel_spread", "line_spread"]] = 1, 1, 1, *spreads
        settle(colour, 1)

    def _compare_with_training(self, belt: BeltLook, ratio: float, pixels: int) -> None:
        """References say what the light is at the start. Without them, only the belt can."""
        noise = np.linalg.norm([belt.capture_spread, belt.line_spread, belt.pixel_spread / np.sqrt(pixels)])
        state = self._background.light[:1]
        state["trained_spread"] = 0 if self._choice.strip else max(belt.capture_spread, 1e-4)
        if abs(ratio - 1) < SAME_BRIGHTNESS + 4 * noise or not state["expected"]:
            return
        change = (
            f"The belt starts {abs(ratio - 1):.0%} {'darker' if ratio < 1 else 'brighter'} than in training"
        )
        if self.optics.scene.calibration.has_references:
            note(f"{change}. If the light has changed since the references were taken, take new ones.")
        else:
            note(f"{change}, which was taken for a change of the light, and corrected.")
            state[["light", "anchor", "settling"]] = ratio, 1, 0

    def _recover(self, line: _Line) -> None:
        """A line without belt may show a step in the light, or follow a start on something else than belt."""
        state, bins = self._background.light[:1], line.bins[~line.on_strip]
        least, remembered = max(TO_RECOVER * len(bins), 1), self._appearance and self._appearance.belt
        scale = float((state["brightness"] * state["belt_ratio"])[0])
        if self.belt and np.count_nonzero(nearest(self.belt.clouds, bins / scale) <= 1) > TO_RECOGNISE * len(
            bins
        ):
            return  # a wide object has come
        if self.belt and state["expected"] and (ratio := _match(self.belt, bins, least, (0.1, 2.5))):
            state["brightness"] = ratio / state["belt_ratio"]
            state[["light", "settling"]] = (state["brightness"] / state["anchor"])[0], 0
            forget(state)
        elif (
            remembered and not self._choice.strip and (ratio := _match(remembered, bins, least, LIGHT_RANGE))
        ):
            self._follow(remembered, ratio)
            settle(state, 1)

    def _line(self, raw: Array) -> _Line:
        scene = self.optics.scene
        values, status = scene.calibration.apply(raw.T[None, : scene.shape[1]], scene.needed)
        good = status[0] == GOOD
        values = values[0, good]
        bins = values @ bin_weights(scene.bands, values.shape[1]).T
        on_strip = self._background.strip[: len(good)][good] > 0
        return _Line(scene.bands.apply(values), bins, values @ scene.brightness_weights, on_strip)

    def _learn(self, line: _Line, free: Array) -> BeltLook | None:
        usual = usual_brightness(self.model)
        if self._appearance:
            for _, clouds in self._appearance.groups()[:-1]:
                free = free & (nearest(clouds, line.bins) > 1)
        least = max(TO_LEARN * len(free), 4) if self._choice.level is None else 4
        for chosen in self._may_be_belt(line, free, usual):
            if np.count_nonzero(chosen) >= least:
                return _belt_of(line.bins[chosen], usual)
        return None

    def _may_be_belt(self, line: _Line, free: Array, usual: float) -> Iterator[Array]:
        """The pixels that are likeliest to be belt, and then those that are less so."""
        if self._choice.level is not None:
            yield free
            return
        model, brightness = self.model, line.bins.mean(axis=1)
        belt_classes = [index for index, name in enumerate(model.classes) if is_belt_class(name)]
        if belt_classes and model.info.window == 1:
            outputs, novelty = model.run(line.spectra)
            yield free & np.isin(model.head.decide(outputs), belt_classes) & (novelty <= 1)
        sides = {False: free & (brightness < DARK * usual), True: free & (brightness > BRIGHT * usual)}
        if self._choice.bright is not None:
            yield sides[self._choice.bright]
            return
        side, grey = max(sides.values(), key=np.count_nonzero), free & ~sides[False] & ~sides[True]
        is_common = model.info.window == 1 and np.count_nonzero(grey) > np.count_nonzero(side)
        if is_common and model.run(np.median(line.spectra[grey], axis=0)[None])[1][0] > 1:
            yield grey
        yield side


def column_ranges(marked: Array) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    return (edges - [0, 1]).tolist()


def light_and_blind_notes(light: dict[str, float] | None, blind: list[list[int]]) -> Iterator[str]:
    if blind:
        columns = listing(f"{first} to {last}" if last > first else str(first) for first, last in blind)
        yield (
            f"The camera is blind in columns {columns}: the white reference is saturated or dark there, or there "
            "is no signal. What lies there is not seen, and objects beside it are unknown. Clean the optics, "
            "and take the references again."
        )
    if light and max(1 - light["lowest"], light["highest"] - 1) >= NOTED_LIGHT:
        span = f"The light ranged from {light['lowest']:.0%} to {light['highest']:.0%}"
        if LIGHT_RANGE[0] <= light["lowest"] and light["highest"] <= LIGHT_RANGE[1]:
            yield f"{span}, and was corrected. Check the lamp, and take new references."
        else:
            yield (
                f"{span}. Outside {LIGHT_RANGE[0]:.0%} to {LIGHT_RANGE[1]:.0%} it is past correcting, and every "
                "object was unknown. Check the lamp, and take new references."
            )


def usual_brightness(model: Model) -> float:
    """The novelty check knows the middle of the training spectra's squared lengths, as a logarithm."""
    return float(np.sqrt(np.exp(model.constants("novelty.")["level_centres"][1]) / len(model.axis)))


def novel_bits(model: Model, outputs: Floats, novelty: Floats) -> Array:
    """What a graph's results add to the pixels' states."""
    novel = ~(novelty <= 1) & (checks_novelty(model) or model.info.window > 1)
    return (novel * NOVEL + ~np.isfinite(outputs[..., 0]) * SPOILT).astype(np.uint8)


def _match(belt: BeltLook, bins: Floats, least: float, ratios: tuple[float, float]) -> float | None:
    """How bright this belt is in a line, as a share of its own brightness; None unless `least` pixels show it."""
    if not len(bins):
        return None
    brightness = bins.mean(axis=1) / (belt.brightness or np.inf)
    tried = [1.0]
    if belt.pixel_spread < NOISIEST_BELT:
        tried += np.quantile(brightness, [0.1, 0.3, 0.5, 0.7, 0.9]).clip(*ratios).tolist()
    found = max((nearest(belt.clouds, bins / ratio) <= 1 / min(ratio, 1) ** 2 for ratio in tried), key=np.sum)
    if np.count_nonzero(found) < max(least, 1):
        return None
    ratio = float(brightness[found].mean()) if len(tried) > 1 else 1.0
    if abs(ratio - 1) < 3 * belt.line_spread:
        return 1.0
    return ratio if ratios[0] <= ratio <= ratios[1] else None


def _usual_gain(optics: Optics) -> float:
    gain = optics.scene.calibration.gain[::8, ::8]
    return float(np.median(gain[gain > 0])) if gain.any() else 1.0


def _rims(appearance: Appearance, belt: BeltLook) -> list[Cloud]:
    """What each class looks like where it blends into a belt that training did not show."""
    rims, behind = [], belt.clouds[0]
    for cloud in (clouds[0] for clouds in appearance.classes.values()):
        half = (np.array(cloud.centre) - behind.centre) / 2
        tolerance = 2 * np.outer(half, half) + cloud.factor @ cloud.factor.T + behind.factor @ behind.factor.T
        rims.append(Cloud.of(half + behind.centre, tolerance))
    return rims


def _belt_of(bins: Floats, usual: float) -> BeltLook:
    """One line shows little of a belt, so objects must stand out further than from a remembered one."""
    offsets = np.linalg.norm(bins - np.median(bins, axis=0), axis=1)
    bins = bins[offsets <= 4 * np.median(offsets)].astype(np.float64)
    (count, size), centre = bins.shape, bins.mean(axis=0)
    covariance = (bins - centre).T @ (bins - centre) / count
    covariance += np.diag(np.diag(covariance)) * min(3 * size / count, 1)
    brightness = float(centre.mean())
    cloud = belt_cloud(centre, 1.3 * normal_limit(size) * covariance, 4 * usual, 0.3 * (brightness - usual))
    spread = float(bins.mean(axis=1).std()) / brightness if brightness > 0.01 * usual else NOISIEST_BELT
    return BeltLook(clouds=[cloud], brightness=brightness, pixel_spread=spread, line_spread=ONE_LINE_SPREAD)

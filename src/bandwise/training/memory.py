"""Learning what a model remembers of its captures: the belt, good pixels, and the size of objects.

The captures are read again once the model's bands are known. Every limit is set on held-out pixels.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bandwise.data import Array, Floats, Indices, counted, note
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Input
from bandwise.datasets.measured_objects import measured_captures
from bandwise.datasets.truth import LabelledCapture, find_truth
from bandwise.imaging.appearance import (
    Appearance,
    BeltLook,
    Cloud,
    belt_cloud,
    bin_weights,
    nearest,
    normal_limit,
)
from bandwise.imaging.belt import Foreground
from bandwise.imaging.objects import foreground_of, surface_of
from bandwise.imaging.outlines import (
    CORE,
    LIKE_BELT,
    PRESENT,
    SPOILT,
    Outlines,
    Shaping,
    Surface,
    outline_image,
    patches,
)
from bandwise.imaging.sampling import at_most
from bandwise.imaging.scene import Survey
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.judge import LEAST_PATCH_AREA, PATCH_AREA, PATCH_SHARE
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.runtime.sorting.pixel_kernel import LINES_AT_ONCE

PIXELS_IN_ALL, PIXELS_PER_CAPTURE = 2**21, 2**19
FITTED_PIXELS, PIXELS_PER_CLOUD = 3000, 200
MOST_CLOUDS, BELT_CLOUDS = 6, 3
RAREST_CLOUD = 0.01  # of a group's pixels
FOLDS, BLOCK = 3, 16  # a class that only one capture shows is held out in blocks of this side
OUTSIDE = 0.005  # of held-out good pixels
# No cloud is narrower than these standard deviations, as shares of its brightness, since the next day's light,
# references and product differ more than one day's do: in gain, in offset, in slope and in each bin.
GAIN, OFFSET, SLOPE, EACH_BIN = 0.05, 0.015, 0.01, 0.004
LEAST_PATCH = 8  # pixels
FULLY_PAINTED = 0.8  # of an object's core; what is left of it was then left out on purpose
# An unpainted pixel is strange past this squared distance from the painted ones, whatever its shade or glare.
STRANGE, BLUR = 2, 2  # and the pixels around a strange patch that it blurs into
# Labels of pixels, beside the classes' numbers.
UNPAINTED, BELT, RIM, IGNORED = -1, -2, -3, -4


@dataclass(frozen=True, eq=False)
class _Capture:
    group: str
    bins: Floats  # (lines, samples, bins)
    survey: Survey
    foreground: Foreground
    labels: Array


class _Product(NamedTuple):
    """The pixels of the training objects, object by object."""

    starts: Indices
    lines: Indices
    columns: Array
    bins: Floats
    labels: Array
    spoilt: Array
    groups: Indices  # of the captures

    def objects(self) -> Iterator[slice]:
        return map(slice, self.starts[:-1].tolist(), self.starts[1:].tolist())

    def largest_patches(self, marked: Array) -> Indices:
        found = (patches(self.lines[own], self.columns[own], marked[own], 1) for own in self.objects())
        return np.array([own[:, 0].max(initial=0) for own in found])


def with_appearance(model: Model, dataset: Dataset, seed: int, false_alarms: float) -> Model:
    """The model as it is, where its captures show no separate objects."""
    rng, names = np.random.default_rng(seed), model.classes if model.head.votes else ["product"]
    given, task = dataset.given, dataset.task
    assert given
    labelled = find_truth(given, task).captures if task.paints else measured_captures(dataset)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        captures = list(_read_some(labelled, model, given, rng))
        appearance = _appearance(captures, names, false_alarms, rng)
    if appearance is None:
        return model
    info = model.info.model_copy(update={"appearance": appearance})
    return Model(seal(onnx.load_from_string(model.content), info))


def _read_some(
    captures: list[LabelledCapture], model: Model, given: Input, rng: np.random.Generator
) -> Iterator[_Capture]:
    """As many as there is room for, and at least two of each class."""
    seen, pixels = Counter[int](), 0
    for index in rng.permutation(len(captures)).tolist():
        numbers = {_number(model, label) for label in captures[index].classes()} - {IGNORED}
        if numbers and (pixels < PIXELS_IN_ALL or min(seen[number] for number in numbers) < 2):
            capture = _read(captures[index], model, given)
            seen.update(np.unique(capture.labels).tolist())
            pixels += capture.labels.size
            yield capture


def _number(model: Model, label: str | None) -> int:
    if label is None:
        return UNPAINTED
    if model.is_belt(label):
        return BELT
    name = model.info.merged.get(label, label)
    return 0 if not model.head.votes else model.classes.index(name) if name in model.classes else IGNORED


def _read(capture: LabelledCapture, model: Model, given: Input) -> _Capture:
    cube, white, dark = capture.source.open()
    painted = capture.mask.labels if capture.mask else None
    lines = _richest_lines(cube.values.shape, painted)
    scene = scene_for(model, replace(cube, values=cube.values[lines]), white, dark)
    weights = np.vstack([scene.brightness_weights, bin_weights(scene.bands, len(cube.axis))])
    (brightness, *bins), status = scene.images(weights)
    survey = Survey(brightness, status, scene)
    foreground = foreground_of(survey, given.background, given.belt == "bright" if given.belt else None)
    values = surface_of(survey, foreground).state & PRESENT if painted is None else painted[lines]
    numbers = [_number(model, label) for label in capture.labels_at(np.arange(1, int(values.max()) + 1))]
    labels = np.array([UNPAINTED, *numbers], np.int16)[values]
    if capture.centres is not None:  # what the lab did not measure may be a foreign body
        regions, _ = ndimage.label(values)
        line, column = (capture.centres.round().astype(int) - (lines.start, 0)).T
        inside = (line >= 0) & (line < len(regions))
        labels[(regions > 0) & ~np.isin(regions, regions[line[inside], column[inside]])] = IGNORED
    return _Capture(capture.group, np.stack(bins, axis=-1), survey, foreground, labels)


def _richest_lines(shape: tuple[int, ...], painted: Array | None) -> slice:
    """Of a long capture, the stretch that shows the most classes."""
    count = max(PIXELS_PER_CAPTURE // shape[1], 1)
    starts = [*range(0, shape[0] - count, max(count // 2, 1)), max(shape[0] - count, 0)]
    if painted is None:
        return slice(start := starts[len(starts) // 2], start + count)
    start = max(starts, key=lambda at: np.log1p(np.bincount(painted[at : at + count].ravel())[1:]).sum())
    return slice(start, start + count)


def _appearance(
    captures: list[_Capture], names: list[str], false_alarms: float, rng: np.random.Generator
) -> Appearance | None:
    plain = np.mean([one.foreground.is_plain or (one.labels == BELT).any() for one in captures]) > 0.5
    belt = _belt(captures, rng) if plain else None
    if belt is None and (plain or not all(one.foreground.belt for one in captures)):
        return None
    surfaces = [_surface(capture, belt) for capture in captures]
    product, holes = _product(captures, surfaces, Shaping(trim=belt is not None, solid=True))
    if not (solid := holes < 0.1):
        product, _ = _product(captures, surfaces, Shaping(trim=belt is not None))
    shown = {label for capture in captures for label in np.unique(capture.labels).tolist() if label >= 0}
    members = {
        label: (product.labels == label) & ~product.spoilt for label in [*sorted(shown), UNPAINTED, RIM]
    }
    if not shown or not all(members[label].any() for label in shown):
        return None

    clouds: dict[int, list[Cloud]] = {}
    distances = {}
    for label, own in members.items():
        if label == UNPAINTED and own.any():  # the classes come first
            strange = _strange_patches(product, own, [cloud for some in clouds.values() for cloud in some])
            product.labels[strange], own[strange] = IGNORED, False
        clouds[label], held_out = _clouds(product, own, rng)
        distances[label] = nearest(clouds[label], product.bins)
        distances[label][own] = held_out
    parts = _parts(product, sorted(shown))
    # As the judge has it: a pixel may be of its own class or of any part; on the rim, of anything.
    shared = np.minimum.reduce([distances[label] for label in (UNPAINTED, *parts)])
    in_core = np.minimum.reduce([own for label, own in distances.items() if label != RIM])
    unknown = np.where(members[RIM], np.minimum(in_core, distances[RIM]), in_core) > 1
    unknown &= (product.labels != IGNORED) & ~product.spoilt
    mixed = unknown.copy()
    for label in shown - set(parts):
        shared[distances[label] <= 1] = np.inf  # the kernel does not ask further
    for label in shown - set(parts):
        mixed |= members[label] & (np.minimum(distances[label], shared) > 1)
    areas = np.diff(product.starts)
    usual = float(np.median(areas))
    return Appearance(
        belt=belt,
        classes={names[label]: clouds[label] for label in sorted(shown)},
        parts=[names[label] for label in parts],
        unpainted=clouds[UNPAINTED],
        edge=[*clouds[RIM], *_blends([product.bins[members[label]] for label in sorted(shown)], rng)],
        usual_area=usual,
        largest_area=max(1.45 * usual, 1.15 * float(np.quantile(areas, 0.9))) * (1 + 1 / len(areas)),
        solid=solid,
        patch_area=max(_rare_size(product.largest_patches(unknown), false_alarms / 2), LEAST_PATCH),
        mixed_area=max(_rare_size(product.largest_patches(mixed), false_alarms / 2), LEAST_PATCH),
        hidden_area=_rare_size(product.largest_patches(product.spoilt), false_alarms / 2),
    )


def _strange_patches(product: _Product, unpainted: Array, painted: list[Cloud]) -> Array:
    """Unpainted patches that are like nothing painted. They may be foreign matter, so are not learned as good."""
    shaded = []
    for cloud in painted:
        centre = np.array(cloud.centre)
        shaded.append(
            Cloud.of(centre, cloud.factor @ cloud.factor.T + np.outer(centre, centre) + centre.mean() ** 2)
        )
    far, strange, count = unpainted & (nearest(shaded, product.bins) > STRANGE), np.zeros_like(unpainted), 0
    for own in (own for own in product.objects() if far[own].any()):
        at = tuple(places[own] - places[own].min() for places in (product.lines, product.columns))
        image = np.zeros([places.max() + 1 for places in at], bool)
        image[at] = far[own]
        numbers, _ = ndimage.label(image)
        is_large = np.bincount(numbers.ravel()) >= max(
            min(PATCH_SHARE * len(at[0]), PATCH_AREA), LEAST_PATCH_AREA
        )
        is_large[0] = False
        strange[own] = ndimage.binary_dilation(is_large[numbers], iterations=BLUR)[at]
        count += int(is_large.sum())
    if count:
        note(
            f"The painted objects have {counted(count, 'unpainted patch', 'unpainted patches')} unlike all that is "
            "painted. Objects with such a patch will be unknown. If it is good product, or glare, paint some of it."
        )
    return strange & unpainted


def _blends(classes: list[Floats], rng: np.random.Generator) -> list[Cloud]:
    """A cloud for the seam between touching objects of two classes, which training captures seldom show."""
    if len(classes) < 2:
        return []
    some = np.concatenate([pixels[rng.integers(len(pixels), size=PIXELS_PER_CLOUD)] for pixels in classes])
    share = rng.random((len(some), 1))
    blends = share * some + (1 - share) * rng.permutation(some)
    centre, covariance = _widened(*_mixture(blends, 1, rng)[0])
    return [Cloud.of(centre, normal_limit(len(centre)) * covariance)]


def _rare_size(sizes: Indices, false_alarms: float) -> int:
    """The fewer the objects, the less their largest patch says about the next one's."""
    allowance = 1 + 0.5 / np.sqrt(1 + false_alarms * len(sizes)) if false_alarms * len(sizes) < 3 else 1
    return int(np.quantile(sizes, 1 - false_alarms, method="higher") * allowance) + 1


def _belt(captures: list[_Capture], rng: np.random.Generator) -> BeltLook | None:
    """None where the background cannot be told from what is painted, as in a landscape."""
    samples, painted, levels, line_variances = [], [], [], []
    share = -(-4 * FITTED_PIXELS // len(captures))
    for capture in captures:
        flat, good = capture.bins.reshape(capture.labels.size, -1), capture.survey.good
        painted.append(flat[at_most(np.flatnonzero((capture.labels >= 0) & good), share, rng)])
        taken = (capture.labels >= 0) | (capture.labels == IGNORED)
        if capture.foreground.belt:
            taken |= capture.foreground.belt.holds_object(capture.foreground.image) & (capture.labels != BELT)
        free = good & (capture.survey.brightness != 0) & ~ndimage.binary_dilation(taken, iterations=2)
        free |= good & (capture.labels == BELT)
        if np.count_nonzero(free) < max(0.02 * free.size, 50):
            continue
        # Shadows and stray light lie close to the objects, and are belt too.
        close = free & ndimage.binary_dilation(taken, iterations=6)
        samples += [
            flat[at_most(np.flatnonzero(where), share // part, rng)]
            for where, part in ((free, 1), (close, 4))
        ]
        level, line_variance = _level(
            capture.bins.mean(axis=-1), free & ~close if (free & ~close).any() else free
        )
        levels.append(level)
        line_variances.append(line_variance)
    if not samples:
        return None
    pixels, product = np.concatenate(samples), np.concatenate(painted)
    if not len(product):
        return None
    size, (brightness, spread) = float(product.mean()), np.mean(levels, axis=0)
    gaussians = _mixture(pixels, BELT_CLOUDS, rng)
    distances = nearest([Cloud.of(*gaussian) for gaussian in gaussians], pixels)
    limit = max(1.3 * normal_limit(pixels.shape[1]), 1.5 * float(np.quantile(distances, 0.99)))
    clouds = _needed(
        [belt_cloud(centre, limit * covariance, size) for centre, covariance in gaussians], pixels
    )
    if np.mean(nearest(clouds, product) <= 1) > 0.25:
        return None
    scale = max(brightness, 1e-3 * abs(size))
    return BeltLook(
        clouds=clouds,
        brightness=brightness,
        pixel_spread=spread / scale if brightness > 0.01 * size else 1.0,
        line_spread=float(np.sqrt(np.mean(line_variances).clip(0))) / scale,
        capture_spread=float(np.std(levels, axis=0)[0]) / scale,
    )


def _level(brightness: Floats, belt: Array) -> tuple[tuple[float, float], float]:
    """The belt's mean and standard deviation, and the variance of a few lines' mean beyond the pixels' noise."""
    starts = np.arange(0, len(belt), LINES_AT_ONCE)
    counts = np.add.reduceat(belt.sum(axis=1), starts)
    totals = np.add.reduceat(np.where(belt, brightness, 0).sum(axis=1, dtype=np.float64), starts)
    mean, spread, shown = (
        float(brightness[belt].mean()),
        float(brightness[belt].std()),
        counts >= counts.mean() / 2,
    )
    if shown.sum() < 4:
        return (mean, spread), 0.0
    means, at = totals[shown] / counts[shown], starts[shown]
    trend = np.polynomial.Polynomial.fit(at, means, 1)(at)  # the light may have drifted in training too
    return (mean, spread), float(np.mean((means - trend) ** 2 - spread**2 / counts[shown]))


def _surface(capture: _Capture, belt: BeltLook | None) -> Surface:
    """As the fused pass would give it."""
    if belt is None:
        return surface_of(capture.survey, capture.foreground)
    brightness, good = capture.bins.mean(axis=-1), capture.survey.good
    like_belt = (nearest(belt.clouds, capture.bins) <= 1) | (brightness == 0)
    state = np.where(like_belt, LIKE_BELT, PRESENT * np.isfinite(brightness)) + SPOILT * ~good
    contrast = np.linalg.norm(capture.bins - np.array(belt.clouds[0].centre, np.float32), axis=-1)
    no_kinds = np.zeros(good.shape, np.uint8)
    return Surface(state.astype(np.uint8), brightness, np.where(good, contrast, np.float32(0)), no_kinds)


def _product(captures: list[_Capture], surfaces: list[Surface], shaping: Shaping) -> tuple[_Product, float]:
    """Also the share of the objects that have a hole."""
    groups = np.unique([capture.group for capture in captures], return_inverse=True)[1]
    parts, areas, holes = [], [], []
    for capture, surface, group in zip(captures, surfaces, groups, strict=True):
        outlines = outline_image(surface, shaping)
        painted = _share(outlines, capture.labels[outlines.rows, outlines.columns] >= 0)
        # A label for a whole capture holds for what stands out in it, but not for faint specks.
        outlines = outlines.select(np.flatnonzero((painted * outlines.areas >= 5) & (outlines.areas >= 9)))
        at, core = (outlines.rows, outlines.columns), outlines.roles & CORE > 0
        labels, state = capture.labels[at], surface.state[at]
        whole = _share(outlines, core & (labels != UNPAINTED)) >= FULLY_PAINTED * _share(outlines, core)
        labels[core & ((labels == BELT) | ((labels == UNPAINTED) & whole[outlines.owners()]))] = IGNORED
        labels[~core & (labels != IGNORED)] = RIM
        labels[state & LIKE_BELT > 0] = IGNORED
        parts.append((*at, capture.bins[at], labels, state & SPOILT > 0, np.full(len(labels), group)))
        areas += outlines.areas.tolist()
        holes += (_share(outlines, state & LIKE_BELT > 0) > 0.02).tolist()
    lines, *rest = map(np.concatenate, zip(*parts, strict=True))
    return _Product(np.cumsum([0, *areas]), lines.astype(np.int64), *rest), float(np.mean(holes or [0]))


def _share(outlines: Outlines, marked: Array) -> Floats:
    return np.bincount(outlines.owners(), marked, len(outlines.areas)) / outlines.areas


def _parts(product: _Product, classes: list[int]) -> list[int]:
    """The classes that often cover the smaller part of an object."""
    counts = np.array(
        [[np.count_nonzero(product.labels[own] == label) for label in classes] for own in product.objects()]
    )
    held = counts >= np.maximum(0.01 * counts.sum(axis=1, keepdims=True), 3)
    smaller = held & (counts < counts.max(axis=1, keepdims=True))
    often = smaller.sum(axis=0) > 0.3 * held.sum(axis=0)
    return [
        label
        for label, is_part, objects in zip(classes, often, held.sum(axis=0), strict=True)
        if is_part or not objects
    ]


def _clouds(product: _Product, own: Array, rng: np.random.Generator) -> tuple[list[Cloud], Floats]:
    """Clouds for some pixels, and each one's distance from clouds that were fitted without it."""
    pixels = product.bins[own]
    if not len(pixels):
        return [], np.zeros(0, np.float32)
    groups = np.unique(product.groups[own], return_inverse=True)[1]
    folds = (groups if groups.max() else product.lines[own] // BLOCK + product.columns[own] // BLOCK) % FOLDS
    gaussians = [_widened(*gaussian) for gaussian in _mixture(pixels, MOST_CLOUDS, rng)]
    distances = nearest([Cloud.of(*gaussian) for gaussian in gaussians], pixels)
    for fold in np.unique(folds) if np.ptp(folds) else ():
        fitted = _mixture(pixels[folds != fold], MOST_CLOUDS, rng)
        distances[folds == fold] = nearest(
            [Cloud.of(*_widened(*one)) for one in fitted], pixels[folds == fold]
        )
    limit = max(normal_limit(pixels.shape[1]), float(np.quantile(distances, 1 - OUTSIDE)))
    clouds = [Cloud.of(centre, limit * covariance) for centre, covariance in gaussians]
    return _needed(clouds, pixels), distances / limit


def _mixture(pixels: Floats, most: int, rng: np.random.Generator) -> list[tuple[Floats, Floats]]:
    """The centres and covariances of a Gaussian mixture, the most common first."""
    some = pixels[at_most(np.arange(len(pixels)), FITTED_PIXELS, rng)].astype(np.float64)
    centre, scale = some.mean(axis=0), float(some.std(axis=0).mean()) or 1e-6
    if (count := min(most, len(some) // PIXELS_PER_CLOUD)) < 2:
        return [(centre, (some - centre).T @ (some - centre) / len(some))]
    mixture = GaussianMixture(count, max_iter=12, tol=0.02, random_state=int(rng.integers(2**31)))
    mixture.fit((some - centre) / scale)
    kept = [index for index in np.argsort(-mixture.weights_) if mixture.weights_[index] >= RAREST_CLOUD]
    return [
        (centre + scale * mixture.means_[index], scale**2 * mixture.covariances_[index]) for index in kept
    ]


def _widened(centre: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    size, ramp = np.abs(centre).mean(), np.linspace(-1, 1, len(centre))
    changes = np.vstack([GAIN * centre, np.full(len(centre), OFFSET * size), SLOPE * size * ramp])
    return centre, covariance + changes.T @ changes + (EACH_BIN * size) ** 2 * np.eye(len(centre))


def _needed(clouds: list[Cloud], pixels: Floats) -> list[Cloud]:
    """Without those that add nothing to the others, since each costs time on a line."""
    inside = [cloud.distances(pixels) <= 1 for cloud in clouds]
    kept, held = [], np.zeros(len(pixels), bool)
    while (gains := np.count_nonzero(inside & ~held, axis=1)).any():
        kept.append(clouds[gains.argmax()])
        held |= inside[gains.argmax()]
    return kept or clouds[:1]

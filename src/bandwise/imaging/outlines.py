"""From pixels that are not belt to objects: joining, filling, trimming, splitting and rims.

`extract`, `predict` and `sort` all find their objects here, so that they agree. The loops are compiled,
because a line ends thousands of objects a second. Each works on a crop that is padded with background
and flattened, so that a pixel's neighbours are at ±1 and ±`stride`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.execution.compiling import compiled, part

# Bits of a pixel's state. A spoilt pixel is saturated or has no data; a novel one is unlike the training data.
PRESENT, SPOILT, LIKE_BELT, NOVEL, _TAKEN = 1, 2, 4, 8, 16
# Bits of its role in an object. The core is all but the rim; a blended pixel has belt in its light.
IN_MEAN, CORE, BLENDED = 1, 2, 4
# Columns of a connected area: its box with both ends included, a pixel of its last line, and where it was cut.
TOP, BOTTOM, LEFT, RIGHT, SEED, CUTS = range(6)
CUT_ABOVE, CUT_BELOW = 1, 2

SMALLEST_AREA = 9  # pixels
WIDEST_BRIDGE = 12  # columns without signal that do not cut an object in two
PINHOLE = 0.03  # of the squared half-width; three touching discs enclose 0.16
BELT_IN_HOLE = 0.2  # the share of a hole that must look like belt to show that it is belt
# A pixel of the outline is a blur, or a blend, under these shares of its strongest neighbour's contrast.
BLUR, BLEND = 0.55, 0.8
WIDEST_BLUR = 3  # pixels
NECK = 0.8  # two parts are separate where they meet at under this share of the thinner one's width
THINNEST_PART = 2.5  # half-width in pixels; anything thinner is a stalk or a ragged edge
SMALLEST_PART = 0.25  # of the half-width of the part that it hangs on
SUSPECT_SIZE = 1.2  # times the usual area, from which a shallow neck may be where two objects meet
MOST_PIECES = 32
PLACING_PIXELS = 2**15  # so many of a large object's pixels are enough to place its pieces
# Two notches show where objects overlap, in an area of these shares of the usual one and of the largest.
NOTCHED_SIZE, NOTCHED_OF_LARGEST = 1.3, 0.8
NOTCH = 0.63  # the share of a square around a pixel of the outline that the object covers; a straight edge has 0.55
SMALLEST_SIDE = 0.35  # of the usual area
SEAM_SHARE = 0.3  # of a part's half-width: beside a cut, its pixels may be the neighbour's
RIM_SHARE = 0.15  # of an object's half-width
GLARE_DEVIATIONS = 4.0
GLARE_RATIO = 1.3  # to the object's median brightness, at the least
MAD_TO_SD = 1.4826

_CACHED_PIXELS = 4096
_FOUND, _FILLED, _DEPTH = 1, 2, 4  # how a pixel came into a crop; the rest counts its depth before any cut


class Surface(NamedTuple):
    """Images of (lines, samples)."""

    state: Array
    brightness: Floats
    contrast: Floats  # the distance from the belt's spectrum
    kinds: Array  # bits for the materials that a pixel may be, from 2 up; 0 for none that is known


class Shaping(NamedTuple):
    """What is known of the objects' shapes."""

    min_area: int = SMALLEST_AREA
    trim: bool = False  # whether the foreground takes in the blur around objects
    solid: bool = False  # whether a hole in one object belongs to it even where it looks like belt
    usual_area: float = 0.0
    largest_area: float = math.inf  # of a single object


class Outlines(NamedTuple):
    """Objects as lists of pixels. Those of object i are `starts[i]` to `starts[i + 1]`, in reading order.

    What may be a clump, but has no neck to be split at, is divided into pieces, so that they can be compared.
    """

    starts: Indices
    first_pieces: Indices  # the same for each object's pieces
    half_widths: Floats
    cut: Array  # whether an object was cut short for its length
    rows: Array
    columns: Array
    roles: Array
    pieces: Array  # counted within the object

    @classmethod
    def room(cls, objects: int, pixels: int) -> Outlines:
        starts, first_pieces = np.zeros((2, objects + 1), np.int64)
        rows, columns = np.empty((2, pixels), np.int32)
        roles, pieces = np.zeros((2, pixels), np.uint8)
        return cls(
            starts, first_pieces, np.empty(objects), np.zeros(objects, bool), rows, columns, roles, pieces
        )

    @property
    def areas(self) -> Indices:
        return np.diff(self.starts)

    def owners(self) -> Indices:
        """Each pixel's object, from 0."""
        return np.repeat(np.arange(len(self.cut)), self.areas)

    def select(self, objects: Indices) -> Outlines:
        areas, pieces = self.areas[objects], np.diff(self.first_pieces)[objects]
        starts = np.append(0, areas.cumsum())
        pixels = np.arange(starts[-1]) + np.repeat(self.starts[objects] - starts[:-1], areas)
        per_pixel = (values[pixels] for values in self[4:])
        return Outlines(
            starts, np.append(0, pieces.cumsum()), self.half_widths[objects], self.cut[objects], *per_pixel
        )


class Joiner:
    """Finds where connected areas end, line by line. Pixels that share a side are connected."""

    def __init__(self, samples: int, max_lines: int) -> None:
        # The runs of the last line, and room for the next one's. `SEED` is a run's first column.
        self._runs = np.zeros((samples + 2, _ROOT + 1), np.int64)
        self._count, self._max_lines = 0, max_lines

    def advance(self, state: Array, start: int, stop: int) -> Indices:
        """The areas that these rows of an image end, by last line and then from the left."""
        areas, self._count = _join(state, start, stop, self._runs, self._count, self._max_lines)
        return areas

    def close(self, stop: int) -> Indices:
        """End the open areas, whose last row is the one before `stop`."""
        areas, self._count = self.open_areas(stop), 0
        return areas

    def open_areas(self, stop: int) -> Indices:
        runs = self._runs[: self._count]
        areas = runs[runs[:, _ROOT] == np.arange(len(runs)), : CUTS + 1]
        areas[:, BOTTOM] = stop - 1
        return np.ascontiguousarray(areas)

    def first_open_row(self, default: int) -> int:
        return int(self._runs[: self._count, TOP].min(initial=default))

    def shift(self, rows: int) -> None:
        """The image has lost so many rows at its top."""
        self._runs[:, TOP] -= rows


def outline(surface: Surface, areas: Indices, shaping: Shaping, keep_small: Array) -> Outlines:
    """The objects in connected areas. `min_area` does not apply to one with a row marked in `keep_small`."""
    pixels = int((areas[:, BOTTOM] - areas[:, TOP] + 1) @ (areas[:, RIGHT] - areas[:, LEFT] + 1))
    found = Outlines.room(len(areas) + pixels // 4, pixels)
    count = _outline(surface, areas, shaping, keep_small, found)
    starts, first_pieces = found.starts[: count + 1], found.first_pieces[: count + 1]
    per_pixel = (values[: starts[-1]] for values in found[4:])
    return Outlines(starts, first_pieces, found.half_widths[:count], found.cut[:count], *per_pixel)


def outline_image(surface: Surface, shaping: Shaping) -> Outlines:
    """The objects of a whole image, in the order in which they end."""
    lines, samples = surface.state.shape
    joiner = Joiner(samples, lines + 1)
    areas = np.concatenate([joiner.advance(surface.state, 0, lines), joiner.close(lines)])
    return outline(surface, areas, shaping, np.zeros(lines, bool))


_STOP, _ROOT = CUTS + 1, CUTS + 2  # further columns of a run; the box is whole only in the root's row


@compiled(error_model="numpy")
def _join(
    state: Array, start: int, stop: int, runs: Indices, old: int, max_lines: int
) -> tuple[Indices, int]:
    width = state.shape[1]
    ended, count = np.empty((old + (stop - start) * (width + 1) // 2, CUTS + 1), np.int64), 0
    for row in range(start, stop):
        line, new, column, above = state[row], old, 0, 0
        while column < width:
            if not line[column] & PRESENT:
                column += 1
                continue
            first = column
            while column < width and line[column] & PRESENT:
                column += 1
            runs[new, TOP], runs[new, LEFT], runs[new, RIGHT], runs[new, SEED] = row, first, column - 1, first
            runs[new, CUTS], runs[new, _STOP], runs[new, _ROOT] = 0, column, new
            while above < old and runs[above, _STOP] <= first:
                above += 1
            for other in range(above, old):
                if runs[other, SEED] >= column:
                    break
                root = _root(runs[:, _ROOT], other)
                if row - runs[root, TOP] >= max_lines:
                    runs[root, CUTS] |= CUT_BELOW
                    runs[new, CUTS] |= CUT_ABOVE
                elif root != new:
                    runs[root, _ROOT] = new
                    runs[new, TOP] = min(runs[new, TOP], runs[root, TOP])
                    runs[new, LEFT] = min(runs[new, LEFT], runs[root, LEFT])
                    runs[new, RIGHT] = max(runs[new, RIGHT], runs[root, RIGHT])
                    runs[new, CUTS] |= runs[root, CUTS]
            new += 1
        for run in range(old):
            if runs[run, _ROOT] == run:
                for fact in range(CUTS + 1):
                    ended[count, fact] = runs[run, fact]
                ended[count, BOTTOM], count = row - 1, count + 1
        for run in range(old, new):
            for fact in range(_ROOT + 1):
                runs[run - old, fact] = runs[run, fact]
            runs[run - old, _ROOT] -= old
        old = new - old
    return ended[:count], old


@part()
def _root(parents: Array, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@compiled(error_model="numpy")
def _outline(surface: Surface, areas: Indices, shaping: Shaping, keep_small: Array, found: Outlines) -> int:
    count: Any = np.int64(0)  # a plain 0 would have numba compile `_list_pixels` twice
    for area in areas:
        top, left = area[TOP] - 1, area[LEFT] - 1  # of the padded crop
        height, stride = area[BOTTOM] - top + 2, area[RIGHT] - left + 2
        least = shaping.min_area
        for row in range(area[TOP], area[BOTTOM] + 1):
            least = 1 if keep_small[row] else least
        shape = np.zeros(height * stride, np.uint8)
        size, runs = _take(surface.state, area, shape, stride)
        if size < least:
            continue
        if runs > height - 2:
            _fill_holes(surface.state, top, left, shape, stride, shaping)
        if shaping.trim:
            _trim(_crop(surface.contrast, top, left, shape, stride), shape, stride)
        waiting = [(shape, stride, top, left)]
        while waiting:
            shape, stride, top, left = waiting.pop()
            size = _count(shape)
            if size < least:
                continue
            depths = _squared_depths(shape, stride)
            labels, parts, is_split = _divide(depths, stride, size, shaping)
            if is_split:
                _follow_materials(surface.kinds, top, left, stride, depths, labels, parts)
                _crop_parts(shape, stride, top, left, depths, labels, parts, waiting)
                continue
            _list_pixels(surface, top, left, shape, stride, depths, labels, found, count)
            first, last = found.rows[found.starts[count]], found.rows[found.starts[count + 1] - 1]
            cuts = CUT_ABOVE * (first == area[TOP]) + CUT_BELOW * (last == area[BOTTOM])
            found.cut[count] = (cuts & area[CUTS]) != 0
            found.first_pieces[count + 1] = found.first_pieces[count] + parts
            count += 1
    return count


@part()
def _count(shape: Array) -> int:
    size = 0
    for at in range(len(shape)):
        size += shape[at] != 0
    return size


@part()
def _take(state: Array, area: Indices, shape: Array, stride: int) -> tuple[int, int]:
    """Copy an area's pixels into its crop, run by run from its seed. Gives the number of pixels and of runs."""
    size = runs = 0
    seeds, free = [(area[BOTTOM], area[SEED])], PRESENT | _TAKEN
    while seeds:
        row, start = seeds.pop()
        line, stop = state[row], start
        if line[start] & _TAKEN:
            continue
        while start > area[LEFT] and line[start - 1] & free == PRESENT:
            start -= 1
        while stop <= area[RIGHT] and line[stop] & free == PRESENT:
            stop += 1
        run, crop = line[start:stop], shape[(row - area[TOP] + 1) * stride + start - area[LEFT] + 1 :]
        for index in range(len(run)):
            run[index] |= _TAKEN
            crop[index] = _FOUND
        size, runs = size + len(run), runs + 1
        for other in range(max(row - 1, area[TOP]), min(row + 1, area[BOTTOM]) + 1):
            beside, inside = state[other, start:stop], False
            for index in range(len(beside) if other != row else 0):
                was_inside, inside = inside, beside[index] & free == PRESENT
                if inside and not was_inside:
                    seeds.append((other, start + index))
    return size, runs


@part()
def _flood(unseen: Array, stride: int, seed: int, members: Indices) -> int:
    """Clear the connected marks around `seed` in a flat image, list them in `members`, and count them."""
    members[0], unseen[seed], count, done = seed, False, 1, 0
    while done < count:
        at, done = members[done], done + 1
        for beside in (at - stride, at - 1, at + 1, at + stride):
            if 0 <= beside < len(unseen) and unseen[beside]:
                members[count], unseen[beside], count = beside, False, count + 1
    return count


@part()
def _fill_holes(state: Array, top: int, left: int, shape: Array, stride: int, shaping: Shaping) -> None:
    """A hole is part of its object until it is shown to be belt, as the gap between three nuts is."""
    unseen, members = np.empty(len(shape), np.bool_), np.empty(len(shape), np.int64)
    for at in range(len(shape)):
        unseen[at] = not shape[at]
    size = _count(shape)
    if _flood(unseen, stride, len(shape) - 1, members) + size == len(shape):
        return
    depths = _squared_depths(shape, stride)
    basins, pinhole = _basins(depths, stride, np.float64(NECK))[0], PINHOLE * _highest(depths)
    for seed in range(len(shape)):
        if not unseen[seed]:
            continue
        hole = members[: _flood(unseen, stride, seed, members)]
        like_belt = first = second = third = 0  # and the parts around it
        for at in hole:
            like_belt += (state[top + at // stride, left + at % stride] & LIKE_BELT) != 0
            for basin in (basins[at - stride], basins[at - 1], basins[at + 1], basins[at + stride]):
                if basin and basin != first and basin != second:
                    first, second, third = basin, first, second
        is_gap = third > 0 or (second > 0 and size > shaping.largest_area) or not shaping.solid
        if like_belt < BELT_IN_HOLE * len(hole) or len(hole) < pinhole or not is_gap:
            for at in hole:
                shape[at] = _FILLED


@part()
def _crop(image: Floats, top: int, left: int, shape: Array, stride: int) -> Floats:
    values = np.zeros(len(shape), np.float32)
    for row in range(1, len(shape) // stride - 1):
        source, start = image[top + row, left + 1 : left + stride - 1], row * stride + 1
        target, inside = values[start:], shape[start:]
        for index in range(len(source)):
            target[index] = source[index] if inside[index] else 0
    return values


@part()
def _trim(values: Floats, shape: Array, stride: int) -> None:
    """Peel off the blur around an object, so that its outline lies about halfway up from the belt."""
    blurred = np.zeros(len(shape), np.uint8)
    over, before, here, after, under = _cross(values, stride)
    up, back, inside, ahead, down = _cross(shape, stride)
    for _ in range(WIDEST_BLUR):
        count = 0
        for at in range(len(here)):
            strongest = max(over[at], under[at], before[at], after[at])
            on_outline = (inside[at] != 0) & (min(up[at], down[at], back[at], ahead[at]) == 0)
            blurred[at] = on_outline & (here[at] < np.float32(BLUR) * strongest)
            count += blurred[at]
        if not count:
            return
        for at in range(len(here)):
            inside[at] *= 1 - blurred[at]


@part()
def _cross(image: Array, stride: int) -> tuple[Array, Array, Array, Array, Array]:
    """Views in which one index gives a pixel's neighbour above, to the left, itself, to the right and below."""
    end = len(image) - stride
    return image, image[stride - 1 :], image[stride:end], image[stride + 1 :], image[2 * stride :]


@part()
def _highest(values: Array) -> int:
    highest = np.int32(0)
    for at in range(len(values)):
        highest = max(highest, values[at])
    return int(highest)


@part()
def _squared_depths(shape: Array, stride: int) -> Array:
    """The exact Euclidean distance transform: down the columns first, and then across them."""
    upright, depths = np.zeros(len(shape), np.int32), np.empty(len(shape), np.int32)
    for start in range(stride, len(shape), stride):
        line, over, inside = upright[start : start + stride], upright[start - stride :], shape[start:]
        for at in range(stride):
            line[at] = min(over[at] + 1, stride) if inside[at] else 0
    for start in range(len(shape) - 2 * stride, 0, -stride):
        line, under = upright[start : start + stride], upright[start + stride :]
        for at in range(stride):
            line[at] = min(line[at], under[at] + 1)
    for at in range(len(shape)):
        depths[at] = upright[at] = upright[at] * upright[at]
    at_once = stride * (1 + _CACHED_PIXELS // stride)
    for start in range(stride, len(shape) - stride, at_once):
        here = depths[start : min(start + at_once, len(shape) - stride)]
        for step in range(1, stride):
            extra, deepest = np.int32(step * step), np.int32(0)
            before, after = upright[start - step :], upright[start + step :]
            for at in range(len(here)):
                here[at] = min(here[at], np.int32(min(before[at], after[at]) + extra))
                deepest = max(deepest, here[at])
            if deepest <= extra:
                break
    return depths


@part()
def _divide(depths: Array, stride: int, size: int, shaping: Shaping) -> tuple[Array, int, bool]:
    """Labels from 1 (or none at all, for one), their number, and whether they are objects or only pieces."""
    suspect, too_large = size > SUSPECT_SIZE * shaping.usual_area, size > shaping.largest_area
    half_width = math.sqrt(_highest(depths))
    labels, count = np.zeros(0, np.int64), 1
    if not _is_one_hill(depths, stride, min(half_width * (1 if suspect else NECK), half_width - 1)):
        labels, count = _basins(depths, stride, np.float64(NECK))
        if count > 1:
            return labels, count, True
        if suspect:
            labels, count = _basins(depths, stride, np.float64(1))
            if count > 1 and too_large:
                return labels, count, True
    if shaping.usual_area and size > max(
        NOTCHED_SIZE * shaping.usual_area, NOTCHED_OF_LARGEST * shaping.largest_area
    ):
        sides = _cut_at_notches(depths, stride, size, SMALLEST_SIDE * shaping.usual_area)
        if len(sides):
            return sides, 2, True
    if too_large or count > MOST_PIECES:
        count = min(max(round(size / max(shaping.usual_area, 1)), 2), MOST_PIECES, size)
        labels = _even_pieces(depths, stride, size, count)
    return labels, count, False


@part()
def _is_one_hill(depths: Array, stride: int, level: float) -> bool:
    """The quick test of a lone object: it is in one piece, and so is the ground above `level`, with every top."""
    high, thick = np.int32(max(level, 0) ** 2), np.int32(math.ceil(THINNEST_PART**2))
    over, before, here, after, under = _cross(depths[1:-1], stride)
    over_left, over_right = depths, depths[2:]
    under_left, under_right = depths[2 * stride :], depths[2 * stride + 2 :]
    low_tops = hills = islands = np.int32(0)  # the last two are Euler numbers: beginnings less joinings
    for at in range(len(here)):
        earlier = max(over_left[at], over[at], over_right[at], before[at])
        later = max(under_left[at], under[at], under_right[at], after[at])
        low_tops += (thick <= here[at]) & (here[at] <= high) & (here[at] >= max(earlier, later))
        hills += (here[at] > high) & (earlier <= high)
        islands += (here[at] > 0) & (earlier == 0)
        bridge = min(here[at], over_right[at], max(before[at], over_left[at]))
        hills -= (bridge > high) & (over[at] <= high)
        islands -= (bridge > 0) & (over[at] == 0)
    return low_tops == 0 and hills == 1 and islands == 1


@part()
def _basins(depths: Array, stride: int, neck: float) -> tuple[Array, int]:
    """A watershed from the deepest pixels outwards, in which two basins join unless a neck divides them."""
    places = np.zeros(_highest(depths) + 2, np.int64)  # a counting sort, deepest first
    for at in range(len(depths)):
        places[len(places) - 1 - depths[at]] += 1
    for index in range(1, len(places)):
        places[index] += places[index - 1]
    order = np.empty(len(depths), np.int64)
    size = places[-2]
    for at in range(len(depths)):
        rank = len(places) - 2 - depths[at]
        order[places[rank]] = at
        places[rank] += 1

    labels, parents, heights = (
        np.zeros(len(depths), np.int64),
        np.zeros(size + 1, np.int64),
        np.empty(size + 1),
    )
    steps, count = (-stride, -1, 1, stride, -stride - 1, -stride + 1, stride - 1, stride + 1), 0
    for at in order[:size]:
        own, deepest, width, borders = 0, 0, math.sqrt(depths[at]), False
        for step in steps:
            label = labels[at + step]
            if label:
                borders |= own != 0 and label != own
                if depths[at + step] > deepest:
                    own, deepest = label, depths[at + step]
        if not own:
            count += 1
            own = count
            parents[own], heights[own] = own, width
        labels[at] = _root(parents, own)
        if not borders:
            continue
        for step in steps:
            ours, theirs = _root(parents, own), _root(parents, labels[at + step])
            if theirs and theirs != ours:
                high, low = min(ours, theirs), max(ours, theirs)  # deeper basins began earlier
                thin = heights[low] < max(THINNEST_PART, SMALLEST_PART * heights[high])
                if thin or width > min(neck * heights[low], heights[low] - 1):
                    parents[low] = high

    numbers, parts = np.zeros(count + 1, np.int64), 0
    for basin in range(1, count + 1):
        root = _root(parents, basin)
        parts += root == basin
        numbers[basin] = parts if root == basin else numbers[root]
    for at in range(len(labels)):
        labels[at] = numbers[labels[at]]
    return labels, parts


@part()
def _cut_at_notches(depths: Array, stride: int, size: int, least: float) -> Array:
    """The two sides of the shortest cut from the deepest notch to another; nothing if there is no such cut."""
    half_width, height = math.sqrt(_highest(depths)), len(depths) // stride
    reach, covered = max(round(0.4 * half_width), 3), np.zeros(len(depths))
    for at in range(len(depths)):
        if depths[at] == 1:
            for row in range(max(at // stride - reach, 0), min(at // stride + reach + 1, height)):
                first, stop = max(at % stride - reach, 0), min(at % stride + reach + 1, stride)
                for depth in depths[row * stride + first : row * stride + stop]:
                    covered[at] += depth > 0
    notch, deepest = NOTCH * (2 * reach + 1) ** 2, 0
    for at in range(len(depths)):
        deepest = at if covered[at] > covered[deepest] else deepest
    sides, shortest = np.zeros(0, np.int64), 3 * half_width
    for other in range(len(depths)):
        down, right = other // stride - deepest // stride, other % stride - deepest % stride
        if covered[other] < notch or not half_width < math.hypot(down, right) < shortest:
            continue
        labels, beyond = np.zeros(len(depths), np.int64), 0
        for at in range(len(depths)):
            if depths[at]:
                is_beyond = (at // stride - deepest // stride) * right > (
                    at % stride - deepest % stride
                ) * down
                labels[at], beyond = 1 + is_beyond, beyond + is_beyond
        if min(beyond, size - beyond) >= least:
            sides, shortest = labels, math.hypot(down, right)
    return sides


@part()
def _follow_materials(
    kinds: Array, top: int, left: int, stride: int, depths: Array, labels: Array, parts: int
) -> None:
    """Where one object lies over another of a different material, move the cut to its true edge."""
    own, counts = np.zeros(len(labels), np.int64), np.zeros((parts + 1, 8), np.int64)
    for at in range(len(labels)):
        if labels[at]:
            kind = kinds[top + at // stride, left + at % stride]
            own[at] = kind & ~1 if kind else 1  # the lowest bit now stands for an unknown material
            for bit in range(8):
                counts[labels[at], bit] += own[at] >> bit & 1
    usual = np.zeros(parts + 1, np.int64)
    for label in range(1, parts + 1):
        most = 0
        for bit in range(8):
            if counts[label, bit] > most:
                usual[label], most = 1 << bit, counts[label, bit]
    taker = np.zeros(len(labels), np.int64)
    for _ in range(round(math.sqrt(_highest(depths)) / 2)):
        moved = False
        for at in range(len(labels)):
            if own[at] and not own[at] & usual[labels[at]]:
                for beside in (at - stride, at - 1, at + 1, at + stride):
                    if own[at] & usual[labels[beside]]:
                        taker[at], moved = labels[beside], True
        if not moved:
            return
        for at in range(len(labels)):
            labels[at] = taker[at] or labels[at]


@part()
def _even_pieces(depths: Array, stride: int, size: int, count: int) -> Array:
    """Compact pieces of about one size: each pixel goes to the nearest of some evenly spread centres."""
    step = max(size // PLACING_PIXELS, 1)
    lines, columns, seen = np.empty(-(-size // step)), np.empty(-(-size // step)), 0
    for at in range(len(depths)):
        if depths[at] and not seen % step:
            lines[seen // step], columns[seen // step] = at // stride, at % stride
        seen += depths[at] != 0
    centres = _k_means(lines, columns, count)
    labels, nearest = np.zeros(len(depths), np.int64), np.empty(stride)
    lines, columns = np.empty(stride), np.empty(stride)
    for line in range(len(depths) // stride):
        own, inside = labels[line * stride :], depths[line * stride :]
        for column in range(stride):
            lines[column], columns[column] = line, column
        for piece in range(count):
            _claim(lines, columns, centres, piece, own, nearest)
        for column in range(stride):
            own[column] = own[column] + 1 if inside[column] else 0
    return labels


@part()
def _k_means(lines: Floats, columns: Floats, count: int) -> Floats:
    """The line and the column of each centre. One that has no pixels starts far from the others."""
    owners, nearest = np.zeros(len(lines), np.int64), np.zeros(len(lines))
    centres, sums = np.zeros((count, 2)), np.zeros((count, 3))
    for _ in range(6):
        for piece in range(count):
            line, column, weight = sums[piece, 0], sums[piece, 1], sums[piece, 2]
            if not weight:
                farthest = 0
                for index in range(len(nearest)):
                    farthest = index if nearest[index] > nearest[farthest] else farthest
                line, column, weight = lines[farthest], columns[farthest], 1
            centres[piece, 0], centres[piece, 1] = line / weight, column / weight
            _claim(lines, columns, centres, piece, owners, nearest)
        sums = np.zeros((count, 3))
        for index in range(len(owners)):
            sums[owners[index], 0] += lines[index]
            sums[owners[index], 1] += columns[index]
            sums[owners[index], 2] += 1
    return centres


@part()
def _claim(
    lines: Floats, columns: Floats, centres: Floats, piece: int, owners: Array, nearest: Floats
) -> None:
    """A piece takes the pixels that are nearer to it than to those before it."""
    line, column = centres[piece, 0], centres[piece, 1]
    for index in range(len(nearest)):
        distance = (lines[index] - line) ** 2 + (columns[index] - column) ** 2
        if distance < nearest[index] or not piece:
            owners[index], nearest[index] = piece, distance


@part()
def _crop_parts(
    shape: Array,
    stride: int,
    top: int,
    left: int,
    depths: Array,
    labels: Array,
    parts: int,
    waiting: list[tuple[Array, int, int, int]],
) -> None:
    boxes = np.zeros((parts + 1, 4), np.int64)
    for row in range(len(shape) // stride):
        for column in range(stride):
            label = labels[row * stride + column]
            if not boxes[label, BOTTOM]:
                boxes[label, TOP], boxes[label, LEFT] = row, column
            boxes[label, BOTTOM], boxes[label, LEFT] = row, min(boxes[label, LEFT], column)
            boxes[label, RIGHT] = max(boxes[label, RIGHT], column)
    for label in range(parts, 0, -1):
        if not boxes[label, BOTTOM]:
            continue
        first, start = boxes[label, TOP] - 1, boxes[label, LEFT] - 1
        height, width = boxes[label, BOTTOM] - first + 2, boxes[label, RIGHT] - start + 2
        crop = np.zeros(height * width, np.uint8)
        for row in range(height):
            for column in range(width):
                at = (first + row) * stride + start + column
                if labels[at] == label:
                    depth = min(int(math.sqrt(depths[at])), 255 // _DEPTH)
                    crop[row * width + column] = max(shape[at], shape[at] % _DEPTH + depth * _DEPTH)
        waiting.append((crop, width, top + first, left + start))


@part()
def _list_pixels(
    surface: Surface,
    top: int,
    left: int,
    shape: Array,
    stride: int,
    depths: Array,
    labels: Array,
    found: Outlines,
    number: int,
) -> None:
    """Enter an object. On its rim, light from the belt mixes in; a thin object keeps its deepest pixels."""
    start = found.starts[number]
    rows, columns, roles = found.rows[start:], found.columns[start:], found.roles[start:]
    found.half_widths[number] = half_width = math.sqrt(_highest(depths))
    rim = int(max(1.5, RIM_SHARE * half_width) ** 2)
    contrast, seam = _crop(surface.contrast, top, left, shape, stride), int((SEAM_SHARE * half_width) ** 2)
    zones = _zones(contrast, shape, stride, depths, rim, seam)
    own_depths, brightness = np.empty(len(shape), np.int32), np.empty(len(shape), np.float32)
    count = deepest = in_mean = 0
    for row in range(top + 1, top + len(shape) // stride - 1):
        states, levels = surface.state[row, left + 1 :], surface.brightness[row, left + 1 :]
        first = (row - top) * stride + 1
        inside, its_depths, its_zones = shape[first:], depths[first:], zones[first:]
        for index in range(stride - 2):
            if inside[index]:
                # An island in a filled hole has ended already, as an object of its own.
                unusable = SPOILT | LIKE_BELT | (PRESENT if inside[index] & _FILLED else 0)
                usable, at = states[index] & unusable == 0, np.uint32(count)
                rows[at], columns[at], brightness[at] = row, left + 1 + index, levels[index]
                roles[at] = its_zones[index] | (usable & (its_zones[index] == CORE))
                own_depths[at] = its_depths[index] * usable
                deepest, in_mean, count = max(deepest, own_depths[at]), in_mean | roles[at], count + 1
    found.starts[number + 1] = start + count
    for index in range(0 if in_mean & IN_MEAN or not deepest else count):
        if own_depths[index] == deepest:
            roles[index] = CORE | IN_MEAN
    for index in range(count if len(labels) else 0):
        found.pieces[start + index] = labels[(rows[index] - top) * stride + columns[index] - left] - 1
    _leave_out_glare(brightness[:count], roles)


@part()
def _zones(contrast: Floats, shape: Array, stride: int, depths: Array, rim: int, seam: int) -> Array:
    """`CORE`, or on the rim `BLENDED` or nothing. A seam counts as blended."""
    zones, across = np.zeros(len(shape), np.uint8), np.zeros(len(shape), np.float32)
    middle, here, after = across[1:-1], contrast[1:], contrast[2:]
    for at in range(len(middle)):
        middle[at] = max(contrast[at], here[at], after[at])
    over, _, beside, _, under = _cross(across, stride)
    own, inside, depth, target = contrast[stride:], shape[stride:], depths[stride:], zones[stride:]
    for at in range(len(beside)):
        blended = own[at] < np.float32(BLEND) * max(over[at], beside[at], under[at])
        uncut = max(inside[at] // _DEPTH - 1, 0)
        on_seam = (depth[at] <= seam) & (depth[at] < np.int32(uncut * uncut))
        target[at] = BLENDED if on_seam else CORE if depth[at] > rim else BLENDED if blended else 0
    return zones


@part()
def _leave_out_glare(brightness: Floats, roles: Array) -> None:
    count, dim, highest = 0, 0, np.float32(0)
    for index in range(len(brightness)):
        count += roles[index] & IN_MEAN
        highest = max(highest, brightness[index] if roles[index] & IN_MEAN else highest)
    for index in range(len(brightness)):
        dim += roles[index] & IN_MEAN & (brightness[index] * np.float32(GLARE_RATIO) < highest)
    if 2 * dim < count or not dim:
        return
    usual = _median_distance(brightness, roles, count, np.float32(0), highest)
    spread = MAD_TO_SD * _median_distance(brightness, roles, count, usual, highest)
    limit = usual + max(GLARE_DEVIATIONS * spread, (GLARE_RATIO - 1) * usual)
    for index in range(len(brightness)):
        if roles[index] & IN_MEAN and brightness[index] > limit:
            roles[index] -= IN_MEAN


@part()
def _median_distance(
    values: Floats, roles: Array, count: int, origin: np.float32, high: np.float32
) -> np.float32:
    """By bisection, to a four-thousandth of `high`, which is faster than sorting."""
    low = np.float32(0)
    for _ in range(12):
        middle, nearer = (low + high) * np.float32(0.5), 0
        for index in range(len(values)):
            nearer += roles[index] & IN_MEAN & (abs(values[index] - origin) <= middle)
        low, high = (low, middle) if 2 * nearer >= count else (middle, high)
    return high


@compiled(error_model="numpy")
def patches(lines: Indices, columns: Array, chosen: Array, least: int) -> Indices:
    """The connected patches among the chosen of some pixels in reading order.

    Each has its area, and its sums of lines and of columns.
    """
    runs, count = np.empty((len(lines), 3), np.int64), 0  # the line, the first and the stop column
    for index in range(len(lines)):
        if chosen[index]:
            if not count or lines[index] != runs[count - 1, 0] or columns[index] != runs[count - 1, 2]:
                runs[count, 0], runs[count, 1], count = lines[index], columns[index], count + 1
            runs[count - 1, 2] = columns[index] + 1
    parents, above = np.empty(count, np.int64), 0
    for run in range(count):
        line, first, stop, parents[run] = runs[run, 0], runs[run, 1], runs[run, 2], run
        while runs[above, 0] < line - 1 or (runs[above, 0] < line and runs[above, 2] <= first):
            above += 1
        for other in range(above, run):
            if runs[other, 0] == line or runs[other, 1] >= stop:
                break
            ours, theirs = _root(parents, run), _root(parents, other)
            parents[max(ours, theirs)] = min(ours, theirs)
    found, kept = np.zeros((count, 3), np.int64), 0
    for run in range(count):
        root, area = _root(parents, run), runs[run, 2] - runs[run, 1]
        found[root, 0] += area
        found[root, 1] += area * runs[run, 0]
        found[root, 2] += area * (runs[run, 1] + runs[run, 2] - 1) // 2
    for root in range(count):
        if found[root, 0] >= least:
            found[kept, 0], found[kept, 1], found[kept, 2] = found[root, 0], found[root, 1], found[root, 2]
            kept += 1
    return found[:kept]

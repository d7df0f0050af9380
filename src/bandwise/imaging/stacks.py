"""Regions of about one size, cut out and stacked, so that thousands of grains cost a few array operations."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats, Indices

Box = tuple[slice, ...]

SIZE_STEP = 4  # pixels
STACKED_PIXELS = 2**17


@dataclass(frozen=True, eq=False)
class Stack:
    """Arrays are (regions, lines, samples). Each region's box starts at (1, 1), and has zeros all round."""

    regions: Array  # the image of their numbers
    numbers: list[int]
    boxes: list[Box]

    @cached_property
    def shapes(self) -> Array:
        return self.cut(self.regions) == np.array(self.numbers)[:, None, None]

    @cached_property
    def depths(self) -> Floats:
        """Each pixel's distance from its region's outline."""
        distances = ndimage.distance_transform_edt(as_strip(self.shapes))
        return distances.astype(np.float32).reshape(self.shapes.shape)

    @cached_property
    def places(self) -> list[tuple[int | slice, ...]]:
        """Where each box lies in the stack."""
        sizes = ((lines.stop - lines.start, samples.stop - samples.start) for lines, samples in self.boxes)
        return [(at, slice(1, height + 1), slice(1, width + 1)) for at, (height, width) in enumerate(sizes)]

    def cut(self, image: Array) -> Array:
        height, width = (
            max(side.stop - side.start for side in sides) for sides in zip(*self.boxes, strict=True)
        )
        stack = np.zeros((len(self.boxes), height + 2, width + 2), image.dtype)
        for place, box in zip(self.places, self.boxes, strict=True):
            stack[place] = image[box]
        return stack

    def mark(self, image: Array, marks: Array) -> None:
        """Set the pixels of a boolean image that are marked in the stack."""
        for at in np.flatnonzero(marks.any(axis=(1, 2))):
            image[self.boxes[at]] |= marks[self.places[at]]


def stacks(regions: Array, numbers: Indices) -> Iterator[Stack]:
    """The regions of these numbers that the image holds."""
    boxes, by_size = ndimage.find_objects(regions, int(numbers.max(initial=1))), defaultdict(list)
    for number in numbers.tolist():
        if box := boxes[number - 1]:
            by_size[tuple((side.stop - side.start) // SIZE_STEP + 1 for side in box)].append(number)
    for (height, width), alike in by_size.items():
        step = STACKED_PIXELS // (height * width * SIZE_STEP**2) + 1
        for some in (alike[start : start + step] for start in range(0, len(alike), step)):
            yield Stack(regions, some, [boxes[number - 1] for number in some])


def as_strip(stack: Array) -> Array:
    """One image, in which the zeros around each region keep it apart from the next."""
    return stack.reshape(-1, stack.shape[2])


def highest(stack: Array) -> Array:
    return stack.max(axis=(1, 2), keepdims=True)


def medians(stack: Floats, chosen: Array) -> Floats:
    """Of each region's chosen pixels; infinite where it has none."""
    ordered = np.sort(np.where(chosen, stack, np.inf).reshape(len(stack), -1))
    counts, every = chosen.sum(axis=(1, 2)), np.arange(len(stack))
    return ((ordered[every, (counts - 1) // 2] + ordered[every, counts // 2]) / 2)[:, None, None]

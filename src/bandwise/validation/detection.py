"""Detection rate against false positives per image.

A detection is a connected region whose probability reaches a threshold. It is true if its box overlaps
the box of a true region that no other detection has taken, with an intersection over union of 0.5 or more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats, Indices

LEAST_OVERLAP = 0.5
THRESHOLDS = np.concatenate([np.arange(1, 50) / 50, [0.99, 0.995, 0.999]])
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class ImageDetections:
    regions: int
    found: Indices  # at each threshold
    false: Indices


@dataclass(frozen=True, eq=False)
class DetectionCurve:
    positive: str
    images: int
    regions: int
    rates: Floats  # at each of THRESHOLDS
    false_per_image: Floats

    @classmethod
    def of(cls, positive: str, images: Sequence[ImageDetections]) -> "DetectionCurve":
        """At least one image must have a true region."""
        regions = sum(image.regions for image in images)
        rates = np.sum([image.found for image in images], axis=0) / regions
        return cls(positive, len(images), regions, rates, np.mean([image.false for image in images], axis=0))

    def at(self, false_per_image: float = 1.0) -> tuple[float, float | None]:
        """The highest rate with no more false positives than this, and its threshold; (0, None) if none has."""
        allowed = np.flatnonzero(self.false_per_image <= false_per_image)
        if not len(allowed):
            return 0.0, None
        ranks = np.abs(THRESHOLDS - 0.5), self.false_per_image, -self.rates
        best = allowed[np.lexsort([rank[allowed] for rank in ranks])[0]]
        return float(self.rates[best]), float(THRESHOLDS[best])

    def __str__(self) -> str:
        return (
            f"Detection rate at one false positive per image: {self.at(1)[0]:.1%} of {self.regions:,} regions "
            f"of '{self.positive}' in {self.images:,} images."
        )

    def summary(self) -> dict[str, object]:
        rate, threshold = self.at()
        return {
            "detection_rate": rate,
            "detection": {
                "positive": self.positive,
                "images": self.images,
                "regions": self.regions,
                "threshold": threshold,
                "thresholds": THRESHOLDS.tolist(),
                "rates": self.rates.tolist(),
                "false_positives_per_image": self.false_per_image.tolist(),
            },
        }


def detect(probability: Floats, truth: Array) -> ImageDetections:
    """Count one image's detections. `truth` is boolean, and a NaN probability reaches no threshold."""
    true_boxes = boxes(truth)
    found, false = np.zeros((2, len(THRESHOLDS)), np.intp)
    for at, threshold in enumerate(THRESHOLDS):
        detected = boxes(probability >= threshold)
        found[at] = matches(detected, true_boxes)
        false[at] = len(detected) - found[at]
    return ImageDetections(len(true_boxes), found, false)


def boxes(marked: Array) -> Indices:
    """(top, left, bottom, right) of each connected region, in order of top; the last two are exclusive."""
    found = ndimage.find_objects(ndimage.label(marked, TOUCHING)[0])
    corners = [(lines.start, samples.start, lines.stop, samples.stop) for lines, samples in found]
    return np.array(corners, np.intp).reshape(-1, 4)


def matches(detected: Indices, true: Indices) -> int:
    """How many true boxes get a detection of their own, with the closest pairs made first."""
    # Boxes that overlap by half start less than the true one's height apart, which leaves few to compare.
    height = true[:, 2] - true[:, 0]
    first, stop = np.searchsorted(detected[:, 0], [true[:, 0] - height, true[:, 0] + height])
    counts = stop - first
    of_true = np.repeat(np.arange(len(true)), counts)
    of_detected = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts - first, counts)
    overlap = _overlap(detected[of_detected], true[of_true])
    close = np.flatnonzero(overlap >= LEAST_OVERLAP)
    taken_true, taken_detected = set(), set()
    for pair in close[np.argsort(-overlap[close], kind="stable")]:
        if of_true[pair] not in taken_true and of_detected[pair] not in taken_detected:
            taken_true.add(of_true[pair])
            taken_detected.add(of_detected[pair])
    return len(taken_true)


def _overlap(one: Indices, other: Indices) -> Floats:
    """Intersection over union, row by row."""
    shared = (
        (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])).clip(0).prod(axis=1)
    )
    areas = sum((box[:, 2:] - box[:, :2]).prod(axis=1) for box in (one, other))
    return shared / (areas - shared)

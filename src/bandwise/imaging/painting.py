"""The areas that a painter's tools cover, and the quick model that colours an image while it is painted.

A point is (x, y) in pixels from the image's top left corner, so the first pixel's centre is (0.5, 0.5).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask

from bandwise.data import Array, Floats
from bandwise.data.blocks import line_blocks
from bandwise.imaging.viewing import Components

Points = Sequence[tuple[float, float]]
BRIGHTNESS_WEIGHT = 0.25  # in a fill, beside a change of shape: shading alone should not stop it early
UNSURE = 255
PIXELS_AT_ONCE = 2**13


def brushed(shape: tuple[int, int], points: Points, radius: float) -> Array:
    """The pixels whose centres lie within `radius` of the path."""
    covered, path = np.zeros(shape, bool), np.array([*points, points[-1]], float)
    for start, end in pairwise(path):
        left, top = np.floor(np.minimum(start, end) - radius).clip(0, shape[::-1]).astype(int)
        right, bottom = np.ceil(np.maximum(start, end) + radius).clip(0, shape[::-1]).astype(int)
        x, y = np.arange(left, right) + 0.5 - start[0], np.arange(top, bottom)[:, None] + 0.5 - start[1]
        dx, dy = end - start
        along = ((x * dx + y * dy) / (dx**2 + dy**2 or 1)).clip(0, 1)
        covered[top:bottom, left:right] |= (x - along * dx) ** 2 + (y - along * dy) ** 2 <= radius**2
    return covered


def enclosed(shape: tuple[int, int], corners: Points) -> Array:
    """The pixels whose centres lie in the polygon."""
    return polygon2mask(shape, np.array(corners)[:, ::-1] - 0.5)


def flooded(components: Components, line: int, sample: int, tolerance: float) -> Array:
    """The connected pixels whose spectra are like this pixel's.

    Two spectra differ by the angle between them, in radians, and by a little for their relative brightness.
    """
    scores, seed = components.scores, components.scores[line, sample]
    alike, size = np.zeros_like(components.good), float(np.linalg.norm(seed))
    if not size:
        return alike
    for lines in line_blocks(0, len(scores), 1 + PIXELS_AT_ONCE * 8 // scores.shape[1]):
        along = scores[lines] @ (seed / size)
        across = np.einsum("lsc,lsc->ls", scores[lines], scores[lines]) - along**2
        squared = across + (BRIGHTNESS_WEIGHT * (along - size)) ** 2
        alike[lines] = (squared <= (tolerance * along) ** 2) & (along > 0)
    alike[line, sample] = True
    patches = ndimage.label(alike)[0]
    return patches == patches[line, sample]


@dataclass(frozen=True, eq=False)
class QuickModel:
    """A Gaussian for each class, widened because a stroke shows only some of a class's variation.

    It guides the painter and nothing else: it is not validated, and never saved.
    """

    classes: Array  # their numbers
    weights: Floats  # (components, classes × components): whitens for every class at once
    offsets: Floats
    log_sizes: Floats  # (classes,)
    reaches: Floats  # (classes,): the squared distance past which a pixel is unlike all that was painted

    POOLED = 0.2  # share of the classes' common covariance
    SHADING = 0.1  # standard deviation of brightness
    FLOOR = 1e-3  # least standard deviation, as a share of a typical spectrum's length
    REACH = 5.0  # times the squared distance that holds 95% of the painted pixels
    LEAST_MARGIN = 6.0  # in twice the log-likelihood: odds of 20 to 1

    @classmethod
    def fit(cls, painted: Mapping[int, Floats]) -> "QuickModel":
        """From the scores (pixels, components) of each class's painted pixels."""
        samples = [np.asarray(scores, float) for scores in painted.values()]
        means = [scores.mean(axis=0) for scores in samples]
        spreads = [np.atleast_2d(np.cov(scores, rowvar=False, bias=True)) for scores in samples]
        count = len(means[0])
        floor = (cls.FLOOR * (np.median(np.linalg.norm(means, axis=1)) or 1)) ** 2 * np.eye(count)
        pooled = np.mean(spreads, axis=0)
        whiteners, reaches = [], []
        for scores, mean, spread in zip(samples, means, spreads, strict=True):
            share = max(cls.POOLED, count / (count + len(scores)))
            covariance = (1 - share) * spread + share * pooled + cls.SHADING**2 * np.outer(mean, mean) + floor
            whiteners.append(np.linalg.inv(np.linalg.cholesky(covariance)).T)
            distances = np.sum(((scores - mean) @ whiteners[-1]) ** 2, axis=1)
            reaches.append(cls.REACH * max(np.quantile(distances, 0.95), count))
        return cls(
            np.array(list(painted), np.uint8),
            np.hstack(whiteners).astype(np.float32),
            np.hstack([mean @ whitener for mean, whitener in zip(means, whiteners, strict=True)]).astype(
                np.float32
            ),
            np.array([-2 * np.log(np.diag(whitener)).sum() for whitener in whiteners], np.float32),
            np.array(reaches, np.float32),
        )

    def colouring(self, scores: Floats) -> Array:
        """For (lines, samples, components): each pixel's class, or UNSURE."""
        result = np.empty(scores.shape[:2], np.uint8)
        count = scores.shape[2]
        for lines in line_blocks(0, len(scores), 1 + PIXELS_AT_ONCE // scores.shape[1]):
            white = self.weights.T @ scores[lines].reshape(-1, count).T - self.offsets[:, None]
            white = white.reshape(len(self.classes), count, -1)
            distances = np.einsum("kcn,kcn->kn", white, white)
            costs = distances + self.log_sizes[:, None]
            close = costs < costs.min(axis=0) + self.LEAST_MARGIN
            sure = (close.sum(axis=0) == 1) & (close & (distances <= self.reaches[:, None])).any(axis=0)
            chosen = (close * self.classes[:, None]).max(axis=0)
            result[lines] = np.where(sure, chosen, UNSURE).reshape(-1, scores.shape[1])
        return result

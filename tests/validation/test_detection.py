import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure

from bandwise.validation.detection import THRESHOLDS, DetectionCurve, ImageDetections, boxes, detect, matches


def painted(*squares):
    image = np.zeros((40, 60))
    for top, left, height, width, value in squares:
        image[top : top + height, left : left + width] = value
    return image


def test_a_worked_example():
    truth = painted((2, 2, 6, 6, 1), (2, 20, 6, 6, 1), (20, 2, 6, 6, 1), (20, 20, 6, 6, 1)) > 0
    exact, half, faint, too_small = (
        (2, 2, 6, 6, 0.9),
        (2, 20, 3, 6, 0.9),
        (20, 2, 6, 6, 0.3),
        (20, 20, 4, 4, 0.7),
    )
    first = detect(painted(exact, half, faint, too_small, (30, 40, 1, 1, 0.5), (30, 50, 2, 2, 0.4)), truth)
    at = np.searchsorted(THRESHOLDS, [0.2, 0.46, 0.6, 0.8, 0.96])
    assert first.found[at].tolist() == [3, 2, 2, 2, 0]
    assert first.false[at].tolist() == [3, 2, 1, 0, 0]

    assert DetectionCurve.of("rot", [first]).at(1) == (0.5, 0.72)
    clean = detect(np.full((9, 9), np.nan), np.zeros((9, 9), bool))
    assert DetectionCurve.of("rot", [first, clean, clean]).at(1) == (0.75, 0.3)


def test_two_detections_cannot_share_a_region():
    assert matches(np.array([[0, 0, 4, 8], [4, 0, 8, 8]]), np.array([[0, 0, 8, 8]])) == 1
    assert matches(np.array([[0, 0, 8, 8]]), np.array([[0, 0, 4, 8], [4, 0, 8, 8]])) == 1


def test_the_rate_is_zero_where_no_threshold_is_clean_enough():
    noisy = ImageDetections(1, np.ones(len(THRESHOLDS), int), np.full(len(THRESHOLDS), 2))
    curve = DetectionCurve.of("rot", [noisy])
    assert curve.at(1) == (0, None)
    assert curve.at(2)[0] == 1


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.25]))
def test_matches_equal_a_comparison_of_every_pair(seed, density):
    rng = np.random.default_rng(seed)
    truth = rng.random((25, 25)) < density
    found = truth ^ (rng.random(truth.shape) < 0.08)
    true, detected = (
        [region.bbox for region in measure.regionprops(measure.label(one))] for one in (truth, found)
    )
    assert boxes(truth).tolist() == [list(box) for box in true]

    def pixels(box):
        return {(line, sample) for line in range(box[0], box[2]) for sample in range(box[1], box[3])}

    pairs = [
        (len(one & other) / len(one | other), first, second)
        for first, one in enumerate(map(pixels, true))
        for second, other in enumerate(map(pixels, detected))
    ]
    taken = []
    for overlap, first, second in sorted(pairs, key=lambda pair: -pair[0]):
        if overlap >= 0.5 and all(first != a and second != b for a, b in taken):
            taken.append((first, second))
    assert matches(boxes(found), boxes(truth)) == pytest.approx(len(taken))

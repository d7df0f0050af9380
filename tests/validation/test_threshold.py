import numpy as np
import pytest
from scipy import special, stats

from bandwise.validation.threshold import threshold_for


@pytest.mark.parametrize("sensitivity", [0.9, 0.98])
def test_new_positives_are_caught_at_the_rate_asked_for(sensitivity):
    rng, is_positive = np.random.default_rng(0), np.arange(400) < 100
    thresholds = [
        threshold_for(special.expit(rng.normal(is_positive - 0.5)), is_positive, sensitivity)
        for _ in range(300)
    ]
    caught = stats.norm.sf(special.logit(thresholds), loc=0.5).mean()
    assert sensitivity - 0.003 <= caught <= sensitivity + 0.012


def test_separable_classes_keep_a_threshold_in_the_gap():
    assert threshold_for(np.array([0.01, 0.02, 0.98, 0.99]), np.array([0, 0, 1, 1], bool), 0.5) == 0.5

import numpy as np
import pytest

from bandwise.data.percent import percent_rows, rescaled
from bandwise.simulate import spectra_table

VALUES = spectra_table(40, 50).values


@pytest.mark.parametrize("count", [1, 20, 39])
@pytest.mark.parametrize("level", [0.1, 1, 2])
def test_rows_in_percent_are_found_and_undone(count, level):
    chosen = np.random.default_rng(0).permutation(40) < count
    mixed = level * VALUES * np.where(chosen, 100, 1)[:, None]
    assert np.array_equal(percent_rows(mixed), chosen)
    assert np.allclose(rescaled(mixed, chosen, to_percent=False), level * VALUES)
    assert np.allclose(rescaled(mixed, chosen, to_percent=True), 100 * level * VALUES)


def test_one_scale_is_left_alone_however_dark_some_spectra_are():
    rng = np.random.default_rng(0)
    dark = np.vstack([100 * VALUES, rng.normal(0.4, 0.1, (5, 50))])
    graded = VALUES * np.geomspace(1, 100, 40)[:, None]
    for values in (VALUES, 100 * VALUES, 4000 * VALUES, dark, graded, np.vstack([VALUES, VALUES / 100])):
        assert percent_rows(values) is None

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bandwise.imaging.objects import medians, stacks


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 60), st.floats(0, 3))
def test_a_stack_measures_each_region_as_if_it_were_alone(seed, lines, samples, blur):
    rng = np.random.default_rng(seed)
    regions, count = ndimage.label(ndimage.gaussian_filter(rng.normal(size=(lines, samples)), blur) > 0)
    values, marked, seen = rng.random(regions.shape), np.zeros(regions.shape, bool), []
    for stack in stacks(regions, np.arange(1, count + 2)):
        stack.mark(marked, stack.shapes)
        middles = medians(stack.cut(values), stack.shapes).ravel()
        for number, depth, middle in zip(stack.numbers, stack.depths, middles, strict=True):
            alone = ndimage.distance_transform_edt(np.pad(regions == number, 1))
            np.testing.assert_allclose(depth[depth > 0], alone[alone > 0], rtol=1e-6)
            assert middle == np.median(values[regions == number])
        seen += stack.numbers
    assert sorted(seen) == list(range(1, count + 1))
    assert np.array_equal(marked, regions > 0)

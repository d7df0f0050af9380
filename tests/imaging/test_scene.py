import numpy as np
import pytest

from bandwise.data import Axis, Cube
from bandwise.imaging import scene


@pytest.mark.parametrize(
    ("lines", "threads", "sizes"),
    [(145, 2, [73, 72]), (145, 1, [49, 49, 47]), (230, 2, [58, 58, 58, 56]), (20, 8, [14, 6]), (1, 2, [1])],
)
def test_slow_work_is_shared_evenly_among_the_threads(lines, threads, sizes, monkeypatch):
    monkeypatch.setattr(scene, "thread_count", lambda: threads)
    image = scene.Scene.of(Cube(np.full((lines, 3, 4), 0.5), Axis.numbered(4)))
    assert list(image.stream(lambda block: block.stop - block.start, "Working", 56)) == sizes

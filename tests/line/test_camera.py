from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from bandwise.data import InputError, collect_notes
from bandwise.line.camera import Camera, CameraSettings, lost_between
from bandwise.runtime.sorting.sources import FrameFormat

SETTINGS = CameraSettings("Fake_1", 10_000, 1000, "Mono8", {"Width": "64", "Height": "12"})
FORM = FrameFormat(64, 12, np.dtype("u1"), band_rows=True)


@pytest.mark.parametrize(
    ("last", "number", "lost"),
    [
        (5, 6, 0),
        (5, 9, 3),
        (65535, 1, 0),
        (65534, 2, 2),
        (65535, 65536, 0),
        (2**40, 2**40 + 3, 2),
        (900, 1, 1),
    ],
)
def test_the_frame_counter_tells_how_many_were_lost(last, number, lost):
    assert lost_between(last, number) == lost


def test_lines_come_whole_and_in_order_across_the_counters_wrap(aravis):
    lines = []
    with closing(Camera(SETTINGS).batches(FORM, 5000, bool)) as batches:
        while len(lines) < 200:  # the simulated counter starts 135 short of its end
            batch = next(batches)
            assert not batch.dropped
            lines += list(batch.frames.astype(int))
    # Its picture is a ramp that moves on by one level with each column, row and frame.
    cube = np.array(lines)
    assert cube.shape[1:] == (64, 12)
    assert all(np.mean(np.diff(cube, axis=axis) == 1) > 0.98 for axis in range(3))


def test_a_broken_image_counts_as_a_lost_line(aravis, monkeypatch):
    statuses = iter([aravis.BufferStatus.SUCCESS] * 2 + [aravis.BufferStatus.MISSING_PACKETS] * 3)
    monkeypatch.setattr(aravis.Buffer, "get_status", lambda _: next(statuses, aravis.BufferStatus.SUCCESS))
    with closing(Camera(SETTINGS).images(bool)) as images:
        assert [lost for _, lost in islice(images, 4)] == [0, 0, 3, 0]


def test_a_lost_connection_is_made_again_with_the_same_settings(aravis, monkeypatch):
    camera, open_camera, absent = Camera(SETTINGS), aravis.Camera.new, iter(["unplugged"])
    monkeypatch.setattr("bandwise.line.camera.RETRY_SECONDS", 0.05)
    monkeypatch.setattr(aravis.Camera, "new", lambda name: open_camera(next(absent, name)))
    with collect_notes() as notes, closing(camera.images(bool)) as images:
        next(images)
        camera._device.get_device().emit("control-lost")
        (content, lost), (_, then) = islice(images, 2)
    assert (len(content), then, camera.reconnections) == (64 * 12, 0, 1) and lost >= 49
    assert "connect again" in notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "absent"}, "camera:absent cannot be opened"),
        ({"rate": 5000}, "rate=5000.* allows 0.1 to 1000"),
        ({"exposure": 1}, "exposure=1.* allows 10 to"),
        ({"pixel_format": "RGB8"}, "formats: Mono8.* Mono16"),
        ({"features": {"Colour": "red"}}, "refuses a setting.*Colour"),
        ({"pixel_format": "Mono16"}, "64 × 12 in uint16, but .* 64 × 12 in uint8"),
    ],
)
def test_a_setting_that_cannot_be_had_is_refused(aravis, change, message):
    with pytest.raises(InputError, match=message):
        Camera(replace(SETTINGS, **change)).check(FORM)

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bandwise.imaging.outlines import Joiner
from bandwise.runtime.sorting import tracking


def picture(*rows):
    return np.array([[cell == "#" for cell in row] for row in rows])


def noise(seed, lines, samples, share):
    return np.random.default_rng(seed).random((lines, samples)) < share


def outlines(objects):
    return sorted((one["first_line"], one["last_line"], *one["columns"], one["area"]) for one in objects)


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 50), st.floats(0.2, 0.8), st.integers(1, 9))
def test_areas_are_scipys_connected_components(seed, lines, samples, share, chunk):
    image, joiner = noise(seed, lines, samples, share).astype(np.uint8), Joiner(samples, 100)
    ended = [joiner.advance(image, at, min(at + chunk, lines)) for at in range(0, lines, chunk)]
    areas, (labels, _) = np.concatenate([*ended, joiner.close(lines)]), ndimage.label(image)
    found = {labels[bottom, seed]: (top, bottom, left, right) for top, bottom, left, right, seed, _ in areas}
    assert len(found) == len(areas) and found == {
        number: (rows.start, rows.stop - 1, columns.start, columns.stop - 1)
        for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1)
    }


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 50), st.floats(0.2, 0.9), st.integers(1, 9))
def test_every_pixel_is_in_an_object_whatever_the_block_size(
    drawn, sort_in_chunks, seed, lines, samples, share, chunk
):
    image = noise(seed, lines, samples, share)
    sorter, frames = drawn(image)
    found, covered = sorter.push(frames) + sorter.flush(), np.zeros_like(image)
    for one in found:
        covered[one.mask()] = True
        assert one["centre"] == pytest.approx(np.mean(one.mask(), axis=1), abs=0.0051)
    filled = ndimage.binary_fill_holes(image)
    assert covered[image].all() and filled[covered].all()
    assert [one["id"] for one in found] == list(range(1, len(found) + 1))
    whole = [{**one, "timestamp": None} for one in found]
    assert whole == sort_in_chunks(*drawn(image), chunk)


def test_a_u_and_a_merge_are_one_object_given_with_the_first_empty_line(drawn):
    sorter, frames = drawn(
        picture(".......", ".#.#.#.", ".#.###.", ".###.#.", ".#...#.", ".......", ".......")
    )
    pushes = [sorter.push(frame, encoder=100 + 7 * line) for line, frame in enumerate(frames)]
    assert [len(found) for found in pushes] == [0, 0, 0, 0, 0, 1, 0]
    (found,) = pushes[5]
    assert outlines([found]) == [(1, 4, 1, 5, 13)]
    assert (found["first_encoder"], found["encoder"], found["truncated"], found["lost_lines"]) == (
        107,
        128,
        False,
        False,
    )


def test_small_objects_are_left_out(drawn, sort_in_chunks):
    found = sort_in_chunks(*drawn(picture("##..##", "#...##"), min_area=4), 1)
    assert outlines(found) == [(0, 1, 4, 5, 4)]


@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 9))
def test_max_lines_cuts_long_objects_and_loses_no_pixel(drawn, seed, most, chunk):
    image = noise(seed, 30, 20, 0.7)
    sorter, frames = drawn(image, max_lines=most)
    found = [
        one for at in range(0, 30, chunk) for one in sorter.push(frames[at : at + chunk])
    ] + sorter.flush()
    for one in found:
        image[one.mask()] = False
    assert not image.any()
    assert max(one["last_line"] - one["first_line"] + 1 for one in found) <= most


def test_every_piece_of_a_cut_object_is_marked(drawn, sort_in_chunks):
    image = np.pad(np.ones((10, 3), bool), 1)
    found = sort_in_chunks(*drawn(image, max_lines=4), 5)
    assert [(one["first_line"], one["last_line"], one["truncated"]) for one in found] == [
        (1, 4, True),
        (5, 8, True),
        (9, 10, True),
    ]
    assert [one["truncated"] for one in sort_in_chunks(*drawn(image, max_lines=10), 5)] == [False]


def test_an_endless_object_is_cut_before_it_fills_the_memory(drawn, monkeypatch):
    monkeypatch.setattr(tracking, "HELD_BYTES", 2**20)
    sorter, frames = drawn(np.ones((500, 32)), max_lines=10**6)
    areas, peaks = [], []
    tracemalloc.start()
    try:
        for _ in range(2):
            areas += [one["area"] for _ in range(20) for one in sorter.push(frames) if one["truncated"]]
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peaks[1] < 1.05 * peaks[0] < 2**24
    assert sum(areas) + sum(one["area"] for one in sorter.flush()) == 40 * 500 * 32


@pytest.mark.parametrize(("dropped", "pieces"), [(2, [(1, 11)]), (6, [(1, 3), (10, 11)])])
def test_an_object_that_lost_lines_is_never_sound(drawn, dropped, pieces):
    image = np.zeros((20, 20), bool)
    image[1:12, 1:6] = image[0:3, 8:12] = image[13:18, 8:14] = True
    sorter, frames = drawn(image)
    found = sorter.push(frames[:4]) + sorter.skip(dropped) + sorter.push(frames[4 + dropped :])
    lost = [one for one in found if one["lost_lines"]]
    assert [(one["first_line"], one["last_line"]) for one in lost] == pieces
    assert all(one["class"] == "unknown" and one["is_unknown"] and one["best_class"] for one in lost)
    assert [one["class"] for one in found if not one["lost_lines"]] == ["class 1", "class 1"]
    summary = sorter.summary()
    assert (summary["lines"], summary["dropped"], summary["objects_with_lost_lines"]) == (
        20 - dropped,
        dropped,
        len(lost),
    )


def test_many_short_drops_in_a_row_end_the_open_objects(drawn):
    sorter, frames = drawn(picture("....", ".##.", ".##.", "...."))
    found = sorter.push(frames[:2]) + [one for _ in range(10) for one in sorter.skip(1)]
    assert [one["area"] for one in found + sorter.push(frames[2:])] == [2, 2]


@pytest.mark.parametrize("chunk", [1, 5, 20])
def test_gaps_neither_cut_nor_hide_an_object(drawn, sort_in_chunks, chunk):
    image = np.zeros((20, 40), bool)
    image[1:7, 2:12] = image[1:7, 22:32] = image[9:18, 2:12] = True
    sorter, frames = drawn(image, dtype="f4")
    frames = frames.astype(np.float32)
    frames[:, 6:8] = frames[:, 36:] = frames[1:7, 22:32, 3] = frames[13] = np.nan
    found = sort_in_chunks(sorter, frames, chunk)
    assert [(one["columns"], one["area"], one["class"], one["lost_lines"]) for one in found] == [
        ([2, 11], 60, "unknown", False),
        ([22, 31], 60, "unknown", False),
        ([2, 11], 80, "unknown", True),
    ]
    assert (sorter.summary()["lines"], sorter.summary()["dropped"]) == (20, 0)


def test_a_dead_column_does_not_cut_an_object_but_hides_part_of_it(drawn, sort_in_chunks):
    sorter, frames = drawn(np.pad(np.ones((6, 30)), 4))
    white = np.full(frames.shape[1:], 1000.0)
    white[14:21] = frames[:, 14:21] = 0
    sorter.set_references(white)
    assert [(one["area"], one["reason"]) for one in sort_in_chunks(sorter, frames, 3)] == [
        (180, "hidden pixels")
    ]
    assert sorter.summary()["blind_columns"] == [[14, 20]]


def test_the_sliver_of_a_mostly_dropped_object_is_reported(drawn):
    sorter, frames = drawn(picture("....", ".##."), min_area=9)
    found = sorter.push(frames) + sorter.skip(20)
    assert [(one["area"], one["class"], one["lost_lines"]) for one in found] == [(2, "unknown", True)]


def test_a_driver_may_reuse_its_buffer(drawn, sort_in_chunks):
    image = noise(1, 30, 32, 0.8)
    sorter, frames = drawn(image)
    buffer, found = np.empty(frames.shape[:0:-1], np.uint16), []
    for frame in frames:
        buffer[:] = frame.T
        found += sorter.push(buffer.T)
        buffer[:] = 4000
    found = [{**one, "timestamp": None} for one in found + sorter.flush()]
    assert found == sort_in_chunks(*drawn(image), 30)

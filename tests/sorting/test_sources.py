import io
import threading
import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import collect_notes
from bandwise.runtime.sorting import FrameQueue
from bandwise.runtime.sorting.sources import FrameFormat, played, streamed

NUMBERED = np.arange(200, dtype=np.uint16)[:, None, None] * np.ones((1, 3, 2), np.uint16)


def line_numbers(batches):
    """The number that each line holds, and the one that the counts of lines and drops give it."""
    held, counted, position = [], [], 0
    for batch in batches:
        position += batch.dropped
        held += batch.frames[:, 0, 0].tolist()
        counted += range(position, position + len(batch.frames))
        position += len(batch.frames)
    return held, counted


def test_a_full_queue_drops_the_oldest_and_counts_them():
    queue = FrameQueue(10)
    for line, frame in enumerate(NUMBERED):
        if line not in (50, 195):
            queue.put(frame, encoder=line, dropped=line in (51, 196))
    queue.close()
    batches = list(queue)
    held, counted = line_numbers(batches)
    assert held == counted == [*range(189, 195), *range(196, 200)]
    assert np.concatenate([batch.encoder for batch in batches]).tolist() == held


def test_a_waiting_queue_loses_nothing():
    queue = FrameQueue(4, wait=True)
    threading.Thread(target=lambda: ([queue.put(frame) for frame in NUMBERED], queue.close())).start()
    batches = list(queue)
    assert line_numbers(batches)[0] == list(range(200))
    assert max(len(batch.frames) for batch in batches) <= 4


def test_a_paced_recording_drops_what_a_slow_reader_misses():
    def slowly():
        for batch in played(NUMBERED, bool, 10_000, 5):
            yield batch
            time.sleep(0.003)

    held, counted = line_numbers(slowly())
    assert held == counted and held[-1] == 199 and len(held) < 100


def test_a_paced_line_never_comes_early():
    start = time.perf_counter()
    for batch in played(NUMBERED[:40], bool, 1000, 1000):
        assert time.perf_counter() - start >= batch.frames[-1, 0, 0] / 1000


def test_batches_stay_short_for_a_slow_model_and_grow_for_a_fast_one():
    sizes = []
    for batch in played(NUMBERED[:48], bool):
        sizes.append(len(batch.frames))
        time.sleep(0.11)
    assert sizes == [16, 16, 16]
    held, counted = line_numbers(batches := list(played(NUMBERED, bool)))
    assert held == counted == list(range(200)) and len(batches) < 200 / 16


class Trickle(io.RawIOBase):
    def __init__(self, content, step):
        self.content, self.step = io.BytesIO(content), step

    def readinto(self, room):
        return self.content.readinto(room[: self.step])


@given(st.integers(1, 500), st.booleans(), st.booleans(), st.integers(0, 40), st.integers(0, 11))
def test_frames_survive_any_split_of_the_bytes(step, band_rows, encoder, offset, extra):
    frames = np.random.default_rng(0).integers(0, 4096, (20, 3, 2)).astype(">u2")
    stored = frames.transpose(0, 2, 1) if band_rows else frames
    records = [
        (-line).to_bytes(8, "little", signed=True) * encoder + stored[line].tobytes() for line in range(20)
    ]
    form = FrameFormat(3, 2, frames.dtype, band_rows, offset=offset, encoder=encoder)
    with collect_notes() as notes:
        batches = list(
            streamed(Trickle(bytes(offset) + b"".join(records) + bytes(extra), step), form, 3, False, bool)
        )
    assert np.array_equal(np.concatenate([batch.frames for batch in batches]), frames)
    assert [f"ended {extra} bytes into a frame" in text for text in notes] == [True] * bool(extra)
    if encoder:
        assert np.concatenate([batch.encoder for batch in batches]).tolist() == list(range(0, -20, -1))

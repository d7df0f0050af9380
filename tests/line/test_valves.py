import socket

import numpy as np
import pytest

from bandwise.data import InputError
from bandwise.line.valves import Datagrams, Valves

SAMPLES = 64


class Receiver(list):
    """Keeps what was sent, and plays it as a controller does: a state holds from its position on."""

    def __call__(self, position, state):
        self.append((position, state))

    def opened(self, positions, count):
        timeline = np.zeros((positions, count), bool)
        for position, state in self:
            timeline[position:] = [state >> valve & 1 for valve in range(count)]
        return timeline


class Found(dict):
    def mask(self):
        return self["pixels"]


def found(first, last, left, right, rejected=True, **more):
    centre = [(first + last) / 2, (left + right) / 2]
    return Found(
        first_line=first, last_line=last, columns=[left, right], centre=centre, rejected=rejected, **more
    )


def play(valves, objects, lines, step=1, encoder=None):
    """As a sorter would: an object is reported once the line after its last has been seen."""
    for start in range(0, lines, step):
        stop = min(start + step, lines)
        valves.see(start, stop - start, None if encoder is None else encoder[start:stop])
        valves.update(
            [one for one in objects if start <= one["last_line"] + 1 < stop],
            [
                (one["first_line"], min(one["last_line"], stop - 1), *one["columns"])
                for one in objects
                if one["first_line"] < stop <= one["last_line"] + 1
            ],
        )
        valves.repeat()
        yield stop
    valves.close()


@pytest.mark.parametrize("timing", ["settled", "early", "due"])
@pytest.mark.parametrize("seed", range(12))
def test_the_valves_open_under_what_is_rejected_or_late_and_nowhere_else(seed, timing):
    rng, sent = np.random.default_rng(seed), Receiver()
    count, delay, step = (
        int(rng.choice([1, 7, 16, 64])),
        int(rng.integers(8, 40)),
        int(rng.choice([1, 3, 300])),
    )
    margin, side = rng.integers(0, 4, 2).tolist()
    objects = []
    for first in rng.choice(200, 25, replace=False).tolist():
        left, length = int(rng.integers(56)), int(rng.integers(30))
        objects.append(found(first, first + length, left, left + int(rng.integers(8)), rng.random() < 0.3))
    valves = Valves(count, SAMPLES, delay, sent, margin=margin, side_margin=side, timing=timing)
    for seen in play(valves, objects, 250, step):
        assert timing != "due" or sent[-1][0] <= seen

    wanted, late = np.zeros((400, count), bool), 0
    for one in objects:
        too_long = one["last_line"] - one["first_line"] + 1 >= delay - margin
        late += too_long
        if one["rejected"] or too_long:
            for column in range(max(one["columns"][0] - side, 0), min(one["columns"][1] + side + 1, SAMPLES)):
                lines = slice(one["first_line"] + delay - margin, one["last_line"] + delay + margin + 1)
                wanted[lines, column * count // SAMPLES] = True
    np.testing.assert_array_equal(sent.opened(400, count), wanted)
    assert valves.late == late and sent[-1][1] == 0
    positions = [position for position, _ in sent]
    assert timing == "early" or positions == sorted(positions)


@pytest.mark.parametrize("timing", ["settled", "early", "due"])
def test_no_state_is_sent_after_the_belt_has_passed_it(timing):
    sent, checked = Receiver(), 0
    objects = [found(5, 90, 0, 7, rejected=False), found(10, 14, 30, 33), found(12, 28, 50, 55)]
    valves, final = Valves(8, SAMPLES, 20, sent, timing=timing), []
    for seen in play(valves, objects, 150):
        final.append(sent.opened(200, 8)[seen])
        checked += 1
    np.testing.assert_array_equal(final, sent.opened(200, 8)[1 : checked + 1])
    assert np.array(final)[24:110, 0].all()


def test_early_timing_does_not_wait_for_a_longer_neighbour():
    objects, lines = [found(5, 40, 0, 7, rejected=False), found(10, 14, 32, 39)], {}
    for timing in ("settled", "early"):
        sent = Receiver()
        valves = Valves(8, SAMPLES, 100, sent, timing=timing)
        lines[timing] = next(seen for seen in play(valves, objects, 60) if (110, 0b10000) in sent)
    assert lines == {"settled": 42, "early": 16}


def test_aiming_at_the_centre_or_the_outline():
    diagonal = np.arange(24)
    sent = {aim: Receiver() for aim in ("centre", "outline")}
    for aim, receiver in sent.items():
        one = found(10, 33, 0, 23, pixels=(10 + diagonal, diagonal))
        list(play(Valves(8, SAMPLES, 50, receiver, aim=aim, margin=2 * (aim == "centre")), [one], 40))
    assert np.argwhere(sent["centre"].opened(100, 8)).tolist() == [[line, 1] for line in range(70, 75)]
    assert np.argwhere(sent["outline"].opened(100, 8)).tolist() == [[60 + at, at // 8] for at in range(24)]


def test_dropped_lines_and_blind_columns_are_ejected():
    sent = Receiver()
    valves = Valves(8, SAMPLES, 30, sent)
    for first, blind in [(0, [(20, 26)]), (15, [(20, 26)]), (25, []), (35, [])]:
        valves.see(first, 10)
        valves.update([], blind=blind)
    valves.close()
    opened = sent.opened(100, 8)
    assert np.flatnonzero(opened.all(axis=1)).tolist() == list(range(40, 45)) and valves.unseen_lines == 5
    assert opened[30:65, 2:4].all() and not opened[65:].any() and not opened[45:, [0, 1, 4, 5, 6, 7]].any()


def test_with_an_encoder_the_delay_is_in_counts_and_a_belt_at_rest_loses_nothing():
    counts = 5000 + np.concatenate([3 * np.arange(20), np.full(30, 60), 60 + 3 * np.arange(50)])
    counts[30] -= 1
    sent = Receiver()
    objects = [found(5, 9, 0, 3), found(25, 28, 16, 20)]
    list(play(Valves(8, SAMPLES, 200, sent), objects, 100, encoder=counts))
    opened = sent.opened(5500, 8)
    assert np.flatnonzero(opened[:, 0]).tolist() == list(range(5215, 5230))
    assert np.flatnonzero(opened[:, 2]).tolist() == [5260]
    with pytest.raises(InputError, match="encoder count fell"):
        list(play(Valves(8, SAMPLES, 200, sent), [], 2, encoder=np.array([65535, 0])))


def test_lines_dropped_between_two_encoder_counts_are_ejected_over_that_distance():
    sent = Receiver()
    valves = Valves(8, SAMPLES, 100, sent)
    for first, counts in [(0, [10, 20]), (5, []), (5, [60, 70])]:
        valves.see(first, len(counts), counts or None)
        valves.update([])
    valves.close()
    assert np.flatnonzero(sent.opened(200, 8).all(axis=1)).tolist() == list(range(121, 160))


@pytest.mark.parametrize("timing", ["settled", "early"])
def test_a_stall_opens_every_valve_from_where_the_verdicts_end_until_sorting_goes_on(timing):
    sent = Receiver()
    valves = Valves(8, SAMPLES, 30, sent, timing=timing)
    valves.see(0, 20)
    valves.update([], [(15, 19, 0, 3)])
    valves.fail_safe()
    valves.repeat()
    assert np.flatnonzero(sent.opened(60, 8).all(axis=1)).tolist() == list(range(45, 60))
    valves.see(20, 5)
    valves.update([found(15, 21, 0, 3, rejected=False)])
    assert not sent.opened(60, 8).any()


def test_what_reached_the_valves_while_it_waited_to_be_sorted_is_ejected():
    sent = Receiver()
    valves = Valves(8, SAMPLES, 30, sent)
    valves.see(0, 20)
    valves.update([found(2, 12, 0, 3, rejected=False), found(10, 15, 60, 63, rejected=False)], behind=15)
    opened = sent.opened(60, 8)
    assert opened[30:35].all() and opened[32:43, 0].all() and not opened[35:, 1:].any() and valves.late == 1


def test_the_datagram_and_a_receiver_that_has_gone():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(5)
        send = Datagrams(f"udp://127.0.0.1:{receiver.getsockname()[1]}", 10)
        send(258, 0b10_0000_0001)
        assert receiver.recv(99) == bytes([2, 1, 0, 0, 0, 0, 0, 0, 1, 2])
        for position in range(5000):  # far more than it has room for
            send(position, 0)
    send(0, 0)
    send.close()


@pytest.mark.parametrize(
    "address", ["udp://127.0.0.1", "tcp://127.0.0.1:5", "udp://:5", "udp://127.0.0.1:99999"]
)
def test_a_bad_address_is_named(address):
    with pytest.raises(InputError, match="udp://HOST:PORT"):
        Datagrams(address, 8)


@pytest.mark.parametrize(("timing", "lines"), [("settled", 30), ("early", 30), ("due", 12)])
def test_the_time_left_in_a_stall_ends_at_a_reject_that_has_not_been_sent(timing, lines):
    valves = Valves(8, SAMPLES, 30, Receiver(), timing=timing)
    valves.see(0, 20)
    valves.update([found(2, 12, 0, 3)])
    assert valves.lines_ahead() == lines

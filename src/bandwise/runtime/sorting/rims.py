"""Which pixels of a run stand for its object, judged from three lines.

`imaging.objects` leaves out a rim that widens with the object, because a lens blurs belt into it. A line
cannot wait for the whole object, so the run's own length sets the rim at its ends, and a run whose
brightness climbs steeply along the belt is taken to lie on the leading or the trailing rim.
"""

from typing import NamedTuple

from bandwise.data import Array, Floats
from bandwise.runtime.sorting.lanes import inlined
from bandwise.runtime.sorting.pixel_kernel import BELT, MEASURED, STRANGE

OUTLINE, RIM, CORE = range(3)  # a pixel's depth
RIM_SHARE = 0.1  # of a run's length, at each end
# A steep change across a pixel, as a share of its brightness. Shading is steeper on small objects.
STEEP, STEEP_TIMES_LENGTH = 0.08, 2.5
MOST_BELT = 0.2  # the share of belt in the light of a pixel of the outline, above which it does not vote


class Line(NamedTuple):
    state: Array
    brightness: Floats


class Around(NamedTuple):
    over: Line
    here: Line
    under: Line


@inlined
def mark_depths(lines: Around, start: int, depths: Floats) -> int:
    """Give each pixel of a run its depth, and return the greatest. One that is not measured has none."""
    length, stop = len(depths), start + len(depths)
    over, under = lines.over.state[start:stop], lines.under.state[start:stop]
    before, after = lines.over.brightness[start:stop], lines.under.brightness[start:stop]
    here, brightness = lines.here.state[start:stop], lines.here.brightness[start:stop]
    rim, steep = int(RIM_SHARE * length), _steep(length)
    inner = cores = climbing = 0
    depths[0] = depths[-1] = OUTLINE
    for left in range(length - 2):
        at = left + 1
        inside = (over[left] != BELT) & (over[at] != BELT) & (over[at + 1] != BELT) & (here[at] >= MEASURED)
        inside &= (under[left] != BELT) & (under[at] != BELT) & (under[at + 1] != BELT)
        core = inside & (rim <= at) & (at < length - rim)
        change, least = after[at] - before[at], steep * abs(brightness[at])
        climbing += core * (int(change > least) - int(change < -least))
        depths[at], inner, cores = int(inside) + int(core), inner + inside, cores + core
    if cores and 2 * abs(climbing) <= cores:
        return CORE
    for at in range(length):
        depths[at] = min(depths[at], RIM)
    return RIM if inner else OUTLINE


@inlined
def vote(lines: Around, start: int, depths: Floats, best: Array, has_novelty: bool, votes: Floats) -> None:
    """As in `cube_map`, a pixel votes unless belt mixes into it. Without novelty, brightness shows that."""
    states = lines.here.state[start:]
    leader, lead = best[0], 0  # neighbours mostly agree, and counting them in a register is much faster
    for at in range(len(depths)):
        if depths[at] == CORE:
            if states[at] == STRANGE:
                votes[-1] += 1
        elif states[at] != MEASURED or (not has_novelty and _is_mixed(lines, start + at, depths, at)):
            continue
        if best[at] != leader:
            if lead:
                votes[leader] += lead
            leader, lead = best[at], 0
        lead += 1
    if lead:
        votes[leader] += lead


@inlined
def _steep(length: int) -> float:
    return max(STEEP, STEEP_TIMES_LENGTH / length)


@inlined
def _is_mixed(lines: Around, column: int, depths: Floats, at: int) -> bool:
    """Whether brightness ramps here or, on the outline, is well on the way from the inside's to the belt's."""
    over, here, under = lines
    left, right = max(column - 1, 0), min(column + 1, len(here.state) - 1)
    value = here.brightness[column]
    if depths[at] == RIM:
        along = _ramp(over.brightness[column], value, under.brightness[column])
        across = _ramp(here.brightness[left], value, here.brightness[right])
        return along + across > 2 * _steep(len(depths)) * abs(value)  # a vote bears more belt than a mean
    return (
        _between(over, column, under, column, value)
        or _between(here, left, here, right, value)
        or _between(over, left, under, right, value)
        or _between(over, right, under, left, value)
    )


@inlined
def _ramp(before: float, value: float, after: float) -> float:
    """The change across a pixel, unless it comes in one step, as at the sharp edge of a blemish."""
    first, second = value - before, after - value
    return min(abs(first + second), 4 * min(abs(first), abs(second)))


@inlined
def _between(one: Line, at: int, other: Line, other_at: int, value: float) -> bool:
    if (one.state[at] == BELT) == (other.state[other_at] == BELT):
        return False
    share = (value - one.brightness[at]) / (other.brightness[other_at] - one.brightness[at])
    return (1 - share if one.state[at] == BELT else share) > MOST_BELT

"""From verdicts to the states of a row of valves, and those states as UDP datagrams.

A position is a line number or, with an encoder, a count. What the camera saw at position P is at the
valves at P + delay.
"""

import socket
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import InputError, option
from bandwise.line.addresses import host_and_port

Aim = Literal["box", "outline", "centre"]
Timing = Literal["settled", "early", "due"]
Send = Callable[[int, int], None]

MOST_VALVES = 4096  # so that a datagram is never split
KEPT_COUNTS = 2**14  # lines, further back than any open object starts by default


class _Pulse(NamedTuple):
    start: int
    stop: int  # the first position at which it is over
    valves: int  # one bit each


class Valves:
    """Decides when each valve is open. Product that nobody vouched for in time is ejected too.

    Parameters
    ----------
    count, samples : int
        So many valves share a line of so many pixels evenly.
    delay : int
        From the camera to the valves, in lines or encoder counts.
    send : callable
        Gets `(position, state)`: from that position on, valve `v` is open if `state >> v & 1`. It is called
        while sorting waits, so it must return at once.
    aim : "box", "outline" or "centre"
        What is blown at: the rectangle around an object, its own pixels, or its centre.
    margin, side_margin : int
        Added before and after that, in the delay's unit; and on both sides, in pixels.
    timing : "settled", "early" or "due"
        A state is sent once no verdict can change it; or with each verdict, to be corrected by later ones;
        or only when the belt has reached it.

    Examples
    --------
    >>> valves = Valves(8, 64, delay=100, send=lambda position, state: print(position, bin(state)))
    >>> valves.see(0, 30)
    >>> valves.update([{"first_line": 10, "last_line": 19, "columns": [8, 20], "rejected": True}])
    110 0b110
    120 0b0
    """

    def __init__(
        self,
        count: int,
        samples: int,
        delay: int,
        send: Send,
        *,
        aim: Aim = "box",
        margin: int = 0,
        side_margin: int = 0,
        timing: Timing = "settled",
    ) -> None:
        if not 1 <= count <= min(samples, MOST_VALVES):
            raise InputError(
                f"{option('valves', count)}: a line of {samples:,} pixels can have from 1 to "
                f"{min(samples, MOST_VALVES):,} valves."
            )
        if not 0 <= margin <= delay or side_margin < 0:
            raise InputError(
                f"Margins cannot be negative, nor {option('margin')} more than {option('delay')}."
            )
        if aim not in ("box", "outline", "centre") or timing not in ("settled", "early", "due"):
            raise InputError(
                f"Give {option('aim')} as box, outline or centre, and {option('timing')} as settled, early or due."
            )
        self.count, self.samples, self.delay, self._send = count, samples, delay, send
        self._aim, self._margin, self._side_margin, self._timing = aim, margin, side_margin, timing
        self._all = (1 << count) - 1
        self._next_line = self._updated_line = 0
        self._counted_lines: list[int] = []
        self._counts: list[int] = []
        self._pulses: list[_Pulse] = []
        self._unsent = 0  # the first position whose state has not been sent
        self._last = (0, 0)  # the position and the state that were last sent
        self._settled = 0  # the first position whose state may still change
        self._overdue: list[tuple[int, ...]] = []  # boxes that were ejected without a verdict
        self._resend = False
        self.ejected = self.late = self.late_lines = self.unseen_lines = self.stalls = 0
        self.blind = 0  # the valves under blind columns

    def see(
        self, first_line: int, lines: int, encoder: ArrayLike | None = None, blank: Iterable[int] = ()
    ) -> None:
        """Take note of new lines. Any that were skipped before them are ejected, as are those in `blank`."""
        if encoder is not None:
            self._add_counts(first_line, np.ravel(encoder).tolist())
        elif self._counts and lines:
            raise InputError("Some frames came with an encoder count and some without. Give one with each.")
        elif self._counts:
            return  # the next count tells how far the belt has moved
        gaps = [range(self._next_line, first_line), *(range(line, line + 1) for line in blank)]
        for unseen in filter(None, gaps):
            self.unseen_lines += len(unseen)
            self._open(self._position(unseen.start), self._position(unseen.stop), self._all)
        self._next_line = first_line + lines

    def update(
        self,
        records: Iterable[Mapping[str, Any]],
        undecided: Iterable[Iterable[int]] = (),
        blind: Iterable[Iterable[int]] = (),
        behind: int | None = None,
    ) -> None:
        """Take the verdicts since the last call, and send the states that follow from them.

        `undecided` holds the first and last line and column of all that has no verdict yet, and `blind` the
        first and last of columns that the camera does not see. A live belt has moved on by `behind` lines
        while these were sorted; a recording waits.
        """
        seen = self._position(self._next_line)
        now = seen + round((behind or 0) * self._counts_per_line())
        if behind is not None and (passed := self._at_valves(self._updated_line)) < now:
            self._pulses.append(_Pulse(passed, now, self._all))  # at the valves before they were even sorted
            self.late_lines += self._next_line - self._updated_line
        self._updated_line = self._next_line
        for record in records:
            self._judge(record, None if behind is None else now)
        # If the belt stands still, the next line has the same count as the last.
        waiting, self._overdue = self._counts[-1:] or [seen], []
        for box in undecided:
            first, last, left, right = box
            if self._at_valves(first) <= now:
                self._overdue.append((first, last, left, right))
                self._open_box(first, last, left, right)
            else:
                waiting.append(self._position(first))
        self._set_blind(blind)
        self._settled = max(self._settled, min(waiting) + self.delay - self._margin)
        if self._timing == "early":
            self._send_until(max([self._settled, *(pulse.stop + 1 for pulse in self._pulses)]))
        else:
            self._send_until(min(self._settled, now + 1) if self._timing == "due" else self._settled)

    def repeat(self) -> None:
        """Send the latest state again, in case a datagram was lost, and to show that we are alive."""
        if not self._resend:
            self._last = max(self._last[0], self._unsent - 1), self._last[1]
        self._send(*self._last)

    def fail_safe(self) -> None:
        """No lines come: open every valve from where the verdicts end. The next `update` takes that back."""
        self.stalls += 1
        if self._timing == "early":
            self._unsent = self._settled
        self._last, self._resend = (self._unsent, self._all), True
        self._send(*self._last)

    def close(self, undecided: Iterable[Iterable[int]] = ()) -> None:
        """Eject what will now never have a verdict, send what is pending, and then close every valve."""
        for box in undecided:
            self._open_box(*box)
        passed = self._position(self._next_line) + self.delay
        end = max(self._unsent, passed, *(pulse.stop for pulse in self._pulses))
        self._send_until(end)
        self._last, self._resend = (end, 0), False
        self._send(*self._last)

    def lines_ahead(self) -> float:
        """How many more lines can pass before the belt reaches a state that the valves have not been told."""
        untold = min([self._settled, *(pulse.start for pulse in self._pulses if pulse.start >= self._unsent)])
        return (untold - self._position(self._next_line)) / max(self._counts_per_line(), 1e-9)

    def summary(self) -> dict[str, int]:
        return {
            "ejected": self.ejected,
            "late_objects": self.late,
            "late_lines": self.late_lines,
            "unseen_lines": self.unseen_lines,
            "blind_valves": self.blind.bit_count(),
            "stalls": self.stalls,
        }

    def _judge(self, record: Mapping[str, Any], now: int | None) -> None:
        first, last, (left, right) = record["first_line"], record["last_line"], record["columns"]
        # The line after an object's last is the soonest that shows it to have ended.
        reported = self._position(last + 1) + 1 if now is None else now
        late = self._at_valves(first) < reported or any(
            box[0] == first and box[2] <= right and left <= box[3] for box in self._overdue
        )
        if not (late or record["rejected"]):
            return
        self.ejected += 1
        self.late += late
        whole = not (late or record.get("lost_lines") or record.get("truncated"))
        if self._aim == "centre" and whole:
            line, column = (round(place) for place in record["centre"])
            self._open_box(line, line, column, column)
        elif self._aim == "outline" and whole:
            lines, columns = record.mask()  # type: ignore[attr-defined]
            under = columns * self.count // self.samples
            for valve in np.unique(under):
                own, across = lines[under == valve], columns[under == valve]
                self._open_box(int(own.min()), int(own.max()), int(across.min()), int(across.max()))
        else:
            self._open_box(first, last, left, right)

    def _set_blind(self, columns: Iterable[Iterable[int]]) -> None:
        """Valves stay open under blind columns, until the last line that was seen with them has passed."""
        blind = 0
        for left, right in columns:
            blind |= self._under(left, right)
        if cleared := self.blind & ~blind:
            stop = self._at_valves(self._next_line) + 2 * self._margin
            self._pulses.append(_Pulse(min(self._unsent, self._settled), stop, cleared))
        self.blind = blind

    def _open_box(self, first: int, last: int, left: int, right: int) -> None:
        self._open(self._position(first), self._position(last + 1), self._under(left, right))

    def _open(self, start: int, stop: int, valves: int) -> None:
        """For what the camera saw between these positions."""
        stop = max(stop, start + 1) + self.delay + self._margin  # the belt may have stood still
        start += self.delay - self._margin
        if self._timing == "early" and (again := max(start, self._settled)) < self._unsent:
            self._unsent, self._resend = again, True
        self._pulses.append(_Pulse(start, stop, valves))

    def _send_until(self, end: int) -> None:
        changes = {edge for pulse in self._pulses for edge in pulse[:2] if self._unsent < edge < end}
        if self._unsent < end or self._resend:
            for position in (self._unsent, *sorted(changes)):
                state = self.blind
                for pulse in self._pulses:
                    if pulse.start <= position < pulse.stop:
                        state |= pulse.valves
                if state != self._last[1] or self._resend:
                    self._last, self._resend = (position, state), False
                    self._send(position, state)
        self._unsent = max(self._unsent, end)
        done = min(self._unsent, self._settled)
        self._pulses = [pulse for pulse in self._pulses if pulse.stop > done]

    def _under(self, left: int, right: int) -> int:
        first = max(left - self._side_margin, 0) * self.count // self.samples
        last = min(right + self._side_margin, self.samples - 1) * self.count // self.samples
        return (1 << last + 1) - (1 << first)

    def _at_valves(self, line: int) -> int:
        """The position at which the valves would have to open for this line."""
        return self._position(line) + self.delay - self._margin

    def _position(self, line: int) -> int:
        if not self._counts:
            return line
        at = max(bisect_right(self._counted_lines, line) - 1, 0)
        return self._counts[at] + (line > self._counted_lines[at])

    def _counts_per_line(self) -> float:
        if len(self._counts) < 2:
            return 1.0
        back = -min(len(self._counts), 16)
        return (self._counts[-1] - self._counts[back]) / (self._counted_lines[-1] - self._counted_lines[back])

    def _add_counts(self, first_line: int, counts: list[int]) -> None:
        if not self._counts and counts:
            self._unsent = self._settled = counts[0]
            self._last = counts[0], 0
        for line, count in enumerate(counts, first_line):
            highest = self._counts[-1] if self._counts else count
            if count < highest - max(self.delay, 1):
                raise InputError(
                    f"The encoder count fell from {highest:,} to {count:,}, so the valves cannot be timed. "
                    "It must rise as the belt moves, and never wrap or start again."
                )
            self._counted_lines.append(line)
            self._counts.append(max(count, highest))  # a belt at rest shakes by a count or two
        if len(self._counts) > 2 * KEPT_COUNTS:
            del self._counts[:-KEPT_COUNTS], self._counted_lines[:-KEPT_COUNTS]


class Datagrams:
    """A `send` for `Valves`, to an address such as `udp://10.0.0.7:5005`. It never waits, and never fails.

    A datagram is the position (8 bytes, little-endian), then one bit per valve, lowest bit first.
    """

    def __init__(self, address: str, valves: int) -> None:
        host, port = host_and_port(address, "udp", "eject")
        try:
            family, kind, _, _, found = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))
            self._socket = socket.socket(family, kind)  # the lowest family is IPv4, which controllers speak
        except (OSError, UnicodeError) as error:
            raise InputError(f"{option('eject', address)}: the host cannot be reached ({error}).") from None
        self._address: tuple[Any, ...] = found
        self._socket.setblocking(False)
        self._bytes, self.failed = (valves + 7) // 8, 0
        self.failing = False

    def __call__(self, position: int, state: int) -> None:
        datagram = position.to_bytes(8, "little", signed=True) + state.to_bytes(self._bytes, "little")
        try:
            self._socket.sendto(datagram, self._address)
        except OSError:  # the cable is out, or the network's queue is full
            self.failed, self.failing = self.failed + 1, True
        else:
            self.failing = False

    def close(self) -> None:
        self._socket.close()

"""Wiring a sorter to what the user asked for: valves, a PLC, a screen, a folder of rejects, and files to watch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bandwise.data import InputError, note, option, require_extra
from bandwise.line.monitor import Monitor
from bandwise.line.plc import ModbusServer
from bandwise.line.rejects import RejectKeeper
from bandwise.line.reloading import Reloader
from bandwise.line.running import Line
from bandwise.line.valves import Aim, Datagrams, Send, Timing, Valves
from bandwise.runtime.sorting import Sorter


@dataclass(frozen=True)
class Connections:
    valves: int | None = None
    delay: int | None = None
    eject: str | Send | None = None
    aim: Aim = "box"
    margin: int = 0
    side_margin: int = 0
    timing: Timing = "settled"
    modbus: str | None = None
    keep_rejects: Path | None = None
    keep_size: float = 1000.0  # MB
    reload: bool = False
    monitor: Path | None = None

    def __post_init__(self) -> None:
        needed = {"valves": self.valves, "delay": self.delay, "eject": self.eject}
        missing = [option(name) for name, value in needed.items() if value is None]
        adjusted = self.margin or self.side_margin or (self.aim, self.timing) != ("box", "settled")
        if missing and (adjusted or len(missing) < len(needed)):
            raise InputError(f"To drive valves, also give {' and '.join(missing)}.")
        if self.modbus:  # said before the sorter is compiled and the camera is opened
            require_extra("pymodbus", "line")

    @contextmanager
    def made(
        self, sorter: Sorter, rate: float | None, files: Callable[[], Mapping[str, Path]]
    ) -> Iterator[Line]:
        """`rate` is a live source's lines a second, and `files()` gives the model's and the references' paths."""
        with ExitStack() as stack:
            send = self.eject
            if isinstance(send, str):
                send = stack.enter_context(closing(Datagrams(send, self.valves or 0)))
            line = Line(sorter, self._valves(sorter, send) if send else None, rate)
            if isinstance(datagrams := send, Datagrams):
                line.checks["unsent"] = lambda: datagrams.failing
                line.figures["datagrams_unsent"] = lambda: datagrams.failed
            if self.modbus:
                stack.enter_context(ModbusServer(self.modbus, line.state))
            if self.keep_rejects:
                keeper = RejectKeeper(sorter, self.keep_rejects, 1e6 * self.keep_size, patient=not rate)
                line.watchers.append(stack.enter_context(keeper))
                line.checks["unsaved"] = lambda: keeper.stopped or line.log_failed
                line.figures["rejects_saved"] = lambda: keeper.saved
            if self.reload:
                reloader = stack.enter_context(Reloader(sorter, files))
                line.checks["refused"] = lambda: bool(reloader.refused)
                line.figures["reloads"] = lambda: reloader.replaced
            if self.monitor:
                line.watchers.append(stack.enter_context(Monitor(line, self.monitor)))
            yield stack.enter_context(line)  # last, so that the valves close first
        _warn(line)

    def _valves(self, sorter: Sorter, send: Send) -> Valves:
        assert self.valves is not None and self.delay is not None
        samples = sorter.scene.shape[1]
        return Valves(
            self.valves,
            samples,
            self.delay,
            send,
            aim=self.aim,
            margin=self.margin,
            side_margin=self.side_margin,
            timing=self.timing,
        )


def _warn(line: Line) -> None:
    if line.valves and (line.valves.late or line.valves.late_lines):
        note(
            f"{line.valves.late:,} objects and {line.valves.late_lines:,} whole lines were ejected because they "
            f"reached the valves before their verdicts. {option('delay')} must exceed the longest group of "
            "touching objects, plus the time that sorting takes."
        )
    if line.frozen_lines:
        note(
            f"{line.frozen_lines:,} lines were exact copies of the one before, so what passed then was not seen"
            f"{', and was ejected' if line.valves else ''}. Check the camera and its frame grabber."
        )
    if unsent := line.summary().get("datagrams_unsent"):
        note(f"{unsent:,} datagrams could not be sent. Check the network and {option('eject')}.")

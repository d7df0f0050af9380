"""What a running line tells a PLC or a screen."""

from dataclasses import dataclass
from typing import Literal, get_args

Phase = Literal["waiting", "sorting", "stalled", "stopped"]
Alarm = Literal["dropped", "late", "blind", "light", "unsent", "refused", "unsaved", "frozen"]
PHASES: tuple[Phase, ...] = get_args(Phase)  # in the order of their Modbus values
ALARMS: tuple[Alarm, ...] = get_args(Alarm)  # in the order of their Modbus bits


@dataclass(frozen=True)
class LineState:
    """A snapshot. Counts run from the start."""

    seconds: float
    phase: Phase
    alarms: tuple[Alarm, ...]
    light: float | None  # 1 is as at the references
    lines: int
    dropped: int
    objects: int
    rejected: int
    unknown: int
    counts: dict[str, int]  # each class of the running model, in its order
    ejected: int  # objects that the valves opened for
    late: int  # of those, the ones whose verdict was not ready in time

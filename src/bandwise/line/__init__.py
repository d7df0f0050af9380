"""The sorter's connections: frames in; verdicts, valves and a PLC out."""

from bandwise.line.running import Line
from bandwise.line.state import LineState
from bandwise.line.valves import Datagrams, Valves

__all__ = ["Datagrams", "Line", "LineState", "Valves"]

"""A read-only Modbus TCP server that tells a PLC how sorting goes. docs/line.md has the register map."""

import asyncio
import socket
import threading
from collections.abc import Callable
from typing import Any, Self

from bandwise.data import InputError, option, require_extra
from bandwise.line.addresses import host_and_port
from bandwise.line.state import ALARMS, PHASES, LineState

MAP_VERSION = 1
COUNTERS_START, CLASSES_START, MOST_CLASSES = 10, 100, 250
REGISTERS = CLASSES_START + 2 * MOST_CLASSES
NO_LIGHT_LEVEL = 0xFFFF
_READ_REGISTERS = (3, 4)  # the function codes for holding and input registers


def registers(state: LineState) -> list[int]:
    """The whole map. A counter takes two registers, the high word first, and wraps at 2³²."""
    values = [0] * REGISTERS
    values[:6] = [
        MAP_VERSION,
        int(10 * state.seconds) % 2**16,
        PHASES.index(state.phase),
        sum(1 << ALARMS.index(alarm) for alarm in state.alarms),
        NO_LIGHT_LEVEL if state.light is None else round(min(max(1000 * state.light, 0), NO_LIGHT_LEVEL - 1)),
        len(state.counts),
    ]
    counters = (
        state.lines,
        state.dropped,
        state.objects,
        state.rejected,
        state.unknown,
        state.ejected,
        state.late,
    )
    for start, counts in (
        (COUNTERS_START, counters),
        (CLASSES_START, list(state.counts.values())[:MOST_CLASSES]),
    ):
        words = [word for count in counts for word in divmod(count % 2**32, 2**16)]
        values[start : start + len(words)] = words
    return values


class ModbusServer:
    """For a `with` block: serves `state()` on a thread of its own, at `HOST:PORT` or at a port on loopback."""

    def __init__(self, address: str, state: Callable[[], LineState]) -> None:
        require_extra("pymodbus", "line")
        self._given, self._address, self._state = address, host_and_port(address, "tcp", "modbus"), state

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="bandwise-modbus", daemon=True)
        self._thread.start()
        try:
            # pymodbus only logs why it cannot listen.
            family = socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET
            socket.create_server(self._address, family=family).close()
            self._server = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        except (OSError, RuntimeError) as error:
            self._stop_loop()
            raise InputError(
                f"{option('modbus', self._given)}: cannot listen there ({error}). Give an address of this "
                "computer and a free port. Ports under 1024 may need an administrator."
            ) from None
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._loop).result()
        self._stop_loop()

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self) -> Any:
        from pymodbus.constants import ExcCodes
        from pymodbus.server import ModbusTcpServer
        from pymodbus.simulator import DataType, SimData, SimDevice

        async def refresh(code: int, _start: int, _at: int, _count: int, held: list[int], _new: Any) -> Any:
            if code not in _READ_REGISTERS:
                return ExcCodes.ILLEGAL_FUNCTION
            held[:REGISTERS] = registers(self._state())
            return None

        block = SimData(0, count=REGISTERS, datatype=DataType.REGISTERS, readonly=True)
        server = ModbusTcpServer(SimDevice(0, block, action=refresh), address=self._address)  # 0 is any unit
        await server.serve_forever(background=True)
        return server

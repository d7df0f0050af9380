import socket
import struct
from dataclasses import replace

import pytest

from bandwise.data import InputError
from bandwise.line.plc import ModbusServer
from bandwise.line.state import LineState

client = pytest.importorskip("pymodbus.client")

STATE = LineState(
    seconds=12.34,
    phase="sorting",
    alarms=("dropped", "blind"),
    light=0.9876,
    lines=2**32 + 70_000,
    dropped=3,
    objects=500,
    rejected=40,
    unknown=6,
    counts={"almond": 460, "shell": 34},
    ejected=42,
    late=2,
)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def test_a_client_reads_the_documented_map_and_can_write_nothing(port):
    states = [STATE]
    with ModbusServer(str(port), lambda: states[-1]), client.ModbusTcpClient("127.0.0.1", port=port) as plc:
        for read in (plc.read_input_registers, plc.read_holding_registers):
            assert read(0, count=6).registers == [1, 123, 1, 0b101, 988, 2]
            assert read(10, count=14).registers == [1, 4464, 0, 3, 0, 500, 0, 40, 0, 6, 0, 42, 0, 2]
            assert read(100, count=5).registers == [0, 460, 0, 34, 0]
        assert plc.write_register(2, 3).isError() and plc.write_registers(10, [0, 0]).isError()
        assert plc.write_coil(0, True).isError() and plc.read_input_registers(600).isError()
        states.append(replace(STATE, seconds=6553.7, phase="stalled", alarms=(), light=None))
        with socket.create_connection(
            ("127.0.0.1", port), 5
        ) as plain:  # a request by the standard, to unit 255
            plain.sendall(struct.pack(">HHHBBHH", 7, 0, 6, 255, 4, 1, 4))
            assert plain.recv(99) == struct.pack(">HHHBBB4H", 7, 0, 11, 255, 4, 8, 1, 2, 0, 0xFFFF)


def test_a_port_alone_is_on_loopback_and_a_taken_one_is_named(port):
    psutil = pytest.importorskip("psutil")
    with ModbusServer(str(port), lambda: STATE):
        listening = [one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"]
        assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]
        with pytest.raises(InputError, match="cannot listen there"), ModbusServer(str(port), lambda: STATE):
            pass
    with ModbusServer(f"tcp://127.0.0.1:{port}", lambda: STATE):
        pass

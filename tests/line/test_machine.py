"""The whole way from frames to valves, a PLC and the disk, on a simulated belt."""

import errno
import io
import json
import shutil
import socket
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise.cli.app import run
from bandwise.data import InputError, collect_notes
from bandwise.io.cubes import write_envi
from bandwise.line import Line, Valves
from bandwise.line.reloading import Reloader
from bandwise.simulate import Belt, write_captures

CLASSES, SAMPLES, BANDS, LINES = ("almond", "shell"), 128, 12, 192
USUAL = {"white": "white.hdr", "dark": "dark.hdr", "background": 0.15, "accept": "almond"}
WIRED = {**USUAL, "valves": 32, "delay": 60}


@pytest.fixture(scope="module")
def tray():
    return Belt(SAMPLES, BANDS, CLASSES, seed=100).capture(LINES)


@pytest.fixture(scope="module")
def made(tmp_path_factory, tray):
    folder = tmp_path_factory.mktemp("machine")
    sheet = write_captures(tmp_path_factory.mktemp("trays"), 8, 96, SAMPLES, BANDS, CLASSES).sheet
    bandwise.train(sheet, model="lda", folds=0).model.save(folder / "m.onnx")
    bandwise.train(sheet, model="lda", folds=0, merge={"shell": "husk"}).model.save(folder / "husk.onnx")
    for name, cube in {"belt": tray.cube, "white": tray.white, "dark": tray.dark}.items():
        write_envi(folder / f"{name}.hdr", cube)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "work"))


def blown(tray, states, delay=60):
    """The classes of the objects whose centres met air."""
    opened = np.zeros(2 * LINES, object)
    for line, state in states:
        opened[line:] = state
    centres = [(one.label, *map(round, one.centre)) for one in tray.objects]
    return [label for label, line, column in centres if opened[line + delay] >> column // 4 & 1]


def shells(tray):
    found = [one.label for one in tray.objects if one.label == "shell"]
    assert 3 < len(found) < len(tray.objects) - 3
    return found


def test_one_file_of_settings_blows_off_the_shells_over_udp(tray, capsys, monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        settings = {"model": "m.onnx", "source": "belt.hdr", "output": "shift.jsonl", **WIRED, "delay": 9}
        settings |= {"side-margin": 1, "eject": f"udp://127.0.0.1:{receiver.getsockname()[1]}"}
        Path("line.toml").write_text(
            "\n".join(f"{k} = {json.dumps(v)}" for k, v in settings.items()), "ascii"
        )
        monkeypatch.chdir("..")
        assert run(["sort", "--config", "work/line.toml", "--delay", "60", "--json"]) == 0
        receiver.sendto(b"", receiver.getsockname())
        datagrams = list(iter(lambda: receiver.recv(99), b""))
    assert {len(one) for one in datagrams} == {12} and datagrams[-1][8:] == bytes(4)
    states = [(int.from_bytes(one[:8], "little"), int.from_bytes(one[8:], "little")) for one in datagrams]
    assert blown(tray, states) == shells(tray)
    assert json.loads(capsys.readouterr().out)["valves"]["ejected"] == len(shells(tray))
    assert len(Path("work/shift.jsonl").read_bytes().splitlines()) == len(tray.objects)


@pytest.mark.parametrize("aim", ["box", "outline", "centre"])
@pytest.mark.parametrize("delay", [60, 20])
def test_frames_one_by_one_open_the_same_valves_as_the_recording(tray, aim, delay):
    recorded, pushed = [], []
    options = {**WIRED, "delay": delay, "aim": aim, "margin": 1}
    bandwise.sort("m.onnx", "belt.hdr", eject=lambda *state: recorded.append(state), **options)
    valves = Valves(32, SAMPLES, delay, lambda *state: pushed.append(state), aim=aim, margin=1)
    with Line(bandwise.Sorter("m.onnx", **USUAL), valves) as line:
        for frame in tray.cube.values:
            line.push(frame)
    if delay == 60:
        assert blown(tray, pushed) == blown(tray, recorded) == shells(tray)
    else:  # most are longer than the way to the valves
        assert valves.late > len(tray.objects) / 2 and "late" in line.state().alarms
        assert min(len(blown(tray, states, delay)) for states in (pushed, recorded)) > len(shells(tray))


def test_a_stalled_camera_opens_every_valve_and_the_states_keep_coming(tray):
    sent = []
    valves = Valves(32, SAMPLES, 60, lambda *state: sent.append(state))
    with Line(bandwise.Sorter("m.onnx", **USUAL), valves, rate=1000) as line:
        assert line.state().phase == "waiting"
        line.push(tray.cube.values[:64])
        deadline = time.monotonic() + 20
        while sent[-3:] != [(124, 2**32 - 1)] * 3:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        line.push(tray.cube.values[96:128], dropped=32)
        assert "dropped" in line.state().alarms
    assert line.state().phase == "stopped" and sent[-1][1] == 0
    assert line.summary()["valves"]["unseen_lines"] == 32


def test_empty_lines_and_blind_columns_are_ejected(tray):
    values, white, sent = tray.cube.values.astype(np.float32), np.array(tray.white.values), []
    values[100:104], white[:, 40:60] = np.nan, 0
    write_envi(Path("white.hdr"), replace(tray.white, values=white))
    result = bandwise.sort(
        "m.onnx", replace(tray.cube, values=values), eject=lambda *one: sent.append(one), **WIRED
    )
    assert (160, 2**32 - 1) in sent and all(state >> 10 & 31 == 31 for line, state in sent[:-1] if line)
    assert result.summary()["valves"].items() >= {"unseen_lines": 4, "blind_valves": 5}.items()


def test_a_plc_reads_the_running_lines_counts(tray):
    client = pytest.importorskip("pymodbus.client")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port, read = spare.getsockname()[1], []

    def ask(*_):
        with client.ModbusTcpClient("127.0.0.1", port=port) as plc:
            read.append(plc.read_input_registers(0, count=104).registers)

    bandwise.sort("m.onnx", "belt.hdr", modbus=port, started=lambda line: line.watchers.append(ask), **USUAL)
    objects, bad = len(tray.objects), len(shells(tray))
    assert [read[-1][at] for at in (2, 3, 11, 15, 17, 101, 103)] == [
        1,
        0,
        LINES,
        objects,
        bad,
        objects - bad,
        bad,
    ]


def test_kept_rejects_are_captures_that_the_model_knows_again_up_to_the_size_given(tray):
    assert bandwise.sort("m.onnx", "belt.hdr", keep_rejects="kept", **USUAL).summary()["rejects_saved"] > 3
    (sheet,) = Path("kept").glob("*/rejects.csv")
    pd.read_csv(sheet).assign(label="shell").to_csv(sheet, index=False)
    spectra = bandwise.extract(sheet).spectra
    assert list(spectra.meta["label"]) == shells(tray)
    assert list(bandwise.load("m.onnx").predict(spectra)["best_class"]) == shells(tray)

    def megabytes():
        return sum(path.stat().st_size for path in Path("kept").rglob("*.*")) / 1e6

    limit = 1.6 * megabytes()
    summary = bandwise.sort("m.onnx", "belt.hdr", keep_rejects="kept", keep_size=limit, **USUAL).summary()
    assert 0 < summary["rejects_saved"] < len(shells(tray)) and megabytes() <= limit
    assert any("keep_size" in text for text in summary["notes"])


def test_kept_rejects_are_learned_by_their_labels_alone_or_beside_painted_captures():
    bandwise.sort("m.onnx", "belt.hdr", keep_rejects="kept", **USUAL)
    (sheet,) = Path("kept").glob("*/rejects.csv")
    rows, quick = pd.read_csv(sheet), {"model": "lda", "folds": 0}
    rows.assign(label=np.resize(["husk", "shell"], len(rows))).to_csv(sheet, index=False)
    assert list(bandwise.train(sheet, **quick).model.classes) == ["husk", "shell"]
    painted = write_captures("trays", 2, 96, SAMPLES, BANDS, CLASSES).sheet
    assert list(bandwise.train([painted, sheet], **quick).model.classes) == ["almond", "husk", "shell"]
    rows.assign(label=np.resize(["husk", "shell", ""], len(rows))).to_csv(sheet, index=False)
    with pytest.raises(InputError, match="'label' is empty for"):
        bandwise.train(sheet, **quick)


def test_a_full_disk_stops_the_saving_and_not_the_valves(tray, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    log, sent, lines = type("Full", (io.StringIO,), {"write": full})(), [], []
    monkeypatch.setattr("os.fsync", full)
    options = {"eject": lambda *state: sent.append(state), "keep_rejects": "kept", "started": lines.append}
    summary = bandwise.sort("m.onnx", "belt.hdr", log, **options, **WIRED).summary()
    assert blown(tray, sent) == shells(tray) and summary["rejects_saved"] == 0
    assert sum("No space left" in text for text in summary["notes"]) == 2
    assert lines[0].state().alarms == ("unsaved",)


def test_files_are_taken_up_in_the_middle_of_an_object_and_a_bad_one_is_not(tray):
    sorter = bandwise.Sorter("m.onnx", **USUAL)
    paths = {"model": Path("m.onnx"), "white": Path("white.hdr"), "dark": Path("dark.hdr")}
    reloader, frames = Reloader(sorter, lambda: paths), tray.cube.values

    def looks():
        reloader.look()
        reloader.look()
        return reloader.refused, reloader.replaced

    with collect_notes() as notes:
        found = sorter.push(frames[:48])
        paths["model"].write_bytes(b"half a file")
        assert looks() == ({"model"}, 0) and "the old model" in notes[-1]
        found += sorter.push(frames[48:80])
        shutil.copy("husk.onnx", "m.onnx")
        assert looks() == (set(), 1) and looks() == (set(), 1)
        found += sorter.push(frames[80:128])
        paths["white"] = Path("dark.hdr")
        assert looks() == ({"references"}, 1)
        paths["white"] = Path("half.hdr")
        for name, cube in {"half": tray.white, "dark": tray.dark}.items():
            write_envi(Path(f"{name}.hdr"), replace(cube, values=cube.values // 2))
        assert looks() == (set(), 2)
        found += sorter.push(frames[128:] // 2) + sorter.flush()
    assert len(found) == len(tray.objects) and not any(one["lost_lines"] for one in found)
    bad = [one["class"] for one in found if one["rejected"]]
    assert len(bad) == len(shells(tray)) and bad[0] == "shell" and bad[-1] == "husk"


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ({"valves": 8}, "", "also give delay= and eject="),
        ({"margin": 2}, "", "also give valves="),
        ({"valves": 500, "delay": 9, "eject": print}, "", "from 1 to 128 valves"),
        ({"exposure": 100}, "", "exposure= is for a camera"),
        ({}, "valvs = 3", "line.toml: there is no setting 'valvs'. Did you mean 'valves'"),
        ({}, "delay = -1", "line.toml: delay=-1"),
        ({}, "model = 3", "write model as text"),
    ],
)
def test_mistakes_are_named(options, settings, message):
    Path("line.toml").write_text(settings, "ascii")
    with pytest.raises(InputError, match=message):
        bandwise.sort("m.onnx", "belt.hdr", config="line.toml", **USUAL, **options)


@pytest.mark.parametrize("order", [1, -1])
def test_a_camera_records_its_white_reference_and_is_then_sorted(aravis, tray, order, capsys):
    Path("line.toml").write_text(
        'source = "camera:Fake_1"\nmodel = "m.onnx"\nrate = 500\npixel-format = "Mono16"\nbackground = 0.15\n'
        f"feature = {{ Width = {SAMPLES}, Height = {BANDS} }}\n",
        "ascii",
    )
    listed = ",".join(map(str, tray.cube.axis.values[::order]))
    command = ["record", "--config", "line.toml", "-o", "w.hdr", "--lines", "20", "--wavelengths", listed]
    assert run(command) == 0 and run(command) == 2 and "never replaced" in capsys.readouterr().err
    bandwise.record("again.hdr", config="line.toml", lines=3, header="w.hdr")
    for cube in map(bandwise.read, ("w.hdr", "again.hdr")):
        assert cube.values.shape[1:] == (SAMPLES, BANDS) and np.allclose(
            cube.axis.values, tray.cube.axis.values
        )
        assert np.median(np.diff(cube.values.astype(int), axis=2)) == 256 * order  # its ramp rises row by row

    class Enough(Exception):
        pass

    def watch(first_line, frames, _):
        assert np.median(np.diff(frames.astype(int), axis=2)) == 256 * order
        if first_line > 10:
            raise Enough

    with pytest.raises(Enough):
        bandwise.sort(config="line.toml", white="w.hdr", started=lambda line: line.watchers.append(watch))

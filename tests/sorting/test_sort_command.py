import io
import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import bandwise
from bandwise.cli.app import run
from bandwise.io.cubes import write_envi
from bandwise.simulate import spectra_table, tray
from bandwise.training import line_rate
from bandwise.workflows.demo import sort_simulated_belt

REFERENCES = ["--white", "white.hdr", "--dark", "dark.hdr"]


@pytest.fixture
def belt(pixel_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    belt = tray(128, 128, 12, decayed=0.3, seed=8)
    for name in ("cube", "white", "dark"):
        write_envi(tmp_path / f"{name}.hdr", getattr(belt, name))
    pixel_model.save("m.onnx")
    return belt


def verdicts(objects):
    return [(one["id"], one["class"], one["area"], one["first_line"], one["shares"]) for one in objects]


def sort(source, **options):
    return bandwise.sort("m.onnx", source, **{"white": "white.hdr", "dark": "dark.hdr", **options})


def start(*arguments):
    command = [sys.executable, "-m", "bandwise", "sort", "m.onnx", "-", *REFERENCES, *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    )


def test_json_lines_and_the_summary(belt, capsys, tmp_path):
    assert run(["sort", "m.onnx", "cube.hdr", *REFERENCES, "--reject", "decayed=5%"]) == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert (
        sum(one["class"] == "decayed" for one in printed)
        == sum(one.decayed_share > 0 for one in belt.objects)
        > 0
    )
    assert (
        run(
            ["sort", "m.onnx", "cube.hdr", *REFERENCES, "--reject", "decayed=0.05", "-o", "o.jsonl", "--json"]
        )
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert verdicts(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())) == verdicts(printed)
    assert (summary["lines"], summary["objects"], summary["dropped"]) == (128, len(belt.objects), 0)
    assert summary["lines_per_second"] > 0 and summary["latency_ms"]["p99"] > 0


def test_every_source_gives_the_same_objects(belt, tmp_path):
    expected, values = verdicts(sort("cube.hdr").objects), belt.cube.values
    write_envi(tmp_path / "bip.hdr", belt.cube, "bip")
    write_envi(tmp_path / "bsq.hdr", belt.cube, "bsq")
    backwards = {"wavelengths": belt.cube.axis.values[::-1].tolist(), "interleave": "bip", "dtype": "float32"}
    results = [
        sort("bsq.hdr"),
        sort(belt.cube, rate=20_000),
        sort(io.BytesIO((tmp_path / "cube.img").read_bytes())),
        sort(io.BytesIO((tmp_path / "bip.img").read_bytes()), header="bip.hdr"),
        sort(io.BytesIO(values[:, :, ::-1].astype("f4").tobytes()), samples=128, bands=12, **backwards),
    ]
    assert all(verdicts(result.objects) == expected for result in results)


def test_float_references_mean_float_frames_unless_they_may_be_a_mean(belt, tmp_path):
    frames, white = belt.cube.values.transpose(0, 2, 1).astype("f4").tobytes(), belt.white.values.astype("f4")
    write_envi(tmp_path / "floats.hdr", replace(belt.white, values=white))
    write_envi(tmp_path / "mean.hdr", replace(belt.white, values=white.mean(axis=0, keepdims=True)))
    found = sort(io.BytesIO(frames), white="floats.hdr").objects
    assert verdicts(found) == verdicts(sort("cube.hdr").objects)
    with pytest.raises(bandwise.InputError, match="Give dtype="):
        sort(io.BytesIO(frames), white="mean.hdr")


@pytest.mark.parametrize(("level", "remark"), [(-1, "as wide as the line"), (9, "No object was found")])
def test_a_wrong_level_is_remarked_on(belt, level, remark):
    assert remark in sort("cube.hdr", background=level).summary()["notes"][0]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no termination signal to catch")
def test_a_stop_request_ends_a_run_whose_reader_has_stalled(belt, tmp_path):
    with start("--max-lines", "1", "--min-area", "1") as process:
        process.stdin.write((tmp_path / "cube.img").read_bytes() * 4)
        process.stdout.read(1)
        time.sleep(1.5)
        process.terminate()
        try:
            assert process.wait(20) == 0 and b"stopped reading" in process.stderr.read()
        finally:
            process.kill()


def test_references_beside_a_recording_are_used(belt, tmp_path):
    (tmp_path / "run").mkdir()
    for name, cube in (("scan", belt.cube), ("white_reference", belt.white), ("dark_reference", belt.dark)):
        write_envi(tmp_path / "run" / f"{name}.hdr", cube)
    assert verdicts(bandwise.sort("m.onnx", "run/scan.hdr").objects) == verdicts(sort("cube.hdr").objects)


def test_the_belt_is_found_in_a_recording(belt, table_model):
    result = bandwise.sort(table_model(), "cube.hdr", white="white.hdr", dark="dark.hdr")
    assert len(result.objects) == len(belt.objects)
    values = np.array(belt.cube.values)
    values[0] = values[next(int(one.centre[0]) for one in belt.objects), int(belt.objects[0].centre[1])]
    covered = bandwise.sort(
        table_model(), replace(belt.cube, values=values), white="white.hdr", dark="dark.hdr"
    )
    assert "belt='dark' background=0." in covered.summary()["notes"][0]


def test_a_stalled_reader_costs_counted_lines(belt):
    class Stalled(io.StringIO):
        def flush(self):
            time.sleep(0.05)

    output = Stalled()
    summary = bandwise.sort(
        "m.onnx", "cube.hdr", output, white="white.hdr", dark="dark.hdr", rate=800, buffer=20
    ).summary()
    objects = [json.loads(line) for line in output.getvalue().splitlines()]
    assert summary["dropped"] > 0 and summary["lines"] + summary["dropped"] == 128
    assert "lines were dropped" in summary["notes"][0]
    whole = {one.area for one in belt.objects}
    assert all(one["area"] in whole or (one["lost_lines"] and one["class"] == "unknown") for one in objects)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one child process")
def test_objects_come_at_once_and_ctrl_c_flushes_the_open_ones(belt, tmp_path):
    content = (tmp_path / "cube.img").read_bytes()
    with start() as process:
        process.stdin.write(content[: len(content) * 48 // 128 + 100])
        early = [json.loads(process.stdout.readline()) for one in belt.objects if one.last_line < 32]
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        late = [json.loads(line) for line in process.stdout.read().splitlines()]
        assert process.wait(30) == 0 and b"Traceback" not in process.stderr.read()
    assert len(early + late) == sum(one.first_line < 48 for one in belt.objects)
    assert late and all(one["truncated"] for one in late) and not any(one["truncated"] for one in early)


def test_a_closed_output_ends_the_run_quietly(belt, tmp_path):
    with start() as process:
        process.stdout.close()
        process.stdin.write((tmp_path / "cube.img").read_bytes()[: 40 * 128 * 12 * 2])
        errors = process.stderr.read().decode()
        assert process.wait(30) == 0
    assert "has closed it" in errors and "Traceback" not in errors and "Exception" not in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cube.hdr", *REFERENCES, "--json"], "Give -o FILE"),
        (["cube.hdr", *REFERENCES, "-o", "white.img"], "is an input"),
        (["cube.hdr", *REFERENCES, "-o", "other.onnx"], "End the name in .jsonl"),
        (["cube.hdr"], "--white and --dark"),
        (["cube.hdr", *REFERENCES, "--buffer", "5"], "needs --rate"),
        (["cube.hdr", *REFERENCES, "--reject", "decayed"], "CLASS=SHARE"),
        (["cube.hdr", *REFERENCES, "--samples", "5"], "Leave out --samples"),
        (["absent.hdr"], "does not exist"),
    ],
)
def test_bad_arguments(belt, capsys, arguments, message):
    assert run(["sort", "m.onnx", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_bad_frame_layouts(belt, tmp_path):
    write_envi(tmp_path / "bsq.hdr", belt.cube, "bsq")
    for options, message in [
        ({"header": "bsq.hdr"}, "line by line"),
        ({"bands": 224}, "bands= is 224"),
        ({"samples": 640}, "128 samples wide"),
        ({"samples": 10**12}, "past the limit"),
        ({"white": None, "dark": None}, "layout is not known"),
    ]:
        with pytest.raises(bandwise.InputError, match=message):
            sort(io.BytesIO(), **options)
    assert sort(io.BytesIO()).summary()["latency_ms"]["p50"] is None


def test_the_file_behind_a_stream_is_never_the_output(belt, tmp_path):
    recording = (tmp_path / "cube.img").rename(tmp_path / "recording")
    size = recording.stat().st_size
    with (
        io.FileIO(recording) as frames,
        pytest.raises(bandwise.InputError, match="where the frames come from"),
    ):
        sort(frames, output="recording")
    assert recording.stat().st_size == size


def test_frames_in_another_layout_get_a_hint(belt):
    with io.FileIO("cube.img") as frames:
        assert "interleave=" in " ".join(sort(frames, interleave="bip", background=0.15).summary()["notes"])


def test_the_demos_belt(pixel_model, tmp_path):
    belt = sort_simulated_belt(pixel_model, tmp_path, lines=96, foreign=0.2)
    assert belt.summary["objects"] == belt.true_objects and belt.summary["unknown_objects"] > 0
    assert belt.right >= 0.95 * belt.true_objects


class TestLineRate:
    @pytest.fixture
    def rings(self):
        """One class lies on both sides of the other, which no linear model can follow, and SNV hides."""
        table = spectra_table(120, 12, 2, contrast=0)
        side = np.where(table.column("label") == "class 1", 0, np.tile([1, 1, -1, -1], 30))
        return replace(table, values=table.values + 0.2 * side[:, None].astype("f4"))

    def test_a_limit_that_bites_gives_a_linear_model_and_its_price(self, rings, monkeypatch):
        monkeypatch.setattr(
            line_rate, "sorting_rate", lambda model, _: 10 if model.info.linear_steps is None else 9000
        )
        result = bandwise.train(rings, label="label", group="sample", folds=2, line_rate=5000)
        (said,) = (text for text in result.notes if "limit" in text)
        assert result.model.info.linear_steps is not None
        assert "about 9,000" in said and "100.0% without" in said
        assert f"{100 * result.scores.balanced_accuracy:.1f}% with the limit" in said

    def test_rates_are_measured_through_the_sorter(self, rings):
        options = {"label": "label", "group": "sample", "folds": 0, "model": "lda"}
        assert any("cost no accuracy" in text for text in bandwise.train(rings, line_rate=1, **options).notes)
        with pytest.raises(bandwise.InputError, match=r"the model lda sorts about [\d,]+ lines"):
            bandwise.train(rings, line_rate=1e10, **options)

"""Build a wheel, install it without extras outside the checkout, and use it as a new user would.

Give a requirement, such as a git URL, to install that in place of the wheel.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WINE = Path(os.environ.get("BANDWISE_DATA", ROOT.parent / "shared" / "data")) / "tables" / "wine.csv"


def check(folder):
    def run(*command, status=0):
        done = subprocess.run(
            list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False
        )
        if done.returncode != status:
            sys.exit(f"{command} gave status {done.returncode}, not {status}:\n{done.stdout}{done.stderr}")
        return done

    venv.create(folder / "env")
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    python, bandwise = scripts / "python", scripts / "bandwise"
    if not (source := sys.argv[1:]):
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        source = list(folder.glob("*.whl"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "-c", ROOT / "constraints.txt", *source)

    for extra in ("torch", "dask"):
        run(python, "-c", f"import {extra}", status=1)
    assert json.loads(run(bandwise, "demo", "démo 1", "--json").stdout)["balanced_accuracy"] > 0.9
    table = WINE if WINE.exists() else folder / "démo 1" / "simulated.csv"
    assert (
        json.loads(run(bandwise, "train", table, "-o", "m.onnx", "--json").stdout)["balanced_accuracy"] > 0.6
    )
    assert "[[experiments]]" in run(bandwise, "study", "honey", "--show").stdout
    assert "cnn-msra" in run(bandwise, "train", "--help").stdout
    assert ".[deep]" in run(bandwise, "train", table, "--model", "cnn", "-o", "n.onnx", status=2).stderr
    run(python, ROOT / "tests" / "stored" / "replay.py")
    print("The plain install works: demo, training, help and every stored model, without torch.")


with tempfile.TemporaryDirectory() as temporary:
    check(Path(temporary))

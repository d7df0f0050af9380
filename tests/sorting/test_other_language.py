"""A model file runs in JavaScript, with no Python, and says the same."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bandwise.simulate import spectra_table

PROJECT = Path(__file__).parents[1] / "node"


@pytest.mark.parametrize(
    ("recipe", "name"), [("snv,d1", "lda"), (None, "auto"), ("snv", "svm"), ("snv", "forest")]
)
def test_onnxruntime_web_agrees_with_predict(table_model, tmp_path, recipe, name):
    node = shutil.which("node")
    if node is None or not (PROJECT / "node_modules" / "onnxruntime-web").is_dir():
        pytest.skip("needs Node.js, and `npm ci --prefix tests/node`")
    model = table_model(recipe, name)
    model.save(tmp_path / "model.onnx")
    spectra = np.vstack([spectra_table(12, 12, 3, seed=4).values, np.linspace(0, 9, 12)])
    command = [node, PROJECT / "classify.mjs", tmp_path / "model.onnx"]
    done = subprocess.run(
        command, input=json.dumps(spectra.tolist()), capture_output=True, text=True, check=True
    )
    verdicts, expected = json.loads(done.stdout), model.predict(spectra)
    probabilities = np.array([verdict["probabilities"] for verdict in verdicts])
    assert probabilities == pytest.approx(expected.filter(regex="^p_").to_numpy(), abs=1e-4)
    assert [verdict["unknown"] for verdict in verdicts] == list(expected["is_unknown"])
    assert verdicts[-1]["unknown"] and not verdicts[0]["unknown"]

import runpy
from pathlib import Path

import pytest

STORED = runpy.run_path(str(Path(__file__).with_name("replay.py")))


@pytest.mark.parametrize("path", STORED["MODELS"], ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_gives_its_recorded_results(path):
    STORED["replay"](path)

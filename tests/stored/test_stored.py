import runpy
from pathlib import Path

import pytest

from bandwise.runtime.model_file import FORMAT_VERSION

STORED = runpy.run_path(str(Path(__file__).with_name("replay.py")))


@pytest.mark.parametrize("path", STORED["MODELS"], ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_gives_its_recorded_results(path):
    STORED["replay"](path)


def test_every_format_has_stored_models():
    assert {path.parent.name for path in STORED["MODELS"]} == {
        f"format-{number}" for number in range(1, FORMAT_VERSION + 1)
    }

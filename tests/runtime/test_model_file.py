from pathlib import Path

import onnx
import pytest

from bandwise.data import InputError
from bandwise.runtime import model_file

STORED = (Path(__file__).parents[1] / "stored" / "format-1" / "pls-da.onnx").read_bytes()


def test_an_earlier_format_passes_through_each_later_step_in_order(monkeypatch):
    before, current = model_file.unseal(STORED, "old")[1], model_file.FORMAT_VERSION
    monkeypatch.setattr(model_file, "FORMAT_VERSION", current + 2)
    monkeypatch.setitem(model_file.MIGRATIONS, current, lambda info: info | {"label": "a"})
    monkeypatch.setitem(
        model_file.MIGRATIONS, current + 1, lambda info: info | {"label": info["label"] + "b"}
    )
    assert model_file.unseal(STORED, "old")[1] == before.model_copy(update={"label": "ab"})
    assert model_file.unseal(model_file.seal(onnx.load_from_string(STORED), before), "new")[1] == before


@pytest.mark.parametrize("stated", ["0", "-1", "1.5", "one", ""])
def test_a_format_that_never_was_is_not_called_newer(monkeypatch, stated):
    info = model_file.unseal(STORED, "old")[1]
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", stated)
        content = model_file.seal(onnx.load_from_string(STORED), info)
    with pytest.raises(InputError, match=f"format as '{stated}', which no bandwise has written"):
        model_file.unseal(content, "odd")

import importlib
import sys

import pytest

from bandwise.execution import compiling

KERNELS = """
from bandwise.execution.compiling import compiled
from scales.parts import (
    scaled,
)

@compiled()
def kernel(x):
    return scaled(x)
"""
PARTS = """
import numba
from scales import constants

@numba.njit
def scaled(x):
    return constants.FACTOR * x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a small package as a new process would. Gives its result, and whether that was cached."""
    package = tmp_path / "scales"
    package.mkdir()
    for name, text in {"__init__": "", "kernels": KERNELS, "parts": PARTS}.items():
        (package / f"{name}.py").write_text(text, "ascii")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def afresh(factor):
        (package / "constants.py").write_text(f"FACTOR = {factor}", "ascii")
        importlib.invalidate_caches()
        compiling._sources_checksum.cache_clear()
        kernel = importlib.import_module("scales.kernels").kernel
        result = kernel(5)
        for name in [name for name in sys.modules if name.partition(".")[0] == "scales"]:
            del sys.modules[name]
        return result, bool(kernel.stats.cache_hits)

    return afresh


def test_a_change_to_a_constant_two_imports_away_compiles_again(run):
    assert [run(2), run(2), run(3)] == [(10, False), (10, True), (15, False)]


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_file_cut_short_is_replaced(run, tmp_path, suffix, kept):
    run(2)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert [run(2), run(2)] == [(10, False), (10, True)]

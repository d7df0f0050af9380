"""From NIR spectra and hyperspectral cubes to an honestly validated model."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# ONNX Runtime otherwise reports its use to Microsoft. It reads this when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use, so that a command pays only for what it needs. __init__.pyi shows them to editors.
_HOMES = {
    "Axis": "data",
    "Cube": "data",
    "InputError": "data",
    "Spectra": "data",
    "read": "io",
    "Model": "runtime.model",
    "load": "runtime.model",
    "Sorter": "runtime.sorting",
    "convert": "workflows.convert",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "explore": "workflows.explore",
    "extract": "workflows.extract",
    "finetune": "workflows.finetune",
    "info": "workflows.info",
    "predict": "workflows.predict",
    "record": "workflows.record",
    "select": "workflows.select",
    "sort": "workflows.sort",
    "study": "workflows.study",
    "train": "workflows.train",
    "transfer": "workflows.transfer",
    "tune": "workflows.tune",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bandwise' has no attribute {name!r}")
    return getattr(import_module(f"bandwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

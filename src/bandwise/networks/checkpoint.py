"""The state of a run between two epochs, and its file: named arrays and JSON in a .npz, without pickle."""

import json
import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch

from bandwise.data import note
from bandwise.io.writing import replacing
from bandwise.networks.training import Epoch

Tensors = dict[str, torch.Tensor]

# A large network on a small table would otherwise spend longer writing than learning.
WORK_PER_WRITE = 20


@dataclass
class RunState:
    epochs: list[Epoch] = field(default_factory=list)
    first_loss: float = math.nan  # of the untrained network
    finished: bool = False
    tensors: dict[str, Tensors] = field(default_factory=dict)  # by part: the module, the optimiser and so on


class Checkpoint:
    """A file that only a run with the same fingerprint (data, settings and initial network) resumes from."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self.fingerprint = path, fingerprint
        self._unwritten: RunState | None = None
        self._next_write = 0.0

    def read(self) -> RunState | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                about = json.loads(arrays["about"].item())
                if about["fingerprint"] != self.fingerprint:
                    return None
                tensors = {
                    part: {name: torch.from_numpy(arrays[f"{part}/{name}"]) for name in names}
                    for part, names in about["parts"].items()
                }
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            note(f"{self.path} is damaged, so training starts from the beginning.")
            return None
        epochs = [Epoch(**epoch) for epoch in about["epochs"]]
        return RunState(epochs, about["first_loss"], about["finished"], tensors)

    def keep(self, state: RunState) -> None:
        """Hold the state for `flush`, and write it now unless the last write was too recent."""
        self._unwritten = state
        if state.finished or time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if (state := self._unwritten) is None:
            return
        start = time.monotonic()
        about = {
            "fingerprint": self.fingerprint,
            "epochs": [asdict(epoch) for epoch in state.epochs],
            "first_loss": state.first_loss,
            "finished": state.finished,
            "parts": {part: list(tensors) for part, tensors in state.tensors.items()},
        }
        arrays = {
            f"{part}/{name}": tensor.cpu().numpy()
            for part, tensors in state.tensors.items()
            for name, tensor in tensors.items()
        }
        with replacing(self.path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, about=json.dumps(about).encode(), **arrays)
        self._unwritten = None
        end = time.monotonic()
        self._next_write = end + WORK_PER_WRITE * (end - start)

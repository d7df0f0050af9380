"""Where a network trains, in which number format, and how its runs are made repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bandwise.data import InputError, option, unknown_name
from bandwise.networks.training import Precision

HAS_ONEDNN: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def choose_device(name: str) -> torch.device:
    """`auto` is the first of cuda, mps and cpu that is present."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind in present if present[kind]))
    if name not in present:
        raise unknown_name("device", name, ["auto", *present])
    if not present[name]:
        raise InputError(
            f"{option('device', name)}: PyTorch {torch.__version__} finds no such device here. "
            f"Use {option('device', 'cpu')}, or install a build of PyTorch that supports your GPU."
        )
    return torch.device(name)


def number_format(device: torch.device, precision: Precision) -> torch.dtype:
    """The type for products. Mixed precision is used only where the hardware has it: emulated, it is slow."""
    if precision == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = HAS_ONEDNN and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def repeatable(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch inside the block, and leave the caller's random numbers as they were."""
    gpu = device.type if device and device.type != "cpu" else None
    with (
        torch.random.fork_rng(devices=[0] if gpu else [], device_type=gpu or "cuda"),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False),
    ):
        torch.default_generator.manual_seed(seed)
        if gpu:
            torch.get_device_module(gpu).manual_seed(seed)
        yield

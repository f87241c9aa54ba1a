"""Choosing between the CPU and a GPU."""

import logging
import os
from pathlib import Path

import torch

from asrkit.config.schema import DEVICES
from asrkit.errors import UserError

log = logging.getLogger(__name__)

NVIDIA_DEVICE = Path("/dev/nvidiactl")


def choose_device(name: str) -> torch.device:
    """The device that `auto`, `cpu` or `cuda` means here. Under torchrun, each rank has its own GPU."""
    if name not in DEVICES:
        raise UserError(f"unknown device {name!r}; choose from {', '.join(DEVICES)}")
    if name == "cpu":
        return torch.device("cpu")
    rank, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if count and rank >= count:
        raise UserError(f"rank {rank} has no GPU, as this machine has {count}; use --nproc-per-node={count}")
    obstacle = _gpu_obstacle(device := torch.device("cuda", rank))
    if obstacle and name == "cuda":
        raise UserError(f"the device cuda cannot be used, as {obstacle}; use the device auto")
    if obstacle and (count or NVIDIA_DEVICE.exists()):
        log.warning("warning: this machine has a GPU, but the CPU is used, as %s", obstacle)
    return torch.device("cpu") if obstacle else device


def best_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _gpu_obstacle(device: torch.device) -> str | None:
    if not torch.backends.cuda.is_built():
        return "this build of torch has no GPU support"
    if not torch.cuda.is_available():
        return "torch sees no GPU; check the driver, CUDA_VISIBLE_DEVICES and what the job asked for"
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        return f"this build of torch cannot run on it ({str(error).splitlines()[0]})"
    return None

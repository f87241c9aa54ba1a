"""Choosing the back end that runs the recurrence."""

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from shutil import which

import torch
from torch import Tensor

from asrkit.errors import UserError
from asrkit.ops import fused, reference
from asrkit.ops.types import State

log = logging.getLogger(__name__)

BACKENDS = ("auto", "reference", "cpu", "cuda")


def choose_backend(
    name: str, device: torch.device, dtype: torch.dtype = torch.float32, recurrent_dim: int = 1
) -> str:
    """The back end that `name` means for weights of this device and type; an error if it cannot run."""
    if name not in BACKENDS:
        raise UserError(f"unknown back end {name!r}; choose from {', '.join(BACKENDS)}")
    if name == "reference":
        return name
    obstacle = _obstacle(device.type if name == "auto" else name, device, dtype, recurrent_dim)
    if name == "auto":
        if obstacle and device.type == "cuda":
            log.warning(
                "LSTMP runs as a slow Python loop, because the cuda back end cannot run: %s", obstacle
            )
        return "reference" if obstacle else device.type
    if obstacle:
        raise UserError(f"the {name} back end cannot run: {obstacle}; use the back end auto")
    return name


@cache
def load_recurrence(
    name: str, device: torch.device, dtype: torch.dtype, recurrent_dim: int = 1
) -> Callable[..., tuple[Tensor, State]]:
    """A function with the signature of `reference.recurrence`."""
    backend = choose_backend(name, device, dtype, recurrent_dim)
    log.info("LSTMP back end: %s", backend)
    if backend == "reference":
        return reference.recurrence
    return partial(fused.recurrence, import_module(f"asrkit.ops.{backend}"))


def _obstacle(backend: str, device: torch.device, dtype: torch.dtype, recurrent_dim: int) -> str | None:
    if backend != device.type or backend not in BACKENDS:
        return f"the model is on the device {device.type}"
    if dtype != torch.float32:
        return f"it needs float32 weights, not {dtype}"
    return _gpu_obstacle(device, recurrent_dim) if backend == "cuda" else None


def _gpu_obstacle(device: torch.device, recurrent_dim: int) -> str | None:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "it needs an NVIDIA GPU of compute capability 8.0 or more"
    if not find_spec("triton"):
        return "Triton is not installed"
    if not (os.environ.get("CC") or which("gcc") or which("clang")):
        return "Triton needs a C compiler, and there is no gcc, clang or $CC"
    from asrkit.ops.cuda.plan import describe, fits

    if not fits(recurrent_dim, describe(device)):
        return f"a recurrent size of {recurrent_dim} is too large for this GPU's shared memory"
    return None

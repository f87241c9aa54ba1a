"""One decision for all kernels: which back end runs the recurrence, the pooling and the loss."""

import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module

import torch
from torch import Tensor

from asrkit.config.schema import BACKENDS
from asrkit.errors import UserError
from asrkit.ops import fused, reference
from asrkit.ops.types import State

log = logging.getLogger(__name__)


def choose_backend(
    name: str, device: torch.device, dtype: torch.dtype = torch.float32, recurrent_dim: int = 1
) -> str:
    """The back end that `name` means for weights of this device and type; an error if it cannot run."""
    if name not in BACKENDS:
        raise UserError(f"unknown back end {name!r}; choose from {', '.join(BACKENDS)}")
    if (
        name == "reference" or torch.compiler.is_exporting()
    ):  # an exported graph holds torch's operators alone
        return "reference"
    return _choose(name, device, dtype, recurrent_dim)


def load_recurrence(backend: str) -> Callable[..., tuple[Tensor, State]]:
    """A chosen back end's function with the signature of `reference.recurrence`."""
    return reference.recurrence if backend == "reference" else _fused_recurrence(backend)


@cache
def load_short_recurrence() -> Callable[..., tuple[Tensor, tuple[Tensor, Tensor]]]:
    """The CPU's function for a few frames. Like the others, it is imported only when it is needed."""
    return import_module("asrkit.ops.cpu.short").recurrence


@cache
def _fused_recurrence(backend: str) -> Callable[..., tuple[Tensor, State]]:
    return partial(fused.recurrence, import_module(f"asrkit.ops.{backend}"))


@cache
def _choose(name: str, device: torch.device, dtype: torch.dtype, recurrent_dim: int) -> str:
    obstacle = _obstacle(device.type if name == "auto" else name, device, dtype, recurrent_dim)
    if obstacle and name != "auto":
        raise UserError(f"the {name} back end cannot run: {obstacle}; use the back end auto")
    if obstacle and device.type == "cuda":
        log.warning("The model runs slowly, in plain torch, as the cuda back end cannot run: %s", obstacle)
    return "reference" if obstacle else device.type


def _obstacle(backend: str, device: torch.device, dtype: torch.dtype, recurrent_dim: int) -> str | None:
    if backend != device.type or backend not in BACKENDS:
        return f"the model is on the device {device.type}"
    if dtype != torch.float32:
        return f"it needs float32 weights, not {dtype}"
    return _gpu_obstacle(device, recurrent_dim) if backend == "cuda" else None


def _gpu_obstacle(device: torch.device, recurrent_dim: int) -> str | None:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "it needs an NVIDIA GPU of compute capability 8.0 or more"
    try:
        _build_a_kernel(device)
    except Exception as error:  # Triton's build can fail in as many ways as a compiler can
        return f"Triton cannot build a kernel; it needs a C compiler and Python's headers ({error!r:.200})"
    from asrkit.ops.cuda.plan import describe, fits

    if not fits(recurrent_dim, describe(device)):
        return f"a recurrent size of {recurrent_dim} is too large for this GPU's shared memory"
    return None


def _build_a_kernel(device: torch.device) -> None:
    from asrkit.ops.cuda.ctc import TritonCtc

    one = torch.ones(1, dtype=torch.int64, device=device)
    TritonCtc.apply(torch.zeros(1, 1, 2, device=device), one, one[None], one).item()

"""Choosing the back end that runs the recurrence."""

import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor

from asrkit.errors import UserError
from asrkit.ops import fused, reference
from asrkit.ops.types import State

log = logging.getLogger(__name__)

BACKENDS = ("auto", "reference", "cpu", "cuda")


def choose_backend(name: str, device: torch.device, dtype: torch.dtype = torch.float32) -> str:
    """The back end that `name` means for weights of this device and type; an error if it cannot run."""
    if name not in BACKENDS:
        raise UserError(f"unknown back end {name!r}; choose from {', '.join(BACKENDS)}")
    if name == "reference":
        return name
    obstacle = _obstacle(device.type if name == "auto" else name, device, dtype)
    if name == "auto":
        return "reference" if obstacle else device.type
    if obstacle:
        raise UserError(f"the {name} back end cannot run: {obstacle}; use the back end auto")
    return name


@cache
def load_recurrence(
    name: str, device: torch.device, dtype: torch.dtype
) -> Callable[..., tuple[Tensor, State]]:
    """A function with the signature of `reference.recurrence`."""
    backend = choose_backend(name, device, dtype)
    log.info("LSTMP back end: %s", backend)
    if backend == "reference":
        return reference.recurrence
    return partial(fused.recurrence, import_module(f"asrkit.ops.{backend}"))


def _obstacle(backend: str, device: torch.device, dtype: torch.dtype) -> str | None:
    if backend != device.type or backend not in BACKENDS:
        return f"the model is on the device {device.type}"
    if dtype != torch.float32:
        return f"it needs float32 weights, not {dtype}"
    if backend == "cuda" and not find_spec("triton"):
        return "Triton is not installed"
    if backend == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return "it needs a GPU of compute capability 8.0 or more"
    return None

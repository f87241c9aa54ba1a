"""Where a run computes: its device, precision, threads and, under torchrun, its rank."""

import gc
import logging
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import TypeVar

import joblib
import torch
import torch.distributed as dist
from torch import Tensor

from asrkit.config import TrainerConfig
from asrkit.ops.devices import choose_device

T = TypeVar("T")


# Ranks wait this long for the first one to download and prepare a corpus. A dead rank is noticed at once.
RANK_TIMEOUT = timedelta(hours=24)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    rank: int = 0
    ranks: int = 1

    def describe(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            cpuinfo = Path("/proc/cpuinfo")
            model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
            name = f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} thread(s)"
        return name if self.ranks == 1 else f"{self.ranks} ranks of {name}"

    def send(self, tensor: Tensor) -> Tensor:
        """Copy to the device without making the host wait for it."""
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )

    def sum(self, tensor: Tensor) -> Tensor:
        if self.ranks > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank. It also makes them wait for each other."""
        values = [value] * self.ranks
        if self.ranks > 1:
            dist.all_gather_object(values, value)
        return values

    @contextmanager
    def alone(self) -> Iterator["Hardware"]:
        """For one rank's work while the others wait. Torchrun gives each one thread; this takes all cores."""
        with torch_threads(joblib.cpu_count() if self.ranks > 1 else None):
            yield Hardware(self.device)

    @contextmanager
    def first_rank_first(self) -> Iterator[None]:
        """The other ranks enter when the first has left, and so find its work in the caches."""
        if self.rank:
            self.gather(None)
            yield
        else:
            with self.alone():
                yield
            self.gather(None)


@contextmanager
def claim_hardware(config: TrainerConfig) -> Iterator[Hardware]:
    """The threads, current GPU and random state of the calling program are as before when this ends."""
    device = choose_device(config.device)
    gpus = [device.index] if device.type == "cuda" else []
    with (
        torch_threads(config.threads),
        torch.random.fork_rng(gpus),
        torch.cuda.device(gpus[0]) if gpus else nullcontext(),
    ):
        if dist.is_torchelastic_launched():
            yield from _join_ranks(device)
        else:
            yield Hardware(device)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _join_ranks(device: torch.device) -> Iterator[Hardware]:
    # Torch loads this module later by itself, and its default arguments would then keep the group alive.
    import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=RANK_TIMEOUT)
    if dist.get_rank():
        logging.getLogger("asrkit").setLevel(logging.ERROR)
    try:
        yield Hardware(device, dist.get_rank(), dist.get_world_size())
        dist.barrier()  # torchrun ends all ranks if one fails, so none may leave while the first still writes
    finally:
        # A wrapper left in a reference cycle would keep gloo's threads running into the interpreter's exit.
        gc.collect()
        dist.destroy_process_group()

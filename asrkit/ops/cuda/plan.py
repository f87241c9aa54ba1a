"""How a layer is cut into programs. Lengths and batch sizes play no part, so they never cause compilation."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from triton import cdiv, next_power_of_2

WEIGHT_BYTES = {"bf16": 2, "tf32": 4, "ieee": 4, "tf32x3": 8}  # tf32x3 holds a high and a low part
REGISTER_BYTES = 80 * 1024  # of weights in a program; more would spill
MIN_CELLS = 16  # the shortest inner axis of a product
DIRECT_WORDS = 16384  # that a program reads in about the time of a second trip
FULL_BATCH = 64  # tiles get enough rows for this batch to fit the GPU at once


class Gpu(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # that one program may use


@dataclass(frozen=True)
class Plan:
    """The kernels' compile-time constants."""

    G: int
    C: int
    P: int
    R: int
    GATE_MASK: int  # the last axes of the masks: 1, or C and R
    RECURRENT_MASK: int
    PRECISION: str  # of float32 products
    ROWS: int  # of the batch, in one program
    CELLS: int  # in one program
    WARPS: int
    RELAYED: bool
    PINNED: bool  # weights lie in registers, not in shared memory

    @property
    def RECURRENT(self) -> int:
        return _padded(self.R)

    @property
    def SLICES(self) -> int:
        return cdiv(self.C, self.CELLS)

    @property
    def PADDED_SLICES(self) -> int:
        return next_power_of_2(self.SLICES)

    @property
    def WORDS(self) -> int:
        return self.ROWS * self.RECURRENT

    @property
    def PIECE(self) -> int:
        return next_power_of_2(cdiv(self.WORDS, self.SLICES))


@cache
def describe(device: torch.device) -> Gpu:
    """Triton's interpreter runs one program after another, like a GPU with one multiprocessor."""
    if device.type == "cpu":
        return Gpu(1, 2**20)
    properties: Any = torch.cuda.get_device_properties(device)
    return Gpu(properties.multi_processor_count, properties.shared_memory_per_block_optin)


def fits(recurrent_dim: int, gpu: Gpu, products: str = "ieee", rows: int = 4) -> bool:
    """Whether shared memory holds the smallest slice of the weights and the tile that is fed back."""
    per_unit = WEIGHT_BYTES[products] * 5 * MIN_CELLS + max(WEIGHT_BYTES[products], 4) * rows
    return _padded(recurrent_dim) * per_unit + 2048 <= gpu.shared_bytes


@cache
def make_plan(G: int, C: int, P: int, R: int, masks: tuple[int, int], products: str, gpu: Gpu) -> Plan:
    """The rules come from timing on an H100."""
    if products == "tf32x3" and not fits(R, gpu, products, rows=16):
        products = "ieee"  # as exact and half the size, but without tensor cores
    most_cells = REGISTER_BYTES // (5 * _padded(R) * WEIGHT_BYTES[products])
    cells = _padded(C) if _padded(C) <= min(most_cells, 128) else max(min(most_cells, 64), MIN_CELLS)
    slices = cdiv(C, cells)
    rows = next_power_of_2(cdiv(FULL_BATCH * G * slices, gpu.multiprocessors))
    rows = min(max(rows, 1 if slices == 1 else 4), 16 if fits(R, gpu, products, rows=16) else 4)
    warps = 4 if 2 * cells <= most_cells else 8
    if slices > 1:
        rows = max(rows, 32 * warps // _padded(R))  # the exchange needs a word for each thread
    relayed = slices * rows * _padded(R) > DIRECT_WORDS
    pinned = cells <= most_cells and products != "ieee"  # without tensor cores, threads would need copies
    precision = "ieee" if products == "bf16" else products
    return Plan(G, C, P, R, *masks, precision, rows, cells, warps, relayed, pinned)


def _padded(size: int) -> int:
    return max(next_power_of_2(size), MIN_CELLS)

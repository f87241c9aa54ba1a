"""The GPU back end: `fused.Loops` in Triton."""

from typing import Any

import torch
import triton
from torch import Tensor

from asrkit.ops.cuda import kernels
from asrkit.ops.cuda.plan import Plan, describe, make_plan
from asrkit.ops.types import Masks, State, Tape, Weights

MAX_GRID_HEIGHT = 65535


def forward_loop(
    tape: Tape, output: Tensor, lengths: Tensor, weights: Weights, masks: Masks, state: State, decay: float
) -> State:
    final = State(*(part.clone() for part in state))
    weights = Weights(*(tensor.contiguous() for tensor in weights))
    _launch(kernels.forward, (tape, output, weights, final), len(output), lengths, weights, masks, decay)
    return final


def backward_loop(
    tape: Tape,
    d_hidden: Tensor,
    d_output: Tensor,
    lengths: Tensor,
    weights: Weights,
    masks: Masks,
    state: State,
    d_final: State,
    decay: float,
) -> tuple[State, Tensor]:
    d_state = State(*(part.clone() for part in d_final))
    weights = Weights(*(tensor.contiguous() for tensor in weights))
    batch, directions, cell_dim = state.cell.shape
    sums = state.cell.new_zeros(batch, directions, 7, cell_dim)
    tensors = tape, d_hidden, d_output, weights, state.cell, d_state, sums
    _launch(kernels.backward, tensors, len(d_output), lengths, weights, masks, decay)
    return d_state, sums


def _launch(
    kernel: Any, tensors: tuple, frames: int, lengths: Tensor, weights: Weights, masks: Masks, decay: float
) -> None:
    plan = _plan(weights, masks)
    tiles = plan.G * triton.cdiv(len(lengths), plan.ROWS)
    strides = [stride for mask in masks for stride in _row_strides(mask)]
    # The slices of a tile wait for each other, so all programs of a launch must run at once: one for each
    # multiprocessor at most. The driver refuses a cooperative launch for which that would not hold.
    at_once = describe(lengths.device).multiprocessors // plan.SLICES
    waits = plan.SLICES > 1 and at_once > 0
    if at_once:
        launches = [(0, frames, (True, plan.RELAYED, True))]
    else:  # Too many slices for that. With a launch for each stage of each step, none has to wait.
        stages = [(True, False, False), *[(False, True, False)] * plan.RELAYED, (False, False, True)]
        launches = [(step, step + 1, stage) for step in range(frames) for stage in stages]
    wave = at_once if waits else MAX_GRID_HEIGHT
    with torch.cuda.device_of(lengths):
        for first in range(0, tiles, wave):
            count = min(wave, tiles - first)
            mailbox = lengths.new_zeros(count, 2, plan.SLICES + 1, plan.WORDS)
            for start, stop, stage in launches:
                kernel[plan.SLICES, count](
                    *(*tensors, lengths, masks, mailbox, float(decay)),
                    *(first, start, stop, frames, len(lengths), *strides, plan, *stage),
                    num_warps=plan.WARPS,
                    num_stages=1,
                    maxnreg=255,
                    launch_cooperative_grid=waits,
                )


def _plan(weights: Weights, masks: Masks) -> Plan:
    if weights.recurrent.dtype == torch.bfloat16:
        products = "bf16"
    else:
        products = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "tf32x3"
    directions, output_dim, cell_dim = weights.projection.shape
    sizes = directions, cell_dim, output_dim, weights.recurrent.shape[2]
    mask_sizes = masks.gates.shape[-1], masks.recurrent.shape[-1]
    return make_plan(*sizes, mask_sizes, products, describe(weights.bias.device))


def _row_strides(mask: Tensor) -> list[int]:
    """The strides of T, B and G, counted in whole rows of the mask; zero where it broadcasts."""
    frames, batch, directions = mask.shape[:3]
    return [batch * directions * (frames > 1), directions * (batch > 1), int(directions > 1)]

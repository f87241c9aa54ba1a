"""A forward layer on the few frames of a stream's chunk: one launch, with the weights read where they lie."""

from typing import Any

from torch import Tensor

from asrkit.ops.cpu.loops import forward_task
from asrkit.ops.cpu.matmul import multiply, whole_vectors
from asrkit.ops.cpu.simd import LANES, at, load, store
from asrkit.ops.cpu.threads import View, inline, kernel
from asrkit.ops.types import Weights


def recurrence(
    x: Tensor, weights: Weights, keep: Tensor, state: tuple[Tensor, Tensor] | None, decay: float
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Float32 (B, T, D) to (B, T, P), with the cell (B, 1, C) and the recurrent output (B, 1, R).

    `keep` (3,) multiplies the gates. There is no gradient.
    """
    (batch, frames, _), (_, outputs, cells) = x.shape, weights.projection.shape
    size = weights.recurrent.shape[2]
    first = state or (x.new_zeros(batch, 1, cells), x.new_zeros(batch, 1, size))
    y, final = (
        x.new_empty(batch, frames, outputs),
        (x.new_empty(batch, 1, cells), x.new_empty(batch, 1, size)),
    )
    scratch = x.new_empty(batch, 2 * frames + 5, whole_vectors(4 * cells + outputs) + 32)
    inputs = (part.contiguous() for part in (x, *weights, keep, *first))
    _run(batch, 0, *inputs, float(decay), scratch, y, *final)
    return y, final


@inline
def _over_time(data: Any, frames: int, width: int, stride: int) -> View:
    """One row of one direction, (T, 1, 1, width)."""
    return View(data, (frames, 1, 1, width), (stride, 0, 0, 1))


@inline
def _rows(data: Any, stride: int) -> View:
    return View(data, (1, 1, 1), (0, stride, 1))


# fmt: off
@kernel
def _run(
    b: int, x: View,
    w_input: View, w_recurrent: View, bias: View, peepholes: View, w_projection: View, projection_bias: View,
    keep: View, first_cell: View, first_recurrent: View, decay: float,
    scratch: View, y: View, last_cell: View, last_recurrent: View,
) -> None:
    # fmt: on
    (_, frames, D), (_, P, C), R = x.shape, w_projection.shape, w_recurrent.shape[2]
    pitch = scratch.strides[1]
    gates, hidden, spare = at(scratch, b), at(scratch, b, frames), at(scratch, b, 2 * frames)
    unused, one = _over_time(spare + 4 * pitch + LANES, frames, C, 0), spare + 4 * pitch
    store(one, 1.0)
    multiply(_rows(at(x, b), D), 0, frames, w_input, 0, D, 4 * C, _rows(gates, pitch))
    cell, recurrent, operand, result = spare, spare + pitch, spare + 2 * pitch, spare + 3 * pitch
    forward_task(
        0, _over_time(gates, frames, 4 * C, pitch), unused, _over_time(hidden, frames, C, pitch),
        _over_time(unused.data, frames, R, 0), View((frames,), (1,), (1,)),
        View(keep.data, (1, 1, 1, 3, 1), (0, 0, 0, 1, 1)), _over_time(one, frames, 1, 0), decay,
        _rows(cell, 0), _rows(recurrent, 0), _rows(operand, 0), _rows(operand, 0), _rows(result, 0),
        w_recurrent, w_projection, bias, peepholes, projection_bias, _over_time(at(y, b), frames, P, P),
        _rows(at(first_cell, b), 0), _rows(at(first_recurrent, b), 0),
        _rows(at(last_cell, b), 0), _rows(at(last_recurrent, b), 0),
    )  # fmt: skip
    rest = View(at(w_projection, 0, R), w_projection.shape, w_projection.strides)
    multiply(_rows(hidden, pitch), 0, frames, rest, 0, C, P - R, _rows(at(y, b, 0, R), P))
    for t in range(frames):
        for j in range(R, P, LANES):
            store(at(y, b, t, j), load(at(y, b, t, j), P - j) + load(at(projection_bias, 0, j), P - j), P - j)

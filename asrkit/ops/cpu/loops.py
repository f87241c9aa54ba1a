"""The LSTMP's time loops. A task takes some rows of one direction through all of time, without barriers."""

from typing import Any

import torch
from torch import Tensor

from asrkit.ops.cpu.functions import clear, scale, sigmoid, tanh
from asrkit.ops.cpu.matmul import multiply, pack, whole_vectors
from asrkit.ops.cpu.simd import LANES, at, load, prefetch, splat, store
from asrkit.ops.cpu.threads import View, inline, kernel
from asrkit.ops.types import Masks, State, Tape, Weights

MOST_ROWS = 24  # of a task: more would push its buffers out of the cache


def forward_loop(
    tape: Tape, output: Tensor, lengths: Tensor, weights: Weights, masks: Masks, state: State, decay: float
) -> State:
    size = tape.fed.shape[3]
    matrices = pack(weights.recurrent.mT), pack(weights.projection[:, :size].mT)
    vectors = (part.contiguous() for part in (weights.bias, weights.peepholes, weights.projection_bias))
    final = State(*map(torch.empty_like, state))
    _forward(*_plan(tape, lengths, masks, decay), *matrices, *vectors, output, *state, *final)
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
    _, directions, cell_dim = state.cell.shape
    matrices = pack(weights.recurrent), pack(weights.projection[:, : tape.fed.shape[3]])
    plan = _plan(tape, lengths, masks, decay)
    d_state = State(*map(torch.empty_like, state))
    sums = state.cell.new_zeros(plan[0] // directions, directions, 7, whole_vectors(cell_dim))
    peepholes = weights.peepholes.contiguous()
    _backward(*plan, *matrices, peepholes, d_hidden, d_output, state.cell, *d_final, *d_state, sums)
    return d_state, sums[..., :cell_dim]


def _plan(tape: Tape, lengths: Tensor, masks: Masks, decay: float) -> tuple[Any, ...]:
    """The tasks, their work, and the arguments that both kernels begin with."""
    frames, batch, directions, cell_dim = tape.cells.shape
    size, threads = tape.fed.shape[3], torch.get_num_threads()
    rounds = -(-batch * directions // (threads * MOST_ROWS))
    blocks = min(batch, max(rounds * threads // directions, 1))
    tasks, rows = blocks * directions, -(-batch // max(blocks, 1))
    # Each task's own rows: the state, and a product's operand (a small and a wide one) and result.
    narrow, wide = whole_vectors(size), whole_vectors(max(4 * cell_dim, size)) + 32
    scratch = (
        tape.cells.new_empty(tasks, rows, whole_vectors(cell_dim)),
        tape.cells.new_empty(tasks, rows, narrow),
        tape.gates.new_zeros(tasks, rows, narrow),
        tape.gates.new_zeros(tasks, rows, wide),
        tape.cells.new_empty(tasks, rows, wide),
    )
    factors = (mask.expand(frames, batch, directions, *mask.shape[3:]) for mask in masks)
    return (
        tasks,
        5 * size * tape.cells.numel(),
        *tape,
        lengths.long().contiguous(),
        *factors,
        float(decay),
        *scratch,
    )


@inline
def _factor(mask: Any, units: int, j: int) -> Any:
    """Units j onward of a mask that has `units` numbers, or one for all."""
    return splat(mask[0]) if units == 1 else load(mask + j, units - j)


@inline
def _share(task: int, tasks: int, batch: int, directions: int) -> tuple[int, int, int]:
    """A task's direction, and where its rows start and stop."""
    block, blocks = task // directions, tasks // directions
    return task % directions, block * batch // blocks, (block + 1) * batch // blocks


# fmt: off
@inline
def forward_task(
    task: int, gates: View, cells: View, hidden: View, fed: View, lengths: View,
    gate_mask: View, recurrent_mask: View, decay: float,
    cell: View, recurrent: View, narrow: View, wide: View, result: View,
    w_recurrent: View, w_projection: View, bias: View, peepholes: View, projection_bias: View,
    output: View, first_cell: View, first_recurrent: View, last_cell: View, last_recurrent: View,
) -> None:
    # fmt: on
    frames, batch, directions, C = cells.shape
    R, units = fed.shape[3], gate_mask.shape[4]
    g, start, stop = _share(task, cell.shape[0], batch, directions)
    w, b_gates, ahead = at(peepholes, g), at(bias, g), (1 - 2 * g) * batch * directions * C
    for b in range(start, stop):
        scale(at(cell, task, b - start), at(first_cell, b, g), 1.0, C)
        scale(at(recurrent, task, b - start), at(first_recurrent, b, g), 1.0, R)
    for step in range(frames):
        t = frames - 1 - step if g else step
        rows = 0  # only the rows that have a frame t enter the products
        for b in range(start, stop):
            if t < lengths.data[b]:
                scale(at(fed, t, b, g), at(recurrent, task, b - start), decay, R)
                scale(at(narrow, task, rows), at(recurrent, task, b - start), decay, R)
                rows += 1
            else:
                clear(at(fed, t, b, g), R)
                clear(at(hidden, t, b, g), C)
                clear(at(output, t, b, g), R)
        multiply(narrow, task, rows, w_recurrent, g, R, 4 * C, result)
        row = 0
        for b in range(start, stop):
            if t >= lengths.data[b]:
                continue
            a, fed_back, k = at(gates, t, b, g), at(result, task, row), at(gate_mask, t, b, g)
            c_now, c_saved, m_saved = at(cell, task, b - start), at(cells, t, b, g), at(hidden, t, b, g)
            # Two short loops, not one, so that the processor overlaps their long chains of latency.
            for j in range(0, C, LANES):
                n = C - j
                c_past = decay * load(c_now + j, n)
                i = sigmoid(_input(a, fed_back, b_gates, j, n) + load(w + j, n) * c_past)
                f = sigmoid(_input(a, fed_back, b_gates, C + j, n) + load(w + C + j, n) * c_past)
                update = tanh(_input(a, fed_back, b_gates, 2 * C + j, n))
                c = _factor(k + units, units, j) * f * c_past + _factor(k, units, j) * i * update
                store(a + j, i, n)
                store(a + C + j, f, n)
                store(a + 2 * C + j, update, n)
                store(c_now + j, c)
                store(c_saved + j, c, n)
                prefetch(c_saved + ahead + j)
                prefetch(a + 4 * ahead + j)
                prefetch(a + 4 * ahead + C + j)
            for j in range(0, C, LANES):
                n = C - j
                c = load(c_now + j)
                o = sigmoid(_input(a, fed_back, b_gates, 3 * C + j, n) + load(w + 2 * C + j, n) * c)
                m = _factor(k + 2 * units, units, j) * o * tanh(c)
                store(a + 3 * C + j, o, n)
                store(m_saved + j, m, n)
                store(at(wide, task, row) + j, m, n)
                prefetch(m_saved + ahead + j)
                prefetch(a + 4 * ahead + 2 * C + j)
                prefetch(a + 4 * ahead + 3 * C + j)
            row += 1
        multiply(wide, task, rows, w_projection, g, C, R, result)
        row = 0
        for b in range(start, stop):
            if t >= lengths.data[b]:
                continue
            for j in range(0, R, LANES):
                h = load(at(result, task, row) + j) + load(at(projection_bias, g) + j, R - j)
                store(at(output, t, b, g) + j, h, R - j)
                k_r = _factor(at(recurrent_mask, t, b, g), recurrent_mask.shape[3], j)
                store(at(recurrent, task, b - start) + j, k_r * h)
            row += 1
    for b in range(start, stop):
        scale(at(last_cell, b, g), at(cell, task, b - start), 1.0, C)
        scale(at(last_recurrent, b, g), at(recurrent, task, b - start), 1.0, R)


_forward = kernel(forward_task.py_func)


@inline
def _input(from_input: Any, fed_back: Any, bias: Any, j: int, n: int) -> Any:
    return load(from_input + j, n) + load(fed_back + j, n) + load(bias + j, n)


@inline
def _add(total: Any, value: Any) -> None:
    store(total, load(total) + value)


# fmt: off
@kernel
def _backward(
    task: int, gates: View, cells: View, hidden: View, fed: View, lengths: View,
    gate_mask: View, recurrent_mask: View, decay: float,
    d_cell: View, d_recurrent: View, narrow: View, wide: View, result: View,
    w_recurrent: View, w_projection: View, peepholes: View, d_hidden: View, d_output: View, first_cell: View,
    d_last_cell: View, d_last_recurrent: View, d_first_cell: View, d_first_recurrent: View, sums: View,
) -> None:
    # fmt: on
    frames, batch, directions, C = cells.shape
    R, units = fed.shape[3], gate_mask.shape[4]
    g, start, stop = _share(task, d_cell.shape[0], batch, directions)
    w, ahead = at(peepholes, g), (2 * g - 1) * batch * directions * C
    total, pitch = at(sums, task // directions, g), sums.strides[2]
    for b in range(start, stop):
        scale(at(d_cell, task, b - start), at(d_last_cell, b, g), 1.0, C)
        scale(at(d_recurrent, task, b - start), at(d_last_recurrent, b, g), 1.0, R)
    for step in range(frames):
        t = step if g else frames - 1 - step
        rows = 0
        for b in range(start, stop):
            if t >= lengths.data[b]:
                clear(at(gates, t, b, g), 4 * C)
                continue
            d_y = at(d_output, t, b, g)
            for j in range(0, R, LANES):
                k_r = _factor(at(recurrent_mask, t, b, g), recurrent_mask.shape[3], j)
                d_h = load(d_y + j, R - j) + k_r * load(at(d_recurrent, task, b - start) + j, R - j)
                store(d_y + j, d_h, R - j)
                store(at(narrow, task, rows) + j, d_h, R - j)
                prefetch(d_y + (2 * g - 1) * d_output.strides[0] + j)
            rows += 1
        multiply(narrow, task, rows, w_projection, g, R, C, result)
        row = 0
        for b in range(start, stop):
            if t >= lengths.data[b]:
                continue
            a, d_a, k = at(gates, t, b, g), at(wide, task, row), at(gate_mask, t, b, g)
            c_now, d_rest, carried = at(cells, t, b, g), at(d_hidden, t, b, g), at(d_cell, task, b - start)
            c_before = at(first_cell, b, g) if t == (lengths.data[b] - 1 if g else 0) else c_now + ahead
            for j in range(0, C, LANES):
                n = C - j
                c, o = load(c_now + j, n), load(a + 3 * C + j, n)
                squashed = tanh(c)
                d_m = load(d_rest + j, n) + load(at(result, task, row) + j)
                d_m = d_m * _factor(k + 2 * units, units, j) * o
                d_o = d_m * squashed * (1 - o)
                d_c = load(carried + j, n) + d_m * (1 - squashed * squashed) + d_o * load(w + 2 * C + j, n)
                store(carried + j, d_c)
                store(d_a + 3 * C + j, d_o, n)
                store(a + 3 * C + j, d_o, n)
                _add(total + 3 * pitch + j, d_o)
                _add(total + 6 * pitch + j, d_o * c)
                prefetch(d_rest + ahead + j)
                prefetch(c_now + 2 * ahead + j)
                prefetch(a + 4 * ahead + 3 * C + j)
            for j in range(0, C, LANES):
                n = C - j
                i, f, update = load(a + j, n), load(a + C + j, n), load(a + 2 * C + j, n)
                c_past, d_c = decay * load(c_before + j, n), load(carried + j)
                through_i, through_f = d_c * _factor(k, units, j) * i, d_c * _factor(k + units, units, j) * f
                d_i, d_f = through_i * update * (1 - i), through_f * c_past * (1 - f)
                d_update = through_i * (1 - update * update)
                store(carried + j, decay * (through_f + d_i * load(w + j, n) + d_f * load(w + C + j, n)))
                for gate, d_gate in ((0, d_i), (1, d_f), (2, d_update)):
                    store(d_a + gate * C + j, d_gate, n)
                    store(a + gate * C + j, d_gate, n)
                    _add(total + gate * pitch + j, d_gate)
                    prefetch(a + 4 * ahead + gate * C + j)
                _add(total + 4 * pitch + j, d_i * c_past)
                _add(total + 5 * pitch + j, d_f * c_past)
            row += 1
        multiply(wide, task, rows, w_recurrent, g, 4 * C, R, result)
        row = 0
        for b in range(start, stop):
            if t < lengths.data[b]:
                scale(at(d_recurrent, task, b - start), at(result, task, row), decay, R)
                row += 1
    for b in range(start, stop):
        scale(at(d_first_cell, b, g), at(d_cell, task, b - start), 1.0, C)
        scale(at(d_first_recurrent, b, g), at(d_recurrent, task, b - start), 1.0, R)

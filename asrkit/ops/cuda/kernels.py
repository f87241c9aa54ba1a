# Triton gives annotations a meaning of its own.
# mypy: allow-untyped-defs
"""The forward and backward time loops.

A program takes a slice of the cells (grid axis 0) for a few rows of the batch in one direction (axis 1), and
keeps its part of both matrices on chip. `K` is a `Plan`. A step has three stages: COMPUTE this slice's share
of what is fed back, RELAY it if the slices are many, and COLLECT the sum. Inputs are fetched a step ahead.

Outside the products, tiles are flat. Triton then gives them all one layout; with two axes, it moves most of
them through shared memory at every step.
"""

import triton
import triton.language as tl

from asrkit.ops.cuda.exchange import collect, publish, relay

# Triton would otherwise compile again whenever one of these is 1 or a multiple of 16.
VARYING = ["first_tile", "start", "stop", "T", "B", "kg_t", "kg_b", "kg_g", "kr_t", "kr_b", "kr_g"]


@triton.jit(do_not_specialize=VARYING)
def forward(
    tape, output, w, state, lengths, masks, mailbox, decay,
    first_tile, start, stop, T, B, kg_t, kg_b, kg_g, kr_t, kr_b, kr_g,
    K: tl.constexpr, COMPUTE: tl.constexpr, RELAY: tl.constexpr, COLLECT: tl.constexpr,
):  # fmt: skip
    """Advance `state` in place over the steps from `start` to `stop`."""
    g, cells, units = _places(lengths, first_tile, B, K)
    cell_row, cell_n, _, is_cell = cells
    unit_row, unit_n, _, is_unit = units
    leads = is_unit & (tl.program_id(0) == 0)
    w_gates, w_projection = _matrices(w, g, True, K)
    b_i, b_f, b_g, b_o = _load_gates(w.bias + g * 4 * K.C + cell_n, is_cell, K)
    w_ic, w_fc, w_oc = _load_three(w.peepholes + g * 3 * K.C + cell_n, is_cell, K.C)
    b_projection = tl.load(w.projection_bias + g * K.P + unit_n, is_unit, 0.0)
    cell = tl.load(state.cell + cell_row * K.C + cell_n, is_cell, 0.0)
    recurrent = tl.load(state.recurrent + unit_row * K.R + unit_n, is_unit, 0.0)
    _pin(recurrent, w_gates, mailbox, T < 0, K)
    _pin(cell, w_projection, mailbox, T < 0, K)
    strides = kg_t, kg_b, kg_g, kr_t, kr_b, kr_g

    ahead = _frame_inputs(tape, masks, strides, g, cells, units, start, B, K)
    for step in range(start, stop):
        x_i, x_f, x_g, x_o, k_i, k_f, k_o, k_r = ahead
        ahead = _frame_inputs(tape, masks, strides, g, cells, units, step + 1, B, K)
        cell_frame, cell_valid = _frame(g, cells, step, B, K)
        unit_frame, unit_valid = _frame(g, units, step, B, K)
        if COMPUTE:
            c_past, r_past = decay * cell, tl.where(unit_valid, decay * recurrent, 0.0)
            a_i, a_f, a_g, a_o = _split_gates(_product(r_past, w_gates, K), K)
            i = tl.sigmoid(x_i + b_i + w_ic * c_past + a_i)
            f = tl.sigmoid(x_f + b_f + w_fc * c_past + a_f)
            update = _tanh(x_g + b_g + a_g)
            c = k_f * f * c_past + k_i * i * update
            o = tl.sigmoid(x_o + b_o + a_o + w_oc * c)
            hidden = k_o * o * _tanh(c)
            share = _product(hidden, w_projection, K)
            publish(mailbox, step, share, K)
            cell = tl.where(cell_valid, c, cell)
            _store_gates(tape.gates + cell_frame * 4 * K.C + cell_n, i, f, update, o, cell_valid, K)
            tl.store(tape.cells + cell_frame * K.C + cell_n, c, cell_valid)
            tl.store(tape.hidden + cell_frame * K.C + cell_n, hidden, is_cell)
            tl.store(tape.fed + unit_frame * K.R + unit_n, r_past, leads)
        if RELAY:
            relay(mailbox, step, K)
        if COLLECT:
            total = _relayout(share) if K.SLICES == 1 else collect(mailbox, step, K)
            h = tl.where(unit_valid, total + b_projection, 0.0)
            tl.store(output + unit_frame * K.P + unit_n, h, leads)
            recurrent = tl.where(unit_valid, k_r * h, recurrent)

    if COMPUTE:
        tl.store(state.cell + cell_row * K.C + cell_n, cell, is_cell)
    if COLLECT:
        tl.store(state.recurrent + unit_row * K.R + unit_n, recurrent, leads)


@triton.jit(do_not_specialize=VARYING)
def backward(
    tape, d_hidden, d_output, w, initial_cell, d_state, sums, lengths, masks, mailbox, decay,
    first_tile, start, stop, T, B, kg_t, kg_b, kg_g, kr_t, kr_b, kr_g,
    K: tl.constexpr, COMPUTE: tl.constexpr, RELAY: tl.constexpr, COLLECT: tl.constexpr,
):  # fmt: skip
    """Take `d_state` back in place from `start` to `stop`, counting steps from the end, and add to `sums`."""
    g, cells, units = _places(lengths, first_tile, B, K)
    cell_row, cell_n, _, is_cell = cells
    unit_row, unit_n, _, is_unit = units
    leads = is_unit & (tl.program_id(0) == 0)
    w_gates, w_projection = _matrices(w, g, False, K)
    w_ic, w_fc, w_oc = _load_three(w.peepholes + g * 3 * K.C + cell_n, is_cell, K.C)
    initial = tl.load(initial_cell + cell_row * K.C + cell_n, is_cell, 0.0)
    d_cell = tl.load(d_state.cell + cell_row * K.C + cell_n, is_cell, 0.0)
    d_recurrent = tl.load(d_state.recurrent + unit_row * K.R + unit_n, is_unit, 0.0)
    sums += cell_row * 7 * K.C + cell_n
    s_i, s_f, s_g, s_o = _load_gates(sums, is_cell, K)
    s_ic, s_fc, s_oc = _load_three(sums + 4 * K.C, is_cell, K.C)
    _pin(d_recurrent, w_projection, mailbox, T < 0, K)
    _pin(_join_gates(d_cell, d_cell, d_cell, d_cell), w_gates, mailbox, T < 0, K)
    strides = kg_t, kg_b, kg_g, kr_t, kr_b, kr_g

    ahead = _frame_inputs(tape, masks, strides, g, cells, units, T - 1 - start, B, K)
    more_ahead = _gradient_inputs(tape, d_hidden, d_output, g, cells, units, T - 1 - start, B, K)
    for done in range(start, stop):
        step = T - 1 - done
        i, f, update, o, k_i, k_f, k_o, k_r = ahead
        c, c_past, d_m, d_h = more_ahead
        ahead = _frame_inputs(tape, masks, strides, g, cells, units, step - 1, B, K)
        more_ahead = _gradient_inputs(tape, d_hidden, d_output, g, cells, units, step - 1, B, K)
        cell_frame, cell_valid = _frame(g, cells, step, B, K)
        unit_frame, unit_valid = _frame(g, units, step, B, K)
        d_h += k_r * d_recurrent
        if COMPUTE:
            i, f, update, o = i.to(tl.float32), f.to(tl.float32), update.to(tl.float32), o.to(tl.float32)
            c_past, squashed = decay * tl.where(step == 0, initial, c_past), _tanh(c)
            d_m = k_o * o * (d_m + _relayout(_product(d_h, w_projection, K)))
            d_o = squashed * (1 - o) * d_m
            d_c = d_cell + (1 - squashed * squashed) * d_m + w_oc * d_o
            d_i = k_i * i * (1 - i) * update * d_c
            d_f = k_f * f * (1 - f) * c_past * d_c
            d_g = k_i * i * (1 - update * update) * d_c
            share = _product(_join_gates(d_i, d_f, d_g, d_o), w_gates, K)
            publish(mailbox, done, share, K)
            d_cell = tl.where(cell_valid, decay * (k_f * f * d_c + w_ic * d_i + w_fc * d_f), d_cell)
            _store_gates(tape.gates + cell_frame * 4 * K.C + cell_n, d_i, d_f, d_g, d_o, is_cell, K)
            s_i, s_f, s_g, s_o = s_i + d_i, s_f + d_f, s_g + d_g, s_o + d_o
            s_ic, s_fc, s_oc = s_ic + d_i * c_past, s_fc + d_f * c_past, s_oc + d_o * c
        if RELAY:
            relay(mailbox, done, K)
        if COLLECT:
            total = _relayout(share) if K.SLICES == 1 else collect(mailbox, done, K)
            d_recurrent = tl.where(unit_valid, decay * total, d_recurrent)
            # Only now have all slices read what this overwrites.
            tl.store(d_output + unit_frame * K.P + unit_n, d_h, leads)

    if COMPUTE:
        tl.store(d_state.cell + cell_row * K.C + cell_n, d_cell, is_cell)
        totals = s_i, s_f, s_g, s_o, s_ic, s_fc, s_oc
        for n in tl.static_range(7):
            tl.store(sums + n * K.C, totals[n], is_cell)
    if COLLECT:
        tl.store(d_state.recurrent + unit_row * K.R + unit_n, d_recurrent, leads)


@triton.jit
def _places(lengths, first_tile, B, K: tl.constexpr):
    """This program's direction, and the places of its tile of cells and its tile of recurrent units."""
    tile = first_tile + tl.program_id(1)
    g, first_b = (tile % K.G).to(tl.int64), tile // K.G * K.ROWS
    cells = _place(lengths, g, first_b, B, tl.program_id(0) * K.CELLS, K.CELLS, K.C, K)
    return g, cells, _place(lengths, g, first_b, B, 0, K.RECURRENT, K.R, K)


@triton.jit
def _place(lengths, g, first_b, B, first_n, WIDTH: tl.constexpr, SIZE: tl.constexpr, K: tl.constexpr):
    """For each element of a flat tile: its row in (B, G), its column, its length, and whether it exists."""
    element = tl.arange(0, K.ROWS * WIDTH)
    b, n = first_b + element // WIDTH, first_n + element % WIDTH
    exists = (b < B) & (n < SIZE)
    return b * K.G + g, n, tl.load(lengths + b, exists, 0), exists


@triton.jit
def _time(g, place, step):
    """Each element's frame at this step, and whether it is valid. In both directions, padding comes last."""
    _, _, length, _ = place
    valid = (step >= 0) & (step < length)
    return tl.where(valid & (g == 1), length - 1 - step, step).to(tl.int64), valid


@triton.jit
def _frame(g, place, step, B, K: tl.constexpr):
    """Each element's row in (T, B, G) at this step, and whether it is valid."""
    t, valid = _time(g, place, step)
    return t * (B * K.G) + place[0], valid


@triton.jit
def _mask_row(g, place, step, t_stride, b_stride, g_stride, K: tl.constexpr):
    t, _ = _time(g, place, step)
    return t * t_stride + (place[0] // K.G * b_stride + g * g_stride)


@triton.jit
def _frame_inputs(tape, masks, strides, g, cells, units, step, B, K: tl.constexpr):
    """The four gates' entries in the tape, and the masks k_i, k_f, k_o and k_r. All are zero on padding."""
    kg_t, kg_b, kg_g, kr_t, kr_b, kr_g = strides
    frame, valid = _frame(g, cells, step, B, K)
    i, f, update, o = _load_gates(tape.gates + frame * 4 * K.C + cells[1], valid, K)
    at = _mask_row(g, cells, step, kg_t, kg_b, kg_g, K) * 3 * K.GATE_MASK + cells[1] % K.GATE_MASK
    k_i, k_f, k_o = _load_three(masks.gates + at, valid, K.GATE_MASK)
    _, valid = _time(g, units, step)
    at = _mask_row(g, units, step, kr_t, kr_b, kr_g, K) * K.RECURRENT_MASK + units[1] % K.RECURRENT_MASK
    return i, f, update, o, k_i, k_f, k_o, tl.load(masks.recurrent + at, valid, 0.0)


@triton.jit
def _gradient_inputs(tape, d_hidden, d_output, g, cells, units, step, B, K: tl.constexpr):
    """The cell, the one before it, and the gradients that reach the frame from outside the loop."""
    frame, valid = _frame(g, cells, step, B, K)
    unit_frame, unit_valid = _frame(g, units, step, B, K)
    at = frame * K.C + cells[1]
    return (
        tl.load(tape.cells + at, valid, 0.0),
        tl.load(tape.cells + at + (2 * g - 1) * B * K.G * K.C, valid & (step > 0), 0.0),
        tl.load(d_hidden + at, valid, 0.0),
        tl.load(d_output + unit_frame * K.P + units[1], unit_valid, 0.0),
    )


@triton.jit
def _matrices(w, g, FORWARD: tl.constexpr, K: tl.constexpr):
    """This slice of the recurrent and projection matrices, as right operands. A cell's gates are adjacent."""
    across: tl.constexpr = 1 if FORWARD else 0
    first, units = tl.program_id(0) * K.CELLS, tl.arange(0, K.RECURRENT)
    n, unit = tl.expand_dims(tl.arange(0, 4 * K.CELLS), across), tl.expand_dims(units, 1 - across)
    cell = first + n // 4
    gates = tl.load(
        w.recurrent + ((g * 4 + n % 4) * K.C + cell) * K.R + unit, (cell < K.C) & (unit < K.R), 0.0
    )
    unit, cell = tl.expand_dims(units, across), tl.expand_dims(first + tl.arange(0, K.CELLS), 1 - across)
    projection = tl.load(w.projection + (g * K.P + unit) * K.C + cell, (cell < K.C) & (unit < K.R), 0.0)
    return tl.trans(gates), tl.trans(projection)


@triton.jit
def _product(rows, matrix, K: tl.constexpr):
    rows = tl.reshape(rows.to(matrix.dtype), K.ROWS, matrix.shape[0])
    return tl.ravel(tl.dot(rows, matrix, input_precision=K.PRECISION))


@triton.jit
def _pin(rows, matrix, anywhere, never, K: tl.constexpr):
    """Give a transposed matrix a second use. Triton then keeps it in registers rather than shared memory."""
    if K.PINNED:
        tl.store(anywhere + tl.arange(0, K.ROWS * matrix.shape[1]), _product(rows, matrix, K), never)


@triton.jit
def _split_gates(gates, K: tl.constexpr):
    even, odd = tl.split(tl.reshape(gates, K.ROWS * K.CELLS, 2, 2))
    i, update = tl.split(even)
    f, o = tl.split(odd)
    return i, f, update, o


@triton.jit
def _join_gates(i, f, update, o):
    return tl.join(tl.join(i, update), tl.join(f, o))


@triton.jit
def _load_three(at, mask, STRIDE: tl.constexpr):
    return tl.load(at, mask, 0.0), tl.load(at + STRIDE, mask, 0.0), tl.load(at + 2 * STRIDE, mask, 0.0)


@triton.jit
def _load_gates(at, mask, K: tl.constexpr):
    i, f, update = _load_three(at, mask, K.C)
    return i, f, update, tl.load(at + 3 * K.C, mask, 0.0)


@triton.jit
def _store_gates(at, i, f, update, o, mask, K: tl.constexpr):
    tl.store(at, i, mask)
    tl.store(at + K.C, f, mask)
    tl.store(at + 2 * K.C, update, mask)
    tl.store(at + 3 * K.C, o, mask)


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _relayout(tile):
    """The same tile. Without this gather, a product's layout would spread to all that follows from it."""
    return tl.gather(tile, tl.arange(0, tile.shape[0]), 0)

"""All of a fused LSTMP layer that lies outside the time loops, for the CPU and the GPU alike."""

from typing import Any, Protocol

import torch
from torch import Tensor

from asrkit.ops.autograd import first_order
from asrkit.ops.types import Masks, State, Tape, Weights


class Loops(Protocol):
    """A back end. Matrices and the tape come in float32 or bfloat16, the products' type; vectors in float32.

    It may also have a `product(a, b, out)` that is faster than torch's; see `_product`.
    """

    def forward_loop(
        self,
        tape: Tape,
        output: Tensor,
        lengths: Tensor,
        weights: Weights,
        masks: Masks,
        state: State,
        decay: float,
    ) -> State:
        """Fill the tape and the first R columns of `output` (T, B, G, P); return the final state.

        `tape.gates` arrives without the bias. `lengths` (B,) is int32 and may hold zeros.
        """

    def backward_loop(
        self,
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
        """Overwrite `tape.gates` with its gradient, and add the recurrence's share to `d_output[..., :R]`.

        `d_hidden` (T, B, G, C) is what comes through the other P - R outputs. Returns the gradient of the
        initial `state`, and float32 partial sums (N, G, 7, C) of the four biases' and three peepholes'.
        """


def recurrence(
    loops: Loops, x: Tensor, lengths: Tensor, weights: Weights, masks: Masks, state: State, decay: float
) -> tuple[Tensor, State]:
    """The same as `reference.recurrence`, on the given time loops."""
    if torch.compiler.is_compiling():  # it cannot trace the loops, and has nothing to add to them
        return torch.compiler.disable(recurrence)(loops, x, lengths, weights, masks, state, decay)
    device = x.device.type
    mixed = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16
    dtype = torch.bfloat16 if mixed else torch.float32
    with torch.autocast(device, enabled=False):
        y, *final = _Layer.apply(loops, lengths, masks, decay, dtype, x, *state, *weights)
    return y, State(*final)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        loops: Loops,
        lengths: Tensor,
        masks: Masks,
        decay: float,
        dtype: torch.dtype,
        *inputs: Tensor,
    ) -> tuple[Tensor, ...]:
        x, cell, recurrent, *parameters = inputs
        ctx.input_dtype, x = x.dtype, x.to(dtype).contiguous()
        state = State(cell.contiguous(), recurrent.contiguous())
        w = Weights(*parameters)
        w = w._replace(
            input=w.input.to(dtype), recurrent=w.recurrent.to(dtype), projection=w.projection.to(dtype)
        )
        valid = (torch.arange(len(x), device=x.device)[:, None] < lengths)[..., None, None]
        ctx.tape, output, final = _run_forward(loops, x, lengths, w, masks, state, decay)
        size = w.recurrent.shape[2]
        if size < output.shape[3]:
            rest = output[..., size:]
            _product(loops, _by_direction(ctx.tape.hidden), w.projection[:, size:].mT, _by_direction(rest))
            rest.addcmul_(valid.to(dtype), w.projection_bias[:, size:].to(dtype))
        ctx.save_for_backward(x, *state, *w)
        ctx.call = loops, lengths, masks, decay, valid
        return output, *final

    @staticmethod
    @first_order
    def backward(ctx: Any, d_y: Tensor, d_cell: Tensor, d_recurrent: Tensor) -> tuple[Tensor | None, ...]:
        loops, lengths, masks, decay, valid = ctx.call
        x, cell, recurrent, *parameters = ctx.saved_tensors
        w, state = Weights(*parameters), State(cell, recurrent)
        # The loop overwrites the tape, so a second backward pass has to make it again.
        tape, ctx.tape = ctx.tape or _run_forward(loops, x, lengths, w, masks, state, decay)[0], None
        size = w.recurrent.shape[2]
        d_output = torch.where(valid, d_y, 0).contiguous()
        d_hidden = torch.empty_like(tape.hidden)
        _product(loops, _by_direction(d_output)[..., size:], w.projection[:, size:], _by_direction(d_hidden))
        d_final = State(d_cell.contiguous(), d_recurrent.contiguous())
        d_state, sums = loops.backward_loop(
            tape, d_hidden, d_output, lengths, w, masks, state, d_final, decay
        )
        sums = sums.sum(0)

        def summed(d_result: Tensor, operand: Tensor) -> Tensor:
            """A matrix's float32 gradient."""
            shape = len(operand), d_result.shape[2], operand.shape[2]
            return _product(loops, d_result.mT, operand, sums.new_empty(shape))

        x = torch.where(valid[..., 0], x, 0)  # a gradient of zero would not cancel NaN in the padding
        d_weights = Weights(
            input=summed(_as_matrix(tape.gates), _as_matrix(x)).view_as(w.input),
            recurrent=summed(_by_direction(tape.gates), _by_direction(tape.fed)),
            bias=sums[:, :4].flatten(1),
            peepholes=sums[:, 4:],
            projection=summed(_by_direction(d_output), _by_direction(tape.hidden)),
            projection_bias=d_output.sum((0, 1), dtype=torch.float32),
        )
        d_x = None
        if ctx.needs_input_grad[5]:
            d_x = torch.empty_like(x, dtype=torch.float32 if ctx.input_dtype == torch.float32 else x.dtype)
            _product(loops, _as_matrix(tape.gates), _as_matrix(w.input), _as_matrix(d_x))
        return None, None, None, None, None, d_x, *d_state, *d_weights


def _run_forward(
    loops: Loops, x: Tensor, lengths: Tensor, w: Weights, masks: Masks, state: State, decay: float
) -> tuple[Tape, Tensor, State]:
    directions, output_dim, cell_dim = w.projection.shape
    rows = (*x.shape[:2], directions)
    tape = Tape(
        gates=x.new_empty(*rows, 4 * cell_dim),
        cells=x.new_empty(*rows, cell_dim, dtype=torch.float32),
        hidden=x.new_empty(*rows, cell_dim),
        fed=x.new_empty(*rows, w.recurrent.shape[2]),
    )
    _product(loops, _as_matrix(x), _as_matrix(w.input).mT, _as_matrix(tape.gates))
    output = x.new_empty(*rows, output_dim)
    return tape, output, loops.forward_loop(tape, output, lengths, w, masks, state, decay)


def _product(loops: Loops, a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """out (G, M, N) = a (G, M, K) @ b (G, K, N), where `out` may be float32 for bfloat16 operands."""
    if hasattr(loops, "product"):
        loops.product(a, b, out)
        return out
    return torch.bmm(a, b, out=out) if out.dtype == a.dtype else out.copy_(a @ b)


def _as_matrix(tensor: Tensor) -> Tensor:
    """A (1, T * B, everything else) view of (T, B, ...)."""
    return tensor.flatten(2).flatten(0, 1)[None]


def _by_direction(tensor: Tensor) -> Tensor:
    """A (G, T * B, N) view of (T, B, G, N)."""
    return tensor.flatten(0, 1).transpose(0, 1)

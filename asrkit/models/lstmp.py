"""The projected LSTM layer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.config.schema import GATES
from asrkit.config.sizes import projection_sizes
from asrkit.errors import UserError
from asrkit.models.dropout import NO_DROPOUT, Dropout, gate_mask, scaled_mask
from asrkit.ops.backends import choose_backend, load_recurrence, load_short_recurrence
from asrkit.ops.types import Masks, State, Weights

SHORT = 32  # frames in all, up to which packing the weights costs more than it saves


class LSTMP(nn.Module):
    """Kaldi's projected LSTM, with peepholes, delay, decay and dropout on gates, output and recurrence.

    The cell has size C, the output P (C / 2 by default), and its first R numbers (P / 2) are fed back
    after `delay` frames, scaled by `decay`.

    >>> layer = LSTMP(40, 64, bidirectional=True, gate_dropout=Dropout(0.1, "frame"))
    >>> y, _ = layer(torch.randn(2, 50, 40), lengths=torch.tensor([50, 31]))
    >>> tuple(y.shape)
    (2, 50, 64)
    """

    peepholes: Tensor
    gate_keep: Tensor
    gates_dropped: Tensor
    dropout_scale: Tensor

    def __init__(
        self,
        input_dim: int,
        cell_dim: int,
        *,
        output_dim: int | None = None,
        recurrent_dim: int | None = None,
        bidirectional: bool = False,
        peepholes: bool = True,
        delay: int = 1,
        decay: float = 1.0,
        gate_dropout: Dropout = NO_DROPOUT,
        output_dropout: Dropout = NO_DROPOUT,
        recurrent_dropout: Dropout = NO_DROPOUT,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        output_dim, recurrent_dim = projection_sizes(cell_dim, output_dim, recurrent_dim)
        if min(input_dim, cell_dim, recurrent_dim, delay) < 1 or recurrent_dim > output_dim:
            raise UserError("an LSTMP needs positive sizes and delay, and recurrent_dim <= output_dim")
        self.input_dim, self.cell_dim = input_dim, cell_dim
        self.output_dim, self.recurrent_dim = output_dim, recurrent_dim
        self.directions, self.delay, self.decay, self.backend = 1 + bidirectional, delay, decay, backend
        self.gate_dropout, self.output_dropout = gate_dropout, output_dropout
        self.recurrent_dropout = recurrent_dropout

        def matrices(rows: int, columns: int) -> nn.Parameter:
            bound = columns**-0.5
            return nn.Parameter(torch.empty(self.directions, rows, columns).uniform_(-bound, bound))

        self.input_weight = matrices(4 * cell_dim, input_dim)
        self.recurrent_weight = matrices(4 * cell_dim, recurrent_dim)
        self.projection_weight = matrices(output_dim, cell_dim)
        forget_bias = torch.tensor([0.0, 1.0, 0.0, 0.0]).repeat_interleave(cell_dim)
        self.bias = nn.Parameter(forget_bias.repeat(self.directions, 1))
        self.projection_bias = nn.Parameter(torch.zeros(self.directions, output_dim))
        if peepholes:
            self.peepholes = nn.Parameter(torch.zeros(self.directions, 3, cell_dim))
        else:
            self.register_buffer("peepholes", torch.zeros(self.directions, 3, cell_dim), persistent=False)
        dropped = torch.tensor([float(gate in gate_dropout.gates) for gate in GATES])
        self.register_buffer("gates_dropped", dropped, persistent=False)
        # What evaluation multiplies i, f and o by. It belongs to the weights: saved and averaged with them.
        self.register_buffer("gate_keep", torch.ones(3))
        self.register_buffer("dropout_scale", torch.ones(()), persistent=False)  # a tensor, for CUDA graphs
        self.scale_dropout(1.0)

    def scale_dropout(self, scale: float) -> None:
        """Put `scale` times each place's p in force; a schedule calls this before every step."""
        self.dropout_scale.fill_(scale)
        if self.gate_dropout.p:
            torch.mul(self.gates_dropped, -scale * self.gate_dropout.p, out=self.gate_keep).add_(1)

    @property
    def weights(self) -> Weights:
        return Weights(
            self.input_weight,
            self.recurrent_weight,
            self.bias,
            self.peepholes,
            self.projection_weight,
            self.projection_bias,
        )

    def forward(
        self, x: Tensor, lengths: Tensor | None = None, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
        """Run `x` (B, T, D) with `lengths` (B,) to (B, T, P), zero on padding, and the state to go on from.

        The state is the cell (B, delay, C) and recurrent output (B, delay, R) of each utterance's last
        valid frames, oldest first. A bidirectional layer gives (B, T, 2P), forward half first, and no state.
        """
        self._check(x, lengths, state)
        batch, frames, _ = x.shape
        delay, device, weights = self.delay, x.device, self.weights
        backend = choose_backend(self.backend, device, weights.bias.dtype, self.recurrent_dim)
        if (
            backend == "cpu"
            and lengths is None
            and batch * frames <= SHORT
            and self._is_plain(x, *state or ())
        ):
            return load_short_recurrence()(x, weights, self.gate_keep, state, self.decay)
        lengths = torch.full((batch,), frames, device=device) if lengths is None else lengths
        lengths = lengths.to(device, torch.int32, non_blocking=True).clamp(0, frames)
        x = x.transpose(0, 1)
        # A delay of d is d interleaved sequences. With time first, they are d times the batch.
        steps = max(-(-frames // delay), 1)
        if steps * delay > frames:
            x = F.pad(x, (0, 0, 0, 0, 0, steps * delay - frames))
        masks, folded_lengths = self._masks(steps * delay, batch), lengths
        if delay > 1:
            x, masks = _fold(x, steps, delay), Masks(*(_fold(mask, steps, delay) for mask in masks))
            folded_lengths = (lengths - torch.arange(delay, device=device)[:, None] + delay - 1) // delay
            folded_lengths = folded_lengths.flatten().int()
        if state is None:
            rows = (delay * batch, self.directions)
            initial = State(
                *(self.bias.new_zeros(*rows, size) for size in (self.cell_dim, self.recurrent_dim))
            )
        else:
            initial = State(*(part.transpose(0, 1).flatten(0, 1)[:, None].to(self.bias) for part in state))

        y, final = load_recurrence(backend)(x, folded_lengths, weights, masks, initial, self.decay)

        y = y.reshape(steps * delay, batch, self.directions * self.output_dim)
        y = y if len(y) == frames else y[:frames]
        if self.training and self.output_dropout.p:
            y = y.unflatten(2, (self.directions, -1))
            y = (y * scaled_mask(self.output_dropout, self.dropout_scale, y.shape).to(y.dtype)).flatten(2)
        if self.directions == 2:
            return y.transpose(0, 1), None
        return y.transpose(0, 1), (self._unfold(final.cell, lengths), self._unfold(final.recurrent, lengths))

    def _is_plain(self, *inputs: Tensor) -> bool:
        """Whether this is float32 inference, forward and without delay, as in a stream."""
        special = self.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
        return (
            not (special or torch.compiler.is_compiling())
            and self.directions == self.delay == 1
            and all(each.dtype == torch.float32 for each in (*inputs, self.gate_keep))
        )

    def _masks(self, frames: int, batch: int) -> Masks:
        rows = (frames, batch, self.directions)
        gates = self.gate_keep.float().view(1, 1, 1, 3, 1)
        if self.training and self.gate_dropout.p:
            gates = gate_mask(self.gate_dropout, self.gate_keep, (*rows, 3, self.cell_dim))
        if self.training and self.recurrent_dropout.p:
            return Masks(
                gates, scaled_mask(self.recurrent_dropout, self.dropout_scale, (*rows, self.recurrent_dim))
            )
        return Masks(gates, gates.new_ones(1, 1, 1, 1))

    def _unfold(self, final: Tensor, lengths: Tensor) -> Tensor:
        """The interleaved sequences' states (delay * B, 1, N) as (B, delay, N), in their frames' order."""
        if self.delay == 1:
            return final
        order = (lengths[:, None] + torch.arange(self.delay, device=lengths.device)) % self.delay
        return (
            final.unflatten(0, (self.delay, -1))[:, :, 0].transpose(0, 1).take_along_dim(order[..., None], 1)
        )

    def _check(self, x: Tensor, lengths: Tensor | None, state: tuple[Tensor, Tensor] | None) -> None:
        """The fused loops index without bounds checks, so every shape is settled here."""
        if x.dim() != 3 or x.shape[2] != self.input_dim:
            raise UserError(f"x must be (batch, frames, {self.input_dim}), not {tuple(x.shape)}")
        if lengths is not None and lengths.shape != x.shape[:1]:
            raise UserError(f"lengths must be ({len(x)},), not {tuple(lengths.shape)}")
        if lengths is not None and (lengths.is_floating_point() or lengths.dtype == torch.bool):
            raise UserError(f"lengths must be whole numbers of frames, not {lengths.dtype}")
        if state is not None and self.directions == 2:
            raise UserError("a bidirectional layer takes no state")
        shapes = [(x.shape[0], self.delay, size) for size in (self.cell_dim, self.recurrent_dim)]
        if state is not None and [part.shape for part in state] != shapes:
            raise UserError(f"the state must be two tensors of shapes {shapes[0]} and {shapes[1]}")


def _fold(tensor: Tensor, steps: int, delay: int) -> Tensor:
    """(steps * delay, B, ...) as (steps, delay * B, ...). A mask without a time axis stays without one."""
    if len(tensor) == steps * delay:
        return tensor.unflatten(0, (steps, delay)).flatten(1, 2)
    return tensor if tensor.shape[1] == 1 else torch.cat([tensor] * delay, 1)

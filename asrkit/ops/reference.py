"""The LSTMP recurrence in plain torch: the specification that the fused back ends must match."""

import torch
from torch import Tensor

from asrkit.ops.types import Masks, State, Weights


def recurrence(
    x: Tensor, lengths: Tensor, weights: Weights, masks: Masks, state: State, decay: float
) -> tuple[Tensor, State]:
    """Run (T, B, D) with lengths (B,) to (T, B, G, P), zero on padding, and the final state."""
    frames, batch = x.shape[:2]
    directions, _, recurrent_dim = weights.recurrent.shape
    valid = (torch.arange(frames, device=x.device)[:, None] < lengths)[..., None]
    x, dtype = torch.where(valid, x, 0), weights.bias.dtype  # padding may hold NaN
    gate_masks = masks.gates.to(dtype).expand(frames, batch, directions, 3, -1)
    recurrent_masks = masks.recurrent.to(dtype).expand(frames, batch, directions, -1)
    outputs, finals = [], []
    for g in range(directions):
        w = Weights(*(tensor[g] for tensor in weights))
        w_ic, w_fc, w_oc = w.peepholes
        from_input = (x @ w.input.T + w.bias).unbind()
        cell, recurrent = state.cell[:, g], state.recurrent[:, g]
        y = {}
        for t in range(frames) if g == 0 else reversed(range(frames)):
            k_i, k_f, k_o = gate_masks[t, :, g].unbind(1)
            c_past, r_past = decay * cell, decay * recurrent
            a_i, a_f, a_g, a_o = (from_input[t] + r_past @ w.recurrent.T).chunk(4, -1)
            i = k_i * torch.sigmoid(a_i + w_ic * c_past)
            f = k_f * torch.sigmoid(a_f + w_fc * c_past)
            c = f * c_past + i * torch.tanh(a_g)
            o = k_o * torch.sigmoid(a_o + w_oc * c)
            h = (o * torch.tanh(c)) @ w.projection.T + w.projection_bias
            cell = torch.where(valid[t], c, cell)
            recurrent = torch.where(valid[t], recurrent_masks[t, :, g] * h[:, :recurrent_dim], recurrent)
            y[t] = torch.where(valid[t], h, 0)
        outputs.append(torch.stack([y[t] for t in range(frames)]))
        finals.append((cell, recurrent))
    return torch.stack(outputs, 2), State(*(torch.stack(parts, 1) for parts in zip(*finals, strict=True)))

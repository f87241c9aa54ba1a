"""Optimisers that skip a non-finite step on the device, so that the host never waits to find out."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from asrkit.config import OptimConfig

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s quintic
NEWTON_SCHULZ_STEPS = 5


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised. Unlike torch's, it handles all matrices of a shape in one batch."""

    found_inf: Tensor

    def __init__(self, matrices: list[nn.Parameter], config: OptimConfig, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        defaults = {"lr": config.muon_lr, "weight_decay": config.weight_decay}
        super().__init__([{"params": same} for same in by_shape.values()], defaults)
        self.dtype, self.max_norm = dtype, config.max_norm

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        taken = 1 - self.found_inf
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([matrix.grad for matrix in matrices]).nan_to_num_(0, 0, 0)
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            state["momentum"].lerp_(gradient, (1 - MOMENTUM) * taken)
            update = orthogonalize(gradient.lerp_(state["momentum"], MOMENTUM).flatten(0, -3).to(self.dtype))
            rows, columns = update.shape[1:]
            rate = group["lr"] * taken
            update = gradient.copy_(update.view_as(gradient)).mul_(rate * max(1, rows / columns) ** 0.5)
            before = _row_norms(matrices)
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(matrices, update.unbind())
            if self.max_norm:
                # Steps never shrink with the gradient, so without decay the recurrence would grow chaotic.
                shares = (before.clamp_min(self.max_norm) / _row_norms(matrices)).clamp_max(1)
                torch._foreach_mul_(matrices, shares.unbind())


def _row_norms(matrices: list[Tensor]) -> Tensor:
    """For each of some matrices of one shape, the root mean square of its rows' lengths."""
    return torch.stack(torch._foreach_norm(matrices)) / matrices[0][..., 0].numel() ** 0.5


def orthogonalize(x: Tensor) -> Tensor:
    """Bring the singular values of each matrix in (N, rows, columns) near 1."""
    tall = x.shape[1] > x.shape[2]
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    a, b, c = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x.mT @ x if tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, x, factor, beta=a) if tall else torch.baddbmm(x, factor, x, beta=a)
    return x


class Optimizer:
    """Clipping, the learning rate and the configured optimisers, as one."""

    def __init__(self, model: nn.Module, config: OptimConfig, dtype: torch.dtype) -> None:
        self.parameters, self.clip = list(model.parameters()), config.clip
        self.on_gpu = self.parameters[0].is_cuda
        hidden, decayed, plain = [], [], []
        for name, parameter in model.named_parameters():
            if "weight" not in name or parameter.dim() == 1:
                plain.append(parameter)
            elif (
                config.name == "muon"
                and parameter.dim() < 4
                and not name.startswith(("embedding.", "output."))
            ):
                hidden.append(parameter)
            else:
                decayed.append(parameter)
        groups: list[dict[str, Any]] = [{"params": decayed}, {"params": plain, "weight_decay": 0.0}]
        # Adam without momentum is RMSProp with a corrected start, and has a fused step that can be skipped.
        betas = (0.0, 0.99) if config.name == "rmsprop" else (0.9, 0.98)
        adam = torch.optim.AdamW(
            groups, config.lr, betas, weight_decay=config.weight_decay, fused=True, capturable=self.on_gpu
        )
        self.parts = [adam, Muon(hidden, config, dtype)] if hidden else [adam]
        self.rates = [config.lr, config.muon_lr]

    def step(self, rate_scale: Tensor) -> Tensor:
        """Update the weights unless the gradient is not finite; return 1 if skipped, else 0."""
        skipped = (~nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True).isfinite()).float()
        for part, rate in zip(self.parts, self.rates, strict=False):
            for group in part.param_groups:
                group["lr"] = rate * rate_scale
            part.found_inf = skipped  # type: ignore[attr-defined]  # torch's protocol for GradScaler
            part.step()
        self.zero_grad()
        return skipped

    def zero_grad(self) -> None:
        for part in self.parts:
            part.zero_grad(set_to_none=not self.on_gpu)  # a CUDA graph needs them to stay where they are

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict()["state"] for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(part.state_dict() | {"state": state})

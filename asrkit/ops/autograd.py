"""What the back ends' hand-written gradients share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from asrkit.errors import UserError


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse `create_graph=True`. Torch's `once_differentiable` can let a wrong second derivative through."""

    @wraps(backward)
    def guarded(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            raise UserError('the fused kernels have no second derivative; use backend="reference"')
        return backward(*arguments)

    return guarded

"""What the back ends exchange.

T is frames, B batch, G directions (the second runs backward), D input, C cell, P output and R recurrent size.
"""

from typing import NamedTuple

from torch import Tensor


class Weights(NamedTuple):
    input: Tensor  # (G, 4C, D), gates in the order i, f, g, o
    recurrent: Tensor  # (G, 4C, R)
    bias: Tensor  # (G, 4C)
    peepholes: Tensor  # (G, 3, C), for i, f, o
    projection: Tensor  # (G, P, C)
    projection_bias: Tensor  # (G, P)


class Masks(NamedTuple):
    """Contiguous float32 factors. Any axis but that of the three gates may have size 1, and broadcasts."""

    gates: Tensor  # (T, B, G, 3, C)
    recurrent: Tensor  # (T, B, G, R)


class State(NamedTuple):
    """The float32 cell and masked recurrent output of each row's last frame, before decay."""

    cell: Tensor  # (B, G, C)
    recurrent: Tensor  # (B, G, R)


class Tape(NamedTuple):
    """A fused back end's contiguous buffers. Its forward loop fills them and its backward loop reads them.

    What enters a product outside the loops (`hidden`, `fed` and the gradient in `gates`) is zero on padding.
    """

    gates: Tensor  # (T, B, G, 4C): the input product, then the unmasked activations, then its gradient
    cells: Tensor  # (T, B, G, C), always float32
    hidden: Tensor  # (T, B, G, C): o * tanh(c)
    fed: Tensor  # (T, B, G, R): r', as each frame received it

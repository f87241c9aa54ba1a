"""Small parts of a graph that several modules need."""

from typing import Any

import numpy as np
from torch import Tensor

from asrkit.onnx.builder import FLOAT, Graph


def affine(g: Graph, x: str, weight: np.ndarray, bias: Any, one_row: bool = False) -> str:
    """x (T, D) times weight (N, D), plus bias. In int8, every frame and every output has a scale of its own.

    One scale for all of x, as the usual quantisers have, would make results depend on the size of the chunks.
    """
    if not g.int8:
        return g("Gemm", x, weight, bias, transB=1)
    # Unsigned weights: with signed ones, x86 processors without VNNI saturate their sums.
    steps = np.abs(weight).max(1).clip(1e-12) / 127
    levels, zero = (np.round(weight.T / steps) + 128).astype(np.uint8), np.uint8(128)
    if one_row:
        x, step, x_zero = g("DynamicQuantizeLinear", x, outputs=3)
        product = g("Cast", g("MatMulInteger", x, levels, x_zero, zero), to=FLOAT)
        return g("Add", g("Mul", product, g("Mul", step, steps)), bias)
    peak = g("Max", g("ReduceMax", g("Abs", x), axes=[1]), 1e-12)
    x = g("QuantizeLinear", g("Div", x, peak), 1 / 127, zero)
    product = g("Cast", g("MatMulInteger", x, levels, zero, zero), to=FLOAT)
    return g("Add", g("Mul", g("Mul", product, steps / 127), peak), bias)


def windows(g: Graph, x: str, width: int, stride: int) -> str:
    """(T, ...) to (T', width, ...), where T' may be 0."""
    end = g("Squeeze", g("Mul", count_windows(g, x, width, stride), [stride]))
    return g("Gather", x, g("Add", g("Unsqueeze", g("Range", 0, end, stride), [1]), np.arange(width)))


def count_windows(g: Graph, x: str, width: int, stride: int) -> str:
    return g("Div", g("Max", g("Sub", length_of(g, x), [width - stride]), [0]), [stride])


def length_of(g: Graph, x: str) -> str:
    return g("Shape", x, end=1)


def array(tensor: Tensor | None) -> Any:
    assert tensor is not None
    return tensor.detach().numpy()

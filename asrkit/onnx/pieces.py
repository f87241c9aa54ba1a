"""Small parts of a graph that several modules need."""

from typing import Any

import numpy as np
from torch import Tensor

from asrkit.onnx.builder import FLOAT, Graph

FLOAT_WEIGHTS = 150_000  # in the time loop, quantising a frame costs more than such a small product saves


def affine(g: Graph, x: str, weight: np.ndarray, bias: Any, one_row: bool = False) -> str:
    """x (T, D) times weight (N, D), plus bias. In int8, every frame and every output has a scale of its own.

    One scale for all of x, as the usual quantisers have, would make results depend on the size of the chunks.
    """
    if not g.int8:
        return g("Gemm", x, weight, bias, transB=1)
    if one_row and weight.size <= FLOAT_WEIGHTS:
        levels, steps = _quantized(weight, 127)
        rounded = g("Mul", g("Cast", levels, to=FLOAT), steps)  # folded on loading
        return g("Add", g("MatMul", x, rounded), bias)
    # x86 processors without VNNI saturate their sums unless one of the two factors has only seven bits.
    if one_row:
        (levels, steps), (x, step, zero) = _quantized(weight, 64), g("DynamicQuantizeLinear", x, outputs=3)
        product = g("Cast", g("MatMulInteger", x, levels, zero), to=FLOAT)
        return g("Add", g("Mul", product, g("Mul", step, steps)), bias)
    (levels, steps), zero = _quantized(weight, 127), np.uint8(64)
    peak = g("Max", g("ReduceMax", g("Abs", x), axes=[1]), 1e-12)
    x = g("QuantizeLinear", g("Div", x, peak), 1 / 63, zero)
    product = g("Cast", g("MatMulInteger", x, levels, zero), to=FLOAT)
    return g("Add", g("Mul", g("Mul", product, steps / 63), peak), bias)


def _quantized(weight: np.ndarray, highest: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, D) as whole numbers (D, N) from -highest to highest, and each output's scale (N,)."""
    steps = np.abs(weight).max(1).clip(1e-12) / highest
    return np.round(weight.T / steps).astype(np.int8), steps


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

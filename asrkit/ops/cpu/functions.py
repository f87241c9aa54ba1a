"""Small vector functions that kernels share."""

from typing import Any

from asrkit.ops.cpu.simd import LANES, load, store, where_greater
from asrkit.ops.cpu.threads import inline


@inline
def tanh(x: Any) -> Any:
    """The rational approximation of the Eigen library, good to a few units in the last place."""
    x = where_greater(x, 7.9053111, 7.9053111, x)
    x = where_greater(-7.9053111, x, -7.9053111, x)
    s = x * x
    p = ((-2.76076847742355e-16 * s + 2.00018790482477e-13) * s - 8.60467152213735e-11) * s
    p = (((p + 5.12229709037114e-08) * s + 1.48572235717979e-05) * s + 6.37261928875436e-04) * s
    q = ((1.19825839466702e-06 * s + 1.18534705686654e-04) * s + 2.26843463243900e-03) * s
    return x * (p + 4.89352455891786e-03) / (q + 4.89352518554385e-03)


@inline
def sigmoid(x: Any) -> Any:
    return 0.5 * tanh(0.5 * x) + 0.5


@inline
def scale(target: Any, source: Any, factor: float, size: int) -> None:
    for j in range(0, size, LANES):
        store(target + j, factor * load(source + j, size - j), size - j)


@inline
def clear(target: Any, size: int) -> None:
    for j in range(0, size, LANES):
        store(target + j, 0.0, size - j)

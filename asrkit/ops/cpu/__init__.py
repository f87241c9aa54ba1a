"""The fused back end for the CPU, in Numba."""

from asrkit.ops.cpu.loops import backward_loop, forward_loop
from asrkit.ops.cpu.matmul import product

__all__ = ["backward_loop", "forward_loop", "product"]

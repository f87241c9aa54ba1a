"""Replaying a step from CUDA graphs, as the host launches kernels far slower than the GPU runs them."""

from collections.abc import Callable

import torch
from torch import Tensor


class Replayed:
    """`function` of host tensors, on the GPU, with a graph for each set of shapes.

    The function must keep all that outlasts it in tensors that it changes in place, and decide nothing by
    Python values that change.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *arguments: Tensor) -> Tensor:
        shapes = tuple(argument.shape for argument in arguments)
        if shapes in self.graphs:
            graph, inputs, output = self.graphs[shapes]
            for tensor, argument in zip(inputs, arguments, strict=True):
                tensor.copy_(argument.pin_memory(), non_blocking=True)
            graph.replay()
            return output.clone()
        # The first call does its work eagerly, which also compiles kernels. Recording then runs nothing.
        graph, inputs = torch.cuda.CUDAGraph(), [argument.cuda() for argument in arguments]
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = self.function(*inputs)
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            self.graphs[shapes] = graph, inputs, self.function(*inputs)
        return result

"""Compiling kernels, and running their tasks on torch's own OpenMP threads.

Threads of our own would have to compete with torch's, which spin for milliseconds after each operation.
"""

import ctypes
import struct
import zlib
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numba
import torch
from numba import types
from numba.core.ccallback import CFunc
from torch import Tensor

from asrkit import jit
from asrkit.errors import UserError
from asrkit.ops.cpu import amx
from asrkit.ops.cpu.simd import LONG, primitive

# Waking the other threads costs about as much as this many multiplications.
PARALLEL_WORK = 1 << 21
_ELEMENTS = {
    torch.float32: types.float32,
    torch.bfloat16: types.uint16,
    torch.int32: types.int32,
    torch.int64: types.int64,
}

# Without Numba's runtime nothing is allocated or reference-counted.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
subroutine: Callable[[Any], Any] = numba.njit(**_OPTIONS)
inline: Callable[[Any], Any] = numba.njit(forceinline=True, **_OPTIONS)


class View(NamedTuple):
    """A tensor as a kernel receives it. Strides count elements, and nothing checks bounds."""

    data: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def kernel(body: Any) -> Callable[..., None]:
    """Turn `body(task, *arguments)` into `launch(tasks, work, *arguments)`, which runs every task.

    Arguments are tensors, ints or floats; `work` is roughly the multiplications of all tasks together.
    Threads take tasks as they become free, so a task's result must not depend on who runs it.
    """

    def launch(tasks: int, work: int, *arguments: Tensor | float) -> None:
        kinds: list[Any] = []
        fields: list[Any] = [0, tasks]
        for argument in arguments:
            if isinstance(argument, Tensor):
                kinds.append((argument.dtype, argument.ndim, argument.is_cpu))
                fields += argument.data_ptr(), *argument.shape, *argument.stride()
            else:
                kinds.append(type(argument))
                fields.append(argument)
        entry, layout = _compile(body, tuple(kinds))
        job = ctypes.create_string_buffer(layout.pack(*fields))
        # All threads or one: libgomp ends the threads that a smaller team leaves out.
        if tasks > 1 and work >= PARALLEL_WORK and _openmp:
            _openmp(entry, job, torch.get_num_threads(), 0)
        else:
            entry(job)

    return launch


@primitive(types.int64)
def _next_task(b: Any, job: Any) -> Any:
    return b.atomic_rmw("add", b.bitcast(job, LONG.as_pointer()), LONG(1), "monotonic")


def _work(job: Any) -> None:
    _, tasks, arguments = job[0]
    task = _next_task(job)
    while task < tasks:
        body(task, *arguments)  # type: ignore[name-defined]  # noqa: F821
        task = _next_task(job)


@cache
def _compile(body: Any, kinds: tuple[Any, ...]) -> tuple[Any, struct.Struct]:
    """A C function that works through a job, and the job's layout in memory."""
    arguments: list[Any] = []
    layout = "qq"
    for kind in kinds:
        if isinstance(kind, tuple):
            dtype, axes, on_cpu = kind
            if not on_cpu:
                raise UserError("the input is on the CPU and the model is not; move both to one device")
            sizes = types.UniTuple(types.int64, axes)
            arguments.append(types.NamedTuple([types.CPointer(_ELEMENTS[dtype]), sizes, sizes], View))
            layout += "Q" + "qq" * axes
        else:
            arguments.append(types.int64 if kind is int else types.float64)
            layout += "q" if kind is int else "d"
    job = types.CPointer(types.Tuple([types.int64, types.int64, types.Tuple(arguments)]))
    # A closure over `body` would miss Numba's cache in every new process, so `body` is made a global.
    work = FunctionType(_work.__code__, {**globals(), "body": subroutine(body)})
    work.__qualname__ = f"{body.__name__}_{zlib.crc32(repr((kinds, amx.USABLE)).encode()):x}"
    function = jit.cached(work, lambda source: CFunc(source, ((job,), types.void), {}, {"_nrt": False}))
    function.compile()
    entry: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function.address)
    entry.code = function  # keeps the machine code alive
    return entry, struct.Struct(layout)


# GNU's and LLVM's OpenMP both have this entry. With a torch built on neither, kernels use one thread.
_openmp = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)

"""The one rule by which Numba's machine code is kept between processes."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable)


def cached(function: Any, compiler: Callable[[Any], Any]) -> Any:
    """`compiler(function)`, kept beside the source or in the user's cache folder if either is writable.

    Numba notices a change to a function's own file only. So the name carries a checksum of its folder, and of
    the folders of the compiled functions that it can call.
    """
    callees = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    folders = sorted({Path(getfile(each)).parent for each in (function, *callees)})
    function.__qualname__ += "".join(f"_{_checksum(folder):x}" for folder in folders)
    result = compiler(function)
    with suppress(RuntimeError):  # nowhere to write
        result.enable_caching()
    return result


def compiled(function: Function) -> Function:
    """Compile a function, which then runs without the GIL."""
    return cached(function, numba.njit(nogil=True))


def inlined(function: Callable) -> Callable:
    """Compile a function that allocates nothing, without reference counts, which would outweigh its work."""
    options: dict = {"nogil": True, "forceinline": True, "error_model": "numpy", "_nrt": False}
    return cached(function, numba.njit(**options))


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))

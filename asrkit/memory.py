"""Keeping freed memory in the process, where glibc would hand it back and fault it in again."""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
MEGABYTE = 1 << 20


@cache
def keep_freed_memory() -> None:
    """Tensors that come and go in a loop otherwise cost a page fault for every 4 kB, each time."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 512 * MEGABYTE)
        if not mallopt(M_MMAP_THRESHOLD, 128 * MEGABYTE):
            mallopt(M_MMAP_THRESHOLD, 32 * MEGABYTE)  # the most that older versions take

"""A bfloat16 tile on Intel's matrix unit. There, the vector instruction is slower than float32's."""

from typing import Any

import torch
from llvmlite import ir
from numba.core import cgutils

from asrkit.ops.cpu import simd
from asrkit.ops.cpu.simd import LONG

# Linux lets a process use the unit only after it has asked.
USABLE = "+amx-bf16" in simd.FEATURES and simd.AVX512 and torch.cpu._init_amx()
SIDE = 16  # the rows of a register, and the words in each
BYTE = ir.IntType(8)
SUMS, LEFT, RIGHT = (0, 1, 2, 3), 4, (5, 6, 7, 5)  # registers


def emit_tile(
    b: Any, a: Any, row_stride: Any, panel: Any, words: Any, rows: Any, out: Any, stride: Any
) -> None:
    """All 64 columns of 1 to SIDE rows. Both operands must be padded with zeros to whole SIDEs of words."""

    def do(name: str, *operands: Any) -> None:
        simd.call(b, f"llvm.x86.{name}", ir.VoidType(), *operands)

    def address(pointer: Any, offset: Any) -> Any:
        return b.bitcast(b.gep(pointer, [offset]), cgutils.voidptr_t)

    # The configuration: palette 1, each register's bytes in a row from byte 16, and its rows from byte 48.
    heights = [b.trunc(rows, BYTE)] * (LEFT + 1) + [BYTE(SIDE)] * 3
    fields = [*map(BYTE, [1] + [0] * 15 + [4 * SIDE, 0] * 8 + [0] * 16), *heights, *[BYTE(0)] * 8]
    layout = cgutils.alloca_once_value(b, cgutils.pack_array(b, fields))
    do("ldtilecfg", address(layout, LONG(0)))
    for register in SUMS:
        do("tilezero", BYTE(register))
    line = 2 * SIDE * len(SUMS)  # elements in a panel's row of words
    with cgutils.for_range_slice(b, LONG(0), words, LONG(SIDE)) as (word, _):
        do("tileloadd64", BYTE(LEFT), address(a, b.mul(word, LONG(2))), b.mul(row_stride, LONG(2)))
        for register, right in zip(SUMS, RIGHT, strict=True):
            offset = b.add(b.mul(word, LONG(line)), LONG(2 * SIDE * register))
            do("tileloadd64", BYTE(right), address(panel, offset), LONG(2 * line))
            do("tdpbf16ps", BYTE(register), BYTE(LEFT), BYTE(right))
    for register in SUMS:
        do("tilestored64", BYTE(register), address(out, LONG(SIDE * register)), b.mul(stride, LONG(4)))

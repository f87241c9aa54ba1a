"""The innermost pieces of a matrix product, as LLVM IR.

They work on 32-bit words: a float32, or two bfloat16 that are neighbours along the summed axis.
A panel is up to WIDTH columns of the right-hand matrix, stored a row of words after another.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from asrkit.ops.cpu import amx, simd
from asrkit.ops.cpu.simd import FLOAT, FLOATS, INTS, LANES, LONG, SHORT, primitive

# The tile's sums fill the registers: 24 of 32, or 12 of AVX2's 16.
HEIGHT = 6
WIDTH = 64 if simd.AVX512 else 16


@primitive(types.boolean)
def on_amx(b: Any, operand: Any) -> Any:
    return cgutils.true_bit if amx.USABLE and operand.type.pointee == SHORT else cgutils.false_bit


@primitive(types.int64)
def tile_height(b: Any, operand: Any) -> Any:
    return LONG(amx.SIDE if on_amx(b, operand).constant else HEIGHT)


@primitive(types.void)
def tile(b: Any, *arguments: Any) -> None:
    """(a, row stride, word stride, panel, words, rows, columns, out, out's stride): out = a @ panel.

    Takes 1 to `tile_height` rows, 1 to WIDTH columns and at least one word. May write all WIDTH columns.
    """
    if on_amx(b, arguments[0]).constant:
        a, row_stride, _, panel, words, rows, _, out, out_stride = arguments
        amx.emit_tile(b, a, row_stride, panel, words, rows, out, out_stride)
        return
    paired = arguments[0].type.pointee == SHORT
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(b.module, signature, f"asrkit_tile_{paired}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        inner = ir.IRBuilder(function.append_basic_block())
        a, row_stride, word_stride, panel, words, rows, columns, out, out_stride = function.args
        vectors = inner.udiv(inner.add(columns, LONG(LANES - 1)), LONG(LANES))
        done = function.append_basic_block()
        cases = inner.switch(inner.add(inner.mul(vectors, LONG(HEIGHT)), rows), done)
        for height, width in product(range(1, HEIGHT + 1), range(1, WIDTH // LANES + 1)):
            inner.position_at_end(function.append_basic_block())
            cases.add_case(width * HEIGHT + height, inner.block)
            starts = [inner.gep(a, [inner.mul(row_stride, LONG(row))]) for row in range(height)]
            for (row, vector), total in _sum(inner, starts, word_stride, panel, words, width).items():
                offset = inner.add(inner.mul(out_stride, LONG(row)), LONG(vector * LANES))
                inner.store(total, inner.bitcast(inner.gep(out, [offset]), FLOATS.as_pointer()), align=4)
            inner.branch(done)
        ir.IRBuilder(done).ret_void()
    b.call(function, arguments)


def _sum(b: Any, starts: list[Any], word_stride: Any, panel: Any, words: Any, width: int) -> dict[Any, Any]:
    """The loop over the words, with a register for each (row, vector) of the result."""
    before, loop, after = b.block, b.append_basic_block(), b.append_basic_block()
    b.branch(loop)
    b.position_at_end(loop)
    word = b.phi(LONG)
    partial = {place: b.phi(FLOATS) for place in product(range(len(starts)), range(width))}
    line = b.gep(b.bitcast(panel, FLOATS.as_pointer()), [b.mul(word, LONG(WIDTH // LANES))])
    right = [b.load(b.gep(line, [LONG(vector)]), align=4) for vector in range(width)]
    if len(starts) <= 4:  # so few rows use up a panel faster than it arrives from L2 by itself
        for vector in range(0, width, 16 // LANES):
            simd.prefetch(b, b.gep(line, [LONG(vector + 12 * WIDTH // LANES)]), level=1)
    sums = {}
    for row, start in enumerate(starts):
        pointer = b.bitcast(b.gep(start, [b.mul(word, word_stride)]), FLOAT.as_pointer())
        left = simd.repeat(b, b.load(pointer, align=2))
        for vector in range(width):
            paired = panel.type.pointee == SHORT
            sums[row, vector] = _multiply_add(b, left, right[vector], partial[row, vector], paired)
    following = b.add(word, LONG(1))
    for phi, value in [(word, following), *zip(partial.values(), sums.values(), strict=True)]:
        phi.add_incoming(phi.type(None), before)
        phi.add_incoming(value, loop)
    b.cbranch(b.icmp_signed("<", following, words), loop, after)
    b.position_at_end(after)
    return sums


def _multiply_add(b: Any, left: Any, right: Any, total: Any, paired: bool) -> Any:
    if not paired:
        return simd.call(b, f"llvm.fmuladd.v{LANES}f32", FLOATS, left, right, total)
    pairs = b.bitcast(left, INTS), b.bitcast(right, INTS)
    if simd.NATIVE_BF16:
        return simd.call(b, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, *pairs)
    for half, operand in ((b.shl, 16), (b.and_, -1 << 16)):
        left, right = (b.bitcast(half(pair, INTS(operand)), FLOATS) for pair in pairs)
        total = _multiply_add(b, left, right, total, paired=False)
    return total


@primitive(types.void)
def copy_bits(b: Any, target: Any, source: Any, count: Any) -> None:
    """LANES words. Zero stands in past `count` elements."""
    b.store(simd.load_bits(b, source, count), b.bitcast(target, FLOATS.as_pointer()), align=4)


@primitive(types.void)
def copy_words(b: Any, target: Any, source: Any, stride: Any, depth: Any, columns: Any) -> None:
    """One word of each of LANES adjacent columns. Zero stands in past `depth` rows and `columns`."""
    words = simd.load(b, source, columns)
    if source.type.pointee == SHORT:
        second = simd.load(b, b.gep(source, [stride]), _if_more(b, depth, 1, columns))
        words = b.or_(b.lshr(b.bitcast(words, INTS), INTS(16)), b.bitcast(second, INTS))
    b.store(words, b.bitcast(target, words.type.as_pointer()), align=4)


@primitive(types.void)
def transpose_words(
    b: Any, target: Any, pitch: Any, source: Any, stride: Any, depth: Any, columns: Any
) -> None:
    """LANES words of each of LANES columns that lie `stride` apart, into as many rows, `pitch` apart."""
    lines = [
        simd.load_bits(b, b.gep(source, [b.mul(stride, LONG(j))]), _if_more(b, columns, j, depth))
        for j in range(LANES)
    ]
    half = LANES // 2
    zips = [[start + j // 2 + j % 2 * LANES for j in range(LANES)] for start in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        lines = [simd.shuffle(b, lines[j], lines[j + half], order) for j in range(half) for order in zips]
    for j, line in enumerate(lines):
        b.store(line, b.bitcast(b.gep(target, [b.mul(pitch, LONG(j))]), FLOATS.as_pointer()), align=4)


def _if_more(b: Any, available: Any, index: int, count: Any) -> Any:
    return b.select(b.icmp_signed(">", available, LONG(index)), count, LONG(0))

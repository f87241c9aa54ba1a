"""Matrix products on packed panels, inside the time loops and outside them."""

from typing import Any

from numba import types
from numba.core import cgutils
from torch import Tensor

from asrkit.ops.cpu import amx
from asrkit.ops.cpu.simd import FLOAT, LANES, add_pairs, at, load, per_word, prefetch, primitive, splat, store
from asrkit.ops.cpu.threads import View, inline, kernel
from asrkit.ops.cpu.tile import WIDTH, copy_bits, copy_words, on_amx, tile, tile_height, transpose_words

# A task's share of a product. Its rows and one panel, DEPTH words deep, stay in L2.
ROWS, COLUMNS, DEPTH = 144, 512, 256


def pack(matrices: Tensor) -> Tensor:
    """(G, K, N) as panels (G, N / WIDTH, K, WIDTH), padded with zeros."""
    if 1 not in matrices.stride()[1:]:
        matrices = matrices.contiguous()
    groups, depth, columns = matrices.shape
    panels = -(-columns // WIDTH)
    packed = matrices.new_empty(groups, panels, whole_vectors(depth), WIDTH)
    packed[:, :, depth - depth % 2 :].zero_()
    _pack(groups * panels * -(-depth // DEPTH), 8 * matrices.numel(), matrices, packed)
    return packed


def whole_vectors(size: int) -> int:
    """`size` rounded up to whole cache lines, and so registers, of either type."""
    return -(-size // 32) * 32


def product(a: Tensor, b: Tensor, out: Tensor) -> None:
    """out (G, M, N) = a (G, M, K) @ b (G, K, N), summed in float32. The rows of `out` are contiguous."""
    groups, rows, depth = a.shape
    if not depth:
        out.zero_()
        return
    if a.stride(1) != 1 and (a.stride(2) != 1 or depth * a.itemsize % 4):
        a = a.new_empty(groups, depth, rows).mT.copy_(a)  # only rows of whole words can be read in place
    tasks = groups * -(-rows // ROWS) * -(-b.shape[2] // COLUMNS)
    _product(tasks, out.numel() * depth, a, pack(b), out)


@inline
def multiply(
    a: View, task: int, rows: int, packed: View, g: int, depth: int, columns: int, out: View
) -> None:
    """out[task, :rows] = a[task, :rows] @ packed[g], for scratch buffers padded to whole vectors.

    For a few rows, packing does not pay. Then `packed` may be plain weights (G, N, K), and nothing is padded.
    """
    if len(packed.shape) == 3:
        for j in range(0, columns, 4):
            for row in range(rows):
                sums = _four_dots(at(a, task, row), at(packed, g, j), packed.strides[1], depth, columns - j)
                store(at(out, task, row, j), sums, min(columns - j, 4))
        return
    pair, tiles = per_word(a.data), (rows - 1) // tile_height(a.data) + 1
    words = (depth + pair - 1) // pair
    for j in range(0, columns, WIDTH):
        panel, width, row = at(packed, g, j // WIDTH), min(columns - j, WIDTH), 0
        for remaining in range(tiles, 0, -1):
            height = (rows - row) // remaining
            target = at(out, task, row, j)
            tile(at(a, task, row), a.strides[1], pair, panel, words, height, width, target, out.strides[1])
            row += height


@inline
def _four_dots(vector: Any, first: Any, stride: int, depth: int, count: int) -> Any:
    """The products of a vector with four rows, in the first lanes. The last of `count` rows is repeated."""
    second, third, fourth = min(1, count - 1) * stride, min(2, count - 1) * stride, min(3, count - 1) * stride
    a = b = c = d = splat(0.0)
    for k in range(0, depth, LANES):
        x, w, n = load(vector + k, depth - k), first + k, depth - k
        a, b = a + x * load(w, n), b + x * load(w + second, n)
        c, d = c + x * load(w + third, n), d + x * load(w + fourth, n)
    sums = add_pairs(add_pairs(a, b), add_pairs(c, d))
    for _ in range(LANES // 8):
        sums = add_pairs(sums, sums)
    return sums


@kernel
def _pack(task: int, matrices: View, packed: View) -> None:
    _, depth, columns = matrices.shape
    rest, panel = divmod(task, packed.shape[1])
    first, g = divmod(rest, packed.shape[0])
    first, pair = first * DEPTH, per_word(packed.data)
    last, width = min(first + DEPTH, depth), min(columns - panel * WIDTH, WIDTH)
    if matrices.strides[2] == 1:
        source, target = at(matrices, g, first, panel * WIDTH), at(packed, g, panel, first)
        _copy_rows(target, WIDTH, source, matrices.strides[1], last - first, width)
        return
    for j in range(0, width, LANES):
        for k in range(first, last, LANES * pair):
            source, target = at(matrices, g, k, panel * WIDTH + j), at(packed, g, panel, k, j * pair)
            transpose_words(target, WIDTH * pair, source, matrices.strides[2], last - k, width - j)


@inline
def _copy_rows(target: Any, pitch: int, source: Any, stride: int, depth: int, columns: int) -> None:
    pair = per_word(source)
    for k in range(0, depth, pair):
        for j in range(0, columns, LANES):
            prefetch(source + (k + 16 * pair) * stride + j)
            prefetch(source + (k + 17 * pair - 1) * stride + j)
            copy_words(target + k * pitch + j * pair, source + k * stride + j, stride, depth - k, columns - j)


@inline
def _pad_rows(target: Any, block: Any, row_stride: int, word_stride: int, rows: int, depth: int) -> None:
    """A block of bfloat16 as AMX reads it: rows that lie 2 * DEPTH apart, and end in zeros."""
    for row in range(0, rows, 1 if word_stride == 2 else LANES):
        for k in range(0, depth, 2 * LANES):
            source, place = block + row * row_stride + k // 2 * word_stride, target + row * 2 * DEPTH + k
            if word_stride == 2:
                prefetch(source + 4 * row_stride)
                copy_bits(place, source, depth - k)
            else:
                transpose_words(place, 2 * DEPTH, source, word_stride, 2 * (rows - row), (depth - k + 1) // 2)


def _on_stack(b: Any, words: int, pointer_type: Any) -> Any:
    memory = cgutils.alloca_once(b, FLOAT, words)
    memory.align = 64
    return b.bitcast(memory, pointer_type)


@primitive(lambda like: like)
def _block_buffer(b: Any, like: Any) -> Any:
    return _on_stack(b, ROWS * DEPTH, like.type)


@primitive(types.CPointer(types.float32))
def _tile_buffer(b: Any) -> Any:
    return _on_stack(b, amx.SIDE * WIDTH, FLOAT.as_pointer())


@kernel
def _product(task: int, a: View, packed: View, out: View) -> None:
    groups, rows, columns = out.shape
    rest, left = divmod(task, (columns + COLUMNS - 1) // COLUMNS)
    top, g = divmod(rest, groups)
    top, left, pair = top * ROWS, left * COLUMNS, per_word(a.data)
    rows, buffer, sums = min(rows - top, ROWS), _block_buffer(a.data), _tile_buffer()
    padded, most = _block_buffer(a.data), tile_height(a.data)
    for k in range(0, a.shape[2], DEPTH * pair):
        depth = min(a.shape[2] - k, DEPTH * pair)
        block, row_stride, word_stride = at(a, g, top, k), a.strides[1], pair
        if row_stride == 1:
            _copy_rows(buffer, ROWS, block, a.strides[2], depth, rows)
            block, row_stride, word_stride = buffer, pair, ROWS * pair
        if on_amx(a.data):
            _pad_rows(padded, block, row_stride, word_stride, rows, depth)
            block, row_stride = padded, 2 * DEPTH
        words = (depth + pair - 1) // pair
        for j in range(left, min(left + COLUMNS, columns), WIDTH):
            panel, width = at(packed, g, j // WIDTH, k), min(columns - j, WIDTH)
            for row in range(0, rows, most):
                height = min(rows - row, most)
                tile(
                    block + row * row_stride,
                    row_stride,
                    word_stride,
                    panel,
                    words,
                    height,
                    width,
                    sums,
                    WIDTH,
                )
                for i in range(height):
                    target = at(out, g, top + row + i) + j
                    for v in range(0, width, LANES):
                        prefetch(target + WIDTH + v)
                        total = load(sums + i * WIDTH + v)
                        store(target + v, total + load(target + v, width - v) if k else total, width - v)

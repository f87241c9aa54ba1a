# Triton gives annotations a meaning of its own.
# mypy: allow-untyped-defs
"""Summing a tile over the programs that share it, with no barrier, fence or atomic operation.

Every word says for itself whether it has arrived: the lowest bit of its float32 is a stamp, and readers
poll until all their words bear this step's. Two slots take turns, and the stamp flips each time a slot
comes round. Two are enough: nobody writes step n + 2 before all have written n + 1, and so have read n.
Sums are taken in a fixed order, so results repeat bit for bit.

The mailbox is (tiles, 2, SLICES + 1, WORDS) int32, at first zero: each slice's share, then a relayed total.
"""

import triton
import triton.language as tl


@triton.jit
def publish(mailbox, step, share, K: tl.constexpr):
    if K.SLICES > 1:
        _send(_slot(mailbox, step, K) + tl.program_id(0) * K.WORDS + tl.arange(0, K.WORDS), True, step, share)


@triton.jit
def relay(mailbox, step, K: tl.constexpr):
    """Each slice sums a piece for all. It is a second trip, but many slices need not all read everything."""
    slot = _slot(mailbox, step, K)
    words = tl.program_id(0) * K.PIECE + tl.arange(0, K.PIECE)
    slices = tl.arange(0, K.PADDED_SLICES)[:, None]
    shares = _receive(slot + slices * K.WORDS + words, (slices < K.SLICES) & (words < K.WORDS), step, 1, 0)
    _send(slot + K.SLICES * K.WORDS + words, words < K.WORDS, step, tl.sum(shares, 0))


@triton.jit
def collect(mailbox, step, K: tl.constexpr):
    """The sum of what all slices published at this step."""
    first = _slot(mailbox, step, K) + tl.arange(0, K.WORDS)
    if K.RELAYED:
        total = _receive(first + K.SLICES * K.WORDS, True, step, 1, 0)
    else:
        total = _receive(first, True, step, K.SLICES, K.WORDS)
    return total


@triton.jit
def _slot(mailbox, step, K: tl.constexpr):
    return mailbox + (2 * tl.program_id(1) + (step & 1)).to(tl.int64) * ((K.SLICES + 1) * K.WORDS)


@triton.jit
def _stamp(step):
    return ((step >> 1) & 1) ^ 1


@triton.jit
def _send(pointers, mask, step, values):
    tl.store(pointers, values.to(tl.int32, bitcast=True) & -2 | _stamp(step), mask, cache_modifier=".cg")


@triton.jit
def _receive(pointers, mask, step, COUNT: tl.constexpr, STRIDE: tl.constexpr):
    """Wait for COUNT blocks and add them.

    A block needs a word for each thread: Triton would give spare threads copies, and check only one of them.
    """
    stamp = _stamp(step)
    total = tl.zeros(pointers.shape, tl.float32)
    waiting = 1
    while waiting != 0:
        total = tl.zeros(pointers.shape, tl.float32)
        stale = tl.zeros(pointers.shape, tl.int32)
        for block in tl.static_range(COUNT):
            words = tl.load(pointers + block * STRIDE, mask, stamp, volatile=True)
            stale |= words ^ stamp
            total += (words & -2).to(tl.float32, bitcast=True)
        waiting = tl.max(stale & 1)
    return total

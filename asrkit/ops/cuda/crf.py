# Triton gives annotations a meaning of its own.
# mypy: allow-untyped-defs
"""CTC-CRF's denominator on a GPU. One program takes an utterance forward in time, and another backward."""

from itertools import count
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from asrkit.ops.autograd import first_order
from asrkit.ops.crf import Rows, UnitGraph

PIECES, WARPS = 8192, 16
TINY = tl.constexpr(1e-18)  # added to every state, so that its product with the backward variable is not zero


class Pieces(NamedTuple):
    """A sparse matrix whose rows are cut into P pieces of W entries, so that all threads have equal work."""

    columns: Tensor  # (W, P) int16
    weights: Tensor  # (W, P), zero where a piece is not full
    begins: Tensor  # (P,) int32: whether a piece is its row's first
    lasts: Tensor  # (rows,) int32: each row's last piece


_PIECES = WeakIdKeyDictionary()  # of each graph, for as long as it lives; a CUDA graph holds their addresses


class TritonPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, graph: UnitGraph) -> Tensor:
        (batch, frames, tokens), states = log_probs.shape, len(graph.tokens)
        if graph.tokens not in _PIECES:
            _PIECES[graph.tokens] = _cut_graph(graph)
        entering, leaving = _PIECES[graph.tokens]
        paths, scales = (
            log_probs.new_empty(2, batch, frames, 2 * states),
            log_probs.new_empty(batch, frames + 1),
        )
        sum_paths[batch, 2](
            *(log_probs.exp().contiguous(), graph.tokens, graph.finals, entering, leaving, *paths, scales),
            *(frames, tokens, states, len(entering.weights), len(leaving.weights)),
            *(triton.next_power_of_2(states), len(entering.begins)),
            num_warps=WARPS,
            num_stages=1,
        )
        by_token = F.pad(graph.tokens, (0, states))[:, None] == torch.arange(tokens, device=paths.device)
        shares = paths[0].mul_(paths[1]) @ by_token.float()
        ctx.save_for_backward(shares / shares.sum(2, keepdim=True))
        return scales.log().sum(1)

    @staticmethod
    @first_order
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * d_total[:, None, None], None


def _cut_graph(graph: UnitGraph) -> tuple[Pieces, Pieces]:
    """The kernel keeps a state's two sources, s and S + s, side by side."""
    states, entering = len(graph.tokens), graph.entering
    pieces = max(PIECES, triton.next_power_of_2(2 * states))
    leaving = _cut(graph.leaving, pieces)
    return (
        _cut(entering._replace(columns=entering.columns % states * 2 + entering.columns // states), pieces),
        leaving._replace(lasts=leaving.lasts.view(2, states).T.flatten()),
    )


def _cut(matrix: Rows, pieces: int) -> Pieces:
    sizes, device = matrix.first.diff().long(), matrix.first.device
    width = next(each for each in count(1) if _share(sizes, each).sum() <= pieces)
    counts = _share(sizes, width)
    firsts, row = counts.cumsum(0) - counts, torch.repeat_interleave(sizes)
    rank = torch.arange(len(row), device=device) - matrix.first[row]
    places = rank // counts[row], firsts[row] + rank % counts[row]
    return Pieces(
        torch.zeros(width, pieces, dtype=torch.int16, device=device).index_put_(
            places, matrix.columns.short()
        ),
        torch.zeros(width, pieces, device=device).index_put_(places, matrix.values),
        torch.zeros(pieces, dtype=torch.int32, device=device).index_fill_(0, firsts, 1),
        (firsts + counts - 1).int(),
    )


def _share(sizes: Tensor, width: int) -> Tensor:
    """How many pieces each row takes."""
    return (sizes.clamp_min(1) - 1) // width + 1


@triton.jit(do_not_specialize=["frames", "count", "states", "entering_width", "leaving_width"])
def sum_paths(
    emitted, tokens, finals, entering, leaving, alphas, betas, scales,
    frames, count, states, entering_width, leaving_width, S: tl.constexpr, P: tl.constexpr,
):  # fmt: skip
    """Each frame's forward and backward variables, each to a scale of its own: S for labels, S for blanks."""
    utterance, s = tl.program_id(0).to(tl.int64), tl.arange(0, S)
    valid = s < states
    token, final = tl.load(tokens + s, valid, 0), tl.load(finals + s, valid, 0.0)
    emitted += utterance * frames * count
    scales += utterance * (frames + 1)
    if tl.program_id(1) == 0:
        lasts = tl.load(entering.lasts + s, valid, 0)
        label, blank, t = tl.zeros([S], tl.float32), (s == 0).to(tl.float32), 0
        while t < frames:
            emit, emit_blank = tl.load(emitted + t * count + token), tl.load(emitted + t * count)
            either = label + blank
            arriving = _multiply(entering, entering_width, lasts, tl.interleave(either, blank), P)
            label = tl.where(valid & (s > 0), (label + arriving) * emit + TINY, 0.0)
            blank = tl.where(valid, either * emit_blank + TINY, 0.0)
            total = tl.sum(label + blank)
            label, blank = label / total, blank / total
            _store(alphas, utterance * frames + t, label, blank, states)
            tl.store(scales + t, total)
            t += 1
        tl.store(scales + frames, tl.sum((label + blank) * final))
    else:
        both_lasts = tl.load(leaving.lasts + tl.arange(0, 2 * S), tl.arange(0, 2 * S) < 2 * states, 0)
        label, blank, t = final, final, frames - 1
        while t >= 0:
            emit, emit_blank = tl.load(emitted + t * count + token), tl.load(emitted + t * count)
            total = tl.sum(label + blank)
            label, blank = label / total, blank / total
            _store(betas, utterance * frames + t, label, blank, states)
            entered = label * emit
            sums = _multiply(leaving, leaving_width, both_lasts, entered, P)
            onward, repeating = tl.split(tl.reshape(sums, S, 2))
            onward += blank * emit_blank
            label, blank = tl.where(valid, onward + entered, 0.0), tl.where(valid, onward + repeating, 0.0)
            t -= 1


@triton.jit
def _multiply(matrix, width, lasts, vector, P: tl.constexpr):
    """The product's entries for the rows that end at `lasts`. The matrix is fetched a step ahead."""
    piece = tl.arange(0, P)
    columns, weights = tl.load(matrix.columns + piece), tl.load(matrix.weights + piece)
    sums, done = tl.zeros([P], tl.float32), 0
    while done < width:
        done += 1
        next_columns = tl.load(matrix.columns + done * P + piece, done < width)
        next_weights = tl.load(matrix.weights + done * P + piece, done < width)
        sums += weights * tl.gather(vector, columns.to(tl.int32), 0)
        columns, weights = next_columns, next_weights
    sums, _ = tl.associative_scan((sums, tl.load(matrix.begins + piece)), 0, _add_within_a_row)
    return tl.gather(sums, lasts, 0)


@triton.jit
def _add_within_a_row(before, began, value, begins):
    return tl.where(begins != 0, value, before + value), began | begins


@triton.jit
def _store(paths, frame, label, blank, states):
    s = tl.arange(0, label.shape[0])
    tl.store(paths + 2 * frame * states + s, label, s < states)
    tl.store(paths + (2 * frame + 1) * states + s, blank, s < states)

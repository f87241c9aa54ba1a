"""The denominator of CTC-CRF (Xiang and Ou, 2019): all label sequences, each weighed by a model of units."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# The fast passes work with probabilities in float32, which could not hold the product of a few lower ones.
LOWEST_LOG_PROB = -20.0


class Rows(NamedTuple):
    """A sparse matrix. Row r has the entries from `first[r]` to `first[r + 1]`."""

    first: Tensor  # int32
    columns: Tensor  # int32
    values: Tensor


class UnitGraph(NamedTuple):
    """A weighted automaton of S states. It starts in state 0, which no arc enters.

    An arc leaves source s, or source S + s if it repeats the token of state s and so needs a blank first.
    """

    tokens: Tensor  # (S,) int32: what all arcs into a state read
    finals: Tensor  # (S,): the probability of ending there
    entering: Rows  # (S, 2 S)
    leaving: Rows  # (2 S, S): the same arcs

    @classmethod
    def of(cls, targets: Tensor, chances: Tensor) -> "UnitGraph":
        """From each state's next state (S, V) and probability (S, V), by token. Column 0 is for the end."""
        states = len(targets)
        source, token = chances[:, 1:].nonzero().T
        token = token + 1
        target, weight = targets[source, token].long(), chances[source, token].float()
        tokens = torch.zeros(states, dtype=torch.int64).index_put_((target,), token)
        source = source + states * (tokens[source] == token)
        entering, leaving = _rows(target, source, weight, states), _rows(source, target, weight, 2 * states)
        return cls(tokens.int(), chances[:, 0].float().contiguous(), entering, leaving)

    def to(self, device: torch.device) -> "UnitGraph":
        arcs = (Rows(*(part.to(device) for part in rows)) for rows in (self.entering, self.leaving))
        return UnitGraph(self.tokens.to(device), self.finals.to(device), *arcs)


def log_partition(log_probs: Tensor, lengths: Tensor, graph: UnitGraph, backend: str) -> Tensor:
    """(B,): the log of the sum, over label sequences, of their CTC probability times that of the graph.

    `log_probs` is (B, T, V), with the blank at 0.
    """
    padding = torch.arange(log_probs.shape[1], device=lengths.device) >= lengths[:, None]
    sure_blank = F.pad(log_probs.new_zeros(1), (0, log_probs.shape[2] - 1), value=-torch.inf)
    log_probs = torch.where(padding[..., None], sure_blank, log_probs.clamp_min(LOWEST_LOG_PROB))
    if backend == "cuda":
        from asrkit.ops.cuda.crf import TritonPartition

        return TritonPartition.apply(log_probs, graph)
    if backend == "cpu":
        from asrkit.ops.cpu.crf import CpuPartition

        return CpuPartition.apply(log_probs, graph)
    return _reference(log_probs, graph)


def _reference(log_probs: Tensor, graph: UnitGraph) -> Tensor:
    """Each state holds the paths that end in its token, and those that have gone on to a blank."""
    states, (first, columns, values) = len(graph.tokens), graph.entering
    rows = torch.arange(states, device=first.device).repeat_interleave(first.diff())
    arcs = torch.sparse_coo_tensor(
        torch.stack([rows, columns]), values.to(log_probs.dtype), (states, 2 * states), check_invariants=False
    ).coalesce()
    label = log_probs.new_zeros(states, len(log_probs))
    blank, total = F.pad(label[1:], (0, 0, 1, 0), value=1), log_probs.new_zeros(len(log_probs))
    for emitted in log_probs.exp().permute(1, 2, 0):
        either = label + blank
        label = (label + torch.sparse.mm(arcs, torch.cat([either, blank]))) * emitted[graph.tokens]
        blank = either * emitted[0]
        scale = (label + blank).sum(0)
        label, blank, total = label / scale, blank / scale, total + scale.log()
    return total + ((label + blank) * graph.finals[:, None]).sum(0).log()


def _rows(rows: Tensor, columns: Tensor, values: Tensor, count: int) -> Rows:
    order = rows.argsort(stable=True)
    first = F.pad(rows.bincount(minlength=count).cumsum(0), (1, 0))
    return Rows(first.int(), columns[order].int(), values[order])

"""What the trainer needs of a model and its data, be they speech or text."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn


class Batch(NamedTuple):
    tensors: tuple[Tensor, ...]  # the objective's arguments
    seed: int  # of its dropout masks


class Checkup(NamedTuple):
    """How a model does on dev."""

    figures: dict[str, float]  # by their names in metrics.jsonl
    summary: str
    examples: list[tuple[str, str]]  # what was said, and what was heard


class Epoch(Protocol):
    batches: list[np.ndarray]  # the indices of each one's items

    def load(self, position: int, rounded: bool = False) -> Batch:
        """With `rounded`, the batch has one of a few shapes."""

    def outputs(self, items: np.ndarray) -> int:
        """How many predictions the loss of these items sums over."""

    def largest(self) -> int:
        """The position of the batch that takes the most memory."""


class Course(Protocol):
    model: Any  # a module with `scale_dropout` and `replayable`
    objective: nn.Module  # from a batch's tensors to its summed loss
    criteria: tuple[str, ...]  # the figures that the best epoch has lowest, the first before the others

    def epoch(self, number: int) -> Epoch: ...

    def check(self) -> Checkup: ...

    def describe(self, items: np.ndarray) -> str: ...

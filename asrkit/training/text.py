"""The neural language model's course: each token of a text, from those before it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.models.language import BOUNDARY, LanguageModel
from asrkit.training.course import Batch, Checkup
from asrkit.training.hardware import Hardware

ROW, ROWS = 64, 32  # the tokens in a row of a batch, and the rows that suit a CPU


class TextCourse:
    criteria: tuple[str, ...] = ("dev_loss",)

    def __init__(
        self,
        model: LanguageModel,
        text: np.ndarray,
        dev: Sequence[Sequence[Sequence[int]]],
        epoch_tokens: int,
        rows: int,
        mixed: bool,
        hardware: Hardware,
    ) -> None:
        """`text` (N,) holds tokens, with BOUNDARY between sentences. `dev` has each word's tokens."""
        self.model, self.hardware = model, hardware
        self.objective: nn.Module = _NextToken(model, mixed)
        self.text, self.rows, self.batches = text, rows, max(epoch_tokens // (ROW * rows), 1)
        self.starts = np.random.default_rng(0).permutation(np.arange(0, len(text), ROW))
        self.dev = np.array([token for words in dev for word in ([BOUNDARY], *words) for token in word])
        self.dev_words = sum(map(len, dev)) + len(dev)

    def epoch(self, number: int) -> "TextEpoch":
        """The next share of the rows; after the last, they begin again."""
        rows = (np.arange(self.batches * self.rows) + number * self.batches * self.rows) % len(self.starts)
        return TextEpoch(self.text, np.split(self.starts[rows], self.batches))

    @torch.no_grad()
    def check(self) -> Checkup:
        self.model.eval()
        tokens, loss, states = self.hardware.send(torch.tensor([*self.dev, BOUNDARY])), 0.0, None
        for given, wanted in zip(tokens[:-1].split(ROW * ROWS), tokens[1:].split(ROW * ROWS), strict=True):
            logits, states = self.model(given[:, None], states)
            loss += F.cross_entropy(logits[:, 0], wanted, reduction="sum").item()
        perplexity = math.exp(min(loss / self.dev_words, 50))
        return Checkup({"dev_loss": loss / len(self.dev)}, f"perplexity {perplexity:.1f}", [])

    def describe(self, items: np.ndarray) -> str:
        return "the language model's text"


class TextEpoch:
    def __init__(self, text: np.ndarray, batches: list[np.ndarray]) -> None:
        """A batch holds the place in `text` at which each of its rows starts."""
        self.text, self.batches = text, batches

    def load(self, position: int, rounded: bool = False) -> Batch:
        rows = self.text.take(np.arange(ROW + 1)[:, None] + self.batches[position], mode="wrap")
        return Batch((torch.from_numpy(rows.astype(np.int64)),), 0)

    def outputs(self, items: np.ndarray) -> int:
        return len(items) * ROW

    def largest(self) -> int:
        return 0


class _NextToken(nn.Module):
    def __init__(self, model: LanguageModel, mixed: bool) -> None:
        super().__init__()
        self.model, self.mixed = model, mixed

    def forward(self, tokens: Tensor) -> Tensor:
        """The summed loss of (T + 1, B)."""
        with torch.autocast(tokens.device.type, torch.bfloat16, self.mixed, cache_enabled=False):
            logits = self.model(tokens[:-1])[0]
        return _CrossEntropy.apply(logits.flatten(0, 1), tokens[1:].flatten())


class _CrossEntropy(torch.autograd.Function):
    """Summed, of logits (N, V) and targets (N,). On the CPU, torch's backward takes a quarter of a step."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        chances, rows = logits.softmax(1), torch.arange(len(logits), device=logits.device)
        wanted = chances[rows, targets]
        ctx.gradient = chances.index_put_((rows, targets), wanted - 1)
        return -wanted.float().clamp_min(torch.finfo().tiny).log().sum()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient.mul_(scale), None

"""A language model of LSTMP layers, over pieces of words."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from asrkit.models.lstmp import LSTMP
from asrkit.ops.backends import choose_backend

BOUNDARY = 0  # the token between two sentences


class LanguageModel(nn.Module):
    def __init__(self, tokens: int, layers: int, cell_dim: int) -> None:
        super().__init__()
        self.cell_dim, dim = cell_dim, cell_dim // 2
        self.embedding = nn.Embedding(tokens, dim)
        nn.init.normal_(self.embedding.weight, std=0.2)
        self.layers = nn.ModuleList(LSTMP(dim, cell_dim) for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(layers + 1))
        self.output = nn.Linear(dim, tokens)

    @classmethod
    def restore(cls, weights: dict[str, Tensor]) -> "LanguageModel":
        """The model that has these weights, ready to evaluate."""
        (tokens, dim), layers = weights["output.weight"].shape, sum(".input_weight" in key for key in weights)
        with torch.random.fork_rng([]):  # initialising must not use up the caller's random numbers
            model = cls(tokens, layers, 2 * dim)
        model.load_state_dict(weights)
        return model.eval()

    def forward(self, tokens: Tensor, states: Sequence[Any] | None = None) -> tuple[Tensor, list[Any]]:
        """Tokens (T, B) to the logits (T, B, V) of the token after each, and each layer's state."""
        x, finals = self.embedding(tokens), []
        lengths = tokens.new_full(tokens.shape[1:], len(tokens))
        for index, layer in enumerate(self.layers):
            y, final = layer(self.norms[index](x).transpose(0, 1), lengths, states and states[index])
            x = x + y.transpose(0, 1)
            finals.append(final)
        return self.output(self.norms[-1](x)), finals

    @property
    def replayable(self) -> bool:
        weight = self.output.weight
        return choose_backend("auto", weight.device, weight.dtype, self.cell_dim // 4) == "cuda"

    def scale_dropout(self, scale: float) -> None:
        """It has none: it seldom sees a sentence twice."""

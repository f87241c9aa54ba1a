"""The acoustic model: normalisation, a front end, recurrent layers and the output layer."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.config import DropoutConfig, ModelConfig
from asrkit.config.schema import is_lstmp
from asrkit.errors import UserError
from asrkit.models.baseline import Baseline
from asrkit.models.dropout import NO_DROPOUT, Dropout
from asrkit.models.frontend import ConvFrontend, SpliceFrontend, standard_size
from asrkit.models.lstmp import LSTMP
from asrkit.models.own_layer import warn_if_edited
from asrkit.ops.backends import choose_backend
from asrkit.store.model_folder import ModelFolder

# About the energy of 16-bit rounding noise. Digital silence lies far below it, and would skew every mean.
FEATURE_FLOOR = 0.0


class AcousticModel(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, config: ModelConfig, bins: int, tokens: int, dropout: DropoutConfig | None = None
    ) -> None:
        """`config` must have its sizes filled in."""
        super().__init__()
        assert config.layers and config.output_dim
        warn_if_edited(config)
        self.config, self.tokens = config, tokens
        self.register_buffer("mean", torch.zeros(bins))
        self.register_buffer("std", torch.ones(bins))
        dim = config.output_dim * (1 + config.bidirectional)
        self.frontend = (
            ConvFrontend(bins, dim, config.subsampling, config.channels, config.lookahead)
            if config.frontend == "conv"
            else SpliceFrontend(bins, config.subsampling)
        )
        self.input_dims = [self.frontend.output_dim] + [dim] * (config.layers - 1)
        self.layers = nn.ModuleList(
            _recurrent_layer(config, self.input_dims[n], delay, (dropout or DropoutConfig()).of_layer(n + 1))
            for n, delay in enumerate(config.delays or [1] * config.layers)
        )
        norm = nn.LayerNorm if config.residual else nn.Identity
        self.norms = nn.ModuleList(norm(size) for size in (*self.input_dims, dim))
        self.output = nn.Linear(dim, config.outputs * tokens)

    @classmethod
    def restore(cls, stored: ModelFolder) -> "AcousticModel":
        """A stored model, on the CPU and ready to evaluate."""
        info = stored.info
        with torch.random.fork_rng([]):  # initialising must not use up the caller's random numbers
            model = cls(info.model, info.features.bins, info.tokens)
        try:
            model.load_state_dict(stored.weights())
        except RuntimeError:
            raise UserError(f"{stored.path}: its weights do not fit its config; copy it again") from None
        return model.eval()

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Fbank (B, T, bins) with lengths (B,) to outputs (B, T', columns) with their lengths.

        The first `tokens` columns are CTC's log-probabilities. A CRF model has as many more, for the search.
        """
        return self.classify(self.normalize(features, lengths), lengths)

    def normalize(self, features: Tensor, lengths: Tensor) -> Tensor:
        """(B, T, bins) with zero mean and unit variance, and zero on padding."""
        valid = (torch.arange(features.shape[1], device=features.device) < lengths[:, None])[..., None]
        features, mean = features.clamp_min(FEATURE_FLOOR), self.mean
        if self.config.normalization == "utterance":
            mean = (features * valid).sum(1, keepdim=True) / lengths.clamp_min(1)[:, None, None]
        return (features - mean) / self.std * valid

    def classify(self, normalized: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The rest of `forward`; training masks the normalised features in between."""
        lengths = self.output_lengths(lengths)
        left, right = self.frontend.context
        empty = normalized.shape[1] == 0
        return self.run(F.pad(normalized, (0, 0, left, right + empty)), lengths)[0], lengths

    def run(
        self, padded: Tensor, lengths: Tensor | None = None, states: Sequence[Any] | None = None
    ) -> tuple[Tensor, list[Any]]:
        """Normalised frames with the front end's context to (B, T', columns), and each layer's state."""
        x, finals = self.frontend(padded, self.backend()), []
        x = x.float() if self.config.residual else x  # the residual stream is never rounded to bf16
        for index, layer in enumerate(self.layers):
            # Time stays first in memory; the transposes are views that cancel the layer's own.
            y, final = layer(self.norms[index](x).transpose(0, 1), lengths, states and states[index])
            y = y.transpose(0, 1)
            x = x + y if self.config.residual and x.shape == y.shape else y
            finals.append(final)
        logits = self._logits(self.norms[-1](x)).float().unflatten(2, (-1, self.tokens))
        return logits.log_softmax(3).flatten(2).transpose(0, 1), finals

    def _logits(self, x: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):  # only bfloat16 goes to oneDNN
            return self.output(x)
        rows = x.shape[0] * x.shape[1]
        logits = self.output(F.pad(x.flatten(0, 1), (0, 0, 0, standard_size(rows) - rows)))
        return logits[:rows].unflatten(0, x.shape[:2])

    def backend(self) -> str:
        """Whose kernels run the model and its loss here; an error if a named back end cannot."""
        fed_back = max(getattr(layer, "recurrent_dim", 1) for layer in self.layers)
        return choose_backend(self.config.backend, self.mean.device, self.mean.dtype, fed_back)

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def replayable(self) -> bool:
        """Whether a training step can be recorded as a CUDA graph."""
        return self.backend() == "cuda" and all(isinstance(layer, LSTMP) for layer in self.layers)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths + self.config.subsampling - 1) // self.config.subsampling

    def scale_dropout(self, scale: float) -> None:
        for layer in self.layers:
            assert isinstance(layer, LSTMP | Baseline)
            layer.scale_dropout(scale)


def _recurrent_layer(config: ModelConfig, input_dim: int, delay: int, dropout: DropoutConfig) -> nn.Module:
    def at(place: str, **details: Any) -> Dropout:
        if place not in dropout.peaks:
            return NO_DROPOUT
        return Dropout(dropout.peaks[place], getattr(dropout, place).granularity, **details)

    assert config.cell_dim and config.output_dim
    if not is_lstmp(config):
        return Baseline(config, input_dim, at("output"))
    return LSTMP(
        input_dim,
        config.cell_dim,
        output_dim=config.output_dim,
        recurrent_dim=config.recurrent_dim,
        bidirectional=config.bidirectional,
        peepholes=config.peepholes,
        delay=delay,
        decay=config.decay,
        gate_dropout=at("gates", gates=dropout.gates.which, coupled=dropout.gates.coupled),
        output_dropout=at("output"),
        recurrent_dropout=at("recurrent"),
        backend=config.backend,
    )

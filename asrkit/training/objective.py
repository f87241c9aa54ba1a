"""The loss of one training batch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.config import Config
from asrkit.data.augment import Augmentation
from asrkit.models.acoustic import AcousticModel
from asrkit.ngram.automaton import unit_automaton
from asrkit.ops.crf import UnitGraph, log_partition
from asrkit.ops.ctc import ctc_loss
from asrkit.tokenizer import Tokenizer

CRF_SHARE = 0.7  # of the gradient; plain CTC has the rest
UNIT_ORDER = 4
UNIT_ARCS = 50_000  # they set the time of the denominator
# Without this share for all tokens alike, a rare one could score high anywhere at no cost.
UNIFORM_SHARE = 0.02
MOST_CRF_TOKENS = 300  # beyond, even a bigram has too many arcs


def unit_graph(tokenizer: Tokenizer, texts: list[str]) -> UnitGraph:
    """CTC-CRF's model of which units follow which."""
    tokens = len(tokenizer.tokens)
    targets, chances = unit_automaton(map(tokenizer.encode, texts), tokens, UNIT_ORDER, UNIT_ARCS // tokens)
    return UnitGraph.of(
        torch.tensor(targets), torch.tensor(chances * (1 - UNIFORM_SHARE) + UNIFORM_SHARE / tokens)
    )


class Objective(nn.Module):
    """The model with its augmentation and loss: what DistributedDataParallel wraps."""

    def __init__(self, model: AcousticModel, config: Config, tokenizer: Tokenizer, texts: list[str]) -> None:
        super().__init__()
        self.model, self.mixed = model, config.trainer.precision == "bf16"
        self.consistency = config.augment.consistency
        self.graph = (
            unit_graph(tokenizer, texts).to(model.mean.device) if config.model.loss == "crf" else None
        )

    def forward(self, features: Tensor, labels: Tensor, label_lengths: Tensor, *choices: Tensor) -> Tensor:
        """The summed loss of a `Batch`, whose augmentation comes unpacked."""
        augmentation = Augmentation(*choices)
        normalized = self.model.normalize(augmentation.distort(features), augmentation.lengths)
        with torch.autocast(features.device.type, torch.bfloat16, self.mixed, cache_enabled=False):
            outputs, lengths = self.model.classify(augmentation.mask(normalized), augmentation.lengths)
        plain, *others = outputs.split(self.model.tokens, 2)
        loss = self._ctc(plain, lengths, labels, label_lengths)
        if self.graph:
            [scores] = others
            crf = self._ctc(scores, lengths, labels, label_lengths)
            crf = crf + log_partition(scores, lengths, self.graph, self.model.backend()).sum()
            # The value stays plain CTC's, which can be set beside the dev loss. The gradient is that of both.
            both = torch.lerp(loss, crf, CRF_SHARE)
            loss = loss.detach() + (both - both.detach())
        return loss / 2 if self.consistency else loss

    def _ctc(self, log_probs: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor) -> Tensor:
        loss = ctc_loss(log_probs, lengths, labels, label_lengths, self.model.backend()).sum()
        if not self.consistency:
            return loss
        # CR-CTC (Yao et al., 2024): each view of an utterance learns from the other's posteriors.
        other_view = log_probs.detach().unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
        divergence = F.kl_div(log_probs, other_view, reduction="none", log_target=True).sum(2)
        valid = torch.arange(log_probs.shape[1], device=lengths.device) < lengths[:, None]
        return loss + self.consistency * (divergence * valid).sum()

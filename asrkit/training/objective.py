"""One training batch, from the feature cache to its CTC loss."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.config import Config
from asrkit.data.augment import Augmentation, draw_augmentation, perturbed_frames
from asrkit.data.batching import epoch_batches, pad
from asrkit.data.cache import SpeechSet
from asrkit.features import FRAMES_PER_SECOND
from asrkit.models.acoustic import AcousticModel
from asrkit.ops.ctc import ctc_loss
from asrkit.tokenizer import Tokenizer


class Batch(NamedTuple):
    features: Tensor  # (B, T, bins)
    labels: Tensor  # (B, U)
    label_lengths: Tensor  # (B,)
    augmentation: Augmentation
    seed: int  # of its dropout masks


class Epoch:
    """The batches of one epoch. They do not depend on the number of ranks, nor on the dropout."""

    def __init__(self, config: Config, speech: SpeechSet, tokenizer: Tokenizer, number: int) -> None:
        assert config.trainer.batch_seconds and config.trainer.epochs
        self.config, self.speech, self.tokenizer, self.number = config, speech, tokenizer, number
        self.epochs = config.trainer.epochs
        self.frames = perturbed_frames(config.augment, speech.frames, config.seed, number)
        budget = config.trainer.batch_seconds * FRAMES_PER_SECOND
        self.batches = epoch_batches(self.frames, budget, config.seed, number)

    def progress(self, batches_done: float) -> float:
        """The fraction of all training that is done at this point of the epoch."""
        return (self.number + batches_done / len(self.batches)) / self.epochs

    def largest(self) -> int:
        return int(np.argmax([len(batch) * self.frames[batch].max() for batch in self.batches]))

    def load(self, position: int) -> Batch:
        indices, seed = self.batches[position], self.config.seed
        features, lengths = pad([self.speech.features(index) for index in indices])
        labels = [np.array(self.tokenizer.encode(self.speech.utterances[i].text), np.int64) for i in indices]
        keys: list[tuple[int, ...]] = [(seed, self.number, 2, index) for index in indices]
        augmentation = draw_augmentation(
            self.config.augment,
            keys,
            lengths.numpy(),
            self.frames[indices],
            features.shape[2],
            self.progress(position),
        )
        mask_seed = np.random.SeedSequence([seed, self.number, 3, position]).generate_state(1).item()
        return Batch(features, *pad(labels), augmentation, mask_seed)


class Objective(nn.Module):
    """The model with its augmentation and loss: what DistributedDataParallel wraps."""

    def __init__(self, model: AcousticModel, precision: str) -> None:
        super().__init__()
        self.model, self.mixed = model, precision == "bf16"

    def forward(self, features: Tensor, labels: Tensor, label_lengths: Tensor, *choices: Tensor) -> Tensor:
        """The summed loss of a `Batch`, whose augmentation comes unpacked."""
        augmentation = Augmentation(*choices)
        normalized = self.model.normalize(augmentation.distort(features), augmentation.lengths)
        with torch.autocast(features.device.type, torch.bfloat16, enabled=self.mixed):
            log_probs, lengths = self.model.classify(augmentation.mask(normalized), augmentation.lengths)
        return ctc_loss(log_probs, lengths, labels, label_lengths).sum()

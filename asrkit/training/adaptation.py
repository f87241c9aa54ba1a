"""Adapting a model to one speaker without transcripts.

It learns to give its own first transcripts, which the LMs have corrected, for masked and distorted speech.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from asrkit.audio.fbank import FRAMES_PER_SECOND
from asrkit.config import AugmentConfig, Config, OptimConfig, TrainerConfig
from asrkit.data.augment import draw_augmentation, perturbed_frames
from asrkit.data.batching import epoch_batches, pad
from asrkit.models.acoustic import AcousticModel
from asrkit.ops.devices import best_precision
from asrkit.tokenizer import Tokenizer
from asrkit.training.epochs import frames_needed
from asrkit.training.objective import Objective
from asrkit.training.optim import Optimizer

FEWEST_SECONDS, MOST_SECONDS = 90, 1200  # of a speaker; a minute or less does not help
EPOCHS, BATCH_SECONDS = 3, 30
AUGMENT = AugmentConfig(speed=0.1, warp=0.05, color=0.2, frequency_masks=2, time_masks=2, time_width=14)
OPTIM = OptimConfig(name="adamw", lr=2e-4, weight_decay=0.0)  # a higher rate harms large models


class Adapter:
    """For one model, which it leaves as it is. CTC-CRF's loss needs the `transcripts` that it trained on."""

    def __init__(self, model: AcousticModel, tokenizer: Tokenizer, transcripts: list[str]) -> None:
        self._tokenizer, self._device = tokenizer, model.mean.device
        trainer = TrainerConfig(precision=best_precision(self._device))
        self._config = Config(model=model.config, augment=AUGMENT, trainer=trainer)
        self._objective = Objective(model, self._config, tokenizer, transcripts)

    def adapt(self, features: Sequence[np.ndarray], heard: Sequence[str]) -> AcousticModel:
        """A model for the speaker of these `features` (T, bins), in which these texts were `heard`."""
        usable = [
            (each, np.array(self._tokenizer.encode(text), np.int64))
            for each, text in zip(features, heard, strict=True)
            if text and len(each) >= frames_needed(self._config, self._tokenizer, text)
        ]
        objective, frames = copy.deepcopy(self._objective), np.array([len(each) for each, _ in usable])
        # Evaluation mode leaves dropout off. In it, cuDNN's layers would give no gradient.
        model = objective.model.eval()
        optimizer = Optimizer(model, OPTIM, torch.float32)
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            for epoch in range(EPOCHS):
                new_frames = perturbed_frames(AUGMENT, frames, 0, epoch)
                batches = epoch_batches(new_frames, BATCH_SECONDS * FRAMES_PER_SECOND, 0, epoch)
                for number, batch in enumerate(batches):
                    (padded, lengths), labels = map(
                        pad, zip(*(usable[index] for index in batch), strict=True)
                    )
                    keys: list[tuple[int, ...]] = [(epoch, index) for index in batch]
                    shape = new_frames[batch].max(), padded.shape[2]
                    choices = draw_augmentation(AUGMENT, keys, lengths.numpy(), new_frames[batch], shape, 1)
                    loss = objective(*(each.to(self._device) for each in (padded.float(), *labels, *choices)))
                    (loss * model.config.subsampling / new_frames[batch].sum()).backward()
                    optimizer.step(torch.tensor(1 - (epoch + number / len(batches)) / EPOCHS))
        return model

"""An epoch's batches, from the feature cache to padded tensors with their augmentation."""

import math
from itertools import pairwise

import numpy as np
import torch

from asrkit.audio.fbank import FRAMES_PER_SECOND
from asrkit.config import Config
from asrkit.config.schema import heard_features
from asrkit.data.acoustics import Acoustics, plan_epoch
from asrkit.data.augment import RAMP, draw_augmentation, perturbed_frames
from asrkit.data.batching import epoch_batches, pad
from asrkit.data.cache import SpeechSet
from asrkit.data.surroundings import load_surroundings
from asrkit.tokenizer import Tokenizer
from asrkit.training.course import Batch


def frames_needed(config: Config, tokenizer: Tokenizer, text: str) -> int:
    """CTC needs an output frame for each label and between equal ones, even at the fastest tempo."""
    labels = tokenizer.encode(text)
    outputs = len(labels) + sum(a == b for a, b in pairwise(labels))
    return math.floor(max(outputs - 1, 0) * config.model.subsampling * (1 + config.augment.speed)) + 1


def load_acoustics(config: Config, speech: SpeechSet) -> Acoustics | None:
    if not config.augment.has_acoustics:
        return None
    assert config.features.sample_rate
    surroundings = load_surroundings(config.augment, speech, config.features.sample_rate)
    return Acoustics(
        config.augment, surroundings, heard_features(config.features, config.model).silence == "keep"
    )


class SpeechEpoch:
    """The batches of one epoch. They do not depend on the number of ranks, nor on the dropout."""

    def __init__(
        self,
        config: Config,
        speech: SpeechSet,
        tokenizer: Tokenizer,
        number: int,
        acoustics: Acoustics | None = None,
    ) -> None:
        assert config.trainer.batch_seconds and config.trainer.epochs
        self.config, self.speech, self.tokenizer, self.number = config, speech, tokenizer, number
        self.epochs = config.trainer.epochs
        self.acoustics, self.plan = acoustics, plan_epoch(config.augment, len(speech), config.seed, number)
        self.frames = perturbed_frames(
            config.augment, speech.frames + self.plan.edges.sum(1), config.seed, number
        )
        self.budget = config.trainer.batch_seconds * FRAMES_PER_SECOND
        self.batches = epoch_batches(self.frames, self.budget, config.seed, number)

    def outputs(self, items: np.ndarray) -> int:
        return int(self.frames[items].sum()) // self.config.model.subsampling + 1

    def largest(self) -> int:
        return int(np.argmax([len(batch) * self.frames[batch].max() for batch in self.batches]))

    def load(self, position: int, rounded: bool = False) -> Batch:
        """Features (B, T, bins), labels (B, U), their lengths and the augmentation; B counts each view.

        With `rounded`, empty frames and utterances bring the batch to one of a few shapes.
        """
        config, indices = self.config, self.batches[position]
        views = 2 if config.augment.consistency else 1
        progress = (self.number + position / len(self.batches)) / self.epochs
        features = [view for index in indices for view in self._views(index, views, progress)]
        texts = ["" if self.plan.speechless[index] else self.speech.texts[index] for index in indices]
        labels = [np.array(self.tokenizer.encode(text), np.int64) for text in texts]
        new_frames, bins = self.frames[indices], features[0].shape[1]
        longest, extra, original_frames, label_count = int(new_frames.max()), 0, 1, 1
        if rounded:
            grain = 1 << max(longest.bit_length() - 4, 4)  # eight lengths to an octave
            longest = -(-longest // grain) * grain
            extra = max(int(self.budget // max(longest - grain, grain)) - len(indices), 0)
            original_frames = math.ceil(longest * (1 + config.augment.speed))
            label_count = math.ceil(longest / config.model.subsampling)
        padded, lengths = pad(features + [features[0][:0]] * (extra * views), original_frames)
        keys: list[tuple[int, ...]] = [
            (config.seed, self.number, 2, index, view) for index in indices for view in range(views)
        ]
        augmentation = draw_augmentation(
            config.augment,
            keys,
            lengths.numpy(),
            np.pad(new_frames, (0, extra)).repeat(views),
            (longest, bins),
            progress,
        )
        labels = [row for row in labels + [labels[0][:0]] * extra for _ in range(views)]
        mask_seed = np.random.SeedSequence([config.seed, self.number, 3, position]).generate_state(1).item()
        return Batch((padded, *pad(labels, label_count), *augmentation), mask_seed)

    def _views(self, index: int, views: int, progress: float) -> list[np.ndarray]:
        """An utterance's features (T, bins), as heard in different places."""
        features = torch.from_numpy(self.speech.features(index)).float().numpy()  # numpy converts slowly
        if not self.acoustics:
            return [features] * views
        plan = self.plan.edges[index], self.plan.speechless[index]
        generators = (
            np.random.default_rng([self.config.seed, self.number, 5, index, view]) for view in range(views)
        )
        return [self.acoustics.apply(features, *plan, rng, min(progress / RAMP, 1)) for rng in generators]

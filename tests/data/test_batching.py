import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.config import AugmentConfig
from asrkit.data.augment import draw_augmentation, perturbed_frames
from asrkit.data.batching import epoch_batches, pad


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 500), min_size=1, max_size=80), st.integers(50, 2000))
def test_batches_hold_every_utterance_once_within_the_budget(frames, budget):
    frames = np.array(frames)
    batches = epoch_batches(frames, budget, seed=1, epoch=0)
    assert sorted(np.concatenate(batches)) == list(range(len(frames)))
    assert all(len(batch) == 1 or len(batch) * frames[batch].max() <= budget for batch in batches)


def test_batches_depend_on_seed_and_epoch_alone():
    frames = np.random.default_rng(0).integers(100, 200, 100)
    orders = [
        np.concatenate(epoch_batches(frames, 900, *key)).tolist() for key in [(1, 0), (1, 0), (1, 1), (2, 0)]
    ]
    assert orders[0] == orders[1] != orders[2] != orders[3] != orders[0]


def augment(config, utterances, indices, progress=1.0):
    frames = np.array([len(features) for features in utterances])
    new_frames = perturbed_frames(config, frames, 1, 0)
    choices = draw_augmentation(
        config,
        [(1, i) for i in indices],
        frames[indices],
        new_frames[indices],
        (new_frames[indices].max(), 20),
        progress,
    )
    return choices.mask(choices.distort(pad([utterances[i] for i in indices])[0])), choices.lengths


@pytest.fixture
def utterances():
    rng = np.random.default_rng(0)
    return [rng.normal(10, 1, (frames, 20)).astype(np.float32) for frames in (300, 120, 1)]


def test_no_augmentation_changes_nothing(utterances):
    features, lengths = augment(AugmentConfig(), utterances, [0, 1, 2])
    for row, length, original in zip(features, lengths, utterances, strict=True):
        np.testing.assert_array_equal(row[:length], original)


def test_an_utterance_is_augmented_alike_in_any_batch(utterances):
    config = AugmentConfig(speed=0.2, warp=0.1, gain=5, color=0.2, frequency_masks=2, time_masks=3)
    (together, _), (alone, [length]) = (
        augment(config, utterances, [0, 1, 2]),
        augment(config, utterances, [1]),
    )
    assert 100 <= length <= 150 and length != 120
    torch.testing.assert_close(together[1, :length], alone[0])
    assert (alone[0] == 0).all(0).any() and (alone[0] == 0).all(1).any()
    assert augment(config, utterances, [1], progress=0.0)[0].all()

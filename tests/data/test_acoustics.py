"""What is done to mel energies, against the same done to waveforms."""

import numpy as np
import pytest
import soundfile
import torch

from asrkit import Run
from asrkit.audio import conditions, synthetic
from asrkit.audio.fbank import Fbank
from asrkit.audio.reading import read_audio
from asrkit.config import AugmentConfig, DataConfig, FeatureConfig
from asrkit.data.acoustics import Acoustics, plan_epoch
from asrkit.data.corpora.demo import DEMO_DIR
from asrkit.data.sets import prepare_sets
from asrkit.data.surroundings import load_surroundings
from asrkit.errors import UserError

RATE, NO_EDGES = 16000, np.zeros(2, int)
SPEECH = read_audio(DEMO_DIR / "test/m3-00.opus", RATE)


def fbank(samples):
    return Fbank()(torch.tensor(samples, dtype=torch.float32)).numpy()


@pytest.fixture(scope="module")
def acoustics(tone_corpus):
    [speech] = prepare_sets(DataConfig(test=tone_corpus / "test.jsonl"), FeatureConfig(RATE)).values()

    def acoustics(**settings):
        config = AugmentConfig(**settings)
        return Acoustics(config, load_surroundings(config, speech, RATE), hears_silence=True)

    return acoustics


def distance(first, second):
    """Between the features less their means, as a model sees them."""
    difference = first.clip(0) - second.clip(0)
    return np.abs(difference - difference.mean(0)).mean()


def test_a_room_is_imitated_about_as_well_as_by_its_twin(acoustics, tmp_path):
    rng, decay = np.random.default_rng(0), 1e-3 ** (np.arange(8000) / 8000)
    room, twin = rng.standard_normal((2, 8000)) * decay
    soundfile.write(tmp_path / "room.wav", np.pad(room / 10, (999, 0)), RATE, "FLOAT")
    own = acoustics(reverb=1, rooms=tmp_path)
    own.world.rooms.pop(0)
    real = fbank(synthetic.convolve(SPEECH, room))
    imitated = distance(own.apply(fbank(SPEECH), NO_EDGES, False, rng, 1), real)
    assert imitated < 1.25 * distance(fbank(synthetic.convolve(SPEECH, twin)), real)
    assert imitated < 0.6 * distance(fbank(SPEECH), real)


def test_levels_are_the_waveforms_and_noise_adds_as_it_does_there(acoustics):
    own, rng = acoustics(noisy=1), np.random.default_rng(0)
    noise, twin = SPEECH.std() / 3 * rng.standard_normal((2, len(SPEECH)))
    energies = np.exp(fbank(SPEECH))
    assert own._levels(energies).mean() == pytest.approx(SPEECH.var(), rel=0.25)
    imitated, real = np.log(own._add(energies, np.exp(fbank(twin)), rng)), fbank(SPEECH + noise)
    assert distance(imitated, real) == pytest.approx(distance(fbank(SPEECH + twin), real), rel=0.15)


def test_some_narrow_bands_are_near_a_real_telephones(acoustics):
    own, rng = acoustics(band=1, codec=1), np.random.default_rng(0)
    real = fbank(conditions.telephone(SPEECH, RATE, rng))
    nearest = min(distance(own.apply(fbank(SPEECH), NO_EDGES, False, rng, 1), real) for _ in range(30))
    assert nearest < 0.8 * distance(fbank(SPEECH), real)


@pytest.mark.parametrize("frames", [1, 3, 2500])
def test_any_mix_is_finite_and_follows_from_its_seed(acoustics, frames):
    own = acoustics(**dict.fromkeys(["noisy", "reverb", "band", "codec", "clipping"], 0.6))
    features = np.resize(fbank(np.pad(SPEECH, (4000, 0))), (frames, 80))
    for seed in range(40):
        edges = np.array([seed % 2 * 17, seed % 3])
        first, second = (
            own.apply(features, edges, seed % 5 == 0, np.random.default_rng(seed), 1) for _ in "ab"
        )
        assert first.shape == (frames + edges.sum(), 80) and first.dtype == np.float32
        assert np.isfinite(first).all() and np.array_equal(first, second)


def test_a_plan_keeps_its_chances():
    plan = plan_epoch(AugmentConfig(edges=0.2, speechless=0.1), 20_000, 1, 0)
    assert ((plan.edges > 0).mean(), plan.speechless.mean()) == pytest.approx((0.2, 0.1), abs=0.01)


def test_own_noise_is_trained_on_and_counts_by_its_content(tiny, tmp_path):
    def train(name, *more):
        return Run.train(
            *tiny, "augment=light", "stop_after=train", f"run_dir={tmp_path / name}", *more
        ).metrics[-1]["train_loss"]

    (folder := tmp_path / "noise").mkdir()
    with pytest.raises(UserError, match="no recordings here"):
        train("own", f"augment.noise={folder}")
    soundfile.write(folder / "fan.flac", np.random.default_rng(0).normal(0, 0.1, (50_000, 2)), 44100)
    loss = train("own", f"augment.noise={folder}")
    assert loss != train("plain") and loss == train(
        "own", f"augment.noise={folder.rename(tmp_path / 'moved')}"
    )
    with pytest.raises(UserError, match=r"augment\.noise"):
        train("own")

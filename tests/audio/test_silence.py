import numpy as np
import pytest

from asrkit.audio import synthetic
from asrkit.audio.reading import read_audio
from asrkit.audio.silence import trim_silence
from asrkit.data.corpora.demo import DEMO_DIR


@pytest.fixture(params=[8000, 16000])
def rate(request):
    return request.param


@pytest.fixture
def speech(rate):
    return np.trim_zeros(read_audio(DEMO_DIR / "test/m3-00.opus", rate))


def noise(seconds, rate, level):
    rng = np.random.default_rng(0)
    return (level * synthetic.colour(rng, rng.standard_normal(int(seconds * rate)), rate)).astype(np.float32)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_speech_is_kept_however_quiet(speech, rate, gain):
    kept = trim_silence(gain * speech, rate).samples
    assert np.square(kept).sum() == pytest.approx(np.square(gain * speech).sum(), rel=0.002)


def test_a_quiet_speaker_after_a_loud_one_is_kept(speech, rate):
    both = np.concatenate([speech, speech / 100])
    assert len(trim_silence(both, rate).samples) > 1.8 * len(speech)


@pytest.mark.parametrize(("before", "after"), [(12345, 0), (0, 54321), (777, 8888)])
def test_zeros_around_speech_change_not_a_sample(speech, rate, before, after):
    trimmed = trim_silence(np.pad(speech, (before, after)), rate)
    np.testing.assert_array_equal(trimmed.samples, trim_silence(speech, rate).samples)


@pytest.mark.parametrize("level", [0, 0.8 / 32768, 0.001, 0.03])
def test_long_steady_stretches_go_and_positions_lead_back(speech, rate, level):
    pause = noise(5, rate, level)
    audio = np.concatenate([pause, speech, pause, speech, pause])
    trimmed = trim_silence(audio, rate)
    assert 1.8 * len(speech) < len(trimmed.samples) < 2 * len(speech) + 1.7 * rate
    positions = trimmed.original(np.arange(len(trimmed.samples)))
    np.testing.assert_allclose(audio[positions], trimmed.samples, atol=0.005)
    assert np.count_nonzero(trimmed.samples) > 0.99 * len(trimmed.samples)


def test_nothing_is_left_of_silence_hiss_hum_or_a_tone(rate):
    times = np.arange(3 * rate, dtype=np.float32) / rate
    hum = sum(np.sin(2 * np.pi * 50 * n * times) / n for n in range(1, 20)) / 10
    for audio in (
        times[:0],
        0 * times,
        0 * times + 0.1,
        noise(3, rate, 0.1),
        hum,
        np.sin(2 * np.pi * 440 * times),
    ):
        assert not len(trim_silence(audio, rate).samples)

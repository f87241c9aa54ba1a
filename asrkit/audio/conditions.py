"""Ways in which real recordings differ from a clean corpus, applied to waveforms to measure a model."""

import io
from collections.abc import Callable

import numpy as np
import soundfile

from asrkit.audio import synthetic
from asrkit.audio.resampling import convert
from asrkit.audio.synthetic import Random

Condition = Callable[[np.ndarray, int, Random], np.ndarray]  # of samples and their rate

NOISE_DECIBELS = 10  # below the speech
TELEPHONE_RATE = 8000


def add_zeros(samples: np.ndarray, rate: int, rng: Random) -> np.ndarray:
    return np.pad(samples, (int(1.5 * rate), 3 * rate))


def add_dither(samples: np.ndarray, rate: int, rng: Random) -> np.ndarray:
    return np.concatenate([rng.integers(-1, 2, int(2.5 * rate)) / 32768, samples])


def mix(samples: np.ndarray, sound: np.ndarray) -> np.ndarray:
    sound = np.resize(sound, len(samples))
    return samples + sound * (samples.std() / (sound.std() + 1e-12) * 10 ** (-NOISE_DECIBELS / 20))


def add_sound(samples: np.ndarray, rate: int, rng: Random) -> np.ndarray:
    return mix(samples, synthetic.sound(rng, 3 * rate, rate))


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    heard = synthetic.convolve(samples, response)
    return heard * (samples.std() / (heard.std() + 1e-12))


def add_room(samples: np.ndarray, rate: int, rng: Random) -> np.ndarray:
    return reverberate(samples, synthetic.room(rng, rate))


def telephone(samples: np.ndarray, rate: int, rng: Random) -> np.ndarray:
    """300 to 3400 Hz, through the GSM 06.10 codec."""
    line, file = convert(samples, rate, TELEPHONE_RATE), io.BytesIO()
    line = synthetic.filtered(line, TELEPHONE_RATE, [100, 300, 3400, 3800], [-40, 0, 0, -40])
    soundfile.write(file, line.clip(-1, 1), TELEPHONE_RATE, "GSM610", format="WAV")
    file.seek(0)
    return convert(soundfile.read(file, len(line), dtype="float32")[0], TELEPHONE_RATE, rate)


CONDITIONS: dict[str, Condition] = {
    "Clean": lambda samples, rate, rng: samples,
    "Silence before and after": add_zeros,
    f"Synthetic sounds at {NOISE_DECIBELS} dB": add_sound,
    "Synthetic rooms": add_room,
    "Telephone band and GSM": telephone,
}

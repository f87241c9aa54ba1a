"""Synthetic sounds and rooms, so that training for the real world needs no download."""

import numpy as np
from scipy.fft import next_fast_len

Random = np.random.Generator


def sound(rng: Random, samples: int, rate: int) -> np.ndarray:
    """One or two sources, each noisy or pitched, and steady, pulsing or in bursts. Its mean square is 1."""
    mix = np.zeros(samples)
    for level in (1, rng.uniform(0.1, 1))[: rng.integers(1, 3)]:
        source = _pitched(rng, samples, rate) if rng.random() < 0.5 else rng.standard_normal(samples)
        # A second colour takes over as the sound swells, as when a mouth opens or an engine works harder.
        source, envelope = colour(rng, source, rate), _envelope(rng, samples, rate)
        if rng.random() < 0.5:
            source += 2 * colour(rng, source, rate) * (envelope / (envelope.max() + 1e-12)) ** 2
        source *= envelope
        mix += level * source / (source.std() + 1e-12)
    if rng.random() < 0.3:
        mix = convolve(mix, room(rng, rate))
    mix += colour(rng, rng.standard_normal(samples), rate) * _spread(rng, 0.001, 0.3)  # its background
    return (mix / mix.std()).astype(np.float32)


def room(rng: Random, rate: int) -> np.ndarray:
    """An impulse response: the direct sound, a few echoes, and a tail whose high notes die sooner."""
    decay_seconds, treble = _spread(rng, 0.2, 1.6), rng.uniform(0.3, 1)  # to fall by 60 dB
    times = np.arange(int(decay_seconds * rate)) / rate
    noise = rng.standard_normal(len(times))
    low = filtered(noise, rate, [0, 1000, 4000], [0, 0, -30])
    tail = low * 1e-3 ** (times / decay_seconds) + (noise - low) * 1e-3 ** (times / decay_seconds / treble)
    tail[: int(rng.uniform(0.001, 0.015) * rate)] = 0
    tail[rng.integers(1, int(0.04 * rate), 6)] += rng.normal(0, 0.2 * np.linalg.norm(tail), 6)
    response = tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-6, 22) / 20)  # from near to far
    response[0] = 1
    return (response / np.linalg.norm(response)).astype(np.float32)


def colour(rng: Random, samples: np.ndarray, rate: int) -> np.ndarray:
    """With a random tilt and random resonances, and a mean square of 1."""
    knots = rng.integers(3, 26)
    hertz = np.geomspace(80, rate / 2, knots)
    decibels = rng.uniform(-7, 2) * np.log2(hertz) + rng.normal(0, rng.uniform(0, 10), knots)
    samples = filtered(samples, rate, hertz, decibels)
    return samples / (samples.std() + 1e-12)


def filtered(
    samples: np.ndarray, rate: int, hertz: list | np.ndarray, decibels: list | np.ndarray
) -> np.ndarray:
    """Through a filter whose gain passes through these points."""
    size = next_fast_len(len(samples), real=True)
    gains = np.exp(np.interp(np.fft.rfftfreq(size, 1 / rate), hertz, decibels) * (np.log(10) / 20))
    return np.fft.irfft(np.fft.rfft(samples, size) * gains, size)[: len(samples)]


def convolve(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    size = next_fast_len(len(samples) + len(response), real=True)
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)[: len(samples)]


def _pitched(rng: Random, samples: int, rate: int) -> np.ndarray:
    """A hum, an engine, a cry, a whistle or a tune: harmonics of a pitch that holds, glides or steps."""
    times = np.arange(samples) / rate
    knots = int(times[-1] * _spread(rng, 1, 12)) + 2
    octaves = rng.normal(0, rng.choice([0, 0.1, 0.3, 0.5]), knots)
    place = times / times[-1] * (knots - 1)
    contour = (
        octaves[place.astype(int)] if rng.random() < 0.35 else np.interp(place, np.arange(knots), octaves)
    )
    contour += rng.choice([0, 0.03]) * np.sin(2 * np.pi * rng.uniform(4, 30) * times)
    jitter = np.interp(times, cycles := np.arange(0, times[-1], 0.005), rng.standard_normal(len(cycles)))
    pitch = _spread(rng, 50, 1500) * 2 ** (contour + _spread(rng, 0.001, 0.15) * jitter)
    phase = np.pi * (np.cumsum(pitch) / rate % 1) + 1e-6
    harmonics = np.clip(rate / 2 // pitch, 1, rng.choice([1, 4, 200, 200, 200]))
    wave = np.sin((2 * harmonics + 1) * phase) / np.sin(phase) - 1  # the sum of that many cosines
    return wave + wave.std() * _spread(rng, 0.01, 0.7) * rng.standard_normal(samples)


def _envelope(rng: Random, samples: int, rate: int) -> np.ndarray:
    times = np.arange(0, samples / rate + 0.002, 0.002)
    kind = rng.random()
    if kind < 0.25:  # steady, or swelling
        knots = int(times[-1] * _spread(rng, 0.3, 8)) + 2
        level = np.exp(np.interp(times, np.linspace(0, times[-1], knots), rng.normal(0, rng.random(), knots)))
    elif kind < 0.35:  # a rotor
        level = 1 + rng.uniform(0.5, 1) * np.sin(2 * np.pi * _spread(rng, 2, 30) * times)
    else:  # ticks, knocks, barks, coughs, beeps
        length = _spread(rng, 0.005, 1.0)
        gaps = (length + _spread(rng, 0.03, 1.5)) * rng.lognormal(0, rng.choice([0, 0.7]), len(times))
        starts, level = np.cumsum(gaps) - gaps[0] * rng.uniform(0.6, 1), np.zeros(len(times))
        rise, held = _spread(rng, 0.01, 0.5), rng.random() < 0.5
        for start in starts[starts < times[-1]]:
            age = (times - start) / (length * rng.uniform(0.6, 1.4))
            fall = np.exp(-(8 if held else 4) * np.maximum(age - held, 0))
            level += rng.lognormal(0, 0.5) * np.clip(age / rise, 0, 1) * fall
    return np.interp(np.arange(samples) / rate, times, level)


def _spread(rng: Random, low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return low * (high / low) ** rng.random()

"""Rooms, noise, microphones and codecs, imitated on an utterance's cached mel energies.

The energies of independent sounds add, and a room spreads each frame's energy over the following ones.
The flutter that their phases would add is borrowed from white noise. All this costs far less than waveforms.
"""

import math
from typing import NamedTuple

import numpy as np

from asrkit.config import AugmentConfig
from asrkit.data.surroundings import CLIP_FRAMES, Surroundings
from asrkit.jit import compiled

Random = np.random.Generator

LONGEST_EDGE = 100  # frames
BABBLE_SHARE = 0.2  # of the noisy views
SILENT_EDGE_SHARE = 0.4  # for models that hear digital silence, as it is not trimmed for them
ROUNDING_NOISE = 1 / 12 / 32768**2  # the level of 16-bit rounding
BLUR = math.exp(-16)  # what is left of a bin's energy when it is spread over the whole spectrum
KNOTS = 6  # of a random colouring
EARLY_FRAMES = 2  # a room's echoes within one window colour the sound; later ones blur it


class Plan(NamedTuple):
    """What an epoch does to each utterance, in all of its views."""

    edges: np.ndarray  # (utterances, 2): frames without speech that are added before and after
    speechless: np.ndarray  # (utterances,): whether a sound takes its place, with an empty transcript


def plan_epoch(config: AugmentConfig, utterances: int, seed: int, epoch: int) -> Plan:
    rng = np.random.default_rng([seed, epoch, 4])
    edges = rng.integers(LONGEST_EDGE, size=(utterances, 2)) * (rng.random((utterances, 2)) < config.edges)
    return Plan(edges, rng.random(utterances) < config.speechless)


class Acoustics:
    def __init__(self, config: AugmentConfig, surroundings: Surroundings, hears_silence: bool) -> None:
        self.config, self.world, self.hears_silence = config, surroundings, hears_silence
        places = np.linspace(0, KNOTS - 1, len(surroundings.hertz))
        self.knots = np.maximum(1 - np.abs(places - np.arange(KNOTS)[:, None]), 0).astype(np.float32)

    def apply(
        self, features: np.ndarray, edges: np.ndarray, speechless: bool, rng: Random, strength: float
    ) -> np.ndarray:
        """One view of log energies (T, bins), longer by the `edges`. `strength` scales every chance."""
        config = self.config
        chances = [config.reverb, config.noisy, config.clipping, config.band, config.codec]
        reverb, noisy, clipped, narrow, coded = rng.random(len(chances)) < strength * np.array(chances)
        if not (reverb or noisy or clipped or narrow or coded or speechless or edges.any()):
            return features
        energies = np.exp(features)
        level = self._levels(energies).mean()
        if edges.any():
            energies = self._extend(energies, edges, level, rng)
        if speechless:
            energies = self._sound(len(energies), level * _decibels(rng, -30, 10), rng)
        if reverb:
            energies = self._reverberate(energies, rng)
        if noisy:
            babble = not speechless and rng.random() < BABBLE_SHARE
            share = _decibels(rng, -25, -8) if babble else _decibels(rng, -25, 0)
            energies = self._add(energies, self._sound(len(energies), level * share, rng, babble), rng)
        if clipped:
            energies = self._clip(energies, rng)
        if narrow:
            energies *= self._band(rng)
        if coded or (narrow and config.codec and rng.random() < 0.5):  # a telephone does both
            energies = self._add(energies, self._distortion(energies, rng) * _decibels(rng, -20, -5), rng)
        if narrow:  # nothing passes above the line's own sample rate, but for rounding noise
            energies[:, self.world.hertz > rng.choice([4000, 4000, np.inf])] = 0
            energies += self._grain(len(energies), rng) * (
                self.world.white * ROUNDING_NOISE * int(rng.integers(2))
            )
        return np.log(np.maximum(energies, 1e-6, out=energies), out=energies)

    def _extend(self, energies: np.ndarray, edges: np.ndarray, level: float, rng: Random) -> np.ndarray:
        """The utterance's own background, or digital silence, often with a sound in it."""
        loudness = self._levels(energies)
        background = energies[loudness.argsort()[: len(loudness) // 10 + 1]].mean(0)
        parts = []
        for frames in edges.tolist():
            if self.hears_silence and rng.random() < SILENT_EDGE_SHARE:
                parts.append(
                    self._grain(frames, rng)
                    * self.world.white
                    * (ROUNDING_NOISE * rng.choice([0.0, 1, 8]).item())
                )
            else:
                parts.append(self._grain(frames, rng) * background)
                parts[-1] += self._sound(frames, level * _decibels(rng, -35, 3), rng)
        return np.concatenate([parts[0], energies, parts[1]])

    def _sound(self, frames: int, level: float, rng: Random, babble: bool = False) -> np.ndarray:
        """A clip, looped, at another speed and in another colour."""
        pool = self.world.babble if babble else self.world.sounds[rng.integers(len(self.world.sounds))]
        clip = pool[rng.integers(len(pool))] * self._curve(rng, 4)
        clip *= level / (self._levels(clip).mean() + 1e-20)
        times = rng.integers(CLIP_FRAMES) + np.arange(frames) * rng.uniform(0.7, 1.4)
        return clip[times.astype(int) % CLIP_FRAMES]

    def _reverberate(self, energies: np.ndarray, rng: Random) -> np.ndarray:
        rooms = self.world.rooms[rng.integers(len(self.world.rooms))]
        room = rooms[rng.integers(len(rooms))] * self._curve(rng, 3)
        late = _convolve(energies, room, EARLY_FRAMES) * self._grain(len(energies), rng)
        return self._add(_convolve(energies, room[:EARLY_FRAMES], 0), late, rng)

    def _clip(self, energies: np.ndarray, rng: Random) -> np.ndarray:
        """The loudest frames lose level, and spill energy over all frequencies."""
        loudness = self._levels(energies) + 1e-20
        kept = np.minimum(loudness.max() * _decibels(rng, -20, -5) / loudness, 1)[:, None]
        spill = self._grain(len(energies), rng) * (self.world.white / (1 + (self.world.hertz / 1000) ** 2))
        return kept * (energies + spill.astype(np.float32) * (0.5 * (1 - kept) * loudness[:, None]))

    def _distortion(self, energies: np.ndarray, rng: Random) -> np.ndarray:
        """A speech codec's error: noise in the rough shape of each frame's spectrum."""
        return _blur(energies, BLUR ** (1 / len(self.world.hertz))) * self._grain(len(energies), rng)

    def _band(self, rng: Random) -> np.ndarray:
        """Gains (bins,) of a telephone line, or of a small microphone or a lossy file."""
        hertz = self.world.hertz + 1
        high = rng.uniform(3100, 3900) if rng.random() < 0.7 else rng.uniform(2500, 7500)
        low, low_order, high_order = rng.uniform(50, 400), rng.uniform(2, 16), rng.uniform(15, 100)
        loss = np.logaddexp(0, low_order * np.log(low / hertz)) + np.logaddexp(
            0, high_order * np.log(hertz / high)
        )
        return np.exp(-np.minimum(loss, rng.uniform(12, 25))).astype(np.float32)

    def _levels(self, energies: np.ndarray) -> np.ndarray:
        """Each frame's mean square. A matrix product would wake BLAS's threads, which spin beside torch's."""
        return np.einsum("tb,b->t", energies, self.world.weights)

    def _add(self, first: np.ndarray, second: np.ndarray, rng: Random) -> np.ndarray:
        return _interfere(first.ravel(), second.ravel(), self._grain(len(first), rng).ravel()).reshape(
            first.shape
        )

    def _grain(self, frames: int, rng: Random) -> np.ndarray:
        grain = self.world.grain
        return grain.take(rng.integers(len(grain)) + np.arange(frames), 0, mode="wrap")

    def _curve(self, rng: Random, decibels: float) -> np.ndarray:
        """Random smooth gains (bins,)."""
        return np.exp(rng.standard_normal(KNOTS, np.float32) @ self.knots * (decibels * math.log(10) / 10))


def _decibels(rng: Random, low: float, high: float) -> float:
    return 10 ** (rng.uniform(low, high) / 10)


@compiled
def _convolve(energies: np.ndarray, room: np.ndarray, first_lag: int) -> np.ndarray:
    result = np.zeros_like(energies)
    for frame in range(len(energies)):
        total = result[frame]
        for lag in range(first_lag, min(len(room), frame + 1)):
            source, share = energies[frame - lag], room[lag]
            for k in range(len(total)):
                total[k] += share[k] * source[k]
    return result


def _blur(energies: np.ndarray, kept: float) -> np.ndarray:
    """Smoothed over frequency, up and then down."""
    result, share = energies.T.copy(), np.float32(kept)
    for k in range(1, len(result)):
        result[k] += share * (result[k - 1] - result[k])
    for k in range(len(result) - 2, -1, -1):
        result[k] += share * (result[k + 1] - result[k])
    return result.T.copy()


@compiled
def _interfere(a: np.ndarray, b: np.ndarray, flutter: np.ndarray) -> np.ndarray:
    """The energies of two sounds together, which reinforce or cancel each other by chance."""
    result = np.empty_like(a)
    for k in range(len(a)):
        total = a[k] + b[k]
        result[k] = max(
            total + np.sqrt(a[k] + a[k]) * np.sqrt(b[k]) * (flutter[k] - np.float32(1)),
            np.float32(0.1) * total,
        )
    return result

"""The sounds and rooms that training puts speech into, as mel energies."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from asrkit.audio import synthetic
from asrkit.audio.fbank import FRAMES_PER_SECOND, Fbank
from asrkit.audio.reading import find_audio, read_audio, read_blocks
from asrkit.config import AugmentConfig
from asrkit.config.keys import as_paths
from asrkit.data.cache import SpeechSet
from asrkit.errors import UserError
from asrkit.files import atomic, cache_dir

CLIP_SECONDS = 3
CLIP_FRAMES = CLIP_SECONDS * FRAMES_PER_SECOND
SOUNDS, WAILS, BABBLES, ROOMS = 400, 150, 40, 200
MOST_OWN = 2000  # clips of the user's noise, and rooms; more are sampled
ROOM_FRAMES = 100
GRAIN_SECONDS = 20
FAINTEST_TAIL = 1e-5


class Surroundings(NamedTuple):
    """The user's own sounds or rooms are a second pool, which is drawn from as often as ours."""

    sounds: list[np.ndarray]  # (clips, CLIP_FRAMES, bins), each at a level of 1
    rooms: list[list[np.ndarray]]  # (frames, bins): the share of a frame's energy that comes so much later
    babble: np.ndarray  # like a pool of sounds
    grain: np.ndarray  # (frames, bins): how the energies of noise flutter about a mean of 1
    white: np.ndarray  # (bins,): the energies of white noise at a level of 1
    weights: np.ndarray  # (bins,): they sum energies to a level, which is the waveform's mean square
    hertz: np.ndarray  # (bins,)


def load_surroundings(config: AugmentConfig, speech: SpeechSet, rate: int) -> Surroundings:
    fbank, rng = Fbank(rate, speech.bins), np.random.default_rng(0)
    mel = fbank.mel.numpy() + 1e-9  # a filter can be so narrow that it is empty
    grain = _energies(fbank, rng.standard_normal(GRAIN_SECONDS * rate))
    white = grain.mean(0)
    weights = np.where(fbank.mel.any(0), mel.sum(0) / mel.sum() / white, 0).astype(np.float32)

    def levelled(clips: list[np.ndarray]) -> np.ndarray:
        pool = np.stack(clips)
        return pool / ((pool @ weights).mean(1)[:, None, None] + 1e-20)

    def voices() -> Iterator[np.ndarray]:
        for index in rng.integers(len(speech), size=rng.integers(3, 9)):
            features = speech.features(index)
            frames = rng.integers(len(features)) + np.arange(CLIP_FRAMES)
            yield np.exp(features.take(frames, 0, mode="wrap"), dtype=np.float32)

    wails = (
        _wail(speech.features(index), grain / white, rng) for index in rng.integers(len(speech), size=WAILS)
    )
    sounds = [levelled([*_synthetic_sounds(fbank, rate), *wails])]
    rooms = [[_envelope(synthetic.room(rng, rate), fbank) for _ in range(ROOMS)]]
    babble = levelled([levelled(list(voices())).sum(0) for _ in range(BABBLES)])
    if config.noise:
        sounds.append(levelled(_own_sounds(config.noise, fbank, rate)))
    if config.rooms:
        rooms.append([_own_room(path, fbank, rate) for path in recordings_of(config.rooms)])
    hertz = np.fft.rfftfreq(fbank.fft_size, 1 / rate) @ mel / mel.sum(0)
    return Surroundings(sounds, rooms, babble, grain / white, white, weights, hertz)


def recordings_of(setting: Any) -> list[Path]:
    """The recordings that `augment.noise` or `augment.rooms` names, or an even sample of very many."""
    found = []
    for path in as_paths(setting):
        if not (inside := [path] if path.is_file() else find_audio(path)):
            raise UserError(f"{path}: no recordings here; name a folder of noise or of impulse responses")
        found += inside
    return found[:: max(-(-len(found) // MOST_OWN), 1)]


def _energies(fbank: Fbank, samples: np.ndarray) -> np.ndarray:
    return fbank(torch.from_numpy(samples.astype(np.float32))).exp().numpy()


def _synthetic_sounds(fbank: Fbank, rate: int) -> np.ndarray:
    """They take some seconds to make, so the cache keeps them."""
    recipe = (
        Path(synthetic.__file__).read_bytes() + repr((SOUNDS, CLIP_FRAMES, rate, fbank.mel.shape)).encode()
    )
    path = cache_dir() / "sounds" / f"{hashlib.sha256(recipe).hexdigest()[:24]}.npz"
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as stored:
        return stored["sounds"]
    rng, samples = np.random.default_rng(1), CLIP_FRAMES * fbank.shift + fbank.length - 1
    sounds = np.stack([_energies(fbank, synthetic.sound(rng, samples, rate)) for _ in range(SOUNDS)])
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, sounds=sounds)
    return sounds


def _wail(features: np.ndarray, grain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A voice without words, like a cry: a few loud moments of speech, drawn out and shifted."""
    features, bins = features.astype(np.float32), np.arange(features.shape[1])
    loudness = np.exp(features).sum(1)
    loud = np.flatnonzero(loudness >= np.quantile(loudness, 0.8))
    clip = np.tile(np.exp(features[loudness.argsort()[: len(loudness) // 10 + 1]].mean(0)), (CLIP_FRAMES, 1))
    start, centre, shifted = rng.integers(60), rng.choice(loud), (bins / rng.uniform(0.8, 1.7)).astype(int)
    while (length := min(rng.integers(45, 200), CLIP_FRAMES - start)) >= 45:
        places = (centre + np.linspace(-1, 1, length) * rng.uniform(-5, 5)).clip(0, len(features) - 1)
        low, share = places.astype(int), places[:, None] % 1
        call = (1 - share) * features[low] + share * features[np.ceil(places).astype(int)]
        swell = np.sin(np.linspace(0, np.pi, length + 2)[1:-1, None]) ** rng.uniform(0.3, 3)
        clip[start : start + length] += np.exp(call[:, shifted.clip(max=bins[-1])]) * swell
        start += length + rng.integers(5, 100)
    return clip * grain[rng.integers(len(grain) - CLIP_FRAMES) :][:CLIP_FRAMES] ** rng.uniform(0.3, 1)


def _own_sounds(setting: Any, fbank: Fbank, rate: int) -> list[np.ndarray]:
    paths, clips = recordings_of(setting), []
    for path in paths:
        blocks = (
            block
            for block in read_blocks(path, rate, CLIP_SECONDS)
            if len(block) >= fbank.length and block.any()
        )
        for block in islice(blocks, MOST_OWN // len(paths)):
            clips.append(_energies(fbank, block).take(np.arange(CLIP_FRAMES), 0, mode="wrap"))
    if not clips:
        raise UserError(f"augment.noise={setting} holds only silence; name recordings of noise")
    return clips


def _own_room(path: Path, fbank: Fbank, rate: int) -> np.ndarray:
    response = read_audio(path, rate, duration=10, channel=0)  # mixing microphones would be a comb filter
    if not response.any():
        raise UserError(f"{path}: silent, so not an impulse response; leave it out")
    onset = np.argmax(np.abs(response) > 0.3 * np.abs(response).max())
    return _envelope(response[max(onset - rate // 1000, 0) :], fbank)


def _envelope(response: np.ndarray, fbank: Fbank) -> np.ndarray:
    """An impulse response's energy in each frame and bin, (frames, bins), with a mean gain of 1."""
    response = np.pad(response, (0, ROOM_FRAMES * fbank.shift))[: ROOM_FRAMES * fbank.shift]
    power = np.abs(np.fft.rfft(response.reshape(ROOM_FRAMES, -1), fbank.fft_size)) ** 2
    mel = fbank.mel.numpy() + 1e-9
    envelope = power @ mel / mel.sum(0)
    envelope /= envelope.sum(0).mean()
    return envelope[: np.flatnonzero(envelope.mean(1) > FAINTEST_TAIL)[-1] + 1].astype(np.float32)

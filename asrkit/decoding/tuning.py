"""Choosing the decoder's weights on held-out speech."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from asrkit.config import DecoderConfig
from asrkit.config.schema import DECODER_WEIGHTS
from asrkit.decoding.confidence import DEFAULT_CALIBRATION, features, fit_calibration
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.greedy import greedy_reference
from asrkit.ngram.model import NgramModel
from asrkit.scoring.calibration import right_words
from asrkit.scoring.edits import count_errors, is_unspaced
from asrkit.tokenizer import Tokenizer

MAX_FRAMES = 30_000  # 15 minutes at 30 ms
NARROW_BEAM, WIDE_BEAM = 16, 128  # at MAX_FRAMES; less speech allows wider ones
NARROW_TRIALS, WIDE_TRIALS = 28, 5
STEPS = dict(zip(DECODER_WEIGHTS, (0.2, 1.0, 1.0, 4.0), strict=True))
# The valleys run askew: a heavier model deletes words, which the bonus or the blank penalty brings back.
VALLEY = {"lm_weight": 1, "word_bonus": 0.5, "blank_penalty": 0.5}
EXCHANGE = {"word_bonus": -1, "blank_penalty": 1}
CHARACTER_ERROR = 0.05  # in word errors; it settles ties
ERRORS_PER_STEP = 0.5  # what each step away from the defaults must gain

Point = tuple[float, ...]  # the free weights, in steps from their defaults


def tune(
    tokenizer: Tokenizer,
    lm: NgramModel | None,
    config: DecoderConfig,
    log_probs: Sequence[np.ndarray],
    references: Sequence[str],
    threads: int = 1,
) -> DecoderConfig:
    """Fill in the weights that are None with those that make the fewest errors on these (T, V) arrays."""
    free = [name for name in STEPS if getattr(config, name) is None]
    if config.name == "greedy" or not free:
        return config
    decoder = Decoder(tokenizer, lm, config)
    if not any(references):
        return decoder.config
    if lm is None and "lm_weight" in free:
        free.remove("lm_weight")
    chosen = tuning_sample(list(map(len, log_probs)))
    frames, truths = [log_probs[index] for index in chosen], [references[index] for index in chosen]
    per_word, per_character = (0, 1) if is_unspaced(truths) else (1, CHARACTER_ERROR)
    origin = np.array([getattr(decoder.config, name) for name in free])
    steps = np.array([STEPS[name] for name in free])

    def weights(point: Point) -> dict[str, Any]:
        values = zip(free, np.round(origin + steps * point, 3).tolist(), strict=True)
        return {name: max(value, 0.0) if name == "lm_weight" else value for name, value in values}

    @cache
    def cost(beam: int, point: Point) -> float:
        results = decoder.with_settings(beam=beam, **weights(point)).decode(frames, threads=threads)
        counts = count_errors(truths, [best.text for [best] in results])
        errors = per_word * counts.errors.sum() + per_character * counts.character_errors.sum()
        return errors + ERRORS_PER_STEP * math.hypot(*point)

    widening = max(MAX_FRAMES / max(sum(map(len, frames)), 1), 1)
    narrow, wide = (
        partial(cost, min(config.beam, int(beam * widening))) for beam in (NARROW_BEAM, WIDE_BEAM)
    )
    valley, exchange = (np.array([move.get(name, 0) for name in free]) for move in (VALLEY, EXCHANGE))
    moves = [*np.eye(len(free)), valley, exchange]
    best = _descend(narrow, (0.0,) * len(free), moves + [move / 2 for move in moves], NARROW_TRIALS)
    best = min(best, tuple(-origin / steps), key=narrow)  # all weights zero
    # A narrow beam loses more paths under a heavy model, and so settles on too light a one.
    best = _descend(wide, best, [valley, valley / 2], WIDE_TRIALS)
    return replace(decoder.config, **weights(best))


def tuning_sample(frames: Sequence[int]) -> np.ndarray:
    """The indices of the utterances to tune on, given the length of each."""
    shuffled = np.random.default_rng(0).permutation(len(frames))
    return shuffled[: np.searchsorted(np.cumsum(np.take(frames, shuffled)), MAX_FRAMES) + 1]


def calibrate(
    tokenizer: Tokenizer,
    lm: NgramModel | None,
    config: DecoderConfig,
    log_probs: Sequence[np.ndarray],
    references: Sequence[str],
    threads: int = 1,
) -> DecoderConfig:
    """Fit the word confidences of this decoder, and of greedy decoding, to these (T, V) arrays."""
    fitted = {}
    for name in dict.fromkeys([config.name, "greedy"]):
        found = Decoder(tokenizer, lm, replace(config, name=name)).decode(log_probs, threads=threads)
        said = [greedy_reference(tokenizer, text) for text in references] if name == "greedy" else references
        if pairs := [(text, best.words) for text, [best] in zip(said, found, strict=True) if best.words]:
            right = np.concatenate(
                [right_words(text, [word.text for word in words]) for text, words in pairs]
            )
            seen = np.concatenate([features(words) for _, words in pairs])
            fitted[name] = fit_calibration(seen, right, DEFAULT_CALIBRATION[name])
    return replace(config, calibration=fitted | (config.calibration or {}))


def _descend(cost: Callable[[Point], float], best: Point, moves: list[np.ndarray], trials: int) -> Point:
    """Follow each move either way while that lowers the cost, until none does or the trials run out."""
    tried, start = {best}, None
    while best != start:
        start = best
        for move in (sign * move for move in moves for sign in (1, -1)):
            while len(tried) < trials:
                tried.add(point := tuple(best + move))
                if cost(point) >= cost(best):
                    break
                best = point
    return best

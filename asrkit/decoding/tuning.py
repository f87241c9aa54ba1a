"""Choosing the decoder's weights on held-out speech."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from asrkit.config import DecoderConfig
from asrkit.decoding.decoder import DEFAULT_WEIGHTS, Decoder
from asrkit.decoding.ngram import NgramModel
from asrkit.scoring.errors import count_errors, is_unspaced
from asrkit.tokenizer import Tokenizer

MAX_FRAMES = 40_000  # 20 minutes at the usual rate
MAX_BEAM = 32
MAX_TRIALS = 48
STEPS = {"lm_weight": 0.3, "word_bonus": 1.5, "blank_penalty": 1.0, "oov_penalty": 4.0}
CHARACTER_ERROR = 0.25  # in word errors; it smooths a count that moves in jumps
ERRORS_PER_STEP = 0.5  # what moving one step from the defaults must gain; this also settles ties


def tune(
    tokenizer: Tokenizer,
    lm: NgramModel | None,
    config: DecoderConfig,
    log_probs: Sequence[np.ndarray],
    references: Sequence[str],
    threads: int = 1,
) -> DecoderConfig:
    """Fill in the weights that are None, by a pattern search for the fewest errors on these (T, V) arrays."""
    free = [name for name in DEFAULT_WEIGHTS if getattr(config, name) is None]
    if config.name == "greedy" or not free:
        return config
    decoder = Decoder(tokenizer, lm, config)
    if not any(references):
        return decoder.config
    if lm is None and "lm_weight" in free:
        free.remove("lm_weight")
    chosen = np.random.default_rng(0).permutation(len(log_probs))
    chosen = chosen[: np.searchsorted(np.cumsum([len(log_probs[index]) for index in chosen]), MAX_FRAMES) + 1]
    frames, truths = [log_probs[index] for index in chosen], [references[index] for index in chosen]
    origin = np.array([getattr(decoder.config, name) for name in free])
    steps = np.array([STEPS[name] for name in free])
    by_character = is_unspaced(truths)

    def weights(point: tuple[float, ...]) -> dict[str, Any]:
        values = dict(zip(free, np.round(origin + steps * point, 3).tolist(), strict=True))
        return {name: max(value, 0.0) if name == "lm_weight" else value for name, value in values.items()}

    @cache
    def cost(point: tuple[float, ...]) -> float:
        trial = decoder.with_settings(beam=min(config.beam, MAX_BEAM), **weights(point))
        counts = count_errors(truths, [best.text for best, *_ in trial.decode(frames, threads=threads)])
        errors = counts.character_errors.sum() * (1 if by_character else CHARACTER_ERROR)
        return errors + (0 if by_character else counts.errors.sum()) + ERRORS_PER_STEP * math.hypot(*point)

    best = (0.0,) * len(free)
    moves = [*np.eye(len(free))]
    if free[:2] == ["lm_weight", "word_bonus"]:
        moves.append(moves[0] + moves[1])  # a heavier model needs a larger bonus to keep as many words
    for scale in 1, 0.5, 0.25:
        start = None
        while best != start:
            start = best
            for move in (sign * scale * move for move in moves for sign in (1, -1)):
                while cost.cache_info().misses < MAX_TRIALS and cost(trial := tuple(best + move)) < cost(
                    best
                ):
                    best = trial
    best = min(best, tuple(-origin / steps), key=cost)  # all weights zero
    return replace(decoder.config, **weights(best))

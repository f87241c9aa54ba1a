"""Choosing the decoder's weights on held-out speech."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from asrkit.config import DecoderConfig
from asrkit.config.schema import DECODER_WEIGHTS
from asrkit.decoding.confidence import default_calibration, features, fit_calibration
from asrkit.decoding.decoder import Decoder, open_weights
from asrkit.decoding.greedy import greedy_reference
from asrkit.ngram.model import NgramModel
from asrkit.scoring.calibration import right_words
from asrkit.scoring.edits import count_errors, error_rates, is_unspaced
from asrkit.tokenizer import Tokenizer

if TYPE_CHECKING:
    from asrkit.decoding.rescoring import NeuralLM

MAX_FRAMES = 30_000  # 15 minutes at 30 ms
# Beams, which hold at MAX_FRAMES and widen for less speech, and trials. A CRF's scores are less decided.
NARROW = {"ctc": (16, 28), "crf": (40, 16)}
WIDE_BEAM, WIDE_TRIALS, BLANK_TRIALS = 128, 5, 3
STEPS = dict(zip(DECODER_WEIGHTS, (0.2, 1.0, 1.0, 4.0), strict=True))
# The valleys run askew: a heavier model deletes words, which the bonus or the blank penalty brings back.
VALLEY = {"lm_weight": 1, "word_bonus": 0.5, "blank_penalty": 0.5}
EXCHANGE = {"word_bonus": -1, "blank_penalty": 1}
CHARACTER_ERROR = 0.05  # in word errors; it settles ties
# Above this share of wrong words, leaving words out lowers the WER, so characters count for more.
WEAK, WEAK_CHARACTER_ERROR = 0.4, 0.4
ERRORS_PER_STEP = 0.5  # what each step away from the defaults must gain

Point = tuple[float, ...]  # the free weights, in steps from their defaults


def tune(
    tokenizer: Tokenizer,
    lm: NgramModel | None,
    config: DecoderConfig,
    log_probs: Sequence[np.ndarray],
    references: Sequence[str],
    threads: int = 1,
    neural: "NeuralLM | None" = None,
) -> DecoderConfig:
    """Fill in the settings that are None with those that make the fewest errors on a model's outputs."""
    if config.name == "greedy":
        return config
    decoder = Decoder(tokenizer, lm, config, neural)
    if not any(references):
        return decoder.config
    share = decoder.config.neural_weight
    decoder = decoder.with_settings(neural_weight=None)
    chosen = tuning_sample(list(map(len, log_probs)))
    frames, truths = [log_probs[index] for index in chosen], [references[index] for index in chosen]
    per_word, per_character = _error_costs(decoder, frames, truths, threads)
    widening = max(MAX_FRAMES / max(sum(map(len, frames)), 1), 1)

    def errors(decoder: Decoder, beam: int) -> float:
        narrowed = decoder.with_settings(beam=min(config.beam, int(beam * widening)))
        counts = count_errors(truths, [best.text for [best] in narrowed.decode(frames, threads=threads)])
        return per_word * counts.errors.sum() + per_character * counts.character_errors.sum()

    # The CRF leaves it to the LM to know words, so where that knows too few, plain CTC does better.
    if lm and not config.output and frames[0].shape[1] > len(tokenizer.tokens):
        rivals = (
            decoder.with_settings(output=output, **open_weights(replace(config, output=output), lm))
            for output in ("ctc", "crf")
        )
        decoder = min(rivals, key=partial(errors, beam=NARROW["crf"][0]))
    free = [name for name in STEPS if getattr(config, name) is None and (lm or name != "lm_weight")]
    decoder = decoder.with_settings(**_tune_weights(decoder, free, errors)) if free else decoder
    if share and config.neural_weight is None:
        without = errors(decoder, config.beam)
        trials = (decoder.with_settings(neural_weight=each) for each in (share, share / 2))
        share = next(
            (each.config.neural_weight for each in trials if errors(each, config.beam) <= without), 0.0
        )
    return replace(decoder.config, neural_weight=share)


def _error_costs(
    decoder: Decoder, frames: list[np.ndarray], truths: list[str], threads: int
) -> tuple[float, float]:
    """What a wrong word and a wrong character count for."""
    if is_unspaced(truths):
        return 0, 1
    first = decoder.with_settings(beam=min(decoder.config.beam, NARROW["ctc"][0])).decode(frames, 1, threads)
    weak = error_rates(truths, [best.text for [best] in first])[0] > 100 * WEAK
    return 1, WEAK_CHARACTER_ERROR if weak else CHARACTER_ERROR


def _tune_weights(
    decoder: Decoder, free: list[str], errors: Callable[[Decoder, int], float]
) -> dict[str, Any]:
    origin = np.array([getattr(decoder.config, name) for name in free])
    steps = np.array([STEPS[name] for name in free])

    def weights(point: Point) -> dict[str, Any]:
        values = zip(free, np.round(origin + steps * point, 3).tolist(), strict=True)
        return {name: max(value, 0.0) if name == "lm_weight" else value for name, value in values}

    @cache
    def cost(beam: int, point: Point) -> float:
        return errors(decoder.with_settings(**weights(point)), beam) + ERRORS_PER_STEP * math.hypot(*point)

    narrow_beam, narrow_trials = NARROW[decoder.config.output or "ctc"]
    narrow, wide = partial(cost, narrow_beam), partial(cost, WIDE_BEAM)
    valley, exchange = (np.array([move.get(name, 0) for name in free]) for move in (VALLEY, EXCHANGE))
    moves = [*np.eye(len(free)), valley, exchange]
    best = _descend(narrow, (0.0,) * len(free), moves + [move / 2 for move in moves], narrow_trials)
    best = min(best, tuple(-origin / steps), key=narrow)  # all weights zero
    # A narrow beam loses more paths under a heavy model, and so settles on too light a one.
    best = _descend(wide, best, [valley, valley / 2], WIDE_TRIALS)
    if decoder.config.output == "crf":  # there it also settles on too many blanks
        best = _descend(wide, best, [np.array([name == "blank_penalty" for name in free]) / 2], BLANK_TRIALS)
    return weights(best)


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
    neural: "NeuralLM | None" = None,
) -> DecoderConfig:
    """Fit the word confidences of this decoder, and of greedy decoding, to these (T, V) arrays.

    The search's margin over silence is fitted too, unless it is given.
    """
    fitted, margin = {}, config.silence_margin
    for name in dict.fromkeys([config.name, "greedy"]):
        found = Decoder(tokenizer, lm, replace(config, name=name), neural).decode(log_probs, threads=threads)
        if name == "beam" and margin is None:
            from asrkit.decoding.silence import fit_margin  # greedy decoding does without Numba

            heard = [best.text if text else "" for text, [best] in zip(references, found, strict=True)]
            margin = fit_margin(tokenizer, log_probs, heard)
        said = [greedy_reference(tokenizer, text) for text in references] if name == "greedy" else references
        if pairs := [(text, best.words) for text, [best] in zip(said, found, strict=True) if best.words]:
            right = np.concatenate(
                [right_words(text, [word.text for word in words]) for text, words in pairs]
            )
            seen = np.concatenate([features(words) for _, words in pairs])
            fitted[name] = fit_calibration(seen, right, default_calibration(replace(config, name=name)))
    return replace(config, silence_margin=margin, calibration=fitted | (config.calibration or {}))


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

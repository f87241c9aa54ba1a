"""From a model's log probabilities to words, greedily or by beam search."""

import copy
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from asrkit.config import DecoderConfig
from asrkit.config.keys import check_values
from asrkit.config.schema import DECODER_WEIGHTS
from asrkit.decoding.confidence import check_calibration, default_calibration
from asrkit.decoding.greedy import GreedyStream
from asrkit.decoding.hypothesis import Hypothesis
from asrkit.ngram.model import NgramModel
from asrkit.tokenizer import Tokenizer

if TYPE_CHECKING:
    from asrkit.decoding.beam import BeamStream
    from asrkit.decoding.rescoring import NeuralLM

NEURAL_WEIGHT = 0.6
DEFAULT_WEIGHTS = {"ctc": (0.7, 0.5, 0.5, 0.0), "crf": (0.8, 0.0, -0.5, 0.0)}


def open_weights(config: DecoderConfig, lm: NgramModel | None) -> dict[str, Any]:
    """The default of each weight that `config` leaves open."""
    weights = DEFAULT_WEIGHTS[config.output or "ctc"] if lm else [0.0] * len(DECODER_WEIGHTS)
    pairs = zip(DECODER_WEIGHTS, weights, strict=True)
    return {name: value for name, value in pairs if getattr(config, name) is None}


class Decoder:
    """Any number of threads and streams may share one."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        lm: NgramModel | None,
        config: DecoderConfig,
        neural: "NeuralLM | None" = None,
    ) -> None:
        check_values(config, "decoder.")
        check_calibration(config.calibration)
        self.config, self._neural = replace(config, **open_weights(config, lm)), neural if lm else None
        if self._neural and config.neural_weight is None:
            self.config.neural_weight = NEURAL_WEIGHT
        self._tokenizer = tokenizer
        if config.name == "beam":
            from asrkit.decoding.space import SearchSpace  # greedy decoding does without Numba

            self._space = SearchSpace.of(tokenizer, lm, config.hotwords)

    def with_settings(self, **settings: Any) -> "Decoder":
        """The same decoder with another `beam` or other weights, made at no cost."""
        other = copy.copy(self)
        other.config = replace(self.config, **settings)
        check_values(other.config, "decoder.")
        return other

    def decode(
        self, log_probs: Sequence[np.ndarray], nbest: int = 1, threads: int = 1
    ) -> list[list[Hypothesis]]:
        """For each utterance's (T, V) array, from one to `nbest` different transcripts, best first."""

        def decode_one(frames: np.ndarray) -> list[Hypothesis]:
            stream = self.stream(nbest)
            stream.accept(frames)
            return stream.nbest()

        if threads == 1 or len(log_probs) < 2:
            return list(map(decode_one, log_probs))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(decode_one, log_probs))

    def stream(self, nbest: int = 1) -> "GreedyStream | BeamStream":
        """A search that takes frames as they come, and ends as `decode` would."""
        calibration = (self.config.calibration or {}).get(self.config.name) or default_calibration(
            self.config
        )
        if self.config.name == "greedy":
            return GreedyStream(self._tokenizer, calibration)
        from asrkit.decoding.beam import BeamStream
        from asrkit.decoding.graph import Weights
        from asrkit.decoding.rescoring import SecondPass

        weights = Weights(*(float(getattr(self.config, name)) for name in Weights._fields))
        if not self.config.hotwords:
            weights = weights._replace(hotword_bonus=0.0)  # the search allows for it when it prunes
        output, margin = self.config.output or "ctc", self.config.silence_margin
        second_pass, share = None, self.config.neural_weight
        if self._neural and share:
            second_pass = SecondPass(self._neural, self._space.lm, share * weights.lm_weight)
        return BeamStream(
            self._space, weights, self.config.beam, max(nbest, 1), calibration, output, margin, second_pass
        )

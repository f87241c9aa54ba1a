"""The search within a grammar, and the rule that rejects speech from outside it."""

from dataclasses import replace
from functools import cache

import numpy as np

from asrkit.decoding.automaton import Automaton
from asrkit.decoding.beam import BeamStream
from asrkit.decoding.grammar import Grammar
from asrkit.decoding.graph import Weights
from asrkit.decoding.hypothesis import Hypothesis
from asrkit.decoding.prefix_tree import MAX_TOKENS, plain_tree, written_forms
from asrkit.decoding.space import NO_LM, SearchSpace
from asrkit.errors import UserError
from asrkit.ngram.sentences import split_unspaced
from asrkit.text.normalizer import normalize
from asrkit.tokenizer import WORD_START, Tokenizer

# So a score is the sentence's log probability given the audio. The first weight only widens the beam.
WEIGHTS = Weights(lm_weight=2.0, word_bonus=0.0, blank_penalty=0.0, oov_penalty=0.0, hotword_bonus=0.0)
FREE_BEAM = 4
ALLOWANCE, ALLOWANCE_PER_CHARACTER = 2.0, 0.125  # natural logarithms, chosen on dev sets


class GrammarDecoder:
    """A grammar compiled for one model. Any number of threads and streams may share one."""

    def __init__(
        self,
        grammar: Grammar,
        tokenizer: Tokenizer,
        normalizer: str,
        spaced: bool,
        beam: int,
        tolerance: float,
    ) -> None:
        @cache
        def written(word: str) -> list[str]:
            if len(word) >= MAX_TOKENS and (spaced or split_unspaced(word) == word):
                raise UserError(f"{word[:20]!r}... has over {MAX_TOKENS - 1} letters; divide it into words")
            if form := next(written_forms(tokenizer, word, spaced), None):
                return form
            raise UserError(f"{word!r} has a character that the model never saw; spell it as it is spoken")

        self.automaton = Automaton(
            grammar,
            lambda text: [each for word in normalize(text, normalizer).split() for each in written(word)],
        )
        lm = self.automaton.language_model(spaced)
        self.space = SearchSpace(tokenizer, lm, plain_tree(tokenizer, lm, is_open=False), lm.words)
        self.free_space = _free_space(tokenizer)
        self.soundless = [n for n, token in enumerate(tokenizer.tokens) if n == 0 or token == WORD_START]
        self.beam, self.tolerance = beam, tolerance

    def stream(self, nbest: int = 1) -> "GrammarStream":
        return GrammarStream(self, nbest)


class GrammarStream:
    """It ends in sentences of the grammar with their tags, or in a rejection.

    A second, narrow search may spell anything. A sentence must come near its best, and must beat silence.
    """

    def __init__(self, decoder: GrammarDecoder, nbest: int) -> None:
        self._decoder = decoder
        self._search = BeamStream(decoder.space, WEIGHTS, decoder.beam, nbest)
        self._free = BeamStream(decoder.free_space, WEIGHTS._replace(lm_weight=0.0), FREE_BEAM, 1)
        self._silence = 0.0

    def accept(self, log_probs: np.ndarray) -> None:
        """Take the next frames, (T, V)."""
        self._search.accept(log_probs)
        self._free.accept(log_probs)
        self._silence += log_probs[:, self._decoder.soundless].max(axis=1).sum(dtype=float)

    def partial(self) -> Hypothesis:
        """A sentence or the beginning of one, while any fits."""
        best = self._whole_sentence() or self._search.partial()
        return best if self._fits(best) else Hypothesis((), best.score)

    def finish(self) -> Hypothesis:
        return self.nbest()[0]

    def nbest(self) -> list[Hypothesis]:
        found = [
            replace(each, tags=self._follow(each)[0]) for each in self._search.endings() if self._fits(each)
        ]
        return found or [Hypothesis((), self._free.best_score(), rejected=True)]

    def goes_on(self) -> bool | None:
        """Whether a word may follow the sentence that was heard so far; None if no whole one was."""
        sentence = self._whole_sentence()
        return self._follow(sentence)[1] if sentence and self._fits(sentence) else None

    def _whole_sentence(self) -> Hypothesis | None:
        """The best prefix, if it is a sentence."""
        return next(
            (each for each in self._search.endings() if each.score >= self._search.best_score()), None
        )

    def _fits(self, hypothesis: Hypothesis) -> bool:
        allowance = self._decoder.tolerance * (ALLOWANCE + ALLOWANCE_PER_CHARACTER * len(hypothesis.text))
        floor = max(self._free.best_score() - allowance, self._silence)
        return bool(hypothesis.words) and hypothesis.score > floor

    def _follow(self, sentence: Hypothesis) -> tuple[tuple[str, ...], bool]:
        text = sentence.text if self._decoder.space.lm.spaced else split_unspaced(sentence.text)
        return self._decoder.automaton.follow(text.split())


def load_kernels(tokenizer: Tokenizer) -> None:
    """Compile or load now what every search needs, and the first one would wait for."""
    stream = BeamStream(_free_space(tokenizer), WEIGHTS, FREE_BEAM, FREE_BEAM)
    stream.accept(np.zeros((1, len(tokenizer.tokens)), np.float32))
    stream.endings()


def _free_space(tokenizer: Tokenizer) -> SearchSpace:
    return SearchSpace(tokenizer, NO_LM, plain_tree(tokenizer, NO_LM, is_open=True), [])

"""Reading words from the search's trace, which is a tree of tokens."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asrkit.decoding.graph import NO_WORD
from asrkit.decoding.hypothesis import Emission, Word, make_word
from asrkit.decoding.lattice import Token
from asrkit.decoding.space import SearchSpace
from asrkit.ngram.backoff import advance
from asrkit.ngram.model import UNKNOWN
from asrkit.tokenizer import WORD_START

Past = tuple[list[Word], int]  # finished words, and the LM's context after them


class WordReader:
    """For one search."""

    def __init__(self, space: SearchSpace, context: int) -> None:
        self._space = space
        self.settled: Past = [], context  # what all prefixes share, which has left the trace

    def read(
        self, trace: np.ndarray, index: int, text: int, frames: int, known: dict[int, Past] | None = None
    ) -> Past:
        """All words up to a token of the trace, which ends the word `text`.

        `known` keeps what came before each word's first token, so that the next reading can stop there.
        """
        groups: list[tuple[int, int, list[Emission]]] = [(0, text, [])]
        limit, past = frames, self.settled
        while index:
            parent, token, before, start, end, log_prob, margin = trace.item(index)
            groups[-1][2].append(Emission(token, start, min(end, limit), log_prob, margin))
            if known and index in known:
                past = known[index]
                break
            if before != NO_WORD:
                groups.append((index, before, []))
            index, limit = parent, start
        words, context = past[0].copy(), past[1]
        for following, text, backwards in reversed(groups):
            if text != NO_WORD and backwards:
                context = self._add_word(words, context, text, backwards[::-1])
            if following and known is not None:
                known[following] = words.copy(), context
        return words, context

    def spell(self, text: int, tokens: Sequence[Token | Emission]) -> str:
        if text >= 0:
            return self._space.texts[text]
        return self._space.tokenizer.decode([each.token for each in tokens])

    def _add_word(self, words: list[Word], context: int, text: int, emissions: list[Emission]) -> int:
        """Return the LM's context after it."""
        tokens, lm = self._space.tokenizer.tokens, self._space.lm
        spelt, known = self.spell(text, emissions), 0 <= text < len(lm.words)
        in_context, context = advance(lm.grams, lm.contexts, context, text if known else UNKNOWN)
        costs = (-float(lm.grams["log_prob"][text + 1]), -in_context) if known else None
        word = make_word(spelt, emissions, tokens, costs)
        if words and not tokens[emissions[0].token].startswith(WORD_START):
            words[-1] = _joined(words[-1], word)
        elif spelt:
            words.append(word)
        return context


def _joined(first: Word, second: Word) -> Word:
    """Two words of the language model that are written without a space between them."""
    weaker = min(first, second, key=lambda word: word.evidence.margin)
    evidence = weaker.evidence._replace(tokens=first.evidence.tokens + second.evidence.tokens)
    return replace(first, text=first.text + second.text, end=second.end, evidence=evidence)

"""The vocabulary and language model as the search takes them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from asrkit.decoding.graph import Graph, Weights, new_graph
from asrkit.decoding.hotwords import hot_phrases, phrase_tree
from asrkit.decoding.prefix_tree import PrefixTree, prefix_tree
from asrkit.ngram.model import CONTEXT, GRAM, MARKERS, NgramModel
from asrkit.tokenizer import Tokenizer

NO_LM = NgramModel(list(MARKERS), [len(MARKERS)], np.zeros(4, GRAM), np.zeros(2, CONTEXT))


class SearchSpace:
    """What all searches with one tokenizer and language model share."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        lm: NgramModel,
        tree: PrefixTree,
        texts: list[str],
        phrases: Sequence[Sequence[str]] = (),
    ) -> None:
        self.tokenizer, self.lm, self.tree, self.texts = tokenizer, lm, tree, texts
        self._phrases = phrase_tree(phrases, texts)
        self._idle: list[Graph] = []

    @classmethod
    def of(cls, tokenizer: Tokenizer, lm: NgramModel | None, hotwords: Sequence[str]) -> "SearchSpace":
        lm = lm or NO_LM
        phrases = hot_phrases(tokenizer, lm, hotwords)
        tree, texts = prefix_tree(tokenizer, lm, [word for phrase in phrases for word in phrase])
        return cls(tokenizer, lm, tree, texts, phrases)

    @contextmanager
    def graph(self, weights: Weights) -> Iterator[Graph]:
        """Lend a graph that no other thread is using."""
        try:
            graph = self._idle.pop()
        except IndexError:
            graph = new_graph(self.lm, self.tree, self._phrases, weights)
        if graph.weights != weights:
            graph = graph._replace(weights=weights, arcs=np.zeros_like(graph.arcs))
        yield graph
        self._idle.append(graph)

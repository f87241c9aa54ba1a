"""An n-gram model of a small alphabet as tables, with a row for each of its commonest contexts."""

from collections.abc import Iterable, Sequence

import numpy as np

from asrkit.jit import inlined
from asrkit.ngram.backoff import advance
from asrkit.ngram.corpus import Corpus
from asrkit.ngram.kneser_ney import estimate
from asrkit.ngram.model import BEGIN, END, MARKERS


def unit_automaton(
    sequences: Iterable[Sequence[int]], tokens: int, order: int, states: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's next state (S, tokens) and probability (S, tokens), by token. Token 0 stands for the end.

    Row 0 is the start. Each token has a state, and the commonest longer contexts make up the rest.
    """
    # As words, the tokens follow END, which so stands for token 0.
    text = np.concatenate([np.array([BEGIN - END, *units, 0], np.int32) for units in sequences]) + END
    model = estimate(Corpus([text], [*MARKERS, *map(str, range(1, tokens))], closed=True), order)
    grams, contexts = model.grams, model.contexts

    visits = np.zeros(len(contexts) - 1, np.int64)
    _count_visits(grams, contexts, text, visits)
    visits[BEGIN + 1 : END + 1 + tokens], visits[END + 1] = len(text), 0
    # A context ranks after the shorter ones within it, so it is never kept without them.
    kept = np.sort(np.argsort(-visits, kind="stable")[: min(max(states, tokens), np.count_nonzero(visits))])
    rows = np.full(len(visits), -1)
    rows[kept] = np.arange(len(kept))

    targets, chances = np.zeros((len(kept), tokens), np.int32), np.zeros((len(kept), tokens))
    _tabulate(grams, contexts, kept, rows, targets, chances)
    return targets, chances


@inlined
def _count_visits(grams: np.ndarray, contexts: np.ndarray, text: np.ndarray, visits: np.ndarray) -> None:
    context = 0
    for word in text:
        context = advance(grams, contexts, 0 if word == BEGIN else context, np.int64(word))[1]
        shorter = context if word != END else 0
        while shorter:
            visits[shorter] += 1
            shorter = contexts[shorter].suffix


@inlined
def _tabulate(
    grams: np.ndarray,
    contexts: np.ndarray,
    kept: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    chances: np.ndarray,
) -> None:
    for row in range(len(kept)):
        for token in range(targets.shape[1]):
            log_prob, context = advance(grams, contexts, kept[row], END + token)
            while token and rows[context] < 0:
                context = contexts[context].suffix
            targets[row, token], chances[row, token] = rows[context] if token else 0, np.exp(log_prob)

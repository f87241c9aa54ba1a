"""Beam search over one utterance or stream: the kernels' memory, and the hypotheses that it holds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asrkit.decoding import search
from asrkit.decoding.confidence import DEFAULT_CALIBRATION, with_confidences
from asrkit.decoding.graph import NO_WORD, SPELT_WORD, Weights
from asrkit.decoding.hypothesis import Hypothesis, Word
from asrkit.decoding.lattice import Lattice
from asrkit.decoding.rescoring import WIDTH, SecondPass
from asrkit.decoding.silence import SilenceTest
from asrkit.decoding.space import SearchSpace
from asrkit.decoding.words import Past, WordReader
from asrkit.ngram.backoff import advance
from asrkit.ngram.model import BEGIN

TRACE_FRAMES = 64  # the trace starts with room for this many frames of a wholly new beam
LOWEST_LOG_PROB = -1000
WIDTHS = {"ctc": 9.0, "crf": 5.5}  # the CRF's scores lie closer together
IMPLAUSIBLE = -7.5  # a token that plain CTC finds less likely loses the difference from the CRF's score


def beam_width(size: int, lm_weight: float, output: str = "ctc") -> float:
    """How far below the best score a prefix may lie. A heavy language model spreads the scores further."""
    return min((WIDTHS[output] + math.log(size)) * max(lm_weight, 1), search.MAX_WIDTH)


def searched_scores(outputs: np.ndarray, tokens: int, output: str) -> np.ndarray:
    """A new array (T, V) from a model's outputs. Plain CTC spares the CRF's search its hopeless tokens."""
    scores = outputs[:, :tokens]
    if output == "crf" and outputs.shape[1] > tokens:
        scores = outputs[:, tokens:] + np.minimum(scores - IMPLAUSIBLE, 0)
    return np.fmax(scores, LOWEST_LOG_PROB, dtype=np.float32, order="C")


class BeamStream:
    def __init__(
        self,
        space: SearchSpace,
        weights: Weights,
        size: int,
        nbest: int,
        calibration: Sequence[float] = DEFAULT_CALIBRATION["beam"],
        output: str = "ctc",
        silence_margin: float | None = None,
        second_pass: SecondPass | None = None,
    ) -> None:
        self._output, self._second_pass, self._nbest = output, second_pass, nbest
        self._silence = None if silence_margin is None else SilenceTest(space.tokenizer, silence_margin)
        self._space, self._weights, self._calibration = space, weights, calibration
        self._beam = search.Beam(
            prefixes=np.zeros(size, search.PREFIX),
            candidates=np.empty(search.CANDIDATES * size + 64, search.PREFIX),
            buckets=np.empty(4 << size.bit_length(), np.int32),
            bins=np.empty(search.BINS, np.int32),
            trace=np.zeros(TRACE_FRAMES * size, search.TRACE),
            merges=np.zeros(TRACE_FRAMES * size * bool(second_pass), search.MERGE),
            width=beam_width(size, weights.lm_weight, output),
            nbest=1 if second_pass else nbest,
        )
        empty = self._beam.prefixes[0]
        empty["label"], empty["context"] = (
            search.IMPOSSIBLE,
            advance(space.lm.grams, space.lm.contexts, 0, BEGIN)[1],
        )
        self._frame, self._size, self._traced = 0, 1, 1
        self._reader = WordReader(space, int(empty["context"]))
        self._shown: dict[int, Past] = {}  # the words of earlier partial results, with their margins then
        self._last_partial: tuple[list[Word], tuple[Word, ...]] = [], ()  # without and with confidences

    def accept(self, log_probs: np.ndarray) -> None:
        """Take the next frames, (T, V); or a CRF model's (T, 2 V)."""
        tokens = len(self._space.tokenizer.tokens)
        if log_probs.shape[1:] not in ((tokens,), (2 * tokens,)):
            raise ValueError(f"expected one column for each token, got the shape {log_probs.shape}")
        if self._silence:
            self._silence.accept(log_probs[:, :tokens])
        log_probs = searched_scores(log_probs, tokens, self._output)
        log_probs[:, 0] -= self._weights.blank_penalty
        ranked = np.argsort(-log_probs, axis=1)
        first, stopped = self._frame, False
        with self._space.graph(self._weights) as graph:
            while (done := self._frame - first) < len(log_probs):
                if stopped:
                    self._grow() if self._second_pass else self._make_room()
                self._frame, self._size, self._traced = search.search(
                    graph, self._beam, log_probs[done:], ranked[done:], self._frame, self._size, self._traced
                )
                stopped = True

    def partial(self) -> Hypothesis:
        """The best prefix so far. With phones, its unfinished word is left out."""
        prefixes = self._beam.prefixes[: self._size]
        best = prefixes[np.argmax(prefixes["total"] + prefixes["ahead"])]
        unfinished = SPELT_WORD if self._space.tree.open else NO_WORD
        words, _ = self._reader.read(
            self._beam.trace, best["trace"].item(), unfinished, self._frame, self._shown
        )
        if words != self._last_partial[0]:
            self._last_partial = words, with_confidences(words, self._calibration)
        return Hypothesis(self._last_partial[1], float(best["total"]))

    def best_score(self) -> float:
        return float(self._beam.prefixes["total"][: self._size].max())

    def finish(self) -> Hypothesis:
        return self.nbest()[0]

    def nbest(self) -> list[Hypothesis]:
        self._shown, self._last_partial = {}, ([], ())
        found = self.endings() or [self.partial()]
        if self._silence and self._silence.beats(found[0].text):
            return [Hypothesis((), found[0].score)]
        return found

    def endings(self) -> list[Hypothesis]:
        """The best different transcripts if the utterance ends here, best first. There may be none."""
        endings = self._beam.candidates
        with self._space.graph(self._weights) as graph:
            count = search.conclude(graph, self._beam.prefixes[: self._size], endings)
        trace = self._beam.trace[: self._traced].copy()  # the search may go on, and end otherwise
        if count:
            search.note_endings(trace, endings[:count], endings["total"][:count].argmax())
        found: dict[str, Hypothesis] = {}
        for index in np.argsort(-endings["total"][:count], kind="stable"):
            total, last, text = endings[["total", "trace", "text"]].item(index)
            hypothesis = self._hypothesis(self._reader.read(trace, last, text, self._frame)[0], total)
            found.setdefault(hypothesis.text, hypothesis)
            if len(found) == self._beam.nbest:
                break
        if self._second_pass and count:
            return self._rescored(self._second_pass, endings[:count], next(iter(found.values())))
        return list(found.values())

    def _rescored(self, second_pass: SecondPass, endings: np.ndarray, first: Hypothesis) -> list[Hypothesis]:
        trace, merges = self._beam.trace[: self._traced], self._beam.merges
        lattice = Lattice(trace, merges[1 : merges[0]["into"] + 1], endings, self._frame, WIDTH)
        found: dict[str, Hypothesis] = {}
        for score, tokens in second_pass.best_paths(lattice, self._reader.spell, self._nbest):
            path = np.array([tokens[0], *((n, *each[1:]) for n, each in enumerate(tokens))], search.TRACE)
            words = self._reader.read(path, len(tokens) - 1, tokens[-1].text, self._frame)[0]
            hypothesis = self._hypothesis([_with_margin(word, first) for word in words], first.score + score)
            found.setdefault(hypothesis.text, hypothesis)
        return list(found.values())

    def _hypothesis(self, words: list[Word], score: float) -> Hypothesis:
        return Hypothesis(with_confidences(words, self._calibration), float(score))

    def _grow(self) -> None:
        """A lattice needs the dead prefixes too."""
        trace, merges = (
            np.append(each, np.zeros_like(each)) for each in (self._beam.trace, self._beam.merges)
        )
        self._beam = self._beam._replace(trace=trace, merges=merges)

    def _make_room(self) -> None:
        """Drop the tokens of dead prefixes from the trace, and the words that all living ones share."""
        trace, tips = self._beam.trace, self._beam.prefixes["trace"][: self._size]
        alive = np.zeros(self._traced, bool)
        alive[tips] = True
        search.mark_ancestors(trace, alive)
        alive[0] = True
        indices = np.flatnonzero(alive)
        parents = trace["parent"][indices[1:]]
        fork = parents[parents != indices[:-1]].min(initial=tips.min())
        word_starts = indices[(indices > 0) & (indices <= fork) & (trace["text"][indices] != NO_WORD)]
        if len(word_starts) > 1:  # the last shared word stays, as a later contest may lower its margin
            cut = trace[word_starts[-2]]
            trace["end"][cut["parent"]] = min(trace["end"][cut["parent"]], cut["start"])
            self._reader.settled = self._reader.read(trace, int(cut["parent"]), cut["text"], self._frame)
            cut["text"], alive[1 : word_starts[-2]] = NO_WORD, False
        numbers = np.cumsum(alive) - 1
        kept = trace[: self._traced][alive]
        kept["parent"], tips[:] = numbers[kept["parent"]], numbers[tips]
        if len(kept) > len(trace) // 2:
            self._beam = self._beam._replace(trace=np.zeros(2 * len(trace), search.TRACE))
        self._traced, self._shown = len(kept), {}
        self._beam.trace[: len(kept)] = kept


def _with_margin(word: Word, first: Hypothesis) -> Word:
    """The margin that the first pass gave this word. One that it did not choose has none."""
    same = (
        old for old in first.words if old.text == word.text and old.start < word.end and word.start < old.end
    )
    return replace(
        word, evidence=word.evidence._replace(margin=next((old.evidence.margin for old in same), 0.0))
    )

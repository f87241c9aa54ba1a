"""Greedy CTC decoding: the likeliest token of each frame."""

from collections.abc import Sequence

import numpy as np

from asrkit.decoding.confidence import with_confidences
from asrkit.decoding.hypothesis import SURE, Emission, Hypothesis, Word, make_word
from asrkit.tokenizer import WORD_START, Tokenizer


def best_path(log_probs: np.ndarray) -> list[int]:
    """The likeliest token of each frame of `log_probs` (T, V), with repeats merged and blanks dropped."""
    path = log_probs.argmax(axis=1)
    return path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist()


class GreedyStream:
    """The best path as timed words; each phone of a phone model counts as one."""

    def __init__(self, tokenizer: Tokenizer, calibration: Sequence[float]) -> None:
        self._tokenizer, self._calibration = tokenizer, calibration
        self._words: list[Word] = []
        self._unfinished: list[Emission] = []
        self._frame = 0
        self._score = 0.0

    def accept(self, log_probs: np.ndarray) -> None:
        """Take the next frames, (T, columns). Only plain CTC's columns are meant to be read alone."""
        log_probs = log_probs[:, : len(self._tokenizer.tokens)]
        for token, (second, log_prob) in zip(
            log_probs.argmax(1).tolist(), np.partition(log_probs, -2)[:, -2:].tolist(), strict=True
        ):
            margin = min(log_prob - second, SURE)
            last = self._unfinished[-1] if self._unfinished else None
            if last and (last.token, last.end) == (token, self._frame):
                self._unfinished[-1] = Emission(
                    token, last.start, last.end + 1, max(last.log_prob, log_prob), max(last.margin, margin)
                )
            elif token:
                if self._tokenizer.unit == "phone" or self._tokenizer.tokens[token].startswith(WORD_START):
                    self._words += self._last_word()
                    self._unfinished = []
                self._unfinished.append(Emission(token, self._frame, self._frame + 1, log_prob, margin))
            elif last:  # a blank that nearly was a token
                self._unfinished[-1] = last._replace(margin=min(last.margin, margin + 1))
            self._frame += 1
            self._score += log_prob

    def partial(self) -> Hypothesis:
        return Hypothesis(
            with_confidences([*self._words, *self._last_word()], self._calibration), self._score
        )

    def finish(self) -> Hypothesis:
        return self.partial()

    def nbest(self) -> list[Hypothesis]:
        return [self.partial()]

    def _last_word(self) -> list[Word]:
        text = self._tokenizer.decode([emission.token for emission in self._unfinished])
        return [make_word(text, self._unfinished, self._tokenizer.tokens)] if text else []


def greedy_reference(tokenizer: Tokenizer, text: str) -> str:
    """What a best path is scored against: the text itself, or its phones."""
    return tokenizer.decode(tokenizer.encode(text)) if tokenizer.unit == "phone" else text

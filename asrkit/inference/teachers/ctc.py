"""A Hugging Face CTC model, such as wav2vec 2.0, with the outputs of one of ours."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from asrkit.audio.silence import trim_silence
from asrkit.decoding.confidence import DEFAULT_CALIBRATION
from asrkit.decoding.greedy import GreedyStream
from asrkit.inference.segments import Segment
from asrkit.inference.teachers.pieces import SHORTEST_SECONDS, cut_pieces
from asrkit.inference.transcript import Transcript, join
from asrkit.text.normalizer import DEFAULT_NORMALIZER, text_rules
from asrkit.tokenizer import WORD_START, Spelling


class TeacherInfo(NamedTuple):
    normalizer: str


class TeacherTokenizer:
    """A model's vocabulary in our order: the blank first, and `WORD_START` between words."""

    unit = "word"

    def __init__(self, tokenizer: Any, size: int, blank: int) -> None:
        self.order = [blank, *(index for index in range(size) if index != blank)]
        self._tokenizer, self._ours = tokenizer, {theirs: ours for ours, theirs in enumerate(self.order)}
        delimiter, special = (
            getattr(tokenizer, "word_delimiter_token", None),
            set(tokenizer.all_special_tokens),
        )
        self.tokens = [
            WORD_START if name in (delimiter, " ") and name else "" if name in special else name or ""
            for name in tokenizer.convert_ids_to_tokens(self.order)
        ]
        self._upper = "".join(self.tokens).isupper()

    def encode(self, text: str) -> list[int]:
        """The tokens of normalised text, less the characters that the model lacks."""
        return [token for token in self._encode(text) if token]

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join("".join(self.tokens[token] for token in ids).replace(WORD_START, " ").split())

    def spellings(self, words: Sequence[str]) -> list[list[Spelling]]:
        """Each word's one token sequence, or none if it holds a character that the model lacks."""
        return [[tuple(ids)] if all(ids) else [] for ids in map(self._encode, words)]

    def _encode(self, text: str) -> list[int]:
        pieces = self._tokenizer.tokenize(text.upper() if self._upper else text)
        ids = (self._ours.get(index, 0) for index in self._tokenizer.convert_tokens_to_ids(pieces))
        return [token if self.tokens[token] else 0 for token in ids]


class CtcTeacher:
    """Audio comes as blocks of float32 samples at `sample_rate`. Decoding is greedy."""

    def __init__(self, model: Any, extractor: Any, tokenizer: Any, language: str | None) -> None:
        self._model, self._extractor, self.sample_rate = model, extractor, extractor.sampling_rate
        self.tokenizer: Any = TeacherTokenizer(tokenizer, model.config.vocab_size, model.config.pad_token_id)
        self.info = TeacherInfo(text_rules(DEFAULT_NORMALIZER, language))

    def transcribe(self, audio: Any) -> Transcript:
        parts = []
        for segment in self.segments(audio):
            search = GreedyStream(self.tokenizer, DEFAULT_CALIBRATION["greedy"])
            search.accept(segment.log_probs)
            parts.append([segment.transcript(search.finish())])
        return join(parts)

    def segments(self, audio: Any) -> Iterator[Segment]:
        rate = self.sample_rate
        for start, samples in cut_pieces(audio, rate):
            audible = len(trim_silence(samples, rate).samples) >= SHORTEST_SECONDS * rate
            if audible:
                log_probs = self._log_probs(samples)
            else:  # one long blank
                log_probs = np.full((1, len(self.tokenizer.tokens)), -np.inf, np.float32)
                log_probs[0, 0] = 0
            seconds = len(samples) / rate
            yield Segment(start, start + seconds, seconds / len(log_probs), log_probs, audible)

    @torch.inference_mode()
    def _log_probs(self, samples: np.ndarray) -> np.ndarray:
        inputs = self._extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt")
        logits = self._model(**inputs.to(self._model.device)).logits[0]
        return logits.log_softmax(-1)[:, self.tokenizer.order].cpu().numpy()

"""Recognition of audio as it arrives."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from asrkit.audio.resampling import Resampler
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.grammar import GrammarSource
from asrkit.errors import UserError
from asrkit.inference.endpoint import Endpoint
from asrkit.inference.segments import LiveSegmenter, Segmenter
from asrkit.inference.transcript import Transcript, join
from asrkit.store.model_folder import ModelInfo

if TYPE_CHECKING:
    from asrkit.decoding.constrained import GrammarDecoder


class Stream:
    """One source of audio. Each final word is returned once, by `accept` or `finish`, and then forgotten."""

    def __init__(
        self,
        info: ModelInfo,
        segmenter: Segmenter,
        decoder_for: Callable[[GrammarSource | None], "Decoder | GrammarDecoder"],
        sample_rate: int,
        grammar: GrammarSource | None,
        nbest: int,
    ) -> None:
        self._resample = Resampler(sample_rate, segmenter.sample_rate)
        self._segments = LiveSegmenter(segmenter, segmenter.engine.live)
        self._decoder_for, self._nbest = decoder_for, nbest
        self._new_endpoint = partial(Endpoint, info, segmenter.hop, segmenter.frame_seconds)
        self._finished = self._answered = False
        self.set_grammar(grammar)

    def set_grammar(self, grammar: GrammarSource | None) -> None:
        """Use this grammar for all that is not final yet. None goes back to what the recogniser has."""
        self._decoder = self._decoder_for(grammar)
        self._restart()

    def accept(self, chunk: np.ndarray | bytes) -> Transcript:
        """Take samples (N,) or (N, channels), or bytes of 16-bit mono. Return the newly final words."""
        if isinstance(chunk, bytes | bytearray):
            if len(chunk) % 2:
                raise UserError(f"a chunk of {len(chunk)} bytes splits a 16-bit sample; give an even number")
            chunk = np.frombuffer(chunk, "<i2")
        return self._advance(chunk, last=False)

    def partial(self) -> Transcript:
        """The best guess at the words since the last final ones. It may still change."""
        if self._search is None:
            return Transcript()
        return self._segments.current().transcript(self._search.partial())

    def finish(self) -> Transcript:
        """End the stream, and return the words that were not yet final."""
        return self._advance(np.zeros(0, np.float32), last=True)

    def _advance(self, chunk: np.ndarray, last: bool) -> Transcript:
        if self._finished:
            raise UserError("this stream is finished; open another with Recognizer.stream()")
        self._finished, finals = last, []
        constrained = not isinstance(self._decoder, Decoder)
        samples = self._resample(chunk, last)
        for segment in self._segments.accept(samples, last, self._sentence_end if constrained else None):
            if segment.audible:
                finals.append(list(map(segment.transcript, self._search_to(segment.log_probs).nbest())))
            self._restart()
        if not last and (segment := self._segments.current()).audible:
            self._search_to(segment.log_probs)
        self._answered |= bool(finals)
        return Transcript(rejected=constrained) if last and not self._answered else join(finals, self._nbest)

    def _restart(self) -> None:
        self._search: Any = None
        self._searched = 0  # frames of the current segment
        self._endpoint = self._new_endpoint()

    def _search_to(self, log_probs: np.ndarray) -> Any:
        """The search, once it has taken these first frames of the current segment."""
        self._search = self._search or self._decoder.stream(self._nbest)
        if len(log_probs) > self._searched:
            self._search.accept(log_probs[self._searched :])
            self._searched = len(log_probs)
        return self._search

    def _sentence_end(
        self, log_probs: np.ndarray, silent: np.ndarray, samples: Callable[[int, int], np.ndarray]
    ) -> int | None:
        return self._endpoint.find(
            silent, samples, lambda frames: self._search_to(log_probs[:frames]).goes_on()
        )

"""Recognition of audio as it arrives."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from asrkit.audio.resampling import Resampler
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.grammar import GrammarSource
from asrkit.errors import UserError
from asrkit.inference.segments import LiveSegmenter, Segment, Segmenter
from asrkit.inference.transcript import Transcript, join

if TYPE_CHECKING:
    from asrkit.decoding.constrained import GrammarDecoder


class Stream:
    """One source of audio. Each final word is returned once, by `accept` or `finish`, and then forgotten."""

    def __init__(
        self,
        segmenter: Segmenter,
        decoder_for: Callable[[GrammarSource | None], "Decoder | GrammarDecoder"],
        sample_rate: int,
        grammar: GrammarSource | None,
        nbest: int,
    ) -> None:
        self._resample = Resampler(sample_rate, segmenter.sample_rate)
        self._segments, self._decoder_for, self._nbest = LiveSegmenter(segmenter), decoder_for, nbest
        self._finished = self._answered = False
        self.set_grammar(grammar)

    def set_grammar(self, grammar: GrammarSource | None) -> None:
        """Use this grammar for all that is not final yet. None goes back to what the recogniser has."""
        self._decoder = self._decoder_for(grammar)
        self._search: Any = None
        self._searched = 0  # frames of the current segment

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
        for segment in self._segments.accept(self._resample(chunk, last), last):
            if segment.audible:
                self._catch_up(segment)
                finals.append(list(map(segment.transcript, self._search.nbest())))
            self._search, self._searched = None, 0
        if not last and (segment := self._segments.current()).audible:
            self._catch_up(segment)
        self._answered |= bool(finals)
        if last and not self._answered:
            return Transcript(rejected=not isinstance(self._decoder, Decoder))
        return join(finals, self._nbest)

    def _catch_up(self, segment: Segment) -> None:
        self._search = self._search or self._decoder.stream(self._nbest)
        self._search.accept(segment.log_probs[self._searched :])
        self._searched = len(segment.log_probs)

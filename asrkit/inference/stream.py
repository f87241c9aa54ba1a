"""Recognition of audio as it arrives."""

from typing import TYPE_CHECKING, Any

import numpy as np

from asrkit.audio.resampling import Resampler
from asrkit.errors import UserError
from asrkit.inference.segments import LiveSegmenter, Segment, Segmenter
from asrkit.inference.transcript import Transcript, join

if TYPE_CHECKING:
    from asrkit.decoding.decoder import Decoder


class Stream:
    """One source of audio. Each final word is returned once, by `accept` or `finish`, and then forgotten."""

    def __init__(self, segmenter: Segmenter, decoder: "Decoder", sample_rate: int) -> None:
        self._resample = Resampler(sample_rate, segmenter.sample_rate)
        self._segments, self._decoder = LiveSegmenter(segmenter), decoder
        self._search: Any = None
        self._searched = 0  # frames of the current segment
        self._finished = False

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
                finals.append([segment.transcript(self._search.finish())])
            self._search, self._searched = None, 0
        if not last and (segment := self._segments.current()).audible:
            self._catch_up(segment)
        return join(finals)

    def _catch_up(self, segment: Segment) -> None:
        self._search = self._search or self._decoder.stream()
        self._search.accept(segment.log_probs[self._searched :])
        self._searched = len(segment.log_probs)

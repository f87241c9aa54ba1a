"""Cutting audio at pauses into pieces like the utterances that the model was trained on.

A pause is a run of frames in which the model hears nothing. Each cut lies in the middle of one, and the model
starts afresh there, so a word belongs to exactly one segment and memory does not grow with the recording.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asrkit.audio.silence import trim_silence
from asrkit.config.schema import heard_features
from asrkit.decoding.hypothesis import Hypothesis
from asrkit.inference.engine import Engine
from asrkit.inference.transcript import TimedWord, Transcript
from asrkit.store.model_folder import ModelInfo
from asrkit.tokenizer import WORD_START

LONGEST_SECONDS = 36.0  # LibriSpeech's longest utterance fits
# (Seconds into a segment, the pause that ends it): the longer it has run, the less it takes.
PAUSES = ((2.0, 1.0), (8.0, 0.4))
SILENT_PROBABILITY = 0.9  # the search can find a word whose tokens never beat the blank; that is no pause
STEP_SECONDS = 4.0  # the most audio that a stream runs at once; what lies past a cut is run again
NEVER = -50.0  # the log-probability of a token in silence that was skipped
SILENT_SPAN = 2.5 / 32768  # digital silence, dithered or not, spans no more than this


@dataclass(frozen=True)
class Segment:
    start: float  # in seconds
    end: float
    frame_seconds: float
    log_probs: np.ndarray  # (T, columns); in a stream they run on past `end`, to where the pause was noticed
    audible: bool  # if not, it has no words

    def transcript(self, hypothesis: Hypothesis) -> Transcript:
        """A hypothesis about `log_probs` on the recording's clock, less what belongs to the next segment."""
        words = []
        for word in hypothesis.words:
            start, end = (
                round(self.start + frame * self.frame_seconds, 3) for frame in (word.start, word.end)
            )
            if start < (limit := round(self.end, 3)) or hypothesis.tags is not None:  # a sentence stays whole
                words.append(TimedWord(word.text, min(start, limit), min(end, limit), word.confidence))
        return Transcript(tuple(words), hypothesis.score, (), hypothesis.tags or (), hypothesis.rejected)


class Segmenter:
    """The rules for one model. It keeps nothing between calls."""

    def __init__(self, engine: Engine, info: ModelInfo, tokens: list[str]) -> None:
        assert info.features.sample_rate
        self.engine, self.streams, self._tokens = engine, info.model.streams, len(tokens)
        self._trims = heard_features(info.features, info.model).silence != "keep"
        self.sample_rate = info.features.sample_rate
        self.hop = self.sample_rate // 100 * info.model.subsampling  # samples for each output frame
        self.frame_seconds = self.hop / self.sample_rate
        # A model may put the mark between two words anywhere in the pause between them.
        self._soundless = [index for index, token in enumerate(tokens) if index == 0 or token == WORD_START]
        times = np.arange(0, LONGEST_SECONDS, self.frame_seconds)
        self._needed = np.maximum(np.interp(times, *np.transpose(PAUSES)) / self.frame_seconds, 2)
        self.window = len(self._needed) * self.hop + self.sample_rate // 10  # so long that it holds a cut

    def __call__(self, blocks: Iterable[np.ndarray]) -> Iterator[Segment]:
        """The segments of a recording that comes in blocks. They are the same for any size of block."""
        if not self.streams:
            yield from self._offline(blocks)
            return
        live = LiveSegmenter(self, self.engine)
        for block in blocks:
            yield from live.accept(block)
        yield from live.accept(np.zeros(0, np.float32), last=True)

    def batch(self, recordings: Sequence[np.ndarray]) -> list[list[Segment]]:
        """The segments of recordings that fit in `window`, from one pass of the model if possible."""
        found = []
        for audio, log_probs in zip(recordings, self.hear(recordings), strict=True):
            if not self.streams:
                found.append([self._whole(audio, log_probs)])
            elif self.find_cut(silent := self.silent(log_probs)):
                found.append(list(self([audio])))
            else:
                found.append(
                    [self.segment(0, len(audio), log_probs, not silent.all() and _has_signal(audio))]
                )
        return found

    def hear(self, recordings: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each recording's outputs (T, columns), uncut. Silence that is skipped comes out as blanks."""
        if not self._trims:
            return self.engine.batch(recordings)
        trimmed, results = [trim_silence(audio, self.sample_rate) for audio in recordings], []
        heard = self.engine.batch([each.samples for each in trimmed])
        for audio, kept, log_probs in zip(recordings, trimmed, heard, strict=True):
            if len(kept.samples) < len(audio):
                frames = kept.original(np.arange(len(log_probs)) * self.hop) // self.hop
                whole = np.full((-(-len(audio) // self.hop), log_probs.shape[1]), NEVER, np.float32)
                whole[:, :: self._tokens], whole[frames] = 0, log_probs
                log_probs = whole
            results.append(log_probs)
        return results

    def silent(self, log_probs: np.ndarray) -> np.ndarray:
        return np.exp(log_probs[:, self._soundless]).sum(1) > SILENT_PROBABILITY

    def find_cut(self, silent: np.ndarray) -> tuple[int, int] | None:
        """The frame at which a segment with these silent frames ends, and how many it takes to know that."""
        longest = len(self._needed)
        frames = np.arange(min(len(silent), longest))
        runs = frames - np.maximum.accumulate(np.where(silent[:longest], -1, frames))
        if len(ends := np.flatnonzero(runs >= self._needed[: len(runs)])):
            end = known = ends[0]
        elif len(runs) == longest:  # nobody paused: take the widest gap of the second half
            end, known = longest // 2 + runs[longest // 2 :].argmax(), longest - 1
        else:
            return None
        return int(end + 1 - runs[end] // 2), int(known + 1)

    def segment(self, first: int, samples: int, log_probs: np.ndarray, audible: bool) -> Segment:
        start, end = first / self.sample_rate, (first + samples) / self.sample_rate
        return Segment(start, end, self.frame_seconds, log_probs, audible)

    def _offline(self, blocks: Iterable[np.ndarray]) -> Iterator[Segment]:
        audio, first = np.zeros(0, np.float32), 0
        for block in blocks:
            audio = np.concatenate([audio, block])
            while len(audio) > self.window:
                for samples, segment in self._cut(audio[: self.window], first):
                    yield segment
                    audio, first = audio[samples:], first + samples
        if first:
            yield from (segment for _, segment in self._cut(audio, first, last=True))
        else:
            yield self._whole(audio, self.hear([audio])[0])

    def _whole(self, audio: np.ndarray, log_probs: np.ndarray) -> Segment:
        """A short recording goes whole, exactly as its recipe would decode it."""
        audible = _has_signal(audio) and bool((log_probs[:, 0] < 0).any())
        return self.segment(0, len(audio), log_probs, audible)

    def _cut(self, audio: np.ndarray, first: int, last: bool = False) -> Iterator[tuple[int, Segment]]:
        """One pass finds the pauses. A second gives each segment its own normalisation and context."""
        rough = self.hear([audio])[0]
        silent = self.silent(rough)
        while len(silent) and ((cut := self.find_cut(silent)) or last):
            frames = cut[0] if cut else len(silent)
            piece = audio[: frames * self.hop] if cut else audio
            audible = not silent[:frames].all() and _has_signal(piece)
            log_probs = self.hear([piece])[0] if audible else rough[:frames]
            yield len(piece), self.segment(first, len(piece), log_probs, audible)
            audio, first, rough, silent = (
                audio[len(piece) :],
                first + len(piece),
                rough[frames:],
                silent[frames:],
            )


class LiveSegmenter:
    """One stream's audio since its last cut, and what a streaming model has made of it."""

    def __init__(self, rules: Segmenter, engine: Engine) -> None:
        self._rules, self._engine, self._first = rules, engine, 0
        self._audio = bytearray()  # float32; it grows and shrinks without copying the rest
        self._restart()

    def _restart(self) -> None:
        self._state: Any = None
        self._heard, self._signal = 0, False
        self._log_probs, self._silent = np.zeros((0, 0), np.float32), np.zeros(0, bool)

    def accept(
        self, samples: np.ndarray, last: bool = False, sooner: Callable[..., int | None] | None = None
    ) -> Iterator[Segment]:
        """The segments that these samples complete. `sooner` may name a frame at which to end one."""
        rules, step = self._rules, int(STEP_SECONDS * self._rules.sample_rate)
        self._audio += samples.tobytes()
        while True:
            chunk = self._samples(self._heard, self._heard + step)
            self._heard += len(chunk)
            caught_up = 4 * self._heard == len(self._audio)
            log_probs, self._state = self._engine(chunk, self._state, last and caught_up)
            self._log_probs = np.concatenate([self._log_probs, log_probs]) if len(self._silent) else log_probs
            self._silent = np.concatenate([self._silent, rules.silent(log_probs)])
            cut = rules.find_cut(self._silent)
            if sooner and (frames := sooner(self._log_probs, self._silent[: cut and cut[1]], self._samples)):
                cut = frames, frames
            if cut:
                length = min(cut[0] * rules.hop, self._heard)
                yield self._segment(length, cut[1])
                del self._audio[: 4 * length]
                self._first += length
                self._restart()
            elif caught_up:
                break
        if last:
            yield self.current()

    def current(self) -> Segment:
        """The unfinished segment."""
        return self._segment(self._heard, len(self._silent))

    def _samples(self, start: int, end: int) -> np.ndarray:
        return np.frombuffer(self._audio[4 * start : 4 * end], np.float32)

    def _segment(self, length: int, frames: int) -> Segment:
        spoken = not self._silent[:frames].all()
        self._signal = self._signal or (spoken and _has_signal(self._samples(0, frames * self._rules.hop)))
        return self._rules.segment(self._first, length, self._log_probs[:frames], self._signal)


def _has_signal(samples: np.ndarray) -> bool:
    return len(samples) > 0 and bool(np.ptp(samples) > SILENT_SPAN)

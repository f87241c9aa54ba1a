"""A saved model and audio in, words out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from asrkit.audio import BLOCK_SECONDS, Resampler, convert, read_blocks
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.ngram import NgramModel
from asrkit.errors import UserError
from asrkit.inference.engine import load_engine
from asrkit.inference.segments import Segment, Segmenter
from asrkit.inference.stream import Stream
from asrkit.inference.transcript import Transcript, join
from asrkit.model_folder import ModelInfo, find_model
from asrkit.text import normalize
from asrkit.tokenizer import load_tokenizer

# A file; samples (N,) or (N, channels), float in [-1, 1] or integer; or an iterator of such blocks.
Audio = str | PathLike[str] | np.ndarray | Iterator[np.ndarray]


class Recognizer:
    """A trained or exported model with its tokenizer, LM and decoder. Threads and streams may share one."""

    def __init__(self, folder: Path, info: ModelInfo) -> None:
        self.info, self.tokenizer = info, load_tokenizer(folder)
        self.lm = None if info.decoder.name == "greedy" else NgramModel.load(folder)
        self._decoder = Decoder(self.tokenizer, self.lm, info.decoder)
        self._segmenter = Segmenter(load_engine(folder), info, self.tokenizer.tokens)
        self.sample_rate = self._segmenter.sample_rate

    @classmethod
    def load(
        cls,
        model: str | PathLike[str],
        *,
        greedy: bool = False,
        beam: int | None = None,
        hotwords: Sequence[str] = (),
        hotword_bonus: float | None = None,
    ) -> "Recognizer":
        """Load a run folder, its `model/` or an export. Options change the decoder that was tuned on dev."""
        folder = find_model(Path(model).expanduser())
        info = ModelInfo.load(folder)
        if greedy and (beam or hotwords):
            raise UserError("greedy decoding has no beam and no hot words; leave out one or the other")
        decoder = info.decoder
        hotwords = [hotwords] if isinstance(hotwords, str) else hotwords
        decoder = replace(
            decoder,
            name="greedy" if greedy else "beam" if beam or hotwords else decoder.name,
            beam=decoder.beam if beam is None else beam,
            hotwords=[normalize(word, info.normalizer) for word in (*decoder.hotwords, *hotwords)],
            hotword_bonus=decoder.hotword_bonus if hotword_bonus is None else hotword_bonus,
        )
        return cls(folder, replace(info, decoder=decoder))

    def transcribe(self, audio: Audio, sample_rate: int | None = None, nbest: int = 1) -> Transcript:
        """The words of a recording of any length. Samples are at the model's rate unless one is given."""
        if nbest < 1:
            raise UserError(f"an n-best list of {nbest}; it must hold 1 or more")
        parts = [
            [segment.transcript(each) for each in self._decoder.decode([segment.log_probs], nbest)[0]]
            for segment in self.segments(audio, sample_rate)
            if segment.audible and len(segment.log_probs)
        ]
        return join(parts, nbest)

    def stream(self, sample_rate: int | None = None) -> Stream:
        """A new stream, for chunks at `sample_rate` (the model's by default)."""
        if not self._segmenter.streams:
            raise UserError(
                "this model cannot stream: that takes forward LSTMP layers and global normalisation; "
                "train one with model=streaming"
            )
        return Stream(self._segmenter, self._decoder, self._rate(sample_rate))

    def log_probs(self, waveform: np.ndarray, sample_rate: int | None = None) -> np.ndarray:
        """The model's output (T, V) for one utterance, uncut."""
        return self._segmenter.engine(convert(waveform, self._rate(sample_rate), self.sample_rate))[0]

    def segments(self, audio: Audio, sample_rate: int | None = None) -> Iterator[Segment]:
        """The model's output for each stretch between the pauses at which `transcribe` cuts."""
        if isinstance(audio, str | PathLike):
            return self._segmenter(read_blocks(Path(audio), self.sample_rate, BLOCK_SECONDS))
        blocks = audio if isinstance(audio, Iterator) else [audio]
        return self._segmenter(self._converted(blocks, self._rate(sample_rate)))

    def _rate(self, sample_rate: int | None) -> int:
        return self.sample_rate if sample_rate is None else sample_rate

    def _converted(self, blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
        resample, size = Resampler(rate, self.sample_rate), int(BLOCK_SECONDS * rate)
        for block in map(np.atleast_1d, blocks):
            yield from (resample(block[start : start + size]) for start in range(0, len(block), size))
        yield resample(np.zeros(0, np.float32), last=True)

"""A saved model and audio in, words out."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, tee
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asrkit.audio.reading import BLOCK_SECONDS, read_blocks
from asrkit.audio.resampling import Resampler, convert
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.grammar import Grammar, GrammarSource
from asrkit.errors import UserError
from asrkit.inference.engine import Engine, load_engine
from asrkit.inference.segments import Segment, Segmenter
from asrkit.inference.stream import Stream
from asrkit.inference.transcript import Transcript, join
from asrkit.store.model_folder import ModelFolder, ModelInfo
from asrkit.text.normalizer import normalize

if TYPE_CHECKING:
    from asrkit.decoding.constrained import GrammarDecoder
    from asrkit.decoding.rescoring import NeuralLM

KEPT_GRAMMARS = 16  # compiled, so that going back to one costs nothing
BATCH_SECONDS = 100  # of padded audio
SORTED_SECONDS = 1200  # so much audio is read before it is sorted into batches

# A file; samples (N,) or (N, channels), float in [-1, 1] or integer; or an iterator of such blocks.
Audio = str | PathLike[str] | np.ndarray | Iterator[np.ndarray]


class Recognizer:
    """A trained or exported model with its tokenizer, LM and decoder. Threads and streams may share one."""

    def __init__(
        self,
        stored: ModelFolder,
        info: ModelInfo,
        device: str = "cpu",
        grammar: GrammarSource | None = None,
        tolerance: float = 1.0,
    ) -> None:
        if not 0 < tolerance < float("inf"):
            raise UserError(f"a tolerance of {tolerance}; give a positive number, such as 1")
        self.info, self.tokenizer = info, stored.tokenizer
        self.lm = None if info.decoder.name == "greedy" else stored.lm
        self._compile = lru_cache(KEPT_GRAMMARS)(partial(_compile, stored, info, tolerance))
        self._decoder: Decoder | GrammarDecoder = (
            Decoder(self.tokenizer, self.lm, info.decoder, _neural_lm(stored, info, device))
            if grammar is None
            else self._decoder_for(grammar)
        )
        self._segmenter = Segmenter(load_engine(stored, device), info, self.tokenizer.tokens)
        self.sample_rate = self._segmenter.sample_rate

    @classmethod
    def load(
        cls,
        model: str | PathLike[str],
        *,
        greedy: bool = False,
        beam: int | None = None,
        one_pass: bool = False,
        hotwords: Sequence[str] = (),
        hotword_bonus: float | None = None,
        grammar: GrammarSource | None = None,
        tolerance: float = 1.0,
        device: str = "cpu",
    ) -> "Recognizer":
        """Load a run folder, its `model/` or an export. Options change the decoder that was tuned on dev.

        A `grammar` takes the LM's place. The lower the `tolerance`, the more a grammar rejects.
        `one_pass` skips the second pass of a model that has a neural LM.
        """
        stored = ModelFolder(Path(model))
        info = stored.info
        if greedy and (beam or hotwords):
            raise UserError("greedy decoding has no beam and no hot words; leave out one or the other")
        if grammar is not None and (greedy or hotwords):
            raise UserError(
                "a grammar goes with neither greedy decoding nor hot words; leave out one of them"
            )
        decoder = info.decoder
        hotwords = [hotwords] if isinstance(hotwords, str) else hotwords
        decoder = replace(
            decoder,
            name="greedy" if greedy else "beam" if beam or hotwords else decoder.name,
            beam=decoder.beam if beam is None else beam,
            neural_weight=0.0 if one_pass else decoder.neural_weight,
            hotwords=[normalize(word, info.normalizer) for word in (*decoder.hotwords, *hotwords)],
            hotword_bonus=decoder.hotword_bonus if hotword_bonus is None else hotword_bonus,
        )
        return cls(stored, replace(info, decoder=decoder), device, grammar, tolerance)

    def transcribe(self, audio: Audio, sample_rate: int | None = None, nbest: int = 1) -> Transcript:
        """The words of a recording of any length. Samples are at the model's rate unless one is given."""
        return self._search(self.segments(audio, sample_rate), nbest)

    def transcribe_all(
        self, audio: Iterable[Audio], sample_rate: int | None = None, nbest: int = 1
    ) -> list[Transcript]:
        """What `transcribe` gives for each recording, in order. Short ones are run in batches."""
        if isinstance(audio, str | PathLike) or (isinstance(audio, np.ndarray) and audio.ndim == 1):
            raise UserError("transcribe_all takes a list of recordings; use transcribe for one")
        results: dict[int, Transcript] = {}
        waiting: dict[int, np.ndarray] = {}
        held = 0
        for number, recording in enumerate(audio):
            blocks, head = self._blocks(recording, sample_rate), np.zeros(0, np.float32)
            for block in blocks:
                if len(head := np.concatenate([head, block])) > self._segmenter.window:
                    results[number] = self._search(self._segmenter(chain([head], blocks)), nbest)
                    break
            else:
                waiting[number], held = head, held + len(head)
            if held > SORTED_SECONDS * self.sample_rate:
                results, waiting, held = results | self._batched(waiting, nbest), {}, 0
        results |= self._batched(waiting, nbest)
        return [results[number] for number in range(len(results))]

    def stream(
        self, sample_rate: int | None = None, grammar: GrammarSource | None = None, nbest: int = 1
    ) -> Stream:
        """A new stream, for chunks at `sample_rate` (the model's by default), with its own `grammar`."""
        if not self._segmenter.streams:
            raise UserError(
                "this model cannot stream: that takes forward LSTMP layers and global normalisation; "
                "train one with model=streaming"
            )
        _check_nbest(nbest)
        return Stream(self.info, self._segmenter, self._decoder_for, self._rate(sample_rate), grammar, nbest)

    def log_probs(self, waveform: np.ndarray, sample_rate: int | None = None) -> np.ndarray:
        """Plain CTC's log-probabilities (T, V) for one utterance, uncut."""
        return self.outputs(waveform, sample_rate)[:, : self.info.tokens]

    def outputs(self, waveform: np.ndarray, sample_rate: int | None = None) -> np.ndarray:
        """What a `Decoder` takes: `log_probs`, and for a CRF model its V scores beside them, (T, 2 V)."""
        return self._segmenter.hear([convert(waveform, self._rate(sample_rate), self.sample_rate)])[0]

    def segments(self, audio: Audio, sample_rate: int | None = None) -> Iterator[Segment]:
        """The model's output for each stretch between the pauses at which `transcribe` cuts."""
        return self._segmenter(self._blocks(audio, sample_rate))

    def pieces(self, audio: Audio, sample_rate: int | None = None) -> Iterator[np.ndarray]:
        """The samples (N,) of each of those stretches in which something was heard."""
        ahead, behind = tee(self._blocks(audio, sample_rate))
        samples = np.zeros(0, np.float32)
        for segment in self._segmenter(ahead):
            length = round((segment.end - segment.start) * self.sample_rate)
            while len(samples) < length:
                samples = np.concatenate([samples, next(behind)])
            piece, samples = np.split(samples, [length])
            if segment.audible:
                yield piece

    def with_engine(self, engine: Engine) -> "Recognizer":
        """The same decoder on other weights."""
        other = copy.copy(self)
        other._segmenter = Segmenter(engine, self.info, self.tokenizer.tokens)
        return other

    def _batched(self, recordings: dict[int, np.ndarray], nbest: int) -> dict[int, Transcript]:
        order, results = sorted(recordings, key=lambda number: len(recordings[number])), {}
        while order:
            size = max(
                BATCH_SECONDS * self.sample_rate // max(len(recordings[order[-1]]), self.sample_rate), 1
            )
            order, batch = order[:-size], order[-size:]
            for number, segments in zip(
                batch, self._segmenter.batch([recordings[n] for n in batch]), strict=True
            ):
                results[number] = self._search(segments, nbest)
        return results

    def _search(self, segments: Iterable[Segment], nbest: int) -> Transcript:
        _check_nbest(nbest)
        parts = []
        for segment in segments:
            if segment.audible and len(segment.log_probs):
                search = self._decoder.stream(nbest)
                search.accept(segment.log_probs)
                parts.append(list(map(segment.transcript, search.nbest())))
        return join(parts or [[Transcript(rejected=not isinstance(self._decoder, Decoder))]], nbest)

    def _decoder_for(self, grammar: GrammarSource | None) -> "Decoder | GrammarDecoder":
        return self._decoder if grammar is None else self._compile(Grammar.read(grammar))

    def _blocks(self, audio: Audio, sample_rate: int | None) -> Iterator[np.ndarray]:
        if isinstance(audio, str | PathLike):
            return read_blocks(Path(audio), self.sample_rate, BLOCK_SECONDS)
        return self._converted(audio if isinstance(audio, Iterator) else [audio], self._rate(sample_rate))

    def _rate(self, sample_rate: int | None) -> int:
        return self.sample_rate if sample_rate is None else sample_rate

    def _converted(self, blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
        resample, size = Resampler(rate, self.sample_rate), int(BLOCK_SECONDS * rate)
        for block in map(np.atleast_1d, blocks):
            yield from (resample(block[start : start + size]) for start in range(0, len(block), size))
        yield resample(np.zeros(0, np.float32), last=True)


def _neural_lm(stored: ModelFolder, info: ModelInfo, device: str) -> "NeuralLM | None":
    if not (info.decoder.name == "beam" and info.decoder.neural_weight and stored.lm and stored.neural):
        return None
    from asrkit.inference.neural_lm import load_neural_lm  # an export does without torch

    return load_neural_lm(stored.neural, stored.lm.spaced, device)


def _compile(stored: ModelFolder, info: ModelInfo, tolerance: float, grammar: Grammar) -> "GrammarDecoder":
    from asrkit.decoding.constrained import GrammarDecoder  # greedy decoding does without Numba

    # Where no LM says whether words are spaced, a model of characters is allowed both.
    spaced = stored.lm.spaced if stored.lm else any(len(token) > 1 for token in stored.tokenizer.tokens[1:])
    return GrammarDecoder(grammar, stored.tokenizer, info.normalizer, spaced, info.decoder.beam, tolerance)


def _check_nbest(nbest: int) -> None:
    if nbest < 1:
        raise UserError(f"an n-best list of {nbest}; it must hold 1 or more")

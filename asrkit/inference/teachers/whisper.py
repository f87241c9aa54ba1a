"""Whisper, a piece of audio at a time, without its loops and its words on silence."""

import logging
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from asrkit.audio.silence import trim_silence
from asrkit.errors import UserError
from asrkit.inference.rendering import clock
from asrkit.inference.teachers.pieces import SHORTEST_SECONDS, cut_pieces
from asrkit.inference.transcript import TimedWord
from asrkit.inference.utterances import UNSPACED_STOPS, CutTranscript, TimedUtterance
from asrkit.ops.devices import best_precision

log = logging.getLogger(__name__)

MAX_COMPRESSION = 2.4  # text that zlib shrinks by more is a loop; this and the next are Whisper's own limits
MAX_NO_SPEECH = 0.6
FEWEST_TOKENS = 1.0  # for each second of sound: on music and clatter, Whisper writes a short stock phrase
SURE = -0.3  # a mean log-probability of tokens that outweighs these two signs that nobody speaks
TOKENS_PER_SECOND, SPARE_TOKENS = 25, 10  # more than any speech takes, in any script
PROMPT_TOKENS = 4
SHORTEST_WORD = 0.02  # seconds


class WhisperTeacher:
    """Audio comes as blocks of float32 samples at `sample_rate`. Decoding is greedy."""

    def __init__(self, model: Any, extractor: Any, tokenizer: Any, language: str | None) -> None:
        self._model = model.bfloat16() if best_precision(model.device) == "bf16" else model
        self._extractor, self._tokenizer = extractor, tokenizer
        self.sample_rate, settings, config = extractor.sampling_rate, model.generation_config, model.config
        if not hasattr(settings, "no_timestamps_token_id"):
            raise UserError(
                "this Whisper lacks its generation_config.json; copy that of the model it came from"
            )
        multilingual = getattr(settings, "is_multilingual", False)
        known = [token.strip("<|>") for token in settings.lang_to_id] if multilingual else ["en"]
        code = language and language.lower().replace("_", "-").partition("-")[0]
        if code and code not in known:
            raise UserError(
                f"this Whisper lacks the language {language}; choose from {' '.join(sorted(known))}"
            )
        self._prompt = {"task": "transcribe", "language": code and f"<|{code}|>"} if multilingual else {}
        if not getattr(settings, "alignment_heads", None):  # then the later layers follow the audio best
            layers = range(config.decoder_layers // 2, config.decoder_layers)
            settings.alignment_heads = [
                [n, head] for n in layers for head in range(config.decoder_attention_heads)
            ]

    def transcribe(self, audio: Iterable[np.ndarray]) -> CutTranscript:
        """Each piece is one utterance, since Whisper's word times are too rough to cut by."""
        utterances, score, rate = [], 0.0, self.sample_rate
        for offset, samples in cut_pieces(audio, rate):
            trimmed = trim_silence(samples, rate)
            if len(trimmed.samples) < SHORTEST_SECONDS * rate:
                continue
            ends = trimmed.original(np.array([0, len(trimmed.samples) - 1])) + np.arange(2)
            start, end = (offset + ends / rate).round(3).tolist()
            tokens, log_probs, times, no_speech = self._generate(trimmed.samples)
            spans = list(self._words(tokens))
            text = " ".join(word for word, _, _ in spans)
            doubtful = no_speech > MAX_NO_SPEECH or len(tokens) < FEWEST_TOKENS * len(trimmed.samples) / rate
            if not any(map(str.isalnum, text)) or (doubtful and log_probs.mean() < SURE):
                continue
            if (
                tokens[-1] != self._tokenizer.eos_token_id
                or len(text.encode()) > MAX_COMPRESSION * len(zlib.compress(text.encode()))
                or len(spans) * SHORTEST_WORD > end - start
            ):
                log.warning(f"Whisper went into a loop, so {clock(start)} to {clock(end)} is left out")
                continue
            positions = (times * rate).astype(int).clip(0, len(trimmed.samples) - 1)
            edges = trimmed.original(positions[[*(first for _, first, _ in spans), spans[-1][2]]])
            words = (
                TimedWord(word, *span, float(np.exp(log_probs[first:last].mean())))
                for (word, first, last), span in zip(spans, _apart(offset + edges / rate, end), strict=True)
            )
            utterances.append(TimedUtterance(start, end, tuple(words)))
            score += float(log_probs.sum())
        every = tuple(word for each in utterances for word in each.words)
        return CutTranscript(every, score, utterances=tuple(utterances))

    @torch.inference_mode()
    def _generate(self, samples: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray, float]:
        """The tokens (N), their log-probabilities (N,) and starts (N,), and the chance that nobody speaks."""
        model, settings = self._model, self._model.generation_config
        inputs = self._extractor(
            samples, sampling_rate=self.sample_rate, return_tensors="pt", return_attention_mask=True
        ).to(model.device, model.dtype)
        model.set_attn_implementation("sdpa")  # generate goes back to plain attention, for the word times
        encoded = model.get_encoder()(inputs.input_features)
        first = torch.tensor([[settings.decoder_start_token_id]], device=model.device)
        opening = model(encoder_outputs=encoded, decoder_input_ids=first).logits[0, 0].float().softmax(-1)
        most = int(TOKENS_PER_SECOND * len(samples) / self.sample_rate) + SPARE_TOKENS
        result = model.generate(
            encoder_outputs=encoded,
            attention_mask=inputs.attention_mask,
            max_new_tokens=min(most, model.config.max_target_positions - PROMPT_TOKENS),
            num_beams=1,
            return_timestamps=False,
            return_token_timestamps=True,
            return_dict_in_generate=True,
            output_scores=True,
            force_unique_generate_call=True,
            **self._prompt,
        )
        scores = torch.cat(list(result["scores"])).log_softmax(-1)
        tokens, times = (result[key][0, -len(scores) :] for key in ("sequences", "token_timestamps"))
        log_probs = scores.gather(1, tokens[:, None])[:, 0]
        no_speech = float(opening[settings.no_timestamps_token_id - 1])
        return tokens.tolist(), log_probs.cpu().numpy(), times.cpu().numpy(), no_speech

    def _words(self, tokens: list[int]) -> Iterator[tuple[str, int, int]]:
        """Each word with its first token and the one after its last. The last token only ends the text."""
        names = [self._tokenizer.decode([token]) for token in tokens[:-1]]
        firsts = [
            n for n, name in enumerate(names) if not n or name[:1] == " " or names[n - 1] in UNSPACED_STOPS
        ]
        for first, last in pairwise([*firsts, len(names)]):
            if text := "".join(self._tokenizer.decode(tokens[first:last], skip_special_tokens=True).split()):
                yield text, first, last


def _apart(edges: np.ndarray, end: float) -> Iterator[tuple[float, float]]:
    """Spans between rising times, moved just so far that each has a length and none passes `end`."""
    room = SHORTEST_WORD * np.arange(len(edges))
    return pairwise((np.maximum.accumulate(edges - room).clip(max=end - room[-1]) + room).round(3).tolist())

"""Word times for a known transcript."""

from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from asrkit.errors import UserError
from asrkit.inference.engine import require
from asrkit.inference.transcript import TimedWord, Transcript
from asrkit.text.normalizer import normalize
from asrkit.tokenizer import WORD_START

if TYPE_CHECKING:
    from asrkit.inference.recognizer import Audio, Recognizer

MAX_MINUTES = 15  # the search keeps a table of frames by tokens


def align(recognizer: "Recognizer", audio: "Audio", text: str) -> Transcript:
    """The words of `text`, as they are written there, timed by the likeliest CTC path that spells it."""
    tokenizer, normalizer = recognizer.tokenizer, recognizer.info.normalizer
    written = [word for word in text.split() if normalize(word, normalizer)]
    if not written:
        raise UserError("the transcript holds no words")
    spellings = [tokenizer.encode(normalize(word, normalizer)) for word in written]
    if unknown := [word for word, spelling in zip(written, spellings, strict=True) if not spelling]:
        raise UserError(f"the model cannot spell {', '.join(unknown[:5]):.200}; write that as it is spoken")
    targets = [token for spelling in spellings for token in spelling]

    log_probs, starts, ends = _frames(recognizer, audio)
    if len(log_probs) < len(targets) + sum(a == b for a, b in pairwise(targets)):
        raise UserError(
            f"the audio is too short for {len(written):,} words; check that the two belong together"
        )
    path, scores = _best_path(log_probs, targets)

    # Each frame's place in the targets. A bare word mark may lie anywhere in a pause, so it has no say.
    places = np.cumsum((path != 0) & (np.diff(path, prepend=0) != 0)) - 1
    frames = np.flatnonzero([token and tokenizer.tokens[token] != WORD_START for token in path])
    bounds = np.searchsorted(places[frames], list(accumulate(map(len, spellings[:-1]))))
    words = (
        TimedWord(word, starts[own[0]], ends[own[-1]], float(np.exp(scores[own].mean())))
        for word, own in zip(written, np.split(frames, bounds), strict=True)
    )
    return Transcript(tuple(words), float(scores.sum()))


def _frames(recognizer: "Recognizer", audio: "Audio") -> tuple[np.ndarray, list[float], list[float]]:
    """Log-probabilities (T, V) of the whole recording, and when each frame starts and ends."""
    parts, starts, ends = [], [], []
    for segment in recognizer.segments(audio):
        if segment.end > 60 * MAX_MINUTES:
            raise UserError(f"the audio is longer than {MAX_MINUTES} minutes; split it and its transcript")
        edges = np.round(segment.start + np.arange(len(segment.log_probs) + 1) * segment.frame_seconds, 3)
        end = round(segment.end, 3)
        own = int((edges[:-1] < end).sum())
        parts.append(segment.log_probs[:own])
        starts += edges[:own].tolist()
        ends += edges[1 : own + 1].clip(max=end).tolist()
    return np.concatenate(parts), starts, ends


def _best_path(log_probs: np.ndarray, targets: list[int]) -> tuple[np.ndarray, np.ndarray]:
    require("torchaudio")
    import torch

    try:
        from torchaudio.functional import forced_align
    except (ImportError, OSError) as error:
        raise UserError(
            f"torchaudio cannot be loaded ({error}); install it from the same index as torch"
        ) from None
    path, scores = forced_align(torch.from_numpy(log_probs)[None], torch.tensor([targets], dtype=torch.int32))
    return path[0].numpy(), scores[0].numpy()

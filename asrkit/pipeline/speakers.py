"""A model for each speaker: of a set that is scored, or of a user's recordings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.audio.silence import trim_silence
from asrkit.config.schema import heard_features
from asrkit.data.cache import SpeechSet
from asrkit.errors import UserError
from asrkit.inference.jobs import Job, Reading
from asrkit.inference.recognizer import Audio, Recognizer
from asrkit.inference.torch_engine import TorchEngine
from asrkit.models.acoustic import AcousticModel
from asrkit.store.model_folder import ModelFolder
from asrkit.store.run_folder import RunFolder
from asrkit.training.adaptation import FEWEST_SECONDS, MOST_SECONDS, Adapter


def speaker_models(
    adapter: Adapter, speech: SpeechSet, hear: Callable[[SpeechSet], list[str]]
) -> Iterator[tuple[list[int], AcousticModel | None]]:
    """The indices of each speaker's utterances, with their model. Those who say too little share None."""
    by_speaker, others = defaultdict(list), []
    for index, utterance in enumerate(speech.utterances):
        by_speaker[utterance.speaker].append(index)
    for indices in by_speaker.values():
        seconds = speech.seconds[indices].cumsum()
        if seconds[-1] < FEWEST_SECONDS:
            others += indices
            continue
        sample = speech.select(indices[: np.searchsorted(seconds, MOST_SECONDS) + 1])
        yield indices, adapter.adapt([sample.features(n) for n in range(len(sample))], hear(sample))
    if others:
        yield others, None


def training_transcripts(folder: RunFolder) -> list[str]:
    if not (records := folder.training_set()):
        raise UserError(
            f"adapting needs a run's training transcripts, and {folder.path} has none; "
            "name a run's folder, and if an earlier release made it, repeat its training command"
        )
    return [record["text"] for record in records if record["text"]]


def adapt_recognizer(
    recognizer: Recognizer, run: Path, recordings: Iterable[Audio], sample_rate: int | None, device: str
) -> Recognizer:
    """A recogniser like this one of the `run`, for the speaker of the recordings."""
    transcripts, info = training_transcripts(RunFolder(run)), recognizer.info
    if info.decoder.name == "greedy":
        raise UserError("adapting learns from what the search corrects, so it cannot be greedy")
    pieces, seconds = [], 0.0
    for piece in (piece for audio in recordings for piece in recognizer.pieces(audio, sample_rate)):
        pieces.append(piece)
        if (seconds := seconds + len(piece) / recognizer.sample_rate) > MOST_SECONDS:
            break
    if seconds < FEWEST_SECONDS:
        raise UserError(f"adapting needs {FEWEST_SECONDS} seconds of speech, and there are {seconds:.0f}")
    heard = [each.text for each in recognizer.transcribe_all(pieces)]
    if heard_features(info.features, info.model).silence != "keep":
        pieces = [trim_silence(piece, recognizer.sample_rate).samples for piece in pieces]
    engine = TorchEngine(ModelFolder(run), device)
    features = [engine.fbank(torch.tensor(piece, device=engine.device)).cpu().numpy() for piece in pieces]
    engine.model = Adapter(engine.model, recognizer.tokenizer, transcripts).adapt(features, heard)
    return recognizer.with_engine(engine)


def adapt_to_jobs(recognizer: Any, run: Path, jobs: Iterable[Job], device: str) -> Recognizer:
    """For `asrkit transcribe`. A file that cannot be read is reported when its turn comes."""

    def readable(job: Job) -> Iterator[np.ndarray]:
        with suppress(UserError, OSError):
            yield from Reading(job, recognizer.sample_rate)

    return adapt_recognizer(recognizer, run, map(readable, jobs), None, device)

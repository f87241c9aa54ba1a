"""Running a model over a set of utterances without learning from it."""

from collections import ChainMap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrkit.audio.fbank import FRAMES_PER_SECOND
from asrkit.data.batching import batch_by_length, pad
from asrkit.data.cache import SpeechSet
from asrkit.decoding.greedy import best_path, greedy_reference
from asrkit.models.acoustic import AcousticModel
from asrkit.ops.ctc import ctc_loss
from asrkit.scoring.edits import error_rates
from asrkit.tokenizer import Tokenizer
from asrkit.training.hardware import Hardware

BATCH_FRAMES = {"cpu": 100 * FRAMES_PER_SECOND, "cuda": 400 * FRAMES_PER_SECOND}


class Evaluation(NamedTuple):
    loss: float  # for each output frame
    wer: float  # of phones, for a phone model
    cer: float
    blank_rate: float
    references: list[str]
    hypotheses: list[str]
    losses: list[float]  # of each utterance; 0 if it is too short for its labels


def log_probabilities(
    model: AcousticModel, speech: SpeechSet, hardware: Hardware
) -> Iterator[dict[int, np.ndarray]]:
    """A batch at a time, each utterance's (T, columns) by its index. Digital silence gets no frames."""
    for batch in _forward(model, speech, hardware):
        yield {
            index: scores if speech.entries[index].sound else scores[:0]
            for index, scores in _unpad(*batch).items()
        }


def evaluate(model: AcousticModel, speech: SpeechSet, tokenizer: Tokenizer, hardware: Hardware) -> Evaluation:
    """Greedy results on a set; the ranks share its utterances and all get the same answer."""
    found: dict[int, tuple[str, float, int, int]] = {}
    for indices, outputs, lengths in _forward(model, speech, hardware):
        log_probs = outputs[..., : model.tokens]
        labels, counts = pad([np.array(tokenizer.encode(speech.texts[i]), np.int64) for i in indices])
        batch = ctc_loss(log_probs, lengths, hardware.send(labels), hardware.send(counts), model.backend())
        rows = _unpad(indices, log_probs, lengths).items()
        for (index, scores), loss in zip(rows, batch.nan_to_num(torch.nan, 0).tolist(), strict=True):
            found[index] = (
                tokenizer.decode(best_path(scores)),
                loss,
                int((scores.argmax(1) == 0).sum()),
                len(scores),
            )
    found = dict(ChainMap(*hardware.gather(found)))
    hypotheses, losses, blanks, frames = map(
        list, zip(*map(found.__getitem__, range(len(speech))), strict=True)
    )
    references, total = [greedy_reference(tokenizer, text) for text in speech.texts], max(sum(frames), 1)
    rates = error_rates(references, hypotheses)
    return Evaluation(sum(losses) / total, *rates, sum(blanks) / total, references, hypotheses, losses)


@torch.no_grad()
def _forward(
    model: AcousticModel, speech: SpeechSet, hardware: Hardware
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    model.eval()
    batches = batch_by_length(speech.frames, BATCH_FRAMES[hardware.device.type])
    for indices in batches[hardware.rank :: hardware.ranks]:
        features, lengths = map(hardware.send, pad([speech.features(index) for index in indices]))
        log_probs, lengths = model(features.float(), lengths)
        yield indices, log_probs, lengths


def _unpad(indices: np.ndarray, log_probs: Tensor, lengths: Tensor) -> dict[int, np.ndarray]:
    rows = zip(indices.tolist(), log_probs.cpu().numpy(), lengths.tolist(), strict=True)
    return {index: row[:length].copy() for index, row, length in rows}

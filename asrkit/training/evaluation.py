"""Running a model over a set of utterances without learning from it."""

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


def log_probabilities(
    model: AcousticModel, speech: SpeechSet, hardware: Hardware
) -> Iterator[dict[int, np.ndarray]]:
    """A batch at a time, each utterance's (T, tokens) by its index. Digital silence gets no frames."""
    for batch in _forward(model, speech, hardware):
        yield {
            index: scores if speech.entries[index].sound else scores[:0]
            for index, scores in _unpad(*batch).items()
        }


def evaluate(model: AcousticModel, speech: SpeechSet, tokenizer: Tokenizer, hardware: Hardware) -> Evaluation:
    """Greedy results on a set; the ranks share its utterances and all get the same answer."""
    hypotheses, sums = {}, np.zeros(3)
    for indices, log_probs, lengths in _forward(model, speech, hardware):
        labels, counts = pad(
            [np.array(tokenizer.encode(speech.utterances[i].text), np.int64) for i in indices]
        )
        losses = ctc_loss(log_probs, lengths, hardware.send(labels), hardware.send(counts), model.backend())
        sums[0] += losses.nan_to_num(torch.nan, 0).sum().item()  # too short for its labels: infinite
        for index, scores in _unpad(indices, log_probs, lengths).items():
            hypotheses[index] = tokenizer.decode(best_path(scores))
            sums[1:] += (scores.argmax(1) == 0).sum(), len(scores)
    shares = hardware.gather((hypotheses, sums))
    hypotheses = {index: text for share, _ in shares for index, text in share.items()}
    loss, blanks, frames = np.sum([sums for _, sums in shares], 0).tolist()
    references = [greedy_reference(tokenizer, utterance.text) for utterance in speech.utterances]
    ordered = [hypotheses[index] for index in range(len(references))]
    frames = max(frames, 1)
    return Evaluation(loss / frames, *error_rates(references, ordered), blanks / frames, references, ordered)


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

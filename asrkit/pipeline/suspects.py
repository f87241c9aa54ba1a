"""Ranking the training utterances by how badly their text fits their audio."""

from typing import Any

from asrkit.data.cache import SpeechSet
from asrkit.models.acoustic import AcousticModel
from asrkit.tokenizer import Tokenizer
from asrkit.training.evaluation import evaluate
from asrkit.training.hardware import Hardware

SPARE_LABELS = 10  # so that one slip in a short utterance does not outrank a long one that is all wrong


def rank_suspects(
    model: AcousticModel, tokenizer: Tokenizer, speech: SpeechSet, hardware: Hardware
) -> list[dict[str, Any]]:
    """The rows of suspects.csv, the worst first. The misfit is the CTC loss per label."""
    found = evaluate(model, speech, tokenizer, hardware)
    rows = [
        {"id": each.id, "misfit": round(loss / (len(tokenizer.encode(each.text)) + SPARE_LABELS), 4)}
        | {"text": said, "heard": heard}
        | {name: getattr(each, name) for name in ("speaker", "audio", "start", "duration")}
        for each, loss, said, heard in zip(
            speech.utterances, found.losses, found.references, found.hypotheses, strict=True
        )
    ]
    return sorted(rows, key=lambda row: -row["misfit"])

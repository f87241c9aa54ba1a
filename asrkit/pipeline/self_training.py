"""Stage 2 with `data.unlabeled`: train, label that audio with the model and its LM, train on, and repeat.

Each round trains in a folder of its own, from the weights of the one before, and so resumes like any run.
"""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from asrkit.config import Config
from asrkit.config.schema import heard_features
from asrkit.data.cache import SpeechSet
from asrkit.inference.recognizer import Recognizer
from asrkit.models.acoustic import AcousticModel
from asrkit.pipeline.fit import save_model
from asrkit.pipeline.prepare import Prepared
from asrkit.pipeline.recognize import Recognition
from asrkit.scoring.edits import error_rates
from asrkit.store.model_folder import ModelFolder
from asrkit.store.run_folder import RunFolder
from asrkit.training.checkpoint import Checkpoint
from asrkit.training.epochs import frames_needed
from asrkit.training.hardware import Hardware
from asrkit.training.speech import SpeechCourse
from asrkit.training.trainer import Trainer

log = logging.getLogger(__name__)

KEPT = (0.6, 0.9)  # the share of the pieces, surest first, that the first and the last round train on
TRANSCRIBED_SHARE = 0.25  # of a round's speech, about; the transcribed set is repeated to reach it
MOST_REPEATS = 10


@dataclass
class SelfTraining:
    folder: RunFolder
    prepared: Prepared
    model: AcousticModel
    hardware: Hardware

    def fit(self) -> None:
        """Leave the round that is best on dev in `model` and in the run's checkpoint."""
        config, rounds = self.prepared.config, self.prepared.config.data.rounds
        if Checkpoint.load(self.folder.checkpoint, config.trainer).finished:
            return
        rows, seconds = self.folder.provenance().get("rounds", []), 0.0
        for number in range(rounds + 1):
            done = self.folder.round(number)
            if not (state := Checkpoint.load(done.checkpoint, config.trainer)).finished:
                state = self._train(number)
            self.model.load_state_dict(state.weights)
            seconds += state.seconds
            if number >= len(rows):
                with self.hardware.first_rank_first():
                    if self.hardware.rank == 0:
                        self.folder.record(rounds=[*rows, self._conclude(number)])
                rows = self.folder.provenance()["rounds"]
        best = min(rows, key=lambda row: row["wer"] + row["cer"])["round"]
        log.info(f"Keeping round {best}, the best on dev")
        if self.hardware.rank == 0:
            state = Checkpoint.load(self.folder.round(best).checkpoint, config.trainer)
            self.folder.record(kept_round=best)
            replace(state, seconds=seconds).save(self.folder.checkpoint)
        self.hardware.gather(None)

    def _train(self, number: int) -> Checkpoint:
        config, sets = self.prepared.config, self.prepared.sets
        if number:
            with self.hardware.first_rank_first():
                sets = sets | {"train": self._training_set(number)}
            config = _later_round(config, number)
        log.info(f"Round {number} of {config.data.rounds}: {sets['train'].seconds.sum() / 3600:.2f} hours")
        folder = self.folder.round(number)
        course = SpeechCourse(config, self.model, self.prepared.tokenizer, sets, self.hardware)
        return Trainer(config, course, self.hardware, folder).fit()

    def _training_set(self, number: int) -> SpeechSet:
        own, pieces = self.prepared.sets["train"], self._pieces
        texts = {label["id"]: label["text"] for label in self.folder.round(number).labels()}
        labelled = pieces.select([n for n, piece in enumerate(pieces.utterances) if piece.id in texts])
        wanted = labelled.seconds.sum() * TRANSCRIBED_SHARE / (1 - TRANSCRIBED_SHARE)
        repeats = min(max(round(wanted / own.seconds.sum()), 1), MOST_REPEATS)
        utterances = [piece._replace(text=texts[piece.id]) for piece in labelled.utterances]
        return replace(
            own,
            utterances=own.utterances * repeats + utterances,
            entries=own.entries * repeats + labelled.entries,
        )

    def _conclude(self, number: int) -> dict[str, Any]:
        """Score a trained round on dev, and label the audio for the next."""
        config, sets, tokenizer = self.prepared.config, self.prepared.sets, self.prepared.tokenizer
        folder = self.folder.round(number)
        save_model(folder, config, self.model, tokenizer)
        recognition = Recognition(folder, config, self.model, tokenizer, Hardware(self.hardware.device))
        decoder = recognition.decoder(*recognition.new_search("beam", config.lm, config.decoder, sets))
        [heard] = recognition.recognize(sets["dev"], [decoder])
        wer, cer = error_rates(sets["dev"].texts, [" ".join(words) for words, _ in heard])
        log.info(f"Round {number}: WER {wer:.2f} and CER {cer:.2f} on dev")
        if number < config.data.rounds:
            [heard] = recognition.recognize(self._pieces, [decoder])
            share = float(np.interp(number, [0, max(config.data.rounds - 1, 1)], KEPT))
            self.folder.round(number + 1).save_labels(self._surest(heard, share))
        hours = sum(label["duration"] for label in folder.labels()) / 3600 if number else 0.0
        return {"round": number, "model_labelled_hours": hours, "wer": wer, "cer": cer}

    def _surest(self, heard: list[tuple[list[str], np.ndarray]], share: float) -> list[dict[str, Any]]:
        labels: list[dict[str, Any]] = []
        for piece, frames, (words, chances) in zip(
            self._pieces.utterances, self._pieces.frames, heard, strict=True
        ):
            text = " ".join(words)
            if words and frames >= frames_needed(self.prepared.config, self.prepared.tokenizer, text):
                place = {name: getattr(piece, name) for name in ("id", "audio", "start", "duration")}
                labels.append(place | {"text": text, "score": round(float(chances.mean()), 3)})
        return sorted(labels, key=lambda label: -label["score"])[: math.ceil(share * len(labels))]

    @cached_property
    def _pieces(self) -> SpeechSet:
        """Cut once, at the pauses that the first round's model hears."""
        config, stored = self.prepared.config, ModelFolder(self.folder.round(0).model)
        recognizer = Recognizer(stored, stored.info, self.hardware.device.type)

        def cut(path: str) -> list[tuple[float, float]]:
            return [(each.start, each.end) for each in recognizer.segments(path) if each.audible]

        assert self.prepared.unlabeled
        features = heard_features(config.features, config.model)
        pieces = self.prepared.unlabeled.pieces(cut, features, self.prepared.sets)
        if self.hardware.rank == 0:  # so that the model is never scored on them later
            self.folder.save_training_set(self.prepared.sets["train"].records() + pieces.records())
        return pieces


def _later_round(config: Config, number: int) -> Config:
    """With other random draws. The later rounds together take as many epochs as the first."""
    assert config.trainer.epochs
    epochs = max(config.trainer.epochs // config.data.rounds, 1)
    seed = np.random.SeedSequence([config.seed, number]).generate_state(1).item()
    return replace(config, seed=seed, trainer=replace(config.trainer, epochs=epochs))

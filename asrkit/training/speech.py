"""The acoustic model's course: utterances in, transcripts out."""

import numpy as np
from torch import nn

from asrkit.config import Config
from asrkit.data.cache import SpeechSet
from asrkit.models.acoustic import AcousticModel
from asrkit.tokenizer import Tokenizer
from asrkit.training.course import Checkup
from asrkit.training.epochs import SpeechEpoch, load_acoustics
from asrkit.training.evaluation import evaluate
from asrkit.training.hardware import Hardware
from asrkit.training.objective import Objective


class SpeechCourse:
    criteria: tuple[str, ...] = ("dev_cer", "dev_loss")

    def __init__(
        self,
        config: Config,
        model: AcousticModel,
        tokenizer: Tokenizer,
        sets: dict[str, SpeechSet],
        hardware: Hardware,
    ) -> None:
        self.config, self.model, self.tokenizer, self.hardware = config, model, tokenizer, hardware
        self.train, self.dev = sets["train"], sets["dev"]
        self.acoustics = load_acoustics(config, self.train)
        self.objective: nn.Module = Objective(model, config, tokenizer, self.train.texts)

    def epoch(self, number: int) -> SpeechEpoch:
        return SpeechEpoch(self.config, self.train, self.tokenizer, number, self.acoustics)

    def check(self) -> Checkup:
        dev = evaluate(self.model, self.dev, self.tokenizer, self.hardware)
        phones = self.tokenizer.unit == "phone"
        rates = f"PER {dev.wer:.2f}" if phones else f"WER {dev.wer:.2f} CER {dev.cer:.2f}"
        return Checkup(
            {"dev_loss": dev.loss, "dev_wer": dev.wer, "dev_cer": dev.cer, "blank_rate": dev.blank_rate},
            f"{rates}, blanks {dev.blank_rate:.0%}",
            list(zip(dev.references, dev.hypotheses, strict=True)),
        )

    def describe(self, items: np.ndarray) -> str:
        return " ".join(self.train.utterances[index].id for index in items)

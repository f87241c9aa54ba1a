"""Refusing settings that cannot work, before any work is done."""

import math
from dataclasses import asdict

from asrkit.config import PLACES, Config, flatten
from asrkit.errors import UserError
from asrkit.text import NORMALIZERS
from asrkit.training.schedules import SPELLING, Schedule, dropout_peaks

CHOICES: dict[str, tuple[str, ...]] = {
    "stop_after": ("check", "train", "report"),
    "data.corpus": ("demo", "an4", "librispeech_mini", "librispeech_100", "librispeech_960"),
    "data.normalizer": NORMALIZERS,
    "tokenizer.name": ("char", "bpe", "unigram", "phones"),
    "model.cell": ("lstmp", "lstm", "gru", "rnn"),
    "model.backend": ("auto", "reference", "cpu", "cuda"),
    "model.normalization": ("utterance", "global"),
    "model.frontend": ("conv", "splice"),
    **{f"dropout.{place}.granularity": ("element", "frame", "sequence") for place in PLACES},
    "optim.name": ("muon", "adamw", "rmsprop"),
    "trainer.device": ("auto", "cpu", "cuda"),
    "trainer.precision": ("auto", "fp32", "bf16"),
    "lm.name": ("ngram", "none"),
    "decoder.name": ("beam", "greedy"),
}
RANGES = {
    "[0, 1)": "dropout.p dropout.gates.p dropout.output.p dropout.recurrent.p augment.speed augment.warp",
    "[0, 1]": "model.decay optim.warmup optim.decay trainer.average",
    "[0, inf)": "seed model.lookahead augment.gain augment.color augment.frequency_masks "
    "augment.frequency_width augment.time_masks augment.time_width augment.consistency "
    "optim.weight_decay decoder.lm_weight",
    "(0, inf)": "tokenizer.vocab_size model.subsampling model.channels model.layers model.cell_dim "
    "model.output_dim model.recurrent_dim optim.lr optim.muon_lr optim.clip trainer.epochs "
    "trainer.batch_seconds trainer.accumulate trainer.threads decoder.beam",
    "[1, 5]": "lm.order",
    "[8, 256]": "features.bins",
    "[4000, 96000]": "features.sample_rate",
}


def validate(config: Config) -> None:
    settings = {key: value for key, value in flatten(asdict(config)).items() if value is not None}
    for key, choices in CHOICES.items():
        if key in settings and settings[key] not in choices:
            raise UserError(f"{key}={settings[key]} is unknown; choose from {', '.join(choices)}")
    for interval, keys in RANGES.items():
        for key in keys.split():
            if key in settings and not _within(settings[key], interval):
                raise UserError(f"{key}={settings[key]} must lie in {interval}")
    if not (config.data.corpus or config.data.train):
        raise UserError("there is no training data; add data.train=PATH")
    if config.lm.text and config.lm.arpa:
        raise UserError("lm.text and lm.arpa each name a language model; give one")
    _validate_dropout(config)
    _validate_model(config)


def _within(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    return low < value < high or (value, interval[0]) == (low, "[") or (value, interval[-1]) == (high, "]")


def _validate_dropout(config: Config) -> None:
    dropout = config.dropout
    peak = Schedule.parse(dropout.schedule).peak
    if peak != 1 and not all(math.isclose(peak, p) for p in dropout_peaks(dropout).values()):
        raise UserError(f"dropout.schedule peaks at {peak:g}, which is neither 1 nor dropout.p; {SPELLING}")
    if not dropout.gates.which or set(dropout.gates.which) - set("ifo"):
        raise UserError(f"dropout.gates.which={dropout.gates.which} must be some of the letters i, f and o")
    inner = dropout_peaks(dropout).keys() - {"output"}
    if inner and config.model.cell != "lstmp":
        raise UserError(
            f"model={config.model.name} runs on torch's own layer, which has no {' or '.join(sorted(inner))} "
            "dropout; use dropout=none or dropout=per_element, or an LSTMP model"
        )


def _validate_model(config: Config) -> None:
    model = config.model
    if model.delays is not None and (not model.delays or min(model.delays) < 1):
        raise UserError(f"model.delays={model.delays} must be positive, one for each layer")
    if model.delays and model.layers and len(model.delays) != model.layers:
        raise UserError(f"model.delays={model.delays} must have one entry for each of {model.layers} layers")
    lstmp_only = model.delays or model.decay != 1 or model.backend != "auto"
    if model.cell != "lstmp" and lstmp_only:
        raise UserError(f"model={model.name} has no delays, decay or back ends; leave those settings out")

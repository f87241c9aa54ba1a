"""Refusing settings that cannot work together, before any work is done."""

import math
from itertools import pairwise

from asrkit.config.identity import own_paths
from asrkit.config.keys import check_values
from asrkit.config.schedules import SPELLING, Schedule
from asrkit.config.schema import GATES, HUB, TARGET, Config, LMConfig, ModelConfig, is_lstmp
from asrkit.errors import UserError
from asrkit.text.normalizer import text_rules


def validate(config: Config) -> None:
    check_values(config)
    if not (config.data.corpus or config.data.train):
        raise UserError("there is no training data; add data.train=PATH")
    text_rules(config.data.normalizer, config.data.language)  # refuses a language that it does not know
    validate_lm(config.lm)
    if config.data.unlabeled and config.tokenizer.name == "phones" and config.decoder.name == "greedy":
        raise UserError(
            "data.unlabeled needs words, and phones become words only in a search; use decoder=beam"
        )
    _validate_dropout(config)
    _validate_model(config.model)


def validate_lm(lm: LMConfig) -> None:
    check_values(lm, "lm.")
    if own_paths("lm.text", lm.text) and lm.arpa:  # a recipe's public text gives way
        raise UserError("lm.text and lm.arpa each name a language model; give one")
    if lm.neural not in (None, "lstmp") and not str(lm.neural).startswith(HUB):
        raise UserError(
            f"lm.neural={lm.neural} is unknown; give lstmp, or {HUB}NAME for a Hugging Face model"
        )
    if len(lm.prune) > lm.order or any(low > high for low, high in pairwise(lm.prune)):
        raise UserError(
            f"cannot prune by {lm.prune}; give up to {lm.order} counts that never fall, such as 0 0 1"
        )


def check_gates(letters: str) -> None:
    if not letters or set(letters) - set(GATES):
        raise UserError(f"gates are named by some of the letters i, f and o, not {letters!r}")


def _validate_dropout(config: Config) -> None:
    dropout, model = config.dropout, config.model
    peak = Schedule.parse(dropout.schedule).peak
    if peak != 1 and not all(math.isclose(peak, p) for p in dropout.peaks.values()):
        raise UserError(f"dropout.schedule peaks at {peak:g}, which is neither 1 nor dropout.p; {SPELLING}")
    check_gates(dropout.gates.which)
    if model.layers and max(dropout.layers or [0]) > model.layers:
        raise UserError(f"dropout.layers={dropout.layers}, but the model has only {model.layers} layers")
    chosen = model.layers if dropout.layers is None else len(set(dropout.layers))
    if dropout.rates is not None and chosen not in (None, len(dropout.rates)):
        raise UserError(f"dropout.rates={dropout.rates} must give a rate for each of {chosen} layers")
    if lacking := [place for place in dropout.peaks if place not in model.dropout_places]:
        raise UserError(
            f"the model runs on {_layer_name(model)}, which has no {' or '.join(lacking)} dropout; "
            "use dropout=none or dropout=per_element, or an LSTMP model"
        )


def _validate_model(model: ModelConfig) -> None:
    if model.delays is not None and len(model.delays) != (model.layers or len(model.delays) or 1):
        raise UserError(f"model.delays={model.delays} must have one entry for each layer")
    if model.layer and (model.cell != "lstmp" or not isinstance(model.layer.get(TARGET), str)):
        raise UserError(f"name the layer by model.cell or by model.layer.{TARGET}=MODULE.CLASS; give one")
    if not is_lstmp(model) and (model.delays or model.decay != 1):
        raise UserError(f"{_layer_name(model)} has no delays or decay; leave those settings out")


def _layer_name(model: ModelConfig) -> str:
    return model.layer.get(TARGET) or f"torch's own {model.cell} layer"

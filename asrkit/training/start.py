"""The units and weights that training starts from: new ones, or those of a trained model."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from asrkit.config import Config, TokenizerConfig
from asrkit.config.keys import values_of
from asrkit.config.sizes import fit_dropout
from asrkit.config.validation import validate
from asrkit.data.cache import SpeechSet
from asrkit.errors import UserError
from asrkit.models.acoustic import FEATURE_FLOOR, AcousticModel
from asrkit.store.model_folder import ModelFolder
from asrkit.tokenizer import WORD_START, Tokenizer, train_tokenizer

log = logging.getLogger(__name__)

STATISTICS_UTTERANCES = 500


def adopt_source(config: Config) -> Config:
    """For fine-tuning, `config` with the network and features of `trainer.init_from`."""
    if not config.trainer.init_from:
        return config
    info = _source(config).info
    features = replace(info.features, silence=config.features.silence)
    model = replace(info.model, backend=config.model.backend, loss=config.model.loss)
    adopted = replace(config, model=model, features=features)
    asked, given, defaults = values_of(config), values_of(adopted), values_of(Config())
    for name, value in asked.items():
        if value not in (defaults[name], given[name]):
            raise UserError(f"{name}={value}, but trainer.init_from has {given[name]}; leave it out")
    validate(adopted := fit_dropout(adopted))
    return adopted


def initial_tokenizer(config: Config, texts: list[str]) -> Tokenizer:
    """New units, unless a fine-tuned model's own can spell every transcript and no others are asked for."""
    if config.trainer.init_from and config.tokenizer.name != "phones":
        source = _source(config).tokenizer
        fits = config.tokenizer.name == TokenizerConfig.name or any(
            len(token.lstrip(WORD_START)) > 1 for token in source.tokens[1:]
        )
        if (
            source.unit == "word"
            and fits
            and all(source.decode(source.encode(text)) == text for text in texts)
        ):
            log.info("Keeping the %d units of trainer.init_from", len(source.tokens))
            return source
    return train_tokenizer(config.tokenizer, texts, config.data.text_rules)


def initial_model(config: Config, tokenizer: Tokenizer, speech: SpeechSet) -> AcousticModel:
    torch.default_generator.manual_seed(config.seed)
    model = AcousticModel(config.model, config.features.bins, len(tokenizer.tokens), config.dropout)
    if config.trainer.init_from:
        _copy_weights(model, tokenizer, _source(config))
        return model
    sample = np.unique(np.linspace(0, len(speech.frames) - 1, STATISTICS_UTTERANCES).astype(int))
    features = [np.maximum(speech.features(index), FEATURE_FLOOR, dtype=np.float32) for index in sample]
    mean = np.mean([frames.mean(0) for frames in features], 0)
    by_utterance = config.model.normalization == "utterance"
    squares = [np.square(frames - (frames.mean(0) if by_utterance else mean)).mean(0) for frames in features]
    model.mean.copy_(torch.from_numpy(mean))
    model.std.copy_(torch.from_numpy(np.mean(squares, 0)).sqrt().clamp_min(0.5))
    return model


def _copy_weights(model: AcousticModel, tokenizer: Tokenizer, source: ModelFolder) -> None:
    """All of the source's weights, and of its output layer the rows of the units that both have."""
    weights, fresh = source.weights(), model.state_dict()
    source_rows = {token: row for row, token in enumerate(source.tokenizer.tokens)}
    shared = {row: source_rows[token] for row, token in enumerate(tokenizer.tokens) if token in source_rows}
    for name in ("output.weight", "output.bias"):
        new, old = (
            fresh[name].unflatten(0, (-1, model.tokens)),
            weights[name].unflatten(0, (-1, len(source_rows))),
        )
        new[:, list(shared)] = old[: len(new), list(shared.values())]  # a lone CTC output starts both
        weights[name] = fresh[name]
    model.load_state_dict(weights)
    log.info(
        "Fine-tuning %s; %d of %d units are new",
        source.path,
        len(tokenizer.tokens) - len(shared),
        len(tokenizer.tokens),
    )


def _source(config: Config) -> ModelFolder:
    return ModelFolder(Path(config.trainer.init_from or ""))

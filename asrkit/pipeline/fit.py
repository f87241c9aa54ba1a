"""Stage 2: train the acoustic model, or find it trained, and write model/."""

import logging
from contextlib import suppress
from dataclasses import replace

from asrkit.config import Config, DecoderConfig
from asrkit.errors import UserError
from asrkit.models.acoustic import AcousticModel
from asrkit.pipeline.language_model import NO_LMS, LanguageModels
from asrkit.pipeline.prepare import Prepared
from asrkit.store.model_folder import ModelFolder, ModelInfo, write_model
from asrkit.store.run_folder import RunFolder
from asrkit.tokenizer import Tokenizer
from asrkit.training.checkpoint import Checkpoint
from asrkit.training.hardware import Hardware
from asrkit.training.speech import SpeechCourse
from asrkit.training.trainer import Trainer

log = logging.getLogger(__name__)


def stored_model(folder: RunFolder) -> ModelFolder | None:
    """The run's model/, if its weights and units are whole."""
    with suppress(UserError):
        stored = ModelFolder(folder.model)
        if stored.weights() and stored.tokenizer:
            return stored
    return None


def is_trained(folder: RunFolder) -> bool:
    return bool(folder.results() or stored_model(folder))


def fit(folder: RunFolder, prepared: Prepared, model: AcousticModel, hardware: Hardware) -> None:
    """Train `model` in place, from the folder's checkpoint if it has one."""
    config = prepared.config
    places = ", ".join(f"{place} {p:g}" for place, p in config.dropout.peaks.items()) or "none"
    log.info(f"{model.size:,} parameters, {config.trainer.precision}, {model.backend()} back end")
    log.info(f"Peak dropout: {places}")
    course = SpeechCourse(config, model, prepared.tokenizer, prepared.sets, hardware)
    state = Trainer(config, course, hardware, folder).fit()
    if hardware.rank == 0:
        folder.save_metrics(state.history)
        folder.record(train_seconds=state.seconds)
        save_model(folder, config, model, prepared.tokenizer)


def load_weights(folder: RunFolder, prepared: Prepared, model: AcousticModel) -> None:
    """Give `model` a trained run's weights. A lost or damaged model/ is made again from the checkpoint."""
    if stored := stored_model(folder):
        model.load_state_dict(stored.weights())
        return
    if not (state := Checkpoint.load(folder.checkpoint, prepared.config.trainer)).finished:
        raise UserError(
            f"{folder.path} has lost both its model/ and its checkpoint; train in another run_dir"
        )
    log.info("Writing model/ again, from the checkpoint")
    model.load_state_dict(state.weights)
    save_model(folder, prepared.config, model, prepared.tokenizer)


def save_model(
    folder: RunFolder,
    config: Config,
    model: AcousticModel,
    tokenizer: Tokenizer,
    lm: LanguageModels = NO_LMS,
    decoder: DecoderConfig | None = None,
) -> None:
    """Until a decoder has been tuned for it, a model decodes greedily."""
    network = replace(config.model, backend="auto")  # the next machine may have other hardware
    decoder = decoder or DecoderConfig("greedy")
    info = ModelInfo(config.features, network, len(tokenizer.tokens), config.data.text_rules, decoder)
    with folder.new_model() as partial:
        write_model(partial, info, tokenizer, lm.ngram, model.state_dict(), lm.neural)

"""Stage 1: read and check the data, learn the units, and fill in every setting that was left open."""

import hashlib
import logging
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from asrkit.config import Config
from asrkit.config.keys import as_paths
from asrkit.config.schema import SOURCE, heard_features
from asrkit.config.sizes import fit_sizes
from asrkit.config.validation import validate
from asrkit.data.cache import SpeechSet
from asrkit.data.check import check_data
from asrkit.data.corpora import corpus_lexicon, with_downloads
from asrkit.data.sets import prepare_data
from asrkit.data.surroundings import recordings_of
from asrkit.data.unlabeled import Unlabeled
from asrkit.files import content_digest
from asrkit.models.own_layer import source_digest
from asrkit.ops.devices import best_precision
from asrkit.pipeline.language_model import lm_digest
from asrkit.store.model_folder import ModelFolder
from asrkit.tokenizer import Tokenizer
from asrkit.training.epochs import frames_needed
from asrkit.training.hardware import Hardware
from asrkit.training.objective import MOST_CRF_TOKENS
from asrkit.training.start import initial_tokenizer

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    config: Config  # with nothing left to choose
    sets: dict[str, SpeechSet]  # train, dev, then the test sets
    tokenizer: Tokenizer
    summary: list[str]
    fingerprints: dict[str, str]  # of each set
    inputs: dict[str, str]  # digests of all else that training reads
    unlabeled: Unlabeled | None


def prepare(config: Config, hardware: Hardware) -> Prepared:
    corpus_dir = Path(config.corpus_dir).expanduser()
    data = prepare_data(config.data, heard_features(config.features, config.model), corpus_dir)
    units = config.tokenizer
    if units.name == "phones":
        lexicon = with_downloads("tokenizer.lexicon", units.lexicon, corpus_dir)
        units = replace(units, lexicon=lexicon or str(corpus_lexicon(config.data.corpus, corpus_dir)))
    tokenizer = initial_tokenizer(replace(config, tokenizer=units), data.sets["train"].texts)
    checked = check_data(data, partial(frames_needed, config, tokenizer))

    precision = (
        best_precision(hardware.device) if config.trainer.precision == "auto" else config.trainer.precision
    )
    config = replace(
        config,
        features=replace(config.features, sample_rate=data.sample_rate),
        trainer=replace(config.trainer, precision=precision),
    )
    hours = checked.sets["train"].seconds.sum() / 3600
    if unlabeled := Unlabeled.find(config.data.unlabeled) if config.data.unlabeled else None:
        checked.summary.append(
            f"unlabeled: {unlabeled.hours:.2f} hours in {len(unlabeled.recordings):,} recordings"
        )
        log.info("%s", checked.summary[-1])
        hours = math.sqrt(hours * (hours + unlabeled.hours))  # they are worth less than transcribed ones
    config = fit_sizes(config, hours)
    if config.model.loss == "crf" and len(tokenizer.tokens) > MOST_CRF_TOKENS:
        log.info(f"Training with plain CTC, because CTC-CRF is too slow with over {MOST_CRF_TOKENS} units")
        config.model = replace(config.model, loss="ctc")
    if config.model.layer:
        config.model = replace(config.model, layer=config.model.layer | {SOURCE: source_digest(config.model)})
    validate(config)  # again, now that the number of layers is known

    inputs = {"units": hashlib.sha256(repr(tokenizer.tokens).encode()).hexdigest()}
    if units.name == "phones":
        inputs["tokenizer.lexicon"] = content_digest(*as_paths(units.lexicon))
    for name, setting in ("augment.noise", config.augment.noise), ("augment.rooms", config.augment.rooms):
        if setting:
            inputs[name] = content_digest(*recordings_of(setting))
    if unlabeled:
        digests = [each.digest for each in unlabeled.recordings.values()], lm_digest(config.lm)
        inputs["data.unlabeled"] = hashlib.sha256(repr(digests).encode()).hexdigest()
    if config.trainer.init_from:
        inputs["trainer.init_from"] = ModelFolder(Path(config.trainer.init_from)).weights_digest()
    fingerprints = {name: speech.fingerprint for name, speech in data.sets.items()}
    return Prepared(config, checked.sets, tokenizer, checked.summary, fingerprints, inputs, unlabeled)

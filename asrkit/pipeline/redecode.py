"""Decoding a trained run again: on other data, or with another LM or decoder."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from asrkit.config import Config, LMConfig
from asrkit.config.identity import PATH_KEYS, SEARCH, map_own_paths
from asrkit.config.keys import assign, values_of
from asrkit.config.overrides import decode_request, name_after
from asrkit.config.schema import DecodeConfig, heard_features
from asrkit.config.validation import validate_lm
from asrkit.data.cache import SpeechSet
from asrkit.data.check import check_new_sets
from asrkit.data.sets import prepare_data, prepare_sets, raise_faults
from asrkit.errors import UserError
from asrkit.models.acoustic import AcousticModel
from asrkit.pipeline.fit import load_weights, stored_model
from asrkit.pipeline.language_model import LanguageModels
from asrkit.pipeline.prepare import prepare
from asrkit.pipeline.recognize import Recognition
from asrkit.pipeline.resume import check_set_names
from asrkit.pipeline.stages import finish, report
from asrkit.store.cache_limit import limited_cache
from asrkit.store.model_folder import ModelFolder
from asrkit.store.results import Row, Search
from asrkit.store.run_folder import DECODE_LOG, RunFolder
from asrkit.training.hardware import Hardware, claim_hardware

log = logging.getLogger(__name__)


@limited_cache()
def decode_again(overrides: Sequence[str]) -> list[Row]:
    """Add rows to a run, as `asrkit decode` does, and return them."""
    request, given = decode_request(overrides)
    if not request.run_dir:
        raise UserError("name the trained run with run_dir=DIR")
    folder = RunFolder(Path(request.run_dir).expanduser())
    folder.refuse_links()
    config = _located(folder, request)
    given = {name: _absolute(name, value) for name, value in given.items() if name.startswith(SEARCH)}
    changes = [override for override in overrides if override.lstrip("+").startswith(("lm", "decoder"))]
    own = cache(partial(_own_sets, folder, config))

    with claim_hardware(config.trainer) as hardware, folder.claim(DECODE_LOG):
        stored = stored_model(folder) or _mended_model(folder, config, hardware)
        model = AcousticModel.restore(stored).to(hardware.device)
        recognition = Recognition(folder, config, model, stored.tokenizer, hardware)
        if not folder.results():  # it stopped after training, so this is its own LM and decoder
            recognition.config = _changed(config, given)
            finish(recognition, own())
            if not request.data.test:
                return list(folder.results().values())
            given, changes = {}, []

        new_data = replace(config.data, **vars(request.data))
        sets = prepare_sets(new_data, heard_features(config.features, config.model)) if new_data.test else {}
        train = _training_set(folder, own) if sets else own()["train"]
        if train:
            check_new_sets(sets, train)
        recorded, fingerprints = folder.provenance()["data"], {name: sets[name].fingerprint for name in sets}
        check_set_names(recorded, fingerprints)

        search, lm = _requested_search(recognition, config, given, changes, own)
        if request.save:
            recognition.save(search, lm)

        sets = sets or {name: speech for name, speech in own().items() if name != "train"}
        folder.record(data=recorded | fingerprints)
        rows = recognition.score(sets, search, lm, train)
        report(folder, request.report.audio, sets)
        return rows


def _requested_search(
    recognition: Recognition,
    config: Config,
    given: dict[str, Any],
    changes: list[str],
    own: Callable[[], dict[str, SpeechSet]],
) -> tuple[Search, LanguageModels]:
    """The saved LM and decoder with the `given` keys. A new LM, or a first search, is tuned on dev."""
    saved = recognition.folder.search()
    name = f"{saved.name}_{name_after(changes)}" if changes else saved.name
    asked = _changed(replace(config, decoder=saved.asked), given).decoder
    if any(key.startswith("lm.") for key in given) or (saved.tuned.name, asked.name) == ("greedy", "beam"):
        replaced = given.keys() & PATH_KEYS or given.get("lm.name") == "none"
        source = saved.lm or LMConfig() if replaced else recognition.source_of(saved)
        search, lm = recognition.new_search(
            name, _changed(replace(config, lm=source), given).lm, asked, own()
        )
    else:
        lm = recognition.lm_of(saved, own)
        tuned = _changed(replace(config, decoder=saved.tuned), given).decoder
        search = recognition.named_apart(replace(saved, name=name, asked=asked, tuned=tuned))
    if saved.name != "beam" and search.same_as(saved):  # the command that saved it is being repeated
        search = replace(search, name=saved.name)
    return search, lm


def _located(folder: RunFolder, request: DecodeConfig) -> Config:
    """The run's config, with paths that hold from this working folder."""
    config = folder.config()
    for name, value in values_of(config).items():
        if name in PATH_KEYS:
            assign(config, name, map_own_paths(folder.locate, name, value))
    corpus_dir = config.corpus_dir if Path(config.corpus_dir).exists() else Config.corpus_dir
    trainer = replace(config.trainer, device=request.device)
    return replace(
        config, corpus_dir=request.corpus_dir or corpus_dir, trainer=trainer, report=request.report
    )


def _absolute(name: str, value: Any) -> Any:
    """What is recorded must still be found from another folder."""
    if name not in PATH_KEYS:
        return value
    return map_own_paths(lambda path: str(Path(path).expanduser().absolute()), name, value)


def _changed(config: Config, given: dict[str, Any]) -> Config:
    """A copy with the given keys of the LM and the decoder. A new source of the LM replaces the old one."""
    fresh: dict[str, Any] = {"name": "ngram", "text": None, "arpa": None} if given.keys() & PATH_KEYS else {}
    config = replace(config, lm=replace(config.lm, **fresh), decoder=replace(config.decoder))
    for name, value in given.items():
        assign(config, name, value)
    validate_lm(config.lm)
    return config


def _mended_model(folder: RunFolder, config: Config, hardware: Hardware) -> ModelFolder:
    if not folder.results():
        raise UserError(f"{folder.path} has no model yet; repeat its training command")
    prepared = prepare(config, hardware)
    _refuse_changed(folder, prepared.fingerprints)
    load_weights(
        folder, prepared, AcousticModel(config.model, config.features.bins, len(prepared.tokenizer.tokens))
    )
    return ModelFolder(folder.model)


def _own_sets(folder: RunFolder, config: Config) -> dict[str, SpeechSet]:
    try:
        data = prepare_data(
            config.data, heard_features(config.features, config.model), Path(config.corpus_dir).expanduser()
        )
        raise_faults(data.faults)
    except UserError as error:
        raise UserError(
            f"{error}\nIf the run's data has moved, repeat its training command with the new paths"
        ) from None
    _refuse_changed(folder, {name: speech.fingerprint for name, speech in data.sets.items()})
    if records := folder.training_set():  # less what the check left out
        ids, train = {record["id"] for record in records}, data.sets["train"]
        return data.sets | {
            "train": train.select([n for n, each in enumerate(train.utterances) if each.id in ids])
        }
    return data.sets


def _refuse_changed(folder: RunFolder, fingerprints: dict[str, str]) -> None:
    recorded = folder.provenance()["data"]
    if changed := [name for name, fingerprint in fingerprints.items() if fingerprint != recorded.get(name)]:
        raise UserError(f"{' and '.join(changed)} changed since training; score new data with data.test=PATH")


def _training_set(folder: RunFolder, own: Callable[[], dict[str, SpeechSet]]) -> SpeechSet | None:
    if records := folder.training_set():
        return SpeechSet.from_records(records)
    try:
        return own()["train"]
    except UserError:
        log.warning("warning: the run's training data is not at hand, so overlap with it is not checked")
        return None

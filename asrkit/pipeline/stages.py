"""A training command from end to end. Each stage does only what its folder still lacks."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from asrkit.config import Config
from asrkit.config.identity import PATH_KEYS, SEARCH, effective_settings
from asrkit.config.keys import settings_of
from asrkit.config.overrides import Job, name_after, split_overrides
from asrkit.data.cache import SpeechSet
from asrkit.inference.recognizer import Recognizer
from asrkit.models.own_layer import allow_layer
from asrkit.ops.backends import choose_backend
from asrkit.pipeline.fit import fit, is_trained, load_weights
from asrkit.pipeline.language_model import LanguageModels, build_lm, lm_digest, lm_key
from asrkit.pipeline.prepare import prepare
from asrkit.pipeline.recognize import Recognition
from asrkit.pipeline.resume import begin, inherit
from asrkit.pipeline.robustness import measure_robustness
from asrkit.pipeline.self_training import SelfTraining
from asrkit.pipeline.suspects import rank_suspects
from asrkit.reports.run_page import write_report
from asrkit.store.cache_limit import limited_cache
from asrkit.store.model_folder import ModelFolder
from asrkit.store.results import Search
from asrkit.store.run_folder import TRAIN_LOG, RunFolder
from asrkit.store.suspects import write_suspects
from asrkit.training.hardware import Hardware, claim_hardware
from asrkit.training.start import adopt_source, initial_model

log = logging.getLogger(__name__)


@limited_cache()
def run_stages(job: Job) -> None:
    """Prepare, fit, recognise and report. Under torchrun, the first rank alone writes."""
    folder = RunFolder(Path(job.config.run_dir or ""))
    with claim_hardware(job.config.trainer) as hardware:
        writer = hardware.rank == 0
        allow_layer(job.config.model)
        job = replace(job, config=adopt_source(job.config))
        choose_backend(job.config.model.backend, hardware.device)  # refuses before any work
        with folder.claim(TRAIN_LOG) if writer else nullcontext():
            log.info("Run %s on %s", folder.path, machine := hardware.describe())
            _warn_of_idle_settings(job)
            with hardware.first_rank_first():
                prepared = prepare(inherit(job, folder), hardware)
                config, sets = prepared.config, prepared.sets
                if config.stop_after == "check":
                    log.info("The data can be trained on")
                    return
                model = initial_model(config, prepared.tokenizer, sets["train"]).to(hardware.device)
                if writer:
                    begin(
                        job,
                        folder,
                        prepared,
                        backend=model.backend(),
                        parameters=model.size,
                        hardware=machine,
                    )
                trained = is_trained(folder)
                if writer and not trained and config.stop_after == "report":
                    # They are cached, and a fault in either shows before training.
                    build_lm(config, sets, Hardware(hardware.device)).second_pass(hardware)

            if not trained:
                if prepared.unlabeled:
                    SelfTraining(folder, prepared, model, hardware).fit()
                fit(folder, prepared, model, hardware)
            elif writer:
                load_weights(folder, prepared, model)
            if writer and (config.stop_after == "report" or folder.results()):
                with hardware.alone() as own:
                    finish(Recognition(folder, config, model, prepared.tokenizer, own), sets)


def finish(recognition: Recognition, own: dict[str, SpeechSet]) -> None:
    """Give model/ the LM and decoder of the config, score the sets that lack rows for them, and report."""
    folder, config = recognition.folder, recognition.config
    rows = folder.results()
    search, lm = _settle_search(recognition, own)
    if search.name != "beam":
        log.info("model/ has the LM and decoder of the rows named %s", search.name)

    decoder = search.name if search.tuned.name == "beam" else "greedy"
    if pending := {
        name: speech for name, speech in own.items() if name != "train" and (name, decoder) not in rows
    }:
        recognition.score(pending, search, lm, own["train"])
    else:
        log.info("This run is finished already")
    if pending or "robustness" not in folder.provenance():
        trained_seconds = own["train"].seconds.sum() * (config.trainer.epochs or 0)
        stored = ModelFolder(folder.model)
        stored.info = replace(stored.info, model=config.model)  # with the run's own back end
        recognizer = Recognizer(stored, stored.info, recognition.hardware.device.type)
        table = measure_robustness(recognizer, own["dev"], trained_seconds)
        folder.record(robustness=table | {"decoder": decoder})
    if not folder.suspects.exists():
        suspects = rank_suspects(recognition.model, recognition.tokenizer, own["train"], recognition.hardware)
        write_suspects(folder.suspects, suspects)
    report(folder, config.report.audio, own)


def report(folder: RunFolder, audio: str, sets: dict[str, SpeechSet]) -> None:
    recordings = {utterance.audio for speech in sets.values() for utterance in speech.utterances}
    log.info("Report: %s", write_report(folder.path, audio, recordings))


def _settle_search(recognition: Recognition, own: dict[str, SpeechSet]) -> tuple[Search, LanguageModels]:
    """Tune the config's LM and decoder if they are new to the run. Otherwise keep those of model/."""
    folder, config = recognition.folder, recognition.config
    finished, digest = bool(folder.results()), lm_digest(config.lm)
    changes = _search_changes(folder, config) if finished else []
    if finished:
        saved = folder.search()
        if not changes or (saved.lm, saved.lm_digest, saved.asked) == (config.lm, digest, config.decoder):
            if saved.lm and digest and saved.lm_digest == digest:  # its files may have moved
                saved = replace(saved, lm=replace(saved.lm, text=config.lm.text, arpa=config.lm.arpa))
                folder.save_search(saved)
            return saved, recognition.lm_of(saved, lambda: own)
    name = f"beam_{name_after(changes)}" if changes else "beam"
    search, lm = recognition.new_search(name, config.lm, config.decoder, own)
    if not finished:
        inputs = {
            key: value for key, value in folder.provenance()["inputs"].items() if not key.startswith(SEARCH)
        }
        folder.record(config, inputs=inputs | ({lm_key(config.lm): digest} if digest else {}))
    recognition.save(search, lm)
    return search, lm


def _search_changes(folder: RunFolder, config: Config) -> list[str]:
    """As overrides, how the LM and decoder differ from those with which the run was first finished."""
    before, now = effective_settings(folder.config()), effective_settings(config)
    inputs, digest = folder.provenance()["inputs"], lm_digest(config.lm)
    changed = [name for name in before | now if name.startswith(SEARCH) and before.get(name) != now.get(name)]
    if digest and config.decoder.name == "beam":  # files count by their content
        changed = [name for name in changed if name not in PATH_KEYS]
        changed += [lm_key(config.lm)] * (digest != inputs.get(lm_key(config.lm)))
    return [f"{name}={now.get(name, 'null')}" for name in changed]


def _warn_of_idle_settings(job: Job) -> None:
    given = split_overrides(job.overrides)
    if idle := [each.name for each in settings_of(job.config) if each.name in given and not each.effective]:
        log.warning("warning: with the other settings, these have no effect: %s", ", ".join(idle))

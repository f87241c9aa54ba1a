"""A run from end to end: prepare, fit, decode, report."""

import hashlib
import logging
import math
import platform
import shlex
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from asrkit import __version__, run_folder
from asrkit.config import Config, as_paths
from asrkit.data.check import CheckedData, check_data
from asrkit.data.corpora import OFFICIAL_LMS, corpus_lexicon
from asrkit.data.prepare import prepare_data
from asrkit.decode_stage import decode_run, language_model
from asrkit.files import content_digest
from asrkit.ops.backends import choose_backend
from asrkit.scoring.results import read_results
from asrkit.tokenizer import Tokenizer
from asrkit.training.hardware import Hardware, claim_hardware
from asrkit.training.schedules import Schedule, dropout_peaks
from asrkit.training.sizing import fit_sizes
from asrkit.training.start import adopt_source, initial_model, initial_tokenizer
from asrkit.training.trainer import Trainer

log = logging.getLogger(__name__)

LIBRARIES = ("torch", "numba", "numpy", "sentencepiece", "soundfile", "soxr", "rapidfuzz", "hydra-core")


class Prepared(NamedTuple):
    config: Config  # with nothing left to choose
    data: CheckedData
    tokenizer: Tokenizer
    fingerprints: dict[str, str]


def run(config: Config, command: list[str]) -> None:
    """Do whatever is not done yet in `config.run_dir`. Under torchrun, the first rank alone writes."""
    run_dir = Path(config.run_dir or "")
    with claim_hardware(config.trainer) as hardware:
        writer = hardware.rank == 0
        if not writer:
            logging.getLogger("asrkit").setLevel(logging.ERROR)
        if config.model.backend != "auto":
            choose_backend(config.model.backend, hardware.device)  # refuses before any work
        with run_folder.claim(run_dir, "train.log") if writer else nullcontext():
            log.info("Run %s on %s", run_dir, hardware.describe())
            with hardware.first_rank_first():
                prepared = prepare(config, hardware)
                config, data, tokenizer, _ = prepared
                if config.stop_after == "check":
                    log.info("The data can be trained on")
                    return
                model = initial_model(config, tokenizer, data.sets["train"]).to(hardware.device)
                parameters = sum(parameter.numel() for parameter in model.parameters())
                if writer:
                    facts = {
                        "command": shlex.join(command),
                        "backend": model.backend(),
                        "parameters": parameters,
                    }
                    run_folder.begin(run_dir, config, facts | _provenance(prepared, hardware))
                finished = bool(read_results(run_dir))
                if writer and not finished and config.stop_after == "report":
                    language_model(config, data.sets)  # cached; a fault in it shows before training

            if finished:
                log.info("This run is finished already")
            else:
                places = ", ".join(f"{place} {p:g}" for place, p in dropout_peaks(config.dropout).items())
                log.info(
                    f"{parameters:,} parameters, {config.trainer.precision}; peak dropout: {places or 'none'}"
                )
                state = Trainer(config, model, tokenizer, data.sets, hardware, run_dir).fit()
                if writer:
                    run_folder.update_provenance(run_dir, train_seconds=state.seconds)
            if writer and config.stop_after == "report":
                from asrkit.reports.run import write_report

                if not finished:
                    decode_run(config, model, tokenizer, data.sets, Hardware(hardware.device))
                report = run_dir / "report.html"
                log.info("Report: %s", report if finished and report.exists() else write_report(run_dir))


def prepare(config: Config, hardware: Hardware) -> Prepared:
    config, corpus_dir = adopt_source(config), Path(config.corpus_dir).expanduser()
    data = prepare_data(config.data, config.features, corpus_dir)
    units = config.tokenizer
    if units.name == "phones" and not units.lexicon:
        units = replace(units, lexicon=str(corpus_lexicon(config.data.corpus, corpus_dir)))
    texts = [utterance.text for utterance in data.sets["train"].utterances]
    tokenizer = initial_tokenizer(replace(config, tokenizer=units), texts)
    checked = check_data(data, partial(_frames_needed, config, tokenizer))
    precision = config.trainer.precision
    config = replace(
        config,
        features=replace(config.features, sample_rate=data.sample_rate),
        trainer=replace(
            config.trainer, precision=hardware.best_precision() if precision == "auto" else precision
        ),
    )
    config = fit_sizes(config, checked.sets["train"].seconds.sum() / 3600)
    return Prepared(
        config, checked, tokenizer, {name: speech.fingerprint for name, speech in data.sets.items()}
    )


def _frames_needed(config: Config, tokenizer: Tokenizer, text: str) -> int:
    """CTC needs an output frame for each label and between equal ones, even at the fastest tempo."""
    labels = tokenizer.encode(text)
    outputs = len(labels) + sum(a == b for a, b in pairwise(labels))
    return math.floor(max(outputs - 1, 0) * config.model.subsampling * (1 + config.augment.speed)) + 1


def _provenance(prepared: Prepared, hardware: Hardware) -> dict[str, Any]:
    config, schedule = prepared.config, Schedule.parse(prepared.config.dropout.schedule)
    arpa = None if config.lm.arpa in OFFICIAL_LMS else config.lm.arpa
    files = {"tokenizer.lexicon": config.tokenizer.lexicon, "lm.text": config.lm.text, "lm.arpa": arpa}
    return {
        "versions": {"asrkit": __version__, "python": platform.python_version()}
        | {library: version(library) for library in LIBRARIES},
        "hardware": hardware.describe(),
        "normalizer": config.data.normalizer,
        "data": prepared.fingerprints,
        "inputs": {"units": hashlib.sha256(repr(prepared.tokenizer.tokens).encode()).hexdigest()}
        | {
            key: content_digest(*paths)
            for key, value in files.items()
            if (paths := as_paths(value)) and _exist(paths)
        },
        "data_summary": prepared.data.summary,
        "schedule": {
            place: [[fraction, peak * schedule.scale(fraction)] for fraction, _ in schedule.points]
            for place, peak in dropout_peaks(config.dropout).items()
        },
    }


def _exist(paths: list[Path]) -> bool:
    """A run that stops after training may be on a machine without the LM's files."""
    return all(path.is_file() for path in paths)

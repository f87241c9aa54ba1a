"""Whether the work in a folder belongs to a command, and the record that says so to the next one."""

import copy
import logging
import platform
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asrkit import __version__
from asrkit.config import Config
from asrkit.config.identity import INCIDENTAL_KEYS, PATH_KEYS, training_settings
from asrkit.config.keys import assign, settings_of, values_of
from asrkit.config.overrides import Job, split_overrides
from asrkit.config.schedules import Schedule
from asrkit.config.schema import SOURCE
from asrkit.errors import UserError
from asrkit.files import atomic
from asrkit.pipeline.prepare import Prepared
from asrkit.store.run_folder import RunFolder

log = logging.getLogger(__name__)

OPTIONAL_INPUTS = ("trainer.init_from", "augment.noise", "augment.rooms", "data.unlabeled")
LIBRARIES = ("torch", "numba", "numpy", "sentencepiece", "soundfile", "soxr", "rapidfuzz", "hydra-core")


def inherit(job: Job, folder: RunFolder) -> Config:
    """The job's config, with the folder's own value wherever only a new default or other hardware differs."""
    if not (folder.begun and folder.has_work):
        return job.config
    config, facts, stored_keys = copy.deepcopy(job.config), folder.provenance(), folder.stored_keys()
    stored = values_of(folder.config())
    earlier, now = split_overrides(shlex.split(facts["command"])), split_overrides(job.overrides)
    retyped = {name for name, _ in earlier.items() ^ now.items()}
    if "recipe" in earlier.keys() & now.keys() & retyped:
        return config
    other_release = facts["versions"]["asrkit"] != __version__
    for setting in settings_of(job.config):
        name = setting.name
        # A public file that a recipe names is a default like any other.
        is_place = name in PATH_KEYS and (name in now or setting.value not in setting.rule.public)
        is_retyped = {name, name.split(".")[0]} & (retyped - {"recipe"})
        if is_place or is_retyped or name in INCIDENTAL_KEYS | {"model.layer"}:
            continue
        if setting.value != stored[name] and (
            other_release or name not in stored_keys or setting.value == "auto"
        ):
            assign(config, name, stored[name])
            if setting.value not in (None, "auto"):
                log.info(
                    "Keeping this run's %s=%s; a new run would have %s", name, stored[name], setting.value
                )
    return config


def begin(job: Job, folder: RunFolder, prepared: Prepared, **facts: Any) -> None:
    """Record a new run, or check that the folder's work belongs to this one and note where its data is."""
    if folder.holds_other_files:
        raise UserError(f"{folder.path} holds files that a run would overwrite; set another run_dir")
    config = prepared.config
    if not folder.has_work:
        folder.save_training_set(prepared.sets["train"].records())
        folder.record(config, **facts, **_provenance(job, prepared))
        if not job.named_by_user and not prepared.unlabeled:
            _adopt_twin(folder, prepared)
        return
    if changes := _differences(folder, prepared):
        raise UserError(
            f"{folder.path} holds a run with other settings or data:{''.join(changes)}\nSet another run_dir."
        )
    scored = folder.provenance()["data"] if folder.results() else {}
    check_set_names(scored, prepared.fingerprints)
    if scored:  # the rows named beam stay those of the first command's LM and decoder
        config = replace(config, lm=(first := folder.config()).lm, decoder=first.decoder)
    if folder.training_set() is None:
        folder.save_training_set(prepared.sets["train"].records())
    data = scored | prepared.fingerprints
    folder.record(config, directory=str(Path.cwd()), data=data, data_summary=prepared.summary)
    if not scored:
        folder.record(command=job.command)


def check_set_names(recorded: dict[str, str], fingerprints: dict[str, str]) -> None:
    for name, fingerprint in fingerprints.items():
        if recorded.get(name, fingerprint) != fingerprint:
            raise UserError(f"the run has another set named {name}; write data.test='{{NEW_NAME: PATH}}'")


def _differences(folder: RunFolder, prepared: Prepared) -> list[str]:
    """In what training depends on: not the LM, the decoder, the test sets, or where the files lie."""
    facts, stored = folder.provenance(), folder.config()
    before, now = training_settings(stored), training_settings(prepared.config)
    for settings, config in (before, stored), (now, prepared.config):
        settings |= {name: "given" for name in OPTIONAL_INPUTS if values_of(config)[name]}
        for name, value in (settings.pop("model.layer", None) or {}).items():
            label = "checksum of the layer's code" if name == SOURCE else f"model.layer.{name}"
            settings[label] = "null" if value is None else value  # not the same as leaving it out
    recorded = facts["inputs"] | facts["data"]
    for name, digest in (
        prepared.inputs | {name: prepared.fingerprints[name] for name in ("train", "dev")}
    ).items():
        before[f"content of {name}"], now[f"content of {name}"] = recorded.get(name, digest)[:12], digest[:12]
    differing = [name for name in before | now if before.get(name) != now.get(name)]
    return [f"\n  {name}: {before.get(name)} -> {now.get(name)}" for name in differing]


def _adopt_twin(folder: RunFolder, prepared: Prepared) -> None:
    """Changing an override that training ignores leads to a new folder, which takes the old one's work."""
    for twin in map(RunFolder, sorted(folder.path.parent.iterdir())):
        with suppress(UserError, OSError, KeyError):
            comparable = (
                twin.checkpoint.exists() and twin.provenance()["inputs"].keys() >= prepared.inputs.keys()
            )
            if comparable and not _differences(twin, prepared):
                log.info("%s was trained in the same way; going on from its checkpoint", twin.path)
                with atomic(folder.checkpoint) as partial:
                    shutil.copyfile(twin.checkpoint, partial)
                return


def _provenance(job: Job, prepared: Prepared) -> dict[str, Any]:
    config, schedule = prepared.config, Schedule.parse(prepared.config.dropout.schedule)
    return {
        "command": job.command,
        "directory": str(Path.cwd()),
        "versions": {"asrkit": __version__, "python": platform.python_version()}
        | {library: version(library) for library in LIBRARIES},
        "normalizer": config.data.text_rules,
        "data": prepared.fingerprints,
        "inputs": prepared.inputs,
        "data_summary": prepared.summary,
        "schedule": {
            place: [[fraction, peak * schedule.scale(fraction)] for fraction, _ in schedule.points]
            for place, peak in config.dropout.peaks.items()
        },
    }

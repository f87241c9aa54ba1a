"""Grouping runs into arms by their settings, and naming each arm by what sets it apart."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from asrkit.config import Config, LMConfig
from asrkit.config.identity import PATH_KEYS, SEARCH, effective_settings
from asrkit.config.keys import flatten, values_of
from asrkit.config.schema import SOURCE, TARGET
from asrkit.errors import UserError
from asrkit.reports.folder import RunView

LAYER, LAYER_SOURCE = f"model.layer.{TARGET}", f"model.layer.{SOURCE}"
# How presets and keys read in print, where dropping the group and the underscores is not enough.
PHRASES = {
    "dropout.p": "p = {}",
    "optim.lr": "learning rate {}",
    "lm.order": "{}-gram LM",
    "optim.name": "{}",
}
PHRASES |= {"augment.name": "{} augmentation", "tokenizer.name": "{} units", "lm.name": "{} LM"}
PHRASES |= {"model.layers": "{} layers", "model.cell_dim": "{} cells", "trainer.epochs": "{} epochs"}
PHRASES |= {"dropout.gates.which": "gates {}", "dropout.schedule": "schedule {}"}
PHRASES |= {"data.hours": "{} h of speech", "dropout.layers": "in layers {}", "dropout.rates": "p = {}"}
PHRASES |= {LAYER: "{} layer", LAYER_SOURCE: "version {:.8}"}
WORDS = {"none": "no", "kaldi": "Kaldi's", "adamw": "AdamW", "muon": "Muon", "rmsprop": "RMSprop"}
WORDS |= {"specaugment": "SpecAugment", "char": "character", "phones": "phone", "ngram": "n-gram"}
WORDS |= {name: name.upper() for name in ("blstmp", "lstm", "gru", "rnn", "bpe")}


@dataclass
class Arm:
    settings: dict[str, str]  # spelt as in an override, without those that are unset or have no effect
    runs: dict[int, RunView] = field(default_factory=dict)  # by seed
    name: str = ""  # its label, or the overrides that set it apart
    title: str = ""  # the same in words, for print


def group_runs(runs: Sequence[RunView], decode: tuple[str, str]) -> list[Arm]:
    """The arms that have a finished run. Of runs with equal settings and seed, the first finished is kept."""
    arms: dict[frozenset[tuple[str, str]], Arm] = {}
    spellings: dict[tuple[str, str], str] = {}
    for run in runs:
        if run.config:
            settings, contents = _settings(run, decode)
            for key in settings.keys() & contents.keys():
                settings[key] = _spell_content(spellings, key, settings[key], contents[key])
            arm = arms.setdefault(frozenset(settings.items()), Arm(settings))
            if (seed := run.config.seed) not in arm.runs or not arm.runs[seed].results:
                arm.runs[seed] = run
    finished = [arm for arm in arms.values() if any(run.results for run in arm.runs.values())]
    _shorten_paths(finished)
    _name(finished)
    return finished


def varying_keys(arms: Sequence[Arm]) -> list[str]:
    keys = dict.fromkeys(key for arm in arms for key in arm.settings)
    return [key for key in keys if len({arm.settings.get(key) for arm in arms}) > 1]


def choose_baseline(arms: Sequence[Arm], wanted: str | None) -> Arm:
    """By name, by enough of its settings, or by a run's folder; otherwise the plainest without dropout."""
    if wanted is None:
        return min(
            arms,
            key=lambda arm: (
                arm.settings.get("dropout.name") != "none",
                "label" in arm.settings,
                arm.name.count("="),
            ),
        )
    matches = [arm for arm in arms if wanted in (arm.name, arm.title)] or [
        arm
        for arm in arms
        if set(wanted.split()) <= {_override(*setting) for setting in arm.settings.items()}
        or any(run.path.resolve() == Path(wanted).resolve() for run in arm.runs.values())
    ]
    if len(matches) != 1:
        names = ", ".join(repr(arm.name) for arm in matches or arms)
        raise UserError(f"the baseline {wanted!r} fits {len(matches)} finished arms; choose one of {names}")
    return matches[0]


def _settings(run: RunView, decode: tuple[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The settings behind a row, with the row's own LM and decoder; and digests of the files named."""
    assert run.config
    config, row = run.config, run.results.get(decode, {})
    contents = {f"data.{name}": digest for name, digest in run.info.get("data", {}).items()}
    contents |= run.info.get("inputs", {})
    if "settings" in row:
        search = run.folder.search(row)
        config = replace(config, lm=search.lm or LMConfig(text=search.description), decoder=search.asked)
        contents |= {"lm.text": search.lm_digest, "lm.arpa": search.lm_digest}
    values: dict[str, Any] = {}
    for key, value in effective_settings(config).items():
        values |= {key: value} if key in PATH_KEYS else flatten({key: value})
    settings = {
        key: _spell(value)
        for key, value in values.items()
        if key not in ("seed", "data.test") and not (decode[1] == "greedy" and key.startswith(SEARCH))
    }
    return settings, {key: digest for key, digest in contents.items() if digest and key in PATH_KEYS}


def _spell_content(spellings: dict[tuple[str, str], str], key: str, path: str, digest: str) -> str:
    """One spelling for the same content wherever it lies, and another for other content at the same path."""
    if (key, digest) not in spellings:
        taken = any((other, spelt) == (key, path) for (other, _), spelt in spellings.items())
        spellings[key, digest] = f"{path}@{digest[:8]}" if taken else path
    return spellings[key, digest]


def _shorten_paths(arms: Sequence[Arm]) -> None:
    """Cut from absolute paths the folders that they share, since a comparison is made to be published."""
    absolute = re.compile(r'^/.*|(?<=")/[^"]*')  # alone, or in a list
    for key in varying_keys(arms):
        settings = [arm.settings for arm in arms if key in arm.settings]
        if paths := [path for each in settings for path in absolute.findall(each[key])]:
            shared = os.path.commonpath([Path(path).parent for path in paths]).rstrip("/") + "/"
            for each in settings:
                each[key] = re.sub(f'(^|"){re.escape(shared)}', r"\1", each[key])


def _name(arms: Sequence[Arm]) -> None:
    # A preset's name explains its keys, unless they were overridden. A rate is always worth stating.
    commands = " ".join(str(run.info.get("command")) for arm in arms for run in arm.runs.values())
    stated = {*re.findall(r"(\w+\.[\w.]+)=", commands), "dropout.p"}
    for arm in arms:
        label = arm.settings.get("label")
        alike = [other for other in arms if other.settings.get("label") == label]
        keys = _telling_keys(arm, alike, alike if label else arms, stated)
        unnamed = "default" if len(arms) > 1 else "all runs"
        parts = [_override(key, arm.settings[key]) for key in keys]
        arm.name = " ".join([label, *parts] if label else parts) or unnamed
        phrases = [_phrase(key, arm.settings[key]) for key in keys]
        title = ", ".join([label, *phrases] if label else phrases) or unnamed
        arm.title = title if label or title.startswith("p =") else title[0].upper() + title[1:]
    titles = [arm.title for arm in arms]
    for arm in arms:
        if titles.count(arm.title) > 1:
            arm.title = arm.name


def _telling_keys(arm: Arm, alike: Sequence[Arm], rivals: Sequence[Arm], stated: set[str]) -> list[str]:
    """Those that set an arm apart from the arms with its label, and the presets that vary among `rivals`."""
    keys, defaults = [], {key: _spell(value) for key, value in values_of(Config()).items()}
    same_layer = [other for other in alike if other.settings.get(LAYER) == arm.settings.get(LAYER)]
    for key in varying_keys(rivals):
        preset = key.split(".")[0] + ".name"
        siblings = [other for other in alike if other.settings.get(preset) == arm.settings.get(preset)]
        values = {other.settings.get(key) for other in alike} - {None}
        unexplained = any(other.settings.get(key) != arm.settings.get(key) for other in siblings)
        # A default that merely has no effect elsewhere says nothing, and nor does a layer's only version.
        if len(values) == 1 and key not in (preset, *stated) and arm.settings.get(key) == defaults.get(key):
            continue
        if key == LAYER_SOURCE and all(
            other.settings.get(key) == arm.settings.get(key) for other in same_layer
        ):
            continue
        if key in arm.settings and (key == preset or unexplained or (key in stated and len(values) > 1)):
            keys.append(key)
    return keys


def _spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _override(key: str, value: str) -> str:
    return f"{key.removesuffix('.name')}={value}"


def _phrase(key: str, value: str) -> str:
    """
    >>> _phrase("dropout.name", "per_frame"), _phrase("optim.weight_decay", "0.0")
    ('per-frame dropout', 'weight decay 0')
    >>> _phrase("dropout.schedule", '[0,"1@0.5",0]')
    'schedule [0,1@0.5,0]'
    """
    group, _, rest = key.partition(".")
    if rest == "name":
        return PHRASES.get(key, "{} " + group).format(WORDS.get(value, value.replace("_", "-")))
    words = re.sub("[._]+", " ", rest if group in ("model", "optim", "trainer") else key).strip()
    if value in ("true", "false"):
        return f"{words} {'on' if value == 'true' else 'off'}"
    return PHRASES.get(key, words + " {}").format(value.removesuffix(".0").replace('"', ""))

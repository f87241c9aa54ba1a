"""Hydra's side of the settings: from overrides to typed configs, and to the jobs of a sweep."""

import hashlib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.singleton import Singleton
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from asrkit.config.identity import INCIDENTAL_KEYS, PRESET_KEYS
from asrkit.config.keys import assign, check_values, flatten, values_of
from asrkit.config.schema import Config, DecodeConfig
from asrkit.config.sizes import fit_dropout
from asrkit.config.validation import validate
from asrkit.errors import UserError

Schema = TypeVar("Schema")

# Inside the package in a wheel, beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
LONGEST_NAME = 120
UNSAFE = re.compile(r"[^A-Za-z0-9._-]")


def _unset(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: _unset(value) if isinstance(value, dict) else "???" for name, value in settings.items()}


ConfigStore.instance().store("asrkit_schema", Config)
ConfigStore.instance().store("asrkit_decode_keys", _unset(asdict(DecodeConfig())))


@dataclass(frozen=True)
class Job:
    """One run to train."""

    config: Config
    overrides: list[str]
    command: str  # that trains it alone
    named_by_user: bool  # whether run_dir is the user's own choice


def plan_jobs(overrides: Sequence[str], config_dir: str | None = None, sweep: bool = False) -> list[Job]:
    """The checked jobs that the overrides stand for. `config_dir` holds the user's own presets."""
    with _config_errors():
        parsed = OverridesParser.create().parse_overrides(_complete(overrides))
        [lines] = BasicSweeper.split_arguments(parsed, None)
    if len(lines) > 1 and not sweep:
        raise UserError("commas make a sweep: add -m to run one, or put a list in brackets, as in key=[a,b]")
    jobs, flags = [], ["--config-dir", config_dir] if config_dir else []
    for line in lines:
        settings = _compose("config", [*line, *_search_path(config_dir)])
        config, own = _to_typed(Config, settings), list(settings.hydra.overrides.task)
        _name_presets(config, settings.hydra.runtime.choices)
        if not config.trainer.init_from:  # whose layer is not known yet
            config = fit_dropout(config)
        validate(config)
        named = bool(config.run_dir) and not sweep
        run_dir = Path(config.run_dir or "exp", *() if named else (config.recipe, name_after(own)))
        command = shlex.join(["python", "-m", "asrkit.train", *flags, *own])
        jobs.append(Job(replace(config, run_dir=str(run_dir.expanduser())), own, command, named))
    return jobs


def launch(
    task: Callable[[int, str], None], overrides: Sequence[str], config_dir: str | None, folder: Path
) -> None:
    """Have the launcher that the overrides choose call `task(job's number, launcher's name)` for each job."""

    def numbered(_: DictConfig) -> None:
        own = HydraConfig.get()
        task(own.job.num, own.runtime.choices["hydra/launcher"])

    line = [f"hydra.sweep.dir='{folder}'", *_search_path(config_dir), *_complete(overrides)]
    with _hydra() as hydra:
        hydra.multirun("config", numbered, line, with_log_configuration=False)


def decode_request(overrides: Sequence[str]) -> tuple[DecodeConfig, dict[str, Any]]:
    """The settings of `asrkit.decode`, and by dotted key those that the overrides set."""
    settings = _compose("decode", _quoted(overrides))
    del settings["hydra"]
    with _config_errors():
        given = flatten(cast(dict, OmegaConf.to_container(settings)))
    request = _to_typed(DecodeConfig, settings)
    check_values(request)
    return request, {name: value for name, value in values_of(request).items() if given.get(name) != "???"}


def name_after(overrides: Sequence[str]) -> str:
    """A folder's name that is the same for the same settings, and that Hydra accepts as a value."""
    ignored = {"recipe", "hydra", *INCIDENTAL_KEYS}
    pairs = split_overrides(overrides).items()
    kept = {key: value for key, value in pairs if not {key, re.split("[./]", key)[0]} & ignored}
    name = "_".join(f"{key}-{value}" for key, value in sorted(kept.items()))
    if UNSAFE.search(name) or len(name) > LONGEST_NAME:
        short = "_".join(f"{key}-{Path(value).name}" for key, value in sorted(kept.items()))
        return f"{UNSAFE.sub('', short)[:LONGEST_NAME]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name or "default"


def split_overrides(overrides: Sequence[str]) -> dict[str, str]:
    return dict(override.lstrip("+").partition("=")[::2] for override in overrides if "=" in override)


def quote(value: str | PathLike[str]) -> str:
    """Text as the value of an override."""
    return QuotedString(fspath(value), Quote.single).with_quotes()


def _complete(overrides: Sequence[str]) -> list[str]:
    """Naming data without a recipe means that data alone, not the demo's with one set replaced.

    The keys of a user's layer are not in the schema, so Hydra wants them marked as additions.
    """
    keys = split_overrides(overrides).keys()
    own_data = "recipe" not in keys and keys & {"data", "data.train", "data.corpus"}
    return ["recipe=custom"] * bool(own_data) + _quoted(
        [re.sub(r"^\+?(?=model\.layer\.)", "++", each) for each in overrides]
    )


def _quoted(overrides: Sequence[str]) -> list[str]:
    """Quote the values that Hydra's grammar would reject, such as paths with accents, brackets or `=`."""
    parser, quoted = OverridesParser.create(), []
    for override in overrides:
        key, equals, value = override.partition("=")
        try:
            parser.parse_overrides([override])
        except OverrideParseException:
            if equals and not value.startswith(("[", "{", "'", '"')):
                override = f"{key}={quote(value)}"
        quoted.append(override)
    return quoted


def _name_presets(config: Config, choices: DictConfig) -> None:
    """A preset's name selects nothing, so it must be that of the file that was really chosen."""
    config.recipe, values = choices.recipe, values_of(config)
    for key in sorted(PRESET_KEYS - {"recipe"}):
        group, name = key.removesuffix(".name"), values[key]
        presets = [path.stem for path in sorted((CONF_DIR / group).glob("*.yaml"))]
        if choices[group] in presets and name != choices[group]:
            raise UserError(
                f"{key}={name} would only rename {group}={choices[group]}; write "
                + (f"{group}={name}" if name in presets else f"{group}= and one of {', '.join(presets)}")
                + " to choose a preset, or label=TEXT to name a run"
            )
        if name in presets or name == values_of(Config())[key]:  # the user's file builds on one of ours
            assign(config, key, choices[group])


def _search_path(config_dir: str | None) -> list[str]:
    if not config_dir:
        return []
    folder = Path(config_dir).resolve()
    if not folder.is_dir():
        raise UserError(f"--config-dir {config_dir}: no such folder")
    for path in folder.glob("*/*.yaml"):
        if (CONF_DIR / path.relative_to(folder)).exists() and folder != CONF_DIR:
            raise UserError(f"{path} has the name of a built-in file, which would hide it; rename it")
    return [f"hydra.searchpath=['file://{folder}']"]


def _compose(name: str, overrides: list[str]) -> DictConfig:
    with _hydra():
        settings = compose(name, overrides, return_hydra_config=True)
    OmegaConf.set_struct(settings, False)
    return settings


def _to_typed(schema: type[Schema], settings: DictConfig) -> Schema:
    """Check against the schema again, as Hydra lets `+key=value` add any key."""
    with _config_errors():
        own = OmegaConf.masked_copy(settings, [str(key) for key in settings if key != "hydra"])
        plain = OmegaConf.to_container(own, resolve=True)
        return cast(Schema, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), plain)))


@contextmanager
def _hydra() -> Iterator[Any]:
    """Hydra on our files. A calling program that uses Hydra itself gets its own back."""
    theirs = Singleton._instances.pop(GlobalHydra, None)
    try:
        with _config_errors(), initialize_config_dir(str(CONF_DIR), version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        if theirs:
            Singleton._instances[GlobalHydra] = theirs


@contextmanager
def _config_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else ""
        # What follows these markers is Hydra's internals, or advice that our schema would refuse.
        text = re.split(
            r"\s*(?:To append to your|Config search path|reference_type|object_type)", f"{error}\n{cause}"
        )[0]
        raise UserError(" ".join(text.split()) + " (--help lists the settings)") from None

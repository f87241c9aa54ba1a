"""Hydra's side of the commands: from a command line to typed settings and a folder's name."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from asrkit.config import INCIDENTAL_KEYS, Config
from asrkit.errors import UserError

Schema = TypeVar("Schema")

# Inside the package in a wheel, beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parent
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
LONGEST_NAME = 120
UNSAFE = re.compile(r"[^A-Za-z0-9._-]")

ConfigStore.instance().store("schema", Config)


def quote_paths(overrides: Sequence[str]) -> list[str]:
    """Quote the values that Hydra's grammar would reject, such as paths with accents, brackets or `=`."""
    parser, quoted = OverridesParser.create(), []
    for override in overrides:
        key, equals, value = override.partition("=")
        try:
            parser.parse_overrides([override])
        except OverrideParseException:
            if equals and not value.startswith(("[", "{", "'", '"')):
                override = key + "='" + value.replace("'", "\\'") + "'"
        quoted.append(override)
    return quoted


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else ""
        # What follows these markers is Hydra's internals, or advice that our schema would refuse.
        text = re.split(
            r"\s*(?:To append to your|Config search path|reference_type|object_type)", f"{error}\n{cause}"
        )[0]
        raise UserError(" ".join(text.split()) + " (--help lists the settings)") from None


def compose_config(name: str, overrides: Sequence[str], config_dir: str | None = None) -> DictConfig:
    """The config `name` with its `hydra` node; `config_dir` holds the user's own files."""
    search = []
    if config_dir:
        folder = Path(config_dir).resolve()
        if not folder.is_dir():
            raise UserError(f"--config-dir {config_dir}: no such folder")
        for path in folder.glob("*/*.yaml"):
            if (CONF_DIR / path.relative_to(folder)).exists() and folder != CONF_DIR:
                raise UserError(f"{path} has the name of a built-in file, which would hide it; rename it")
        search = [f"hydra.searchpath=['file://{folder}']"]
    with config_errors(), initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        return compose(name, [*overrides, *search], return_hydra_config=True)


def to_typed(schema: type[Schema], settings: DictConfig | dict[str, Any]) -> Schema:
    """Check against the schema again, as Hydra lets `+key=value` add any key."""
    with config_errors():
        if isinstance(settings, DictConfig):
            own = OmegaConf.masked_copy(settings, [str(key) for key in settings if key != "hydra"])
            settings = cast(dict, OmegaConf.to_container(own, resolve=True))
        return cast(Schema, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), settings)))


def name_after(overrides: Sequence[str]) -> str:
    """A folder's name that is the same for the same settings, and that Hydra accepts as a value."""
    ignored = {"recipe", "hydra", *INCIDENTAL_KEYS}
    pairs = [override.lstrip("+").partition("=")[::2] for override in overrides]
    kept = {key: value for key, value in pairs if not {key, re.split("[./]", key)[0]} & ignored}
    name = "_".join(f"{key}-{value}" for key, value in sorted(kept.items()))
    if UNSAFE.search(name) or len(name) > LONGEST_NAME:
        short = "_".join(f"{key}-{Path(value).name}" for key, value in sorted(kept.items()))
        return f"{UNSAFE.sub('', short)[:LONGEST_NAME]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name or "default"

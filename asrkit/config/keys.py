"""Declaring a setting, and going through all the settings of a config."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from asrkit.errors import UserError

UNCHANGED = object()


@dataclass(frozen=True)
class Rule:
    """What the schema knows of a key, besides its type and default."""

    help: str
    choices: Collection[str] = ()
    within: str = ""  # an interval, such as "[0, 1)"
    needs: Callable[[Any], object] | None = None  # of its section; the key has no effect unless this is true
    before: Any = UNCHANGED  # what releases without this key did, if that is not the default
    path: bool = False  # it names files, whose content matters and whose place does not
    public: Collection[str] = ()  # names that it takes in place of a path; their files are downloaded
    incidental: bool = False  # it says where or how fast a run happens, not what it computes


def key(default: Any, help: str, **rule: Any) -> Any:
    metadata = {"rule": Rule(help, **rule)}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def section(schema: type) -> Any:
    return field(default_factory=schema)


@dataclass(frozen=True)
class Setting:
    name: str  # dotted, as an override spells it
    value: Any
    rule: Rule
    effective: bool


def settings_of(config: Any, prefix: str = "") -> Iterator[Setting]:
    for each in fields(config):
        value = getattr(config, each.name)
        if is_dataclass(value):
            yield from settings_of(value, f"{prefix}{each.name}.")
        else:
            rule = each.metadata["rule"]
            yield Setting(prefix + each.name, value, rule, not rule.needs or bool(rule.needs(config)))


def values_of(config: Any) -> dict[str, Any]:
    return {setting.name: setting.value for setting in settings_of(config)}


def assign(config: Any, name: str, value: Any) -> None:
    *sections, last = name.split(".")
    setattr(reduce(getattr, sections, config), last, value)


def check_values(config: Any, prefix: str = "") -> None:
    """Refuse a value that is not among its key's choices or in its range."""
    for setting in settings_of(config, prefix):
        name, value, rule = setting.name, setting.value, setting.rule
        if value is not None and rule.choices and value not in rule.choices:
            raise UserError(f"{name}={value} is unknown; choose from {', '.join(rule.choices)}")
        for number in value if isinstance(value, list) else [] if value is None else [value]:
            if rule.within and not _within(number, rule.within):
                raise UserError(f"{name}={value} must lie in {rule.within}")


def _within(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    return low < value < high or (value, interval[0]) == (low, "[") or (value, interval[-1]) == (high, "]")


def as_paths(setting: Any) -> list[Path]:
    """The paths of a setting that takes none, one or a list."""
    values = setting if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    return [Path(str(value)).expanduser() for value in values]


def map_paths(change: Callable[[str], str], setting: Any) -> Any:
    """A setting's path, list of paths or dictionary of them, with each path changed."""
    if isinstance(setting, dict):
        return {name: map_paths(change, value) for name, value in setting.items()}
    if isinstance(setting, list):
        return [map_paths(change, value) for value in setting]
    return setting and change(str(setting))


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries under their dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat

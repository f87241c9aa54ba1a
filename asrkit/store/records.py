"""Versioned JSON and YAML files. What they hold is data: it is checked, and never expanded."""

import gzip
import json
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import yaml

from asrkit.config.keys import UNCHANGED, check_values
from asrkit.errors import UserError
from asrkit.files import atomic, read_lines

Schema = TypeVar("Schema")

VERSION_KEY = "format_version"


def damaged(path: Path, cause: object = "") -> UserError:
    return UserError(f"{path}: damaged{f' ({cause})' if cause else ''}; copy it again")


def check_version(path: Path, record: Any, newest: int) -> int:
    """Every version up to the newest is read."""
    version = record.get(VERSION_KEY) if isinstance(record, dict) else None
    if not isinstance(version, int) or version < 1:
        raise damaged(path, f"it has no {VERSION_KEY}")
    if version > newest:
        raise UserError(
            f"{path}: format version {version}, but this asrkit reads up to {newest}; upgrade asrkit"
        )
    return version


def read_record(path: Path, newest: int) -> Any:
    """A record, or a list of them, in the format that the file's name gives."""
    try:
        if path.suffix == ".yaml":
            content = yaml.load(path.read_bytes(), _TreeLoader)
        elif path.suffix in (".jsonl", ".gz"):
            content = list(map(json.loads, read_lines(path)))
        else:
            content = json.loads(path.read_bytes())
    except (ValueError, RecursionError, yaml.YAMLError, zlib.error) as error:
        raise damaged(path, " ".join(str(error).split())) from None
    for record in content if isinstance(content, list) else [content]:
        check_version(path, record, newest)
    return content


def write_record(path: Path, content: Any, version: int, indent: int | None = 2) -> None:
    many = isinstance(content, list)
    records = [{VERSION_KEY: version} | record for record in (content if many else [content])]
    if path.suffix == ".yaml":
        text = yaml.safe_dump(json.loads(json.dumps(records[0])), sort_keys=False, allow_unicode=True)
    elif path.suffix in (".jsonl", ".gz"):
        text = "".join(json.dumps(record) + "\n" for record in records)
    else:
        text = json.dumps(records if many else records[0], indent=indent) + "\n"
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())


def restore(schema: type[Schema], stored: Any, path: Path) -> Schema:
    """Stored settings as their schema. A key that they lack means what releases without it did."""
    settings = _build(schema, stored, path)
    try:
        check_values(settings)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return settings


def _build(schema: Any, stored: Any, path: Path) -> Any:
    if not isinstance(stored, dict):
        raise damaged(path, f"{schema.__name__} is missing")
    if unknown := stored.keys() - {each.name for each in fields(schema)} - {VERSION_KEY}:
        raise UserError(f"{path}: this asrkit has no setting {min(map(str, unknown))}; upgrade asrkit")
    values = {}
    for each in fields(schema):
        if is_dataclass(each.type):
            values[each.name] = _build(each.type, stored.get(each.name, {}), path)
        elif each.name in stored:
            if not _has_type(stored[each.name], each.type):
                raise damaged(path, f"{each.name} has the wrong type")
            values[each.name] = stored[each.name]
        elif (before := each.metadata["rule"].before) is not UNCHANGED:
            values[each.name] = before
    return schema(**values)


def _has_type(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_has_type(value, option) for option in get_args(kind))
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_has_type(item, *get_args(kind)) for item in value)
    return kind is Any or isinstance(value, int | float if kind is float else get_origin(kind) or kind)


class _TreeLoader(yaml.SafeLoader):
    """Without aliases, by which a few lines could stand for gigabytes."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("it has an alias")
        return super().compose_node(parent, index)

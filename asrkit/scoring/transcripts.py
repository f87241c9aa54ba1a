"""The transcripts that a run stores, in NIST's trn format: `words (id)`."""

import re
from collections.abc import Sequence
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_lines, write_text

TRN_ID = re.compile(r"\(([^()]+)\)$")
_ESCAPE = re.compile(r"%([0-7][0-9A-F])")
# What sclite would take for a comment, an alternative or a null word, and what we would take for an escape.
_SYNTAX = r"[\x00-\x1f{};@*\\]|%(?=[0-7][0-9A-F])"
_TEXT_SYNTAX = re.compile(_SYNTAX + r"|<(?=/?s>)|\((?=\d+\))")  # and Sphinx's marks
_ID_SYNTAX = re.compile(_SYNTAX + r"|[ ()]")


def _escape(syntax: re.Pattern[str], text: str) -> str:
    return syntax.sub(lambda match: f"%{ord(match[0]):02X}", text)


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "%" in text else text


def write_trn(path: Path, ids: Sequence[str], texts: Sequence[str]) -> None:
    lines = (
        f"{_escape(_TEXT_SYNTAX, ' '.join(text.split()))} ({_escape(_ID_SYNTAX, name)})\n"
        for name, text in zip(ids, texts, strict=True)
    )
    write_text(path, "".join(lines))


def trn_lines(path: Path) -> list[tuple[int, str, str]]:
    """Each line's number, id and text, still escaped."""
    found = []
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        if line and not line.startswith(";;"):
            if not (match := TRN_ID.search(line)):
                raise UserError(
                    f"{path}:{number}: no utterance id at the end of the line; write it as `some words (id)`"
                )
            found.append((number, match[1].strip(" "), line[: match.start()].strip()))
    return found


def read_transcripts(path: Path) -> dict[str, str]:
    """What `write_trn` wrote: text by id."""
    return {unescape(name): unescape(text) for _, name, text in trn_lines(path)}

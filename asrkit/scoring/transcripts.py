"""Transcripts by utterance id, in NIST's trn format (`words (id)`) or Kaldi's (`id words`)."""

import re
from collections.abc import Sequence
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_lines, write_text

MAX_CHARACTERS = 250_000  # of one utterance, about four hours of speech; alignment is quadratic in it

_TRN_ID = re.compile(r"\(([^()]+)\)$")
_ESCAPE = re.compile(r"%([0-7][0-9A-F])")
# What sclite would take for a comment, an alternative or a null word, and what we would take for an escape.
_SYNTAX = r"[\x00-\x1f{};@*\\]|%(?=[0-7][0-9A-F])"
_TEXT_SYNTAX = re.compile(_SYNTAX + r"|<(?=/?s>)")
_ID_SYNTAX = re.compile(_SYNTAX + r"|[ ()]")


def _escape(syntax: re.Pattern[str], text: str) -> str:
    return syntax.sub(lambda match: f"%{ord(match[0]):02X}", text)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "%" in text else text


def write_trn(path: Path, ids: Sequence[str], texts: Sequence[str]) -> None:
    lines = (
        f"{_escape(_TEXT_SYNTAX, ' '.join(text.split()))} ({_escape(_ID_SYNTAX, name)})\n"
        for name, text in zip(ids, texts, strict=True)
    )
    write_text(path, "".join(lines))


def _parse_trn(line: str) -> tuple[str, str]:
    match = _TRN_ID.search(line)
    if not match:
        raise ValueError("no utterance id at the end of the line; write it as `some words (id)`")
    text = line[: match.start()]
    if "{" in text and "/" in text.partition("{")[2].rpartition("}")[0]:
        raise ValueError("alternatives such as { a / b } are not supported; keep one, or use sclite")
    if "s>" in text:  # Sphinx's transcripts mark the ends of the sentence
        text = text.replace("<s>", " ").replace("</s>", " ")
    return _unescape(match[1].strip(" ")), _unescape(text.strip())


def _parse_kaldi(line: str) -> tuple[str, str]:
    name, *text = line.split(maxsplit=1)
    return name, "".join(text)


def read_transcripts(path: Path) -> dict[str, str]:
    """Text by id, in the file's order. A file is trn if it is named so or most lines end in `(id)`."""
    stripped = enumerate(map(str.strip, read_lines(path)), 1)
    lines = [(number, line) for number, line in stripped if line and not line.startswith(";;")]
    is_trn = ".trn" in path.suffixes or 2 * sum(line.endswith(")") for _, line in lines) > len(lines)
    transcripts: dict[str, str] = {}
    for number, line in lines:
        try:
            name, text = _parse_trn(line) if is_trn else _parse_kaldi(line)
            if name in transcripts:
                raise ValueError(f"the id {name[:80]!r} comes twice; give each line an id of its own")
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"more than {MAX_CHARACTERS:,} characters; split the utterance")
        except ValueError as error:
            raise UserError(f"{path}:{number}: {error}") from None
        transcripts[name] = text
    return transcripts

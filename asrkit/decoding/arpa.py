"""Reading and writing language models in the ARPA format."""

import gzip
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrkit import files
from asrkit.decoding.backoff import Level, assemble
from asrkit.decoding.ngram import END, MARKERS, NEVER, UNKNOWN, NgramModel
from asrkit.errors import UserError

BATCH = 1 << 13  # lines that are parsed or formatted at once
LOG_10 = np.log(10)

Row = tuple[int, list[bytes]]  # a line's number and fields; as bytes they split at ASCII spaces only


class _Section(NamedTuple):
    ids: np.ndarray  # (n-grams, order)
    log_probs: np.ndarray
    backoffs: np.ndarray


def read_arpa(path: Path, respell: Callable[[str], str] = str) -> NgramModel:
    """Read a model of any order, with each word replaced by `respell(word)`.

    N-grams that become equal keep the highest probability. A word that becomes none or several is left out.
    """
    rows = filter(lambda row: row[1], enumerate(map(bytes.split, map(str.encode, files.read_lines(path))), 1))
    if not any(fields == [b"\\data\\"] for _, fields in rows):
        raise UserError(f"{path}: no \\data\\ line, so not an ARPA model; for plain text use lm.text")
    sizes = []
    row = next(rows, None)
    while row and (match := re.fullmatch(rb"ngram\d+=(\d{1,9})", b"".join(row[1]))):
        sizes.append(int(match[1]))
        row = next(rows, None)
    if not any(sizes[:1]):
        raise UserError(f"{path}: no count of unigrams after \\data\\; add a line such as 'ngram 1=5000'")

    words = {word: number for number, word in enumerate(MARKERS)}
    numbers = {word.encode(): number for word, number in words.items()}

    def add_word(spelt: bytes) -> int:
        word = spelt.decode()
        word = word.lower() if word.lower() in MARKERS else respell(word)
        numbers[spelt] = words.setdefault(word, len(words)) if len(word.split()) == 1 else -1
        return numbers[spelt]

    sections: list[_Section] = []
    for order, size in enumerate(sizes, 1):
        _expect(path, row, f"\\{order}-grams:")
        sections.append(
            _read_section(path, islice(rows, size), order, numbers.__getitem__ if sections else add_word)
        )
        row = next(rows, None)
    _expect(path, row, "\\end\\")
    return assemble(list(words), _levels(sections, len(words)))


def _expect(path: Path, row: Row | None, heading: str) -> None:
    if row is None:
        raise UserError(f"{path}: ends before {heading}; the file is cut short, so copy it again")
    if row[1] != [heading.encode()]:
        raise UserError(f"{path}:{row[0]}: expected {heading}; correct the counts after \\data\\")


def _read_section(path: Path, rows: Iterator[Row], order: int, number: Callable[[bytes], int]) -> _Section:
    parts = [_parse([], order, number)]
    while batch := list(islice(rows, BATCH)):
        try:
            parts.append(_parse([fields for _, fields in batch], order, number))
        except (ValueError, KeyError):
            for line, fields in batch:  # again, slowly, to find the line
                try:
                    _parse([fields], order, number)
                except KeyError as error:
                    raise UserError(
                        f"{path}:{line}: {error.args[0].decode()!r} is not a unigram; add it"
                    ) from None
                except ValueError:
                    raise UserError(
                        f"{path}:{line}: expected a log probability, {order} word(s) and perhaps a back-off "
                        "weight; correct the line, or the counts after \\data\\"
                    ) from None
    return _Section(*map(np.concatenate, zip(*parts, strict=True)))


def _parse(rows: list[list[bytes]], order: int, number: Callable[[bytes], int]) -> _Section:
    widths = np.fromiter(map(len, rows), int)
    if not np.isin(widths, (order + 1, order + 2)).all():
        raise ValueError
    fields = np.array([*chain.from_iterable(rows), b"0"], object)
    starts = np.cumsum(widths) - widths
    log_probs = fields[starts].astype(float)
    backoffs = fields[np.where(widths > order + 1, starts + order + 1, -1)].astype(float)
    if not (np.maximum(log_probs, backoffs) < 100).all():  # NaN too
        raise ValueError
    spelt = fields[starts[:, None] + np.arange(1, order + 1)]
    ids = np.fromiter(map(number, spelt.ravel().tolist()), np.int32).reshape(-1, order)
    usable = (ids >= 0).all(axis=1)
    return _Section(
        ids[usable], *(np.maximum(x[usable] * LOG_10, NEVER).astype("f4") for x in (log_probs, backoffs))
    )


def _levels(sections: list[_Section], size: int) -> list[Level]:
    """Sort the n-grams, adding the prefixes that a pruned model may lack."""
    levels = []
    prefixes = [np.zeros(len(section.ids), int) for section in sections]
    for n, section in enumerate(sections):
        wanted = [
            prefix * size + longer.ids[:, n] for prefix, longer in zip(prefixes, sections[n:], strict=True)
        ]
        keys, places = np.unique(np.concatenate([*wanted, np.arange(0 if n else size)]), return_inverse=True)
        own, *prefixes = np.split(places, np.cumsum([len(part) for part in wanted]))[:-1]
        log_probs, backoffs = np.full(len(keys), np.nan, "f4"), np.zeros(len(keys), "f4")
        np.fmax.at(log_probs, own, section.log_probs)
        likeliest = section.log_probs == log_probs[own]
        backoffs[own[likeliest]] = section.backoffs[likeliest]
        levels.append(Level(keys, log_probs, backoffs))
    unigrams = levels[0].log_probs
    if not unigrams[UNKNOWN] > NEVER + 1:
        unigrams[UNKNOWN] = unigrams[unigrams > NEVER + 1].min(initial=0)
    unigrams[END] = np.nan_to_num(unigrams[END])
    np.nan_to_num(unigrams, copy=False, nan=NEVER)
    return levels


def write_arpa(model: NgramModel, path: Path) -> None:
    """Write a model without positive logarithms, gzipped if the name ends in `.gz`."""
    # Joining ready-made pieces is several times as fast as formatting each line.
    words = np.array([word.encode() for word in model.words], object)
    heads = np.array([b"-%.3f" % (value / 1000) for value in range(99_001)], object)
    tails = np.array([b"%03d" % value for value in range(1000)], object)

    def decimal(logs: np.ndarray) -> list[np.ndarray]:
        head, tail = np.divmod(np.rint(logs.clip(NEVER, 0) * (-1e6 / LOG_10)).astype(int), 1000)
        return [heads[head], tails[tail]]

    firsts = model.contexts["first"].astype(int)
    starts = np.cumsum([1, *model.counts])
    with files.atomic(path) as partial, partial.open("wb") as plain:
        file = gzip.GzipFile("", "wb", 1, plain, mtime=0) if path.suffix.lower() == ".gz" else plain
        file.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(model.counts, 1)))
        for order in range(1, len(starts)):
            file.write(b"\n\\%d-grams:\n" % order)
            for start in range(starts[order - 1], starts[order], BATCH):
                grams = prefixes = np.arange(start, min(start + BATCH, starts[order]))
                columns: list = []
                for _ in range(order):
                    columns = [b" ", words[model.grams["key"][prefixes]], *columns]
                    prefixes = np.searchsorted(firsts, prefixes, "right") - 1
                columns = [*decimal(model.grams["log_prob"][grams]), b"\t", *columns[1:]]
                if order < len(model.counts):
                    columns += [b"\t", *decimal(model.contexts["backoff"][grams])]
                table = np.empty((len(grams), len(columns) + 1), object)
                for index, column in enumerate([*columns, b"\n"]):
                    table[:, index] = column
                file.write(b"".join(table.ravel().tolist()))
        file.write(b"\n\\end\\\n")
        file.close()

"""Reading and writing language models in the ARPA format."""

import gzip
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrkit import files
from asrkit.errors import UserError
from asrkit.ngram.backoff import Level, assemble
from asrkit.ngram.model import END, MARKERS, NEVER, UNKNOWN, NgramModel

BATCH = 1 << 13  # lines that are parsed or formatted at once
MAX_ORDER = 20
LOG_10 = np.log(10)


class _Lines:
    """A file's lines, counted."""

    def __init__(self, path: Path) -> None:
        self.path, self.number, self._lines = path, 0, files.read_lines(path)

    def take(self, count: int) -> list[str]:
        lines = list(islice(self._lines, count))
        self.number += len(lines)
        if not lines:
            raise UserError(f"{self.path}: ends early, so it is cut short or not an ARPA model; check it")
        return lines

    def heading(self) -> str:
        """The next line that is not blank, without its spaces."""
        while not (line := "".join(self.take(1)[0].split())):
            pass
        return line

    def fault(self, problem: str) -> UserError:
        return UserError(f"{self.path}:{self.number}: {problem}")


class _Section(NamedTuple):
    ids: np.ndarray  # (n-grams, order)
    log_probs: np.ndarray
    backoffs: np.ndarray


def read_arpa(path: Path, respell: Callable[[str], str] = str) -> NgramModel:
    """Read a model, with each word replaced by `respell(word)`.

    N-grams that become equal keep the highest probability. A word that becomes none or several is left out.
    """
    lines = _Lines(path)
    while lines.heading() != "\\data\\":
        pass
    sizes = []
    while match := re.fullmatch(r"ngram\d+=(\d{1,9})", heading := lines.heading()):
        sizes.append(int(match[1]))
        if len(sizes) > MAX_ORDER:
            raise lines.fault(f"an order above {MAX_ORDER}; use a smaller model")
    if not any(sizes[:1]):
        raise lines.fault("no count of unigrams after \\data\\; add a line such as 'ngram 1=5000'")

    words = {word: number for number, word in enumerate(MARKERS)}
    numbers = {word.encode(): number for word, number in words.items()}

    def add_word(spelt: bytes) -> int:
        word = spelt.decode()
        word = word.lower() if word.lower() in MARKERS else respell(word)
        numbers[spelt] = words.setdefault(word, len(words)) if len(word.split()) == 1 else -1
        return numbers[spelt]

    sections: list[_Section] = []
    for order, size in enumerate(sizes, 1):
        if heading != f"\\{order}-grams:":
            raise lines.fault(f"expected \\{order}-grams:; correct the counts after \\data\\")
        sections.append(_read_section(lines, size, order, numbers.__getitem__ if sections else add_word))
        heading = lines.heading()
    if heading != "\\end\\":
        raise lines.fault("expected \\end\\; correct the counts after \\data\\")
    return assemble(list(words), _levels(sections, len(words)))


def _read_section(lines: _Lines, size: int, order: int, number: Callable[[bytes], int]) -> _Section:
    parts = [_parse("", order, number)]
    while size:
        batch = lines.take(min(size, BATCH))
        try:
            parts.append(_parse("".join(batch), order, number))
        except (ValueError, KeyError):
            lines.number -= len(batch)
            for line in batch:  # again, slowly, to find the line
                lines.number += 1
                try:
                    _parse(line, order, number)
                except KeyError as error:
                    raise lines.fault(f"{error.args[0].decode()!r} is not a unigram; add it") from None
                except ValueError:
                    raise lines.fault(
                        f"expected a log probability, {order} word(s) and perhaps a back-off weight; "
                        "correct the line, or the counts after \\data\\"
                    ) from None
        size -= len(parts[-1].ids)
    section = _Section(*map(np.concatenate, zip(*parts, strict=True)))
    usable = (section.ids >= 0).all(axis=1)
    return _Section(*(column[usable] for column in section))


def _parse(lines: str, order: int, number: Callable[[bytes], int]) -> _Section:
    text = f"\n{lines}\n".encode()  # as bytes it splits at ASCII spaces only, so a word may hold any other
    codes = np.frombuffer(text, np.uint8)
    spaces = (codes == 32) | ((codes >= 9) & (codes <= 13))
    widths = np.diff(np.searchsorted(np.flatnonzero(spaces[:-1] > spaces[1:]), np.flatnonzero(codes == 10)))
    widths = widths[widths > 0]
    if not np.isin(widths, (order + 1, order + 2)).all():
        raise ValueError
    fields = np.fromiter([*text.split(), b"0"], object)
    starts = np.cumsum(widths) - widths
    log_probs = fields[starts].astype(float)
    backoffs = fields[np.where(widths > order + 1, starts + order + 1, -1)].astype(float)
    if not (np.maximum(log_probs, backoffs) < 100).all():  # NaN too
        raise ValueError
    spelt = fields[starts[:, None] + np.arange(1, order + 1)]
    ids = np.fromiter(map(number, spelt.ravel().tolist()), np.int32).reshape(-1, order)
    return _Section(ids, *(np.maximum(logs * LOG_10, NEVER).astype("f4") for logs in (log_probs, backoffs)))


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

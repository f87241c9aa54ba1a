"""Pronunciation lexicons: the forms of CMU Sphinx, Kaldi and the Montreal Forced Aligner, and tables."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import UserError
from asrkit.files import plain_suffix, read_lines
from asrkit.text.corpus import CURE, refuse_merging
from asrkit.text.normalizer import normalize
from asrkit.text.tables import SEPARATORS, Row, find_columns, read_table

log = logging.getLogger(__name__)

# A word's pronunciations, the likeliest first, each with spaces between its phones.
Lexicon = dict[str, list[str]]
Notes = defaultdict[str, list[int]]  # the lines to which each thing was done

MAX_PHONES = 1000
ENOUGH_ENTRIES = 20  # to know what this lexicon's phones look like
COLUMNS = {
    "word": (
        "word",
        "words",
        "headword",
        "orthography",
        "spelling",
        "grapheme",
        "graphemes",
        "token",
        "entry",
    ),
    "phones": (
        *("phones", "phonemes", "phone", "phoneme", "pronunciation", "pronunciations", "pron", "phonetic"),
        *("phonetic_transcription", "arpabet", "ipa", "sampa", "xsampa", "x_sampa", "transcription"),
    ),
    "probability": ("probability", "prob", "weight"),
}
NAME_COLUMNS = "name the columns in a header, as word and phones"
ONE_A_LINE = "put spaces between phones, give each pronunciation a line, and begin a remark with #"

_COMMENT_LINE = re.compile(r"\s*(?:;;|#)")
_COMMENT = re.compile(r"(?<!\S)(?:#|;;|//).*")
_VARIANT = re.compile(r"(?<=\S) ?\(\d+\)$")
_NUMBER = re.compile(r"(\d*[.,])?\d+(e[-+]?\d+)?", re.IGNORECASE)
_STRESSED_VOWEL = re.compile(r"(A[AEHOWXY]|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]", re.IGNORECASE)
_NO_PHONE = re.compile(r"(?<=\w )[/|](?= \w)|;(?!\S)|(?<!\S)\(\w+|[\x00-\x1f]")
_BOUNDARIES = {".", "-", "‿"}


class Entry(NamedTuple):
    line: int
    word: str
    probability: float
    phones: list[str]


def read_lexicon(path: Path, rules: str) -> Lexicon:
    """Pronunciations by normalised word. The log counts everything that is left out."""
    notes: Notes = defaultdict(list)
    entries = list(_read_entries(path, notes))
    refuse_merging({entry.word for entry in entries}, rules, f"{path}: ")
    kept, broken = [], []
    for entry in entries:
        word = normalize(entry.word, rules)
        if word and " " not in word:
            kept.append((word, entry))
        elif len(entry.word.split()) > 1:
            notes["entries of several words, which are looked up one by one"].append(entry.line)
        elif word:
            broken.append(entry)
            notes["words that the normaliser splits, as it does x-ray"].append(entry.line)
        else:
            notes["noise tags and punctuation"].append(entry.line)
    if len(broken) > len(kept):
        raise UserError(
            f"{path}: most words, such as {broken[0].word:.40}, fall apart when normalised; {CURE}"
        )
    if not kept:
        raise UserError(
            f"{path}: no pronunciations of single words; write a word and its phones on each line"
        )
    names = _phone_names(path, [entry for _, entry in kept])

    lexicon: Lexicon = {}
    # "a." and "'em" add pronunciations to "a" and "em", but after those words' own.
    kept.sort(key=lambda pair: (pair[0].lower() != pair[1].word.lower(), -pair[1].probability))
    for word, entry in kept:
        pronunciation = " ".join(map(names.__getitem__, entry.phones))
        if pronunciation in lexicon.setdefault(word, []):
            notes["repeated pronunciations"].append(entry.line)
        else:
            lexicon[word].append(pronunciation)
    phones, total = sorted(set(names.values())), sum(map(len, lexicon.values()))
    log.info(
        f"{path.name}: {len(lexicon):,} words, {total:,} pronunciations, "
        f"{len(phones)} phones: {' '.join(phones):.500}"
    )
    for what, lines in notes.items():
        log.info(f"{path.name}: left out {what}: {len(lines):,}, the first in line {min(lines)}")
    return lexicon


def _read_entries(path: Path, notes: Notes) -> Iterator[Entry]:
    rows = list(_read_rows(path, notes))
    # A tab may stand between phones, but not in a file that has spaces between them.
    spaced = any(" " in cell for row in rows for cell in row.cells[1:])
    # Bare digits are also phones of X-SAMPA, so they count as numbers only in a file that has probabilities.
    first = {row.cells[1].split()[0] for row in rows if row.cells[1:]}
    weighted = first == {"1"} or any(_NUMBER.fullmatch(field) and not field.isdigit() for field in first)
    for line, (word, *cells) in rows:
        if spaced and len(cells) > 1:
            *numbers, phones = cells
            if not all(map(_NUMBER.fullmatch, numbers)):
                raise UserError(f"{path}:{line}: several columns could hold the phones; {NAME_COLUMNS}")
        else:
            fields = " ".join(cells).split()
            count = len(list(takewhile(_NUMBER.fullmatch, fields))) if weighted else 0
            count = 4 if count >= 4 else min(count, 1)  # three silence probabilities may follow the first
            numbers, phones = fields[:count], " ".join(fields[count:])
        probability = float(numbers[0].replace(",", ".")) if numbers else 1.0
        try:
            for option in _pronunciations(word, phones):
                if not _BOUNDARIES.isdisjoint(option) and _BOUNDARIES.isdisjoint(word):
                    notes["marks between syllables"].append(line)
                    option = [phone for phone in option if phone not in _BOUNDARIES]
                if not option:
                    raise ValueError(f"no phones after {word:.40}; add them, or begin a title with #")
                yield Entry(line, _VARIANT.sub("", word), probability, option)
        except ValueError as error:
            raise UserError(f"{path}:{line}: {error}") from None


def _read_rows(path: Path, notes: Notes) -> Iterator[Row]:
    """A headword, then the cells that hold its numbers and phones."""
    # The semicolons of CMUdict's long opening comment are no separators.
    commented = next(read_lines(path), "").startswith(";;; ") and plain_suffix(path) != ".csv"
    table = read_table(path, _is_header, separators="\t" if commented else SEPARATORS)
    header = table.header.cells if table.header else []
    columns = find_columns(header, COLUMNS)
    if table.titles:
        notes["rows above the header"] = [row.number for row in table.titles]
    unused = [name for index, name in enumerate(header) if name and index not in columns.values()]
    if columns and unused:
        log.info(f"{path.name}: ignoring the column(s) {', '.join(unused):.200}")
    for line, cells in table.rows:
        if _COMMENT_LINE.match(cells[0]):
            notes["comments"].append(line)
            continue
        if columns:
            cells = _named_cells(cells, columns, header)
        elif len(cells) == 1:
            cells = cells[0].split("\t") if "\t" in cells[0] else cells[0].split(maxsplit=1)
        if any("\n" in cell for cell in cells):
            raise UserError(f"{path}:{line}: a cell runs over two lines; give each pronunciation one line")
        word, *rest = (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
        plain, comments = _COMMENT.subn("", "\t".join(rest))
        if comments:
            notes["comments"].append(line)
        if not word:
            raise UserError(f"{path}:{line}: no word before the phones; write it on each of its lines")
        yield Row(line, [word, *filter(None, map(str.strip, plain.split("\t")))])


def _is_header(cells: list[str]) -> bool:
    names = cells[0].split() if len(cells) == 1 else cells
    columns = find_columns(names, COLUMNS)
    if len(cells) == 1:  # spaces cannot mark columns, so only the usual order will do
        return (
            list(columns.values()) in ([0, 1], [0, 2, 1])
            and len(columns) == len(names)
            and "phones" in columns
        )
    return {"word", "phones"} <= columns.keys()


def _named_cells(cells: list[str], columns: dict[str, int], header: list[str]) -> list[str]:
    cells = cells + [""] * (len(header) - len(cells))
    start = columns["phones"]
    unnamed = takewhile(lambda name: not name, header[start + 1 :] + [""] * (len(cells) - len(header)))
    phones = cells[start : start + 1 + len(list(unnamed))]  # they may go on, one in each cell
    probability = [cells[columns["probability"]] or "1"] if "probability" in columns else []
    return [cells[columns["word"]], *probability, *phones]


def _pronunciations(word: str, text: str) -> list[list[str]]:
    """Commas part several of them, and each may stand between slashes or in brackets."""
    if text.replace(" ", "").isalnum():
        return [text.split()]
    parts = [part.strip() for part in text.split(",") if part.strip()] if "," not in word else [text]
    options = [
        (part[1:-1] if len(part) > 2 and part[0] + part[-1] in ("//", "[]") else part)
        .removesuffix(" |")
        .split()
        for part in parts or [""]
    ]
    first, *others = options
    if (mark := _NO_PHONE.search(text)) and mark[0][0] not in word:
        raise ValueError(f"{mark[0]!r} is no phone; {ONE_A_LINE}")
    if any(2 * len(set(first) & set(other)) < len(set(other)) - 1 for other in others) or (
        others and max(map(len, options)) == 1
    ):
        raise ValueError(f"the comma does not seem to part two pronunciations; {ONE_A_LINE}")
    return options


def _phone_names(path: Path, entries: list[Entry]) -> dict[str, str]:
    """Each phone's name as a unit: ARPAbet loses its stress, while other digits, such as tones, stay."""
    counts = Counter(phone for entry in entries for phone in entry.phones)
    numbered = [phone for phone in counts if phone[-1].isdigit()]
    stressed = set(filter(_STRESSED_VOWEL.fullmatch, numbered))
    arpabet = 2 * sum(counts[phone] for phone in stressed) > sum(counts[phone] for phone in numbered)
    names = {phone: phone[:-1] if arpabet and phone in stressed else phone for phone in counts}

    enough = len(entries) >= ENOUGH_ENTRIES
    whole = sum(
        len(entry.phones) == 1 and min(len(entry.word), len(entry.phones[0])) > 2 for entry in entries
    )
    if len(set(names.values())) > MAX_PHONES or (enough and 2 * whole > len(entries)):
        raise UserError(
            f"{path}: its {len(counts):,} different phones seem to be whole words; put a space between phones"
        )
    longest = max((len(phone) for phone, count in counts.items() if count > 2), default=0)
    rare = {p: entry.line for entry in entries for p in entry.phones if counts[p] == 1 and names[p] == p}
    for phone, line in rare.items():
        if longest and len(phone) > max(longest + 1, 4) and phone.isascii() and phone.strip(".:").isalpha():
            raise UserError(
                f"{path}:{line}: {phone:.40} is unlike the other phones; "
                f"begin a title or remark with #, or {NAME_COLUMNS}"
            )
    if rare and enough:
        some = ", ".join(f"{phone} in line {line}" for phone, line in list(rare.items())[:5])
        log.warning(f"{path.name}: {len(rare)} phone(s) occur only once; check {some:.200}")
    return names

"""Pronunciation lexicons in the forms of CMU Sphinx and Kaldi."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from itertools import takewhile
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_lines
from asrkit.text.normalizer import normalize

log = logging.getLogger(__name__)

# A word's pronunciations, the likeliest first, each with spaces between its phones.
Lexicon = dict[str, list[str]]

MAX_PHONES = 1000
MAX_TITLE_ROWS = 5

_COMMENT = re.compile(r"^\s*;;.*|(?<!\S)#.*")
_HEADER = re.compile(r"words?\s+(phone|pron|prob|transcr|ipa\b)", re.IGNORECASE)
_SPREADSHEET_ROW = re.compile(r'(?:"[^"]+"|[^\s,;]+(?=[,;]))([,;\t])')
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_NUMBER = re.compile(r"(\d*[.,])?\d+(e[-+]?\d+)?", re.IGNORECASE)
_STRESSED_VOWEL = re.compile(r"(A[AEHOWXY]|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]", re.IGNORECASE)


def read_lexicon(path: Path, normalizer: str) -> Lexicon:
    """Read lines of `word [probability] phone...`, keyed by the normalised word."""
    entries = _read_entries(path)
    names = _phone_names(Counter(phone for _, _, phones in entries for phone in phones))
    if len(set(names.values())) > MAX_PHONES:
        raise UserError(f"{path}: more than {MAX_PHONES:,} different phones; put a space between phones")
    ranked = []
    for written, probability, phones in entries:
        word = normalize(written, normalizer)
        if len(word.split()) == 1:  # "x-ray" becomes two words, which have entries of their own
            lost_punctuation = word.lower() != written.lower()
            ranked.append((lost_punctuation, -probability, word, " ".join(map(names.__getitem__, phones))))
    if 2 * len(ranked) < len(entries):
        raise UserError(
            f"{path}: most words fall apart when normalised; put a space or tab before the phones"
        )
    lexicon: Lexicon = {}
    # "a." and "'em" add pronunciations to "a" and "em", but after those words' own.
    for _, _, word, pronunciation in sorted(ranked, key=lambda entry: entry[:2]):
        if pronunciation not in lexicon.setdefault(word, []):
            lexicon[word].append(pronunciation)
    return lexicon


def _read_entries(path: Path) -> list[tuple[str, float, list[str]]]:
    texts = [_COMMENT.sub("", unicodedata.normalize("NFC", line)) for line in read_lines(path)]
    separators = [match[1] for match in map(_SPREADSHEET_ROW.match, texts) if match]
    if 2 * len(separators) > sum(not text.isspace() for text in texts):
        texts = [" ".join(next(csv.reader([text], delimiter=separators[-1]), [])) for text in texts]
    lines = enumerate(map(str.split, texts), 1)
    rows = [(number, fields[0], fields[1:]) for number, fields in lines if fields]
    rows = rows[_title_rows(rows) :]
    if not rows:
        raise UserError(f"{path}: no pronunciations; write a word and its phones on each line")
    # Bare digits are also phones of X-SAMPA, so they count as numbers only in a file that has probabilities.
    second_column = {fields[0] for _, _, fields in rows if fields}
    weighted = second_column == {"1"} or any(_NUMBER.fullmatch(f) and not f.isdigit() for f in second_column)
    entries = []
    for number, word, fields in rows:
        numbers = len(list(takewhile(_NUMBER.fullmatch, fields))) if weighted else 0
        start = 4 if numbers >= 4 else min(numbers, 1)  # three silence probabilities may follow the first
        if start == len(fields):
            raise UserError(f"{path}:{number}: no phones after {word:.40}; add them, separated by spaces")
        probability = float(fields[0].replace(",", ".")) if start else 1.0
        entries.append((_VARIANT.sub("", word), probability, fields[start:]))
    return entries


def _title_rows(rows: list[tuple[int, str, list[str]]]) -> int:
    """How many leading rows are a title or header: those that share hardly a phone with the entries below."""
    for count, (_, word, fields) in enumerate(rows[:MAX_TITLE_ROWS], 1):
        if _HEADER.match(" ".join([word, *fields])):
            return count
    phones = {phone for _, _, fields in rows[MAX_TITLE_ROWS:] for phone in fields}
    if len(rows) < 20:  # too few to know the phones
        return 0

    def is_title(row: tuple[int, str, list[str]]) -> bool:
        _, word, fields = row
        filler = word[0] in "<[!+"  # such as Kaldi's "<UNK> SPN", whose phone is its own
        return not filler and 2 * sum(field in phones for field in fields) < max(len(fields), 1)

    titles = list(takewhile(is_title, rows[:MAX_TITLE_ROWS]))
    if len(titles) == MAX_TITLE_ROWS:  # no titles, but a file whose phones never recur
        return 0
    for number, word, fields in titles:
        log.info("Skipping line %d of the lexicon as a title: %.60s", number, " ".join([word, *fields]))
    return len(titles)


def _phone_names(counts: Counter[str]) -> dict[str, str]:
    """Each phone's name as a unit: ARPAbet loses its stress, while other digits, such as tones, stay."""
    numbered = [phone for phone in counts if phone[-1].isdigit()]
    stressed = set(filter(_STRESSED_VOWEL.fullmatch, numbered))
    arpabet = 2 * sum(counts[phone] for phone in stressed) > sum(counts[phone] for phone in numbered)
    return {phone: phone[:-1] if arpabet and phone in stressed else phone for phone in counts}

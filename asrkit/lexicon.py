"""Pronunciation lexicons in the forms of CMU Sphinx and Kaldi."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_lines
from asrkit.text import normalize

# A word's pronunciations, the likeliest first, each with spaces between its phones.
Lexicon = dict[str, list[str]]

MAX_PHONES = 1000

_COMMENT = re.compile(r"^\s*;;.*|(?<!\S)#.*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_NUMBER = re.compile(r"1|\d*[.,]\d+(e[-+]?\d+)?|\de-\d+", re.IGNORECASE)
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
            lost_punctuation = word.lower() != unicodedata.normalize("NFC", written).lower()
            ranked.append((lost_punctuation, -probability, word, " ".join(map(names.__getitem__, phones))))
    lexicon: Lexicon = {}
    # "a." and "'em" add pronunciations to "a" and "em", but after those words' own.
    for _, _, word, pronunciation in sorted(ranked, key=lambda entry: entry[:2]):
        if pronunciation not in lexicon.setdefault(word, []):
            lexicon[word].append(pronunciation)
    if not lexicon:
        raise UserError(f"{path}: no pronunciations; write a word and its phones on each line")
    return lexicon


def _read_entries(path: Path) -> list[tuple[str, float, list[str]]]:
    lines = enumerate((_COMMENT.sub("", line).split() for line in read_lines(path)), 1)
    rows = [(number, fields[0], fields[1:]) for number, fields in lines if fields]
    # A bare 1 is also a phone of X-SAMPA, so it counts as a probability only in a file that has them.
    second_column = {fields[0] for _, _, fields in rows if fields}
    weighted = second_column == {"1"} or any(map(_NUMBER.fullmatch, second_column - {"1"}))
    entries = []
    for number, word, fields in rows:
        start = 0
        while weighted and start < len(fields) and _NUMBER.fullmatch(fields[start]):
            start += 1  # silence probabilities may follow the pronunciation's
        if start == len(fields):
            raise UserError(f"{path}:{number}: no phones after {word:.40}; add them, separated by spaces")
        probability = float(fields[0].replace(",", ".")) if start else 1.0
        entries.append((_VARIANT.sub("", word), probability, fields[start:]))
    return entries


def _phone_names(counts: Counter[str]) -> dict[str, str]:
    """What each phone is called as a unit: ARPAbet loses its stress, while other digits, such as tones, stay."""
    numbered = [phone for phone in counts if phone[-1].isdigit()]
    stressed = set(filter(_STRESSED_VOWEL.fullmatch, numbered))
    arpabet = 2 * sum(counts[phone] for phone in stressed) > sum(counts[phone] for phone in numbered)
    return {phone: phone[:-1] if arpabet and phone in stressed else phone for phone in counts}

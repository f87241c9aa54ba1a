"""Normalising a whole set of transcripts, and saying what that did to it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise

from asrkit.errors import UserError
from asrkit.text.normalizer import UNSPACED, normalize, parse_rules
from asrkit.text.numbers import can_spell
from asrkit.text.tags import find_tags, without_tags

MAX_HARMED = 0.25  # the share of different words that may hold inner capitals or symbols
FEW_HARMED, MANY_HARMED = 3, 10  # between these, names such as iPhone could be all there is to it
CURE = "keep the text as it is with data.normalizer=none, or --normalizer none"

_OPENING, _CLOSING = "\"'‘’“”„‚«»‹›([¿¡-–—_…", "\"'‘’“”«»‹›)].,;:!?-–—_…"
_SYMBOL = re.compile(r"[!#$%&*+:;<=>?@\\^{|}~]")
_SPOKEN_SYMBOL = re.compile("[%‰&+=@°§$¢-¥₠-₿]")


def normalize_corpus(texts: list[str], rules: str) -> tuple[list[str], list[str]]:
    """The normalised texts, and notes on what was dropped or left. Text that would be ruined is an error."""
    name, language = parse_rules(rules)
    normalized = [normalize(text, rules) for text in texts]
    if name != "standard":
        return normalized, [f"the normaliser {name} makes no use of the language"] if language.code else []
    spoken = "\n".join(map(without_tags, texts))
    refuse_merging([spoken], rules)

    found, result = [find_tags(text) for text in texts], "\n".join(normalized)
    numbers = "write them as words" if language.code else "name the language to have them spelt out"
    if language.code and not can_spell(language):
        numbers = f"they cannot be spelt out in {language.code}, so {numbers}"
    if language.code == "en":
        spoken = re.sub(r"[$€£](?=\d)|(?<=\d) ?%", "", spoken)
    kinds = {
        "noise tag(s) are left out ({})": (tag for tags, _ in found for tag in tags),
        "remark(s) in parentheses count as spoken ({}); a noise belongs in square brackets": (
            aside for _, asides in found for aside in asides
        ),
        f"number(s) stay as digits ({{}}); {numbers}": re.findall(r"(?<!\S)\d+(?!\S)", result),
        "symbol(s) are dropped ({}); if they are spoken, write them as words": _SPOKEN_SYMBOL.findall(spoken),
    }
    if not language.code:
        edged = re.findall(r"(?<!\S)(?:['‘’]\w+|\w+['’])(?!\S)", spoken)
        if 100 * len(edged) > result.count(" ") + len(texts):
            kinds["word(s) lose an apostrophe at an end ({}); if it is spelling, name the language"] = edged
    counted = {note: Counter(items) for note, items in kinds.items()}
    return normalized, [
        f"{counts.total():,} {note.format(_some(item for item, _ in counts.most_common(3)))}"
        for note, counts in counted.items()
        if counts
    ]


def refuse_merging(texts: Iterable[str], rules: str, where: str = "") -> None:
    """In Buckwalter, X-SAMPA or Harvard-Kyoto, capitals and symbols are letters.

    Few pairs of words really merge in a small sample of such text, so the sign is the shape of its words.
    """
    if parse_rules(rules)[0] != "standard":
        return
    written = {word for text in texts for word in without_tags(text).split()}
    words = sorted({word.lstrip(_OPENING).rstrip(_CLOSING) for word in written} - {""})
    words = [word for word in words if not UNSPACED.search(word) and any(map(str.isalpha, word))]
    with_symbols = [word for word in words if _has_symbol(word)]
    harmed = dict.fromkeys(with_symbols + [word for word in words if _has_inner_capital(word)])
    if len(harmed) < max(FEW_HARMED, MAX_HARMED * len(words)):
        return
    groups: dict[str, list[str]] = {}
    for word in words:
        groups.setdefault(normalize(word, rules), []).append(word)
    merged = [group for group in groups.values() if len(group) > 1 and not harmed.keys().isdisjoint(group)]
    if merged or len(with_symbols) > 1 or len(harmed) >= MANY_HARMED:
        example = f", as it would {merged[0][0]:.40} and {merged[0][1]:.40}" if merged else ""
        raise UserError(
            f"{where}capitals or symbols seem to be letters in {len(harmed):,} of {len(words):,} words "
            f"({_some(harmed)}), so normalising would merge different words{example}; {CURE}"
        )


def _has_symbol(word: str) -> bool:
    if word.isalpha():
        return False
    return bool(_SYMBOL.search(word)) or any(unicodedata.category(letter) == "Sm" for letter in word)


def _has_inner_capital(word: str) -> bool:
    if word[1:].islower() or word.isupper():
        return False
    return any(first.islower() and second.isupper() for first, second in pairwise(word))


def _some(items: Iterable[str]) -> str:
    return ", ".join(f"{item:.40}" for item in islice(items, 3))

"""The normaliser `standard`: it removes case, punctuation and noise tags, and leaves spelling alone."""

import re
import unicodedata
from collections.abc import Callable

from asrkit.text.languages import DOTLESS_I, EDGE_APOSTROPHES, INNER_COLONS, OKINA, Language
from asrkit.text.numbers import spell_numbers
from asrkit.text.tags import TAG_OPENERS, without_tags

_HEBREW = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u05d0-\u05f2"  # letters and points
_LATIN = "a-z\xdf-\u02b8\u0300-\u036f\u1e00-\u1eff"
_TIBETAN = "\u0f40-\u0fbc"
_JOINING = "\u0600-\u109f\u1780-\u18af\ufb50-\ufefc"  # Arabic to Myanmar, Khmer, Mongolian
_TONES = "\u02c2-\u02ff\ua700-\ua721\ua789\ua78a\u309b\u309c"  # and other modifiers that count as symbols
# Unicode calls these punctuation, symbols or invisible, yet they can be spelling.
_SPELLING = re.compile(f"['‘‚·׳״\u200c\u200d\u0f0b\u180b-\u180f\u104c-\u104f\u06fd\u06fe{_TONES}]")
_SAME = dict.fromkeys("’`´＇′՚᾽᾿", "'") | {"ŀ": "l·", "\u0f0c": "\u0f0b"}
_SILENT = "ـ՛՜՞"  # Arabic's stretch and Armenian's intonation marks lie inside words, and do not split them
# Those of _SPELLING that stand where they spell nothing.
_IDLE_JOINERS = re.compile(f"(?<![{_JOINING}])[\u200c\u200d]+|\u200c(?![{_JOINING}])")
_IDLE_MARKS = re.compile(
    f"(?<![{_LATIN}])·|(?<![{_HEBREW}])[׳״]|״(?![{_HEBREW}])|(?<![{_TIBETAN}])་|་(?![{_TIBETAN}])"
    f"|(?<![^\\Wʼ])(?<![{_LATIN}{_TONES}])(?:(?!\\w)[{_TONES}])++(?![^\\Wʼ])"
)
_REPEATED = re.compile("([\u200c\u200d\u0f0b])[\u200c\u200d\u0f0b]+")
_RARE_MARK = re.compile(f"[·׳״\u200c\u200d\u0f0b{_TONES}]")
_HEBREW_LETTER = re.compile(f"[{_HEBREW}]")
_TYPED_GERSHAYIM = re.compile(f"(?<=[{_HEBREW}])(?:[\"”“]|''|׳׳)(?=[{_HEBREW}])")
_TYPED_GERESH = re.compile(f"(?<=[{_HEBREW}])'")
_TAG_OPENER = re.compile(f"[{re.escape(TAG_OPENERS)}]")
_DIGIT = re.compile(r"\d")
_ASCII = bytes(code if chr(code).isalnum() else 39 if chr(code) in "'`" else 32 for code in range(256))
_QUOTES = "'‘‚"


class Replacements(dict[int, str]):
    """A table for `str.translate`, filled in as characters are met, so that importing costs nothing."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self.replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = self.replace(chr(code))
        return self[code]


def without_punctuation(character: str) -> str:
    """A space for punctuation and symbols, and nothing for what is invisible."""
    category = unicodedata.category(character)
    if category == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return ""
    return " " if category[0] in "PSZ" or category in ("Cc", "Cs") else character


def _replace(character: str) -> str:
    if character in _SAME or _SPELLING.match(character):
        return _SAME.get(character, character)
    return "" if character in _SILENT else without_punctuation(character)


_REPLACEMENTS = Replacements(_replace)


def standard(text: str, language: Language) -> str:
    code = language.code
    if _TAG_OPENER.search(text):
        text = without_tags(text)
    text = unicodedata.normalize("NFC", text)
    if code in DOTLESS_I:
        text = text.replace("I", "ı")
    text = text.replace("İ", "i").lower()  # lower() would spell İ as i and a second dot
    if code and _DIGIT.search(text):
        text = spell_numbers(text, language).lower()
    if code in INNER_COLONS:
        return ":".join(_words(part, code) for part in re.split(r"(?<=[^\W\d_]):(?=[^\W\d_])", text))
    return _words(text, code)


def _words(text: str, code: str) -> str:
    if text.isascii():
        text = text.encode().translate(_ASCII).decode()
        return " ".join(_apostrophes(text.split(), code) if "'" in text else text.split())
    if hebrew := _HEBREW_LETTER.search(text):
        text = _TYPED_GERSHAYIM.sub("״", text)
    text = text.replace("l•l", "l·l").replace("l‧l", "l·l").translate(_REPLACEMENTS)
    if _RARE_MARK.search(text):
        text = _IDLE_MARKS.sub(" ", _IDLE_JOINERS.sub("", _REPEATED.sub(r"\1", text)))
    text = " ".join(_apostrophes(text.replace("‚", " ‚").split(), code))
    return unicodedata.normalize("NFC", _TYPED_GERESH.sub("׳", text) if hebrew else text)


def _apostrophes(words: list[str], code: str) -> list[str]:
    """Remove those that are quotation marks, and write the others in one way."""
    everywhere = code in EDGE_APOSTROPHES
    opened: list[tuple[int, str]] = []  # where each quotation that is still open began, and with which mark
    for index, word in enumerate(words):
        if word.isalnum() and "ʼ" not in word:
            continue
        word = word.replace("ʼ", "'") if everywhere else word
        core = word.strip(_QUOTES)
        before, after = word.split(core, 1) if core else ("", word)
        if before:
            opened.append((index, before[0]))
        # Uzbek's o‘ and g‘ end in an opening mark, with which only German closes a quotation.
        uzbek = after[:1] == "‘" and core[-1:] in ("o", "g") and not (opened and opened[-1][1] == "‚")
        if after and opened and not (uzbek and after == "‘"):
            start, after = opened.pop()[0], after[:-1]
            if start == index:
                before = before[1:]
            elif everywhere:
                words[start] = words[start].removeprefix("'")
        core = core.replace("‘", "'")
        core = core[:1] + core[1:-1].replace("ʼ", "'") + core[1:][-1:]  # at an edge, ʼ is surely a letter
        if not core:
            words[index] = ""
        elif everywhere:
            words[index] = "'" * bool(before) + core + "'" * bool(after)
        elif after and _HEBREW_LETTER.match(core[-1]):
            words[index] = core + "'"
        else:
            words[index] = core + "‘" * (after[:1] == "‘" and code not in ("de", "en"))
    if code == "uz" or code in OKINA:
        return [re.sub("(?<=[og])'" if code == "uz" else "'", "ʻ", word) for word in words if word]
    return [word for word in words if word]

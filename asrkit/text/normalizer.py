"""The one normaliser of transcripts, LM text, references and hypotheses."""

import re
import unicodedata

from asrkit.errors import UserError

NORMALIZERS = ("basic", "none")
DEFAULT_NORMALIZER = "basic"
APOSTROPHES = "'’‘ʼ`´＇"
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Chinese characters: the scripts written without spaces.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)


class _Replacements(dict[int, str | None]):
    """A table for `str.translate`, filled in as characters are met, so that importing costs nothing."""

    def __missing__(self, code: int) -> str | None:
        character, category = chr(code), unicodedata.category(chr(code))
        if character in APOSTROPHES:
            self[code] = "'"
        elif category == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, ""):
            self[code] = None  # invisible: soft hyphens, joiners, direction marks
        else:
            self[code] = " " if category[0] in "PSZ" or category in ("Cc", "Cs") else character
        return self[code]


_REPLACEMENTS = _Replacements()


def normalize(text: str, normalizer: str = DEFAULT_NORMALIZER) -> str:
    """Words separated by single spaces. `basic` also makes them lower-case NFC without punctuation.

    >>> normalize("“It’s well-known,” said Émile.")
    "it's well known said émile"
    """
    if normalizer == "none":
        return " ".join(text.split())
    if normalizer != "basic":
        raise UserError(f"unknown normalizer {normalizer!r}; choose {' or '.join(NORMALIZERS)}")
    # lower() would spell the Turkish İ as i and a second dot.
    text = unicodedata.normalize("NFC", text).replace("İ", "i").lower().translate(_REPLACEMENTS)
    if "'" in text:
        text = " ".join([word.strip("'") for word in text.split()])
    return unicodedata.normalize("NFC", " ".join(text.split()))

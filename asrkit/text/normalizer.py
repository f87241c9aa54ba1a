"""The one normaliser of transcripts, LM text, references and hypotheses."""

import re
import unicodedata
from functools import cache

from asrkit.errors import UserError
from asrkit.text.languages import Language
from asrkit.text.standard import Replacements, standard, without_punctuation

NORMALIZERS = ("standard", "basic", "none")
DEFAULT_NORMALIZER = "standard"
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Chinese characters: the scripts written without spaces.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)

_BASIC = Replacements(lambda character: "'" if character in "'’‘ʼ`´＇" else without_punctuation(character))


@cache
def parse_rules(rules: str) -> tuple[str, Language]:
    """The normaliser and the language in a string such as `standard` or `standard:tr`."""
    name, _, language = rules.partition(":")
    if name not in NORMALIZERS:
        raise UserError(f"unknown normalizer {name!r}; choose from {', '.join(NORMALIZERS)}")
    return name, Language.parse(language) if language else Language()


def text_rules(normalizer: str, language: str | None) -> str:
    """The string that `normalize` takes and a model stores. An unknown name is an error."""
    rules = f"{normalizer}:{language}" if language else normalizer
    parse_rules(rules)
    return rules


def normalize(text: str, rules: str = DEFAULT_NORMALIZER) -> str:
    """Words separated by single spaces. docs/text.md says what else each normaliser does.

    >>> normalize("“It’s well-known,” said Émile. [noise]")
    "it's well known said émile"
    >>> normalize("IŞIK 42", "standard:tr")
    'ışık kırk iki'
    """
    name, language = parse_rules(rules)
    if name == "standard":
        return standard(text, language)
    return _basic(text) if name == "basic" else " ".join(text.split())


def _basic(text: str) -> str:
    """Stored models name this one, so its results must never change."""
    text = unicodedata.normalize("NFC", text).replace("İ", "i").lower().translate(_BASIC)
    if "'" in text:
        text = " ".join([word.strip("'") for word in text.split()])
    return unicodedata.normalize("NFC", " ".join(text.split()))

"""Tags such as `[noise]`, `<unk>` and `(laughs)`, which transcribers write for what is not a word."""

import re

# Parentheses also hold words that are spoken, so there a tag must begin or end with one of these.
_EVENTS = re.compile(
    r"laugh(?:s|ing|ter)?|chuckl(?:es?|ing)|giggl(?:es?|ing)|cough(?:s|ing)?|sigh(?:s|ing)?|sneez(?:es?|ing)"
    r"|breath(?:s|es|ing)?|(?:in|ex)hales?|sniff(?:s|les|ing)?|gasp(?:s|ing)?|groan(?:s|ing)?|sob(?:s|bing)"
    r"|cries|crying|yawns?|throat|(?:lip)?smack|applause|clapping|cheer(?:s|ing)|music|singing|noises?"
    r"|beeps?|silence|sil|pause|hesitation|inaudible|unintelligible|indistinct|unclear|cross-?talk|overlap|unk"
    r"|x{2,}|rires?|applaudissements|musique|bruits?|lacht|lachen|gelächter|beifall|applaus|musik|hustet"
    r"|unverständlich|risas?|aplausos|música|ru[ií]do|risos|risate|applausi|gelach|смех|аплодисменты|музыка|шум"
    r"|неразборчиво|gülüşmeler|alkış(?:lar)?|笑い?|笑[声聲]|掌[声聲]|拍手|咳嗽?|音[乐樂楽]|噪音|웃음|박수",
    re.IGNORECASE,
)
TAG_OPENERS = "[<{(+*【（［"
_CANDIDATE = re.compile(
    r"""
      (?: (?<![A-Za-z])\[[A-Za-z]{1,2}\](?![A-Za-z])  # but walk[ed] and [T]he are parts of words
        | \[(?![A-Za-z]{1,2}\])[^\[\]]{1,60}\] | ［[^［］]{1,60}］
        | <[^\s<>](?:[^<>]{0,58}[^\s<>])?> | \{[^\s{}](?:[^{}]{0,58}[^\s{}])?\} | \+\+\w{1,30}\+\+ )
    | \(\(?(?P<round>[^()]{1,40})\)\)? | [（【](?P<wide>[^（）【】]{1,40})[）】]
    | \*(?P<starred>\w[\w ]{0,39})\*
    """,
    re.VERBOSE,
)


def find_tags(text: str) -> tuple[list[str], list[str]]:
    """The tags in `text`, and what stands in parentheses but counts as words."""
    matches = list(_CANDIDATE.finditer(text))
    asides = [match[0] for match in matches if match.lastgroup in ("round", "wide") and not _is_tag(match)]
    return [match[0] for match in matches if _is_tag(match)], asides


def without_tags(text: str) -> str:
    """
    >>> without_tags("[noise] he (the doctor) left (laughs)").split()
    ['he', '(the', 'doctor)', 'left']
    """
    return _CANDIDATE.sub(_replacement, text)


def _replacement(match: re.Match[str]) -> str:
    if _is_tag(match):
        return " "
    return match[0][0] + without_tags(match[0][1:])  # a tag may lie inside parentheses


def _is_tag(match: re.Match[str]) -> bool:
    if match.lastgroup is None:
        return True
    words = re.findall(r"[\w-]+", match[match.lastgroup].replace("_", " "))
    return 0 < len(words) <= 3 and any(map(_EVENTS.fullmatch, (words[0], words[-1])))

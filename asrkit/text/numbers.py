"""Numbers as the words that a speaker says for them."""

import re
from functools import cache, lru_cache

from asrkit.text.languages import Language

MAX_DIGITS = 12  # longer numbers are read digit by digit

_NUM2WORDS_NAMES = {"kk": "kz", "nb": "no", "nn": "no"}
_BROKEN = {"am"}  # num2words 0.5.14 fails on some Amharic numbers, and never returns from others
_WRITE_A_DECIMAL_POINT = {"ar", "bn", "cy", "en", "fa", "he", "ja", "kn", "ko", "te", "th"}
_POINT_REGIONS = {"es": {"MX", "US", "GT", "NI", "HN", "PA", "DO", "PR", "SV"}}
# Where num2words has no single word for the decimal mark. Its own fractions lose digits in these languages.
_POINTS = {"ar": "فاصلة", "bn": "দশমিক", "cy": "pwynt", "fa": "ممیز", "id": "koma", "it": "virgola"}
_POINTS |= {"ja": "点", "ru": "запятая", "vi": "phẩy"}
_ORDINALS = {"en": "st|nd|rd|th", "fr": "er|[èe]me|e", "nl": "ste|de|e"}
_ORDINALS |= dict.fromkeys(["es", "it", "pt"], r"\.?º")
_CURRENCIES = {
    "$": ("dollar", "cent", "cents"),
    "€": ("euro", "cent", "cents"),
    "£": ("pound", "penny", "pence"),
}
_AMOUNT = re.compile(r"([$€£])(\d+(?:,\d{3})*)(\.\d+)?( (?:thousand|[mb]illion|trillion)\b)?")
_TURKISH_WORDS = re.compile(
    "sıfır|bir|iki|üç|dört|beş|altı|yedi|sekiz|dokuz|on|yirmi|otuz|kırk|elli|altmış|yetmiş|seksen|doksan|yüz|bin"
    "|milyon|milyar"
)


def can_spell(language: Language) -> bool:
    return _library_name(language) is not None


def spell_numbers(text: str, language: Language) -> str:
    """Lower-case `text` with words for its numbers. They may hold capitals, hyphens and commas.

    >>> spell_numbers("the 3rd of 1,200 cost $4.50", Language("en")).split()[1::3]
    ['third', 'thousand,', 'cost', 'fifty']
    """
    if not can_spell(language):
        return text
    if language.code == "en":
        text = re.sub(r"(?<!\S)[-−](?=\d)", "minus ", _AMOUNT.sub(_english_amount, text))
        text = re.sub(r"(?<=\d) ?%", " percent ", text)
    return _pattern(language).sub(lambda match: _spell(match, language), text)


@cache
def _library_name(language: Language) -> str | None:
    if not language.code or language.code in _BROKEN:
        return None
    from num2words import CONVERTER_CLASSES

    code = _NUM2WORDS_NAMES.get(language.code, language.code)
    return next((name for name in (f"{code}_{language.region}", code) if name in CONVERTER_CLASSES), None)


@cache
def _pattern(language: Language) -> re.Pattern[str]:
    if language.code in _WRITE_A_DECIMAL_POINT or language.region in _POINT_REGIONS.get(language.code, ()):
        groups, mark = r"(?:,\d\d){0,4}(?:[,٬\u202f\u2009]\d{3}){1,5}", "[.٫]"  # India writes 1,00,000
    else:
        groups, mark = r"(?:[.'’ \xa0\u202f\u2009]\d{3}){1,5}", "[.,]"
    decade = "(?<=0)['’]?s" if language.code == "en" else "(?!)"
    return re.compile(
        rf"(?P<whole>(?!0)\d{{1,3}}{groups}(?!\d)|\d+)"
        rf"(?:(?P<ordinal>{_ORDINALS.get(language.code, '(?!)')})\b"
        rf"|(?P<decade>{decade})\b"
        # The parts of 1.2.3 or 24.12.2020 are no fractions.
        rf"|{mark}(?P<fraction>\d++)(?!{mark}\d)|(?P<parts>(?:{mark}\d+)+))?"
        r"(?P<ending>['’](?=\w))?"
    )


def _spell(match: re.Match[str], language: Language) -> str:
    digits = re.sub(r"\D", "", match["whole"])
    is_year = language.code == "en" and len(match["whole"]) == 4 and 1100 <= int(digits) < 2100
    kind = "ordinal" if match["ordinal"] else "year" if is_year and not match["fraction"] else "cardinal"
    words = [_whole(digits, kind, language)]
    if match["decade"]:
        words = [re.sub("y$", "ie", words[0]) + "s"]
    if match["fraction"]:
        words += [_point(language), *(_whole(digit, "cardinal", language) for digit in match["fraction"])]
    words += [_whole(part, "cardinal", language) for part in re.findall(r"\d+", match["parts"] or "")]
    space = "" if language.code in ("ja", "th") else " "
    # Turkish parts an ending from digits with an apostrophe, but not from a word.
    ending = space if not match["ending"] else "" if language.code == "tr" else "'"
    return space + space.join(words) + ending


@lru_cache(maxsize=1 << 16)
def _whole(digits: str, kind: str, language: Language) -> str:
    from num2words import num2words

    if len(digits) == 1 or (len(digits) <= MAX_DIGITS and int(digits[0])):
        try:
            words = num2words(
                int(digits), lang=_library_name(language), to=kind if int(digits) else "cardinal"
            )
        except OverflowError:  # some languages' words end at ten digits
            pass
        else:  # num2words joins Turkish numbers into one word, as only cheques do
            return " ".join(_TURKISH_WORDS.findall(words)) if language.code == "tr" else words
    return " ".join(_whole(digit, "cardinal", language) for digit in digits)


def _point(language: Language) -> str:
    from num2words import CONVERTER_CLASSES

    return _POINTS.get(language.code) or CONVERTER_CLASSES[_library_name(language)].pointword


def _english_amount(match: re.Match[str]) -> str:
    """Move a currency behind its number, where it is spoken."""
    (unit, *small), whole, fraction, scale = _CURRENCIES[match[1]], match[2], match[3] or "", match[4] or ""
    if scale or len(fraction) not in (0, 3):
        return f" {whole}{fraction}{scale} {unit}s "
    cents = int(fraction[1:] or 0)
    large = f" {whole} {unit}{'s' * (whole != '1')} " if whole != "0" or not cents else " "
    return large + (f"{cents} {small[cents != 1]} " if cents else "")

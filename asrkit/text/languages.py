"""The languages that can be named, and how their spelling differs."""

import re
from typing import NamedTuple

from asrkit.errors import UserError

_ISO_639_1 = """
aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz ee el en
eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io is it iu ja
jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb
nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq
sr ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu
"""
DOTLESS_I = {"tr", "az", "crh", "gag"}  # the small letter of I is ı
OKINA = {"haw", "sm", "to", "ty"}  # every apostrophe is the letter ʻ
# An apostrophe that begins or ends a word belongs to it: Dutch 's, Italian po', Hausa 'ya, K'iche' k'.
EDGE_APOSTROPHES = OKINA | set(
    re.findall(r"\w+", "af br ch co cy fy gd gn ha it mt nl nv sc so uz cak mam quc yua")
)
INNER_COLONS = {"fi", "sv", "moh", "ood"}  # Finnish EU:n, and Mohawk's long vowels
CODES = {*_ISO_639_1.split(), "tet", "yue"} | DOTLESS_I | EDGE_APOSTROPHES | INNER_COLONS


class Language(NamedTuple):
    code: str = ""  # empty if the language is not known
    region: str = ""

    @classmethod
    def parse(cls, name: str) -> "Language":
        """From a name such as `en`, `pt-BR` or `fr_CH`."""
        match = re.fullmatch(r"([a-z]+)(?:[-_]([a-z0-9]{2,4}))?", name.lower())
        if not match or match[1] not in CODES:
            raise UserError(
                f"unknown language {name!r:.40}; give a two-letter ISO 639-1 code such as en, tr or pt-BR, "
                "or leave the language out"
            )
        return cls(match[1], (match[2] or "").upper())

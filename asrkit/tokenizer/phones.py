"""Phones as units."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit.errors import UserError
from asrkit.tokenizer.lexicon import Lexicon, read_lexicon
from asrkit.tokenizer.pieces import BLANK, WORD_START, Spelling

if TYPE_CHECKING:
    from asrkit.tokenizer.g2p import G2P

log = logging.getLogger(__name__)

MAX_UNPRONOUNCED = 0.1  # of the running words of the training text


class PhoneTokenizer:
    """Phones from a lexicon, and from a model learnt from it for the words that it lacks."""

    unit = "phone"

    def __init__(self, lexicon: Lexicon, tokens: list[str]) -> None:
        self.tokens = tokens
        self.words: Sequence[str] = list(lexicon)
        self.lexicon = lexicon
        self._ids = {token: index for index, token in enumerate(tokens)}
        self._guess = lru_cache(1 << 16)(self._pronounce)  # bounded, as a server's clients send new words

    def encode(self, text: str) -> list[int]:
        """The first pronunciation of each word of normalised text that has one."""
        return [token for options in self.spellings(text.split()) if options for token in options[0]]

    def decode(self, ids: Iterable[int]) -> str:
        """Phones separated by spaces, without word boundaries."""
        phones = (self.tokens[token].removeprefix(WORD_START) for token in ids if token)
        return " ".join(filter(None, phones))

    def spellings(self, words: Sequence[str]) -> list[list[Spelling]]:
        """Each word's pronunciations, the likeliest first; none if it has a letter that the lexicon lacks."""
        start = f"{WORD_START} " if WORD_START in self._ids else WORD_START
        return [
            [tuple(self._ids[token] for token in (start + phones).split()) for phones in options]
            for options in (self.look_up(word) or self._guess(word) for word in words)
        ]

    def look_up(self, word: str) -> list[str]:
        """The lexicon's own pronunciations. Its case may differ when text is not normalised."""
        entries = self.lexicon
        return entries.get(word) or entries.get(word.lower()) or entries.get(word.upper(), [])

    @property
    def definition(self) -> bytes:
        return json.dumps([self.tokens, self.lexicon]).encode()

    def _pronounce(self, word: str) -> list[str]:
        return [phones] if (phones := self._g2p.pronounce(word)) else []

    @cached_property
    def _g2p(self) -> "G2P":
        from asrkit.tokenizer.g2p import cached_g2p  # Numba is slow to import, and many runs never need this

        return cached_g2p(self.lexicon)


def train_phones(path: Path, texts: Sequence[str], rules: str, most_merged: int) -> PhoneTokenizer:
    """With up to `most_merged` phones, each gets a second form that starts a word."""
    lexicon = read_lexicon(path, rules)
    phones = {phone for options in lexicon.values() for option in options for phone in option.split()}
    if reserved := [phone for phone in sorted(phones) if phone == BLANK or phone.startswith(WORD_START)]:
        raise UserError(f"{path}: the phone {reserved[0]} has a reserved name; rename it")
    starts = [WORD_START + phone for phone in sorted(phones)] if len(phones) <= most_merged else [WORD_START]
    tokenizer = PhoneTokenizer(lexicon, [BLANK, *starts, *sorted(phones)])

    counts = Counter(word for text in texts for word in text.split())
    missing = [word for word, _ in counts.most_common() if not tokenizer.look_up(word)]
    lost = [word for word in missing if not tokenizer.encode(word)]
    problem = (
        f"{path} lacks the letters to pronounce {len(lost):,} training words ({', '.join(lost[:5]):.200})"
    )
    if sum(counts[word] for word in lost) > MAX_UNPRONOUNCED * counts.total():
        raise UserError(f"{problem}; add them, or use a lexicon of the transcripts' language")
    if lost:
        log.warning(f"{problem}; they are left out of the targets until you add them")
    if guessed := len(missing) - len(lost):
        log.info(f"Guessed the pronunciation of {guessed:,} of {len(counts):,} training words")
    return tokenizer

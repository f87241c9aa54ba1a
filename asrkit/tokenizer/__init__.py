"""Output units: text into token ids and back.

Token 0 is CTC's blank, and a word begins with a token whose text starts with `WORD_START`.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

from asrkit.config import TokenizerConfig
from asrkit.config.keys import check_values
from asrkit.errors import UserError
from asrkit.tokenizer.phones import PhoneTokenizer, train_phones
from asrkit.tokenizer.pieces import RESERVED_CHARACTERS, WORD_START, PieceTokenizer, Spelling, train_pieces

__all__ = ["WORD_START", "Spelling", "Tokenizer", "train_tokenizer"]

log = logging.getLogger(__name__)

Tokenizer = PieceTokenizer | PhoneTokenizer

MOST_MERGED = 120  # characters or phones; merging the word start doubles them
LONGEST_MEAN_WORD = 16


def train_tokenizer(config: TokenizerConfig, texts: Sequence[str], normalizer: str) -> Tokenizer:
    """Learn units from normalised transcripts; `normalizer` is applied to a lexicon's words."""
    check_values(config, "tokenizer.")
    texts = [" ".join(RESERVED_CHARACTERS.sub(" ", text).split()) for text in texts]
    if not any(texts):
        raise UserError("the training transcripts hold no words; check the text column and data.normalizer")
    # Text without spaces starts too few words to learn a second form of each unit from.
    spaced = sum(map(len, texts)) < LONGEST_MEAN_WORD * sum(len(text.split()) for text in texts)
    most_merged = MOST_MERGED if config.word_start == "merged" and spaced else 0
    if config.name != "phones":
        pieces = train_pieces(config.name, config.vocab_size, texts, most_merged)
        if config.name != "char" and (size := len(pieces.tokens)) < config.vocab_size:
            log.warning(f"Too little text for tokenizer.vocab_size={config.vocab_size}; using {size} units")
        return pieces
    if config.lexicon is None:
        raise UserError("phone units need pronunciations; add tokenizer.lexicon=FILE")
    return train_phones(Path(config.lexicon).expanduser(), texts, normalizer, most_merged)

"""Characters and pieces of words as units."""

import io
import logging
import re
from collections.abc import Iterable, Sequence

import sentencepiece

log = logging.getLogger(__name__)

BLANK = "<blank>"
WORD_START = "▁"
RESERVED_CHARACTERS = re.compile("[\0▁▅]")  # by SentencePiece

Spelling = tuple[int, ...]


class PieceTokenizer:
    """Characters, BPE or unigram pieces. The blank takes the place of SentencePiece's unknown piece."""

    unit = "word"
    words: Sequence[str] = ()

    def __init__(self, model: bytes) -> None:
        self.definition = model  # all that the units are made from
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model, num_threads=1)
        self.tokens: list[str] = [BLANK, *map(self._pieces.id_to_piece, range(1, len(self._pieces)))]

    def encode(self, text: str) -> list[int]:
        """The tokens of normalised text, less the characters that training never saw."""
        words = (
            ids if all(ids) else self._pieces.encode(self.decode(ids))
            for ids in map(self._pieces.encode, text.split())
        )
        return [token for ids in words for token in ids]

    def decode(self, ids: Iterable[int]) -> str:
        text = "".join(self.tokens[token] for token in ids if token)
        return " ".join(text.replace(WORD_START, " ").split())

    def spellings(self, words: Sequence[str]) -> list[list[Spelling]]:
        """Each word's one token sequence, or none if it holds an unseen character."""
        return [
            [tuple(ids)] if ids and all(ids) and WORD_START not in word else []
            for word, ids in zip(words, map(self._pieces.encode, words), strict=True)
        ]


def train_pieces(kind: str, vocab_size: int, texts: Sequence[str], most_merged: int) -> PieceTokenizer:
    """With up to `most_merged` characters as units, each gets a second form that starts a word."""
    alphabet = "".join(sorted(set().union(*texts) - {" "}))
    smallest = len(alphabet) + 2  # with the blank and the word start
    if kind != "char" and vocab_size <= smallest:
        log.warning(
            f"tokenizer.vocab_size={vocab_size} leaves no room beyond {smallest} characters; using those"
        )
        kind = "char"
    # SentencePiece skips long sentences, so they are cut up: at a space where there is one.
    parts = (part for text in texts for part in re.findall(r".{1,1000}(?!\S)|\S{1000}", text))
    merges = kind == "char" and len(alphabet) <= most_merged
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(letter * (1 + merges) for letter in alphabet) if kind == "char" else parts,
        model_writer=model,
        model_type=kind,
        user_defined_symbols=[WORD_START + letter for letter in alphabet] * merges,
        vocab_size=2 * smallest if kind == "char" else vocab_size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        required_chars=alphabet,  # coverage is rounded, and alone can lose a rare character
        normalization_rule_name="identity",
        unk_piece="<not text>",  # the default would be cut out of transcripts that hold "<unk>"
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return PieceTokenizer(model.getvalue())

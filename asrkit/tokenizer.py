"""Output units: text into token ids and back.

Token 0 is CTC's blank, and a word begins with a token whose text starts with `WORD_START`.
"""

import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import sentencepiece

from asrkit import files
from asrkit.config import TokenizerConfig
from asrkit.errors import UserError
from asrkit.lexicon import Lexicon, read_lexicon

if TYPE_CHECKING:
    from asrkit.g2p import G2P

log = logging.getLogger(__name__)

BLANK = "<blank>"
WORD_START = "▁"
FORMAT_VERSION = 1
DESCRIPTION_FILE = "tokenizer.json"
SENTENCEPIECE_FILE = "tokenizer.model"
RESERVED_CHARACTERS = re.compile("[\0▁▅]")  # by SentencePiece
MAX_UNPRONOUNCED = 0.1  # of the running words of the training text

Spelling = tuple[int, ...]


class PieceTokenizer:
    """Characters, BPE or unigram pieces. The blank takes the place of SentencePiece's unknown piece."""

    unit = "word"
    words: Sequence[str] = ()

    def __init__(self, model: bytes) -> None:
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model, num_threads=1)
        self.tokens: list[str] = [BLANK, *map(self._pieces.id_to_piece, range(1, len(self._pieces)))]

    def encode(self, text: str) -> list[int]:
        """The tokens of normalised text, less the characters that training never saw."""
        words = ([token for token in ids if token] for ids in map(self._pieces.encode, text.split()))
        return [token for ids in words if len(ids) > 1 or self.decode(ids) for token in ids]

    def decode(self, ids: Iterable[int]) -> str:
        text = "".join(self.tokens[token] for token in ids if token)
        return " ".join(text.replace(WORD_START, " ").split())

    def spellings(self, words: Sequence[str]) -> list[list[Spelling]]:
        """Each word's one token sequence, or none if it holds an unseen character."""
        return [
            [tuple(ids)] if ids and all(ids) and WORD_START not in word else []
            for word, ids in zip(words, map(self._pieces.encode, words), strict=True)
        ]

    def save(self, folder: Path) -> None:
        with files.atomic(folder / SENTENCEPIECE_FILE) as partial:
            partial.write_bytes(self._pieces.serialized_model_proto())
        _describe(folder, self.tokens, lexicon=None)


class PhoneTokenizer:
    """Phones from a lexicon, and from a model learnt from it for the words that it lacks."""

    unit = "phone"

    def __init__(self, lexicon: Lexicon, tokens: list[str]) -> None:
        self.tokens = tokens
        self.words: Sequence[str] = list(lexicon)
        self._lexicon = lexicon
        self._ids = {token: index for index, token in enumerate(tokens)}
        self._guessed: Lexicon = {}

    def encode(self, text: str) -> list[int]:
        """The first pronunciation of each word of normalised text that has one."""
        return [token for options in self.spellings(text.split()) if options for token in options[0]]

    def decode(self, ids: Iterable[int]) -> str:
        """Phones separated by spaces, without word boundaries."""
        return " ".join(self.tokens[token] for token in ids if token > self._ids[WORD_START])

    def spellings(self, words: Sequence[str]) -> list[list[Spelling]]:
        """Each word's pronunciations, the likeliest first; none if it has a letter that the lexicon lacks."""
        return [
            [tuple(self._ids[token] for token in (WORD_START, *phones.split())) for phones in options]
            for options in (self.look_up(word) or self._guess(word) for word in words)
        ]

    def look_up(self, word: str) -> list[str]:
        """The lexicon's own pronunciations. Its case may differ when text is not normalised."""
        entries = self._lexicon
        return entries.get(word) or entries.get(word.lower()) or entries.get(word.upper(), [])

    def save(self, folder: Path) -> None:
        _describe(folder, self.tokens, self._lexicon)

    def _guess(self, word: str) -> list[str]:
        if word not in self._guessed:
            phones = self._g2p.pronounce(word)
            self._guessed[word] = [phones] if phones else []
        return self._guessed[word]

    @cached_property
    def _g2p(self) -> "G2P":
        from asrkit.g2p import cached_g2p  # Numba is slow to import, and many runs never need this

        return cached_g2p(self._lexicon)


Tokenizer = PieceTokenizer | PhoneTokenizer


def train_tokenizer(config: TokenizerConfig, texts: Sequence[str], normalizer: str) -> Tokenizer:
    """Learn units from normalised transcripts; `normalizer` is applied to a lexicon's words."""
    texts = [" ".join(RESERVED_CHARACTERS.sub(" ", text).split()) for text in texts]
    if not any(texts):
        raise UserError("the training transcripts hold no words; check the text column and data.normalizer")
    if config.name in ("char", "bpe", "unigram"):
        return _train_pieces(config.name, config.vocab_size, texts)
    if config.name != "phones":
        raise UserError(f"tokenizer.name={config.name} is unknown; use char, bpe, unigram or phones")
    if config.lexicon is None:
        raise UserError("phone units need pronunciations; add tokenizer.lexicon=FILE")
    return _train_phones(Path(config.lexicon).expanduser(), texts, normalizer)


def load_tokenizer(folder: Path) -> Tokenizer:
    """Read what `save` wrote."""
    path = folder / DESCRIPTION_FILE
    try:
        saved = json.loads(path.read_bytes())
        files.check_format(path, saved.get("format_version"), FORMAT_VERSION)
        if saved["lexicon"]:
            return PhoneTokenizer(saved["lexicon"], saved["tokens"])
        path = folder / SENTENCEPIECE_FILE
        tokenizer = PieceTokenizer(path.read_bytes())
        if tokenizer.tokens == saved["tokens"]:
            return tokenizer
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, RuntimeError):
        pass
    raise UserError(f"{path}: damaged, or from another model; copy the model's folder again")


def _describe(folder: Path, tokens: list[str], lexicon: Lexicon | None) -> None:
    description = {"format_version": FORMAT_VERSION, "tokens": tokens, "lexicon": lexicon}
    files.write_text(folder / DESCRIPTION_FILE, json.dumps(description, ensure_ascii=False))


def _train_pieces(kind: str, vocab_size: int, texts: Sequence[str]) -> PieceTokenizer:
    alphabet = "".join(sorted(set().union(*texts) - {" "}))
    smallest = len(alphabet) + 2  # with the blank and the word start
    if kind != "char" and vocab_size <= smallest:
        log.warning(
            f"tokenizer.vocab_size={vocab_size} leaves no room beyond {smallest} characters; using those"
        )
        kind = "char"
    # SentencePiece skips long sentences, so they are cut up: at a space where there is one.
    parts = (part for text in texts for part in re.findall(r".{1,1000}(?!\S)|\S{1000}", text))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(alphabet) if kind == "char" else parts,
        model_writer=model,
        model_type=kind,
        vocab_size=smallest if kind == "char" else vocab_size,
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
    tokenizer = PieceTokenizer(model.getvalue())
    if kind != "char" and len(tokenizer.tokens) < vocab_size:
        log.warning(
            f"Too little text for tokenizer.vocab_size={vocab_size}; using {len(tokenizer.tokens)} units"
        )
    return tokenizer


def _train_phones(path: Path, texts: Sequence[str], normalizer: str) -> PhoneTokenizer:
    lexicon = read_lexicon(path, normalizer)
    phones = {phone for options in lexicon.values() for option in options for phone in option.split()}
    if reserved := [phone for phone in sorted(phones) if phone == BLANK or phone.startswith(WORD_START)]:
        raise UserError(f"{path}: the phone {reserved[0]} has a reserved name; rename it")
    tokenizer = PhoneTokenizer(lexicon, [BLANK, WORD_START, *sorted(phones)])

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

"""From the `lm` settings to a language model, which is built once and then mapped from the cache."""

import hashlib
import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from filelock import FileLock

from asrkit.config import LMConfig
from asrkit.config.validation import validate_lm
from asrkit.decoding.lm_text import LMText
from asrkit.errors import UserError
from asrkit.ngram.arpa import read_arpa
from asrkit.ngram.backoff import has_every_ngram
from asrkit.ngram.corpus import Corpus, commonest, number_words
from asrkit.ngram.kneser_ney import estimate
from asrkit.ngram.mixing import best_weight, mix
from asrkit.ngram.model import BEGIN, END, UNKNOWN, NgramModel
from asrkit.ngram.sentences import split_unspaced, without_marks
from asrkit.store.cache_limit import holding_cache
from asrkit.store.lm_files import cache_entry, load_cached_lm, save_cached_lm
from asrkit.text.normalizer import normalize

log = logging.getLogger(__name__)

METHOD_VERSION = 2  # part of the cache's key: raise it with any change to what is built
MIN_COVERAGE = 0.3  # of the running words of the transcripts


def prepare_lm(
    config: LMConfig, transcripts: Sequence[str], normalizer: str, dev: Sequence[str] = ()
) -> NgramModel | None:
    """The model that `config` names, fitted to the spelling of the normalised training `transcripts`.

    `config.text` is mixed with the transcripts, by default in the proportion that suits `dev`.
    """
    if config.name == "none":
        return None
    validate_lm(config)
    text = LMText(config, transcripts, normalizer, dev)
    paths, mixed_in, split = text.paths, text.mixed_in, text.split
    source = ", ".join(path.name for path in paths) or "the training transcripts"
    spoken, hashes = Counter(split("\n".join(text.transcripts)).split()), array("Q")

    def numbered(lines: Iterable[str]) -> Corpus:
        return number_words(map(split, _noting(lines, hashes)))

    def build() -> NgramModel:
        if config.arpa:
            return read_arpa(paths[0], lambda word: text.recase(normalize(word, normalizer)))
        corpus = numbered(text.sentences())
        if mixed_in:
            if config.transcript_weight is None and corpus.counts.any():
                _check_coverage(corpus.words, spoken, source, ", or set lm.transcript_weight to mix it in")
            return _mixture(config, corpus, numbered(mixed_in), [split(without_marks(line)) for line in dev])
        if config.vocabulary:
            corpus = corpus.with_words(commonest(corpus.frequencies(config.prune), config.vocabulary))
        return estimate(corpus, config.order, config.prune)

    settings: list = [config.order, list(config.prune), sorted(text.leaks)]
    settings += [config.vocabulary] if config.vocabulary else []
    settings += [mixed_in, config.transcript_weight or list(dev)] if mixed_in else []
    key = text.key(METHOD_VERSION, None if config.arpa else settings)
    with holding_cache():
        cache_entry(key).mkdir(parents=True, exist_ok=True)
        with FileLock(cache_entry(key) / "lock"):
            if (cached := load_cached_lm(cache_entry(key))) is None:
                log.info(f"Building the language model from {source}")
                cached = save_cached_lm(cache_entry(key), build(), np.sort(hashes))
    model = cached.model
    if paths and not mixed_in:
        _check_coverage(model.words, spoken, source, ", or raise lm.vocabulary" * bool(config.vocabulary))
    # The cache goes by content, so of the source it knows only what was mixed in.
    return replace(
        model, source=" and ".join(filter(None, [source, model.source])), spaced=text.spaced, key=key
    )


def _mixture(config: LMConfig, text: Corpus, transcripts: Corpus, dev: list[str]) -> NgramModel:
    words = commonest(text.frequencies(config.prune) + transcripts.frequencies(), config.vocabulary)
    general = estimate(text.with_words(words), config.order, config.prune)
    own = estimate(transcripts.with_words(words), config.order)
    weight = config.transcript_weight or best_weight(general, own, dev)
    return replace(mix(general, own, weight), source=f"the training transcripts at weight {weight:g}")


def _check_coverage(words: list[str], spoken: Counter[str], source: str, other_cure: str) -> None:
    known = sum(spoken[word] for word in words)
    if known < MIN_COVERAGE * spoken.total():
        raise UserError(
            f"{source}: has only {known / spoken.total():.0%} of the words in the training transcripts; "
            f"use a language model of their language and spelling{other_cure}"
        )


def count_known_sentences(lm: NgramModel, sentences: Sequence[str]) -> int:
    """How many of these were lines of the model's text, or of the transcripts that were mixed with it.

    Where that text is unknown, as for an ARPA file, a sentence counts if the model has all of its n-grams.
    """
    if lm.key and (cached := load_cached_lm(cache_entry(lm.key))) and len(cached.sentences):
        asked = np.array(list(map(_hash, sentences)), np.uint64)
        return int((cached.sentences.take(cached.sentences.searchsorted(asked), mode="clip") == asked).sum())
    numbers, split = {word: n for n, word in enumerate(lm.words)}, str if lm.spaced else split_unspaced
    rows = ([numbers.get(word, UNKNOWN) for word in split(sentence).split()] for sentence in sentences)
    return sum(bool(row) and UNKNOWN not in row and has_every_ngram(lm, [BEGIN, *row, END]) for row in rows)


def _noting(sentences: Iterable[str], hashes: array) -> Iterator[str]:
    for sentence in sentences:
        hashes.append(_hash(sentence))
        yield sentence


def _hash(sentence: str) -> int:
    return int.from_bytes(hashlib.blake2b(sentence.encode(), digest_size=8).digest())

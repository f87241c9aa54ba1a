"""From the `lm` settings to a language model, which is built once and then mapped from the cache."""

import hashlib
import json
import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from asrkit import files
from asrkit.config import LMConfig
from asrkit.config.keys import as_paths
from asrkit.config.validation import validate_lm
from asrkit.errors import UserError
from asrkit.ngram.arpa import read_arpa
from asrkit.ngram.backoff import has_every_ngram
from asrkit.ngram.kneser_ney import estimate, number_words
from asrkit.ngram.model import BEGIN, END, UNKNOWN, NgramModel
from asrkit.ngram.sentences import is_spaced, read_sentences, split_unspaced, without_marks
from asrkit.store.lm_files import load_cached_lm, save_cached_lm
from asrkit.text.normalizer import normalize

log = logging.getLogger(__name__)

METHOD_VERSION = 2  # part of the cache's key: raise it with any change to what is built
MIN_COVERAGE = 0.3  # of the running words of the transcripts
SHORTEST_LEAK = 40  # characters; a shorter sentence may well occur twice by chance


def prepare_lm(
    config: LMConfig, transcripts: Sequence[str], normalizer: str, dev: Sequence[str] = ()
) -> NgramModel | None:
    """The model that `config` names, fitted to the spelling of the normalised training `transcripts`.

    The longer `dev` transcripts are left out of `config.text`: weights tuned on sentences that the model has
    learnt by heart would trust it too much.
    """
    if config.name == "none":
        return None
    validate_lm(config)
    paths = as_paths(config.arpa or config.text or None)
    sentences = [sentence for sentence in map(without_marks, transcripts) if sentence.strip()]
    if not paths and not sentences:
        raise UserError("the training transcripts hold no words for a language model; set lm.text or lm=none")
    spaced = is_spaced(sentences)
    split = str if spaced else split_unspaced
    text = "\n".join(sentences)
    # Even without a normaliser, a model takes the letter case of transcripts that have only one.
    recase = str.upper if text.isupper() else str.lower if text.islower() else str

    contents = [files.content_digest(path) for path in paths] or text
    leaks = {sentence for sentence in dev if config.text and len(sentence) >= SHORTEST_LEAK}
    settings = None if config.arpa else [config.order, list(config.prune), sorted(leaks)]
    key = json.dumps([METHOD_VERSION, contents, settings, normalizer, spaced, recase.__name__])
    key = hashlib.sha256(key.encode()).hexdigest()[:24]
    source = ", ".join(path.name for path in paths) or "the training transcripts"
    _folder(key).mkdir(parents=True, exist_ok=True)
    with FileLock(_folder(key) / "lock"):
        if (cached := load_cached_lm(_folder(key))) is None:
            log.info(f"Building the language model from {source}")
            hashes = array("Q")
            if config.arpa:
                model = read_arpa(paths[0], lambda word: recase(normalize(word, normalizer)))
            else:
                lines = map(recase, read_sentences(paths, normalizer)) if paths else sentences
                corpus = number_words(
                    map(split, _noting((line for line in lines if line not in leaks), hashes))
                )
                model = estimate(corpus, config.order, config.prune)
            cached = save_cached_lm(_folder(key), model, np.unique(hashes))
    model = cached.model

    counts = Counter(split(text).split())
    known = sum(counts[word] for word in model.words)
    if paths and known < MIN_COVERAGE * counts.total():
        raise UserError(
            f"{source}: has only {known / counts.total():.0%} of the words in the training transcripts; "
            "use a language model of their language and spelling"
        )
    return replace(model, source=source, spaced=spaced, key=key)


def count_known_sentences(lm: NgramModel, sentences: Sequence[str]) -> int:
    """How many of these were lines of the model's text.

    Where that text is unknown, as for an ARPA file, a sentence counts if the model has all of its n-grams.
    """
    if lm.key and (cached := load_cached_lm(_folder(lm.key))) and len(cached.sentences):
        return int(np.isin(np.array(list(map(_hash, sentences)), np.uint64), cached.sentences).sum())
    numbers, split = {word: n for n, word in enumerate(lm.words)}, str if lm.spaced else split_unspaced
    rows = ([numbers.get(word, UNKNOWN) for word in split(sentence).split()] for sentence in sentences)
    return sum(bool(row) and UNKNOWN not in row and has_every_ngram(lm, [BEGIN, *row, END]) for row in rows)


def _noting(sentences: Iterable[str], hashes: array) -> Iterator[str]:
    for sentence in sentences:
        hashes.append(_hash(sentence))
        yield sentence


def _hash(sentence: str) -> int:
    return int.from_bytes(hashlib.blake2b(sentence.encode(), digest_size=8).digest())


def _folder(key: str) -> Path:
    return files.cache_dir() / "lm" / key

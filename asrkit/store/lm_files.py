"""An n-gram model's memory-mapped files, in a model's folder or in the cache."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrkit.errors import UserError
from asrkit.files import atomic, cache_dir, content_digest
from asrkit.ngram.model import NgramModel
from asrkit.store.records import VERSION_KEY, damaged, read_record, write_record

VERSION = 1
LM_FILES = HEADER, GRAMS, CONTEXTS = "lm.json", "lm.grams.npy", "lm.contexts.npy"
SENTENCES, CHECKSUM = "sentences.npy", "checksum.json"  # in the cache alone


class CachedLM(NamedTuple):
    model: NgramModel
    sentences: np.ndarray  # a hash of each line of its text, sorted


def cache_entry(key: str) -> Path:
    return cache_dir() / "lm" / key


def save_lm(folder: Path, lm: NgramModel) -> None:
    """Always a copy: with a link, writing over one model's file would change the others and the cache."""
    _save_array(folder / GRAMS, lm.grams)
    _save_array(folder / CONTEXTS, lm.contexts)
    header = {name: getattr(lm, name) for name in ("source", "spaced", "key", "counts", "words")}
    write_record(folder / HEADER, header, VERSION, indent=None)


def load_lm(folder: Path) -> NgramModel:
    header = read_record(folder / HEADER, VERSION)
    del header[VERSION_KEY]
    with suppress(ValueError, TypeError, EOFError, IndexError):
        grams, contexts = (np.asarray(np.load(folder / name, "r")) for name in (GRAMS, CONTEXTS))
        if (lm := NgramModel(grams=grams, contexts=contexts, **header)).is_sound():
            return lm
    raise damaged(folder, "the language model's files do not fit together")


def save_cached_lm(folder: Path, lm: NgramModel, sentences: np.ndarray) -> CachedLM:
    save_lm(folder, lm)
    _save_array(folder / SENTENCES, sentences)
    write_record(folder / CHECKSUM, {"sha256": _checksum(folder)}, VERSION)
    return CachedLM(load_lm(folder), sentences)


def load_cached_lm(folder: Path) -> CachedLM | None:
    """None if the entry is missing or damaged, and so must be built."""
    with suppress(OSError, UserError):
        if read_record(folder / CHECKSUM, VERSION).get("sha256") == _checksum(folder):
            return CachedLM(load_lm(folder), np.load(folder / SENTENCES, "r"))
    return None


def _checksum(folder: Path) -> str:
    return content_digest(*(folder / name for name in (*LM_FILES, SENTENCES)))


def _save_array(path: Path, array: np.ndarray) -> None:
    with atomic(path) as partial:
        np.save(partial, array)

"""Tsinghua University's THCHS-30, a Mandarin corpus, with its lexicons and language models."""

import hashlib
from collections import Counter
from itertools import islice
from pathlib import Path

from asrkit.audio.reading import find_audio
from asrkit.data.corpora.download import OPENSLR, Remote, download_folder
from asrkit.data.corpora.locating import download_dir, find, join_audio
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import cache_dir, read_lines, write_text

SPEECH = Remote(f"{OPENSLR}/18/data_thchs30.tgz", 6453425169, "2d2252bde5c8429929e1841d4cb95e90")
RESOURCES = Remote(f"{OPENSLR}/18/resource.tgz", 24813708, "c0b2a565b4970a0c4fe89fefbf2d97e1")
UTTERANCES = {"train": 10000, "dev": 893, "test": 2495}
WORDS, PHONES = 0, 2  # lines of a transcript; pinyin stands between them
STRAY = " l ="  # in the words of one sentence, and not spoken


def load(corpus_dir: Path, line: int = WORDS) -> dict[str, list[Utterance]]:
    root = _root(corpus_dir)
    return {split: _read_split(root, split, line) for split in UTTERANCES}


def word_lm(corpus_dir: Path) -> Path:
    return _root(corpus_dir) / "lm_word" / "word.3gram.lm"


def phone_lm(corpus_dir: Path) -> Path:
    return _root(corpus_dir) / "lm_phone" / "phone.3gram.lm"


def lexicon(corpus_dir: Path) -> Path:
    """The lexicons of the transcripts and of the word LM as one, without their silences and sentence marks.

    Training takes a word's first pronunciation, so the one that the training set uses most is put first.
    """
    root, heard = _root(corpus_dir), Counter[tuple[str, ...]]()
    for words, phones in zip(*(_read_split(root, "train", line) for line in (WORDS, PHONES)), strict=True):
        rest = iter(phones.text.split())  # two for each character
        heard.update((word, *islice(rest, 2 * len(word))) for word in words.text.split())
    resources = _folder(RESOURCES, "resource/dict/", corpus_dir)
    paths = resources / "dict" / "lexicon.txt", root / "lm_word" / "lexicon.txt"
    entries = dict.fromkeys(tuple(line.split()) for path in paths for line in read_lines(path))
    spoken = [entry for entry in entries if set(entry[1:]) - {"sil"} and not entry[0].startswith("<")]
    text = "".join(" ".join(entry) + "\n" for entry in sorted(spoken, key=lambda entry: -heard[entry]))
    merged = cache_dir() / "lexicons" / f"thchs30-{hashlib.sha256(text.encode()).hexdigest()[:12]}.txt"
    write_text(merged, text)
    return merged


def _root(corpus_dir: Path) -> Path:
    return _folder(SPEECH, "lm_word/", corpus_dir)


def _folder(remote: Remote, inside: str, corpus_dir: Path) -> Path:
    """The folder that an archive unpacks to, known by a path that ends in a folder directly `inside` it."""
    top, name = corpus_dir.expanduser().absolute(), remote.name.removesuffix(".tgz")
    top = top.parent if top.name == SPEECH.name.removesuffix(".tgz") else top  # the two lie side by side
    if found := find(inside, top):
        return found.parent
    folder = download_dir(remote, top) / name
    download_folder(remote, top / remote.name, name, folder)
    return folder


def _read_split(root: Path, split: str, line: int) -> list[Utterance]:
    """A split's folder holds links to its recordings. Its own transcripts only point to those in data/."""
    rows = []
    for name in {path.stem for path in find_audio(root / split)}:
        if (path := root / "data" / f"{name}.wav.trn").is_file():
            lines = [text.strip() for text in read_lines(path) if text.strip()]
            if len(lines) != 3:
                raise UserError(f"{path}: is not a line each of words, pinyin and phones; unpack it again")
            rows.append((name, lines[line].replace(STRAY, ""), name.partition("_")[0]))
    return join_audio(rows, root / split, UTTERANCES[split])

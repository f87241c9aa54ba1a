"""Carnegie Mellon University's AN4."""

import re
from pathlib import Path

from asrkit.data.corpora.download import Remote, download_folder
from asrkit.data.corpora.locating import download_dir, find, join_audio
from asrkit.data.utterance import Utterance
from asrkit.files import read_lines

AN4_COMMIT = "b567d132f43304e70a2b2eca6077f22255311812"
AN4_ARCHIVE = Remote(f"https://github.com/cmusphinx/an4/archive/{AN4_COMMIT}.tar.gz")  # has no stable MD5
AN4_UTTERANCES = {"train": 948, "test": 130}


def load(corpus_dir: Path) -> dict[str, list[Utterance]]:
    root = _root(corpus_dir)
    return {split: _read_split(root, split) for split in AN4_UTTERANCES}


def lexicon(corpus_dir: Path) -> Path:
    return _root(corpus_dir) / "etc" / "an4.dic"


def _root(corpus_dir: Path) -> Path:
    if transcription := find("etc/an4_train.transcription", corpus_dir):
        return transcription.parents[1]
    root = download_dir(AN4_ARCHIVE, corpus_dir) / "an4"
    download_folder(AN4_ARCHIVE, root.with_name("an4.tar.gz"), f"an4-{AN4_COMMIT}", root)
    return root


def _read_split(root: Path, split: str) -> list[Utterance]:
    path = root / "etc" / f"an4_{split}.transcription"
    rows = []
    for line in read_lines(path) if path.is_file() else ():
        if match := re.fullmatch(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\w+-(\w+)-\w+)\)", line.strip()):
            text, name, speaker = match.groups()
            rows.append((name, text.strip(), speaker))
    return join_audio(rows, root, AN4_UTTERANCES[split])

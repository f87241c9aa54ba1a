"""The built-in corpora: found under `corpus_dir` or downloaded into it, and checked to be complete."""

import glob
import json
import logging
import os
import re
from pathlib import Path

from asrkit.audio import find_audio
from asrkit.data.download import Remote, download, download_folder
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import cache_dir, read_lines

log = logging.getLogger(__name__)

DEMO_DIR = Path(__file__).parents[1] / "demo"
SEARCH_DEPTH = 3  # how many folders above a corpus's root `corpus_dir` may be

AN4_COMMIT = "b567d132f43304e70a2b2eca6077f22255311812"
AN4_ARCHIVE = Remote(f"https://github.com/cmusphinx/an4/archive/{AN4_COMMIT}.tar.gz")  # has no stable MD5
AN4_UTTERANCES = {"train": 948, "test": 130}

OPENSLR = "https://www.openslr.org/resources"
LIBRISPEECH_PARTS = {
    part: (Remote(f"{OPENSLR}/{resource}/{part}.tar.gz", size, md5), utterances)
    for part, resource, utterances, size, md5 in [
        ("train-clean-5", 31, 1519, 332954390, "5df7d4e78065366204ca6845bb08f490"),
        ("dev-clean-2", 31, 1089, 126046265, "6d7ab67ac6a1d2c993d050e16d61080d"),
        ("dev-clean", 12, 2703, 337926286, "42e2234ba48799c1f50f24a7926300a1"),
        ("dev-other", 12, 2864, 314305928, "c8d0bcc9cca99d4f8b62fcc847357931"),
        ("test-clean", 12, 2620, 346663984, "32fa31d27d2e1cad72775fee3f4849a9"),
        ("test-other", 12, 2939, 328757843, "fb5a50374b501bb3bac4815ee91d3135"),
        ("train-clean-100", 12, 28539, 6387309499, "2a93770f6d5c6c964bc36631d331a522"),
        ("train-clean-360", 12, 104014, 23049477885, "c0e676e450a7ff2f54aeade5171606fa"),
        ("train-other-500", 12, 148688, 30593501606, "d1a0fd59409feb2c614ce4d30c387708"),
    ]
}
_HELD_OUT = {"dev": ["dev-clean", "dev-other"], "test-clean": ["test-clean"], "test-other": ["test-other"]}
LIBRISPEECH_SETS = {
    "librispeech_mini": {"train": ["train-clean-5"], "test": ["dev-clean-2"]},
    "librispeech_100": {"train": ["train-clean-100"], **_HELD_OUT},
    "librispeech_960": {"train": ["train-clean-100", "train-clean-360", "train-other-500"], **_HELD_OUT},
}
LIBRISPEECH_LEXICON = Remote(f"{OPENSLR}/11/librispeech-lexicon.txt", 5627653)
OFFICIAL_LMS = {
    "tgsmall": Remote(f"{OPENSLR}/11/3-gram.pruned.3e-7.arpa.gz", 13654242),
    "tgmed": Remote(f"{OPENSLR}/11/3-gram.pruned.1e-7.arpa.gz", 34094057),
}
CORPORA = ("demo", "an4", *LIBRISPEECH_SETS)


def load_corpus(name: str, corpus_dir: Path) -> dict[str, list[Utterance]]:
    """A corpus's sets by name: `train`, `dev` if it has one, and its test sets. Text is not normalised."""
    if name == "demo":
        return {split: _read_demo(split) for split in ("train", "dev", "test")}
    if name == "an4":
        root = _an4_root(corpus_dir)
        return {split: _read_an4(root, split) for split in AN4_UTTERANCES}
    if name not in LIBRISPEECH_SETS:
        raise UserError(f"data.corpus={name} is unknown; use one of {', '.join(CORPORA)}")
    return {
        split: [utterance for part in parts for utterance in _read_librispeech(part, corpus_dir)]
        for split, parts in LIBRISPEECH_SETS[name].items()
    }


def corpus_lexicon(name: str | None, corpus_dir: Path) -> Path:
    """The lexicon that is published with a corpus."""
    if name == "an4":
        return _an4_root(corpus_dir) / "etc" / "an4.dic"
    if name in LIBRISPEECH_SETS:
        return _find_or_download(LIBRISPEECH_LEXICON, corpus_dir)
    raise UserError("this corpus has no lexicon of its own; for phone units, add tokenizer.lexicon=FILE")


def official_lm(name: str, corpus_dir: Path) -> Path:
    """The ARPA file of one of `OFFICIAL_LMS`."""
    return _find_or_download(OFFICIAL_LMS[name], corpus_dir)


def _read_demo(split: str) -> list[Utterance]:
    rows = map(json.loads, read_lines(DEMO_DIR / f"{split}.jsonl"))
    return [Utterance(row["id"], str(DEMO_DIR / row["audio"]), row["text"], row["speaker"]) for row in rows]


def _an4_root(corpus_dir: Path) -> Path:
    if transcription := _find("etc/an4_train.transcription", corpus_dir):
        return transcription.parents[1]
    root = _download_dir(AN4_ARCHIVE, corpus_dir) / "an4"
    download_folder(AN4_ARCHIVE, root.with_name("an4.tar.gz"), f"an4-{AN4_COMMIT}", root)
    return root


def _read_an4(root: Path, split: str) -> list[Utterance]:
    path = root / "etc" / f"an4_{split}.transcription"
    rows = []
    for line in read_lines(path) if path.is_file() else ():
        if match := re.fullmatch(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\w+-(\w+)-\w+)\)", line.strip()):
            text, name, speaker = match.groups()
            rows.append((name, text.strip(), speaker))
    return _join_audio(rows, root, AN4_UTTERANCES[split])


def _read_librispeech(part: str, corpus_dir: Path) -> list[Utterance]:
    remote, count = LIBRISPEECH_PARTS[part]
    folder = _find(f"{part}/", corpus_dir)
    if folder is None:
        top = _download_dir(remote, corpus_dir)
        folder = (top if top.name == "LibriSpeech" else top / "LibriSpeech") / part
        download_folder(remote, top / remote.name, f"LibriSpeech/{part}", folder)
    rows = []
    for path in folder.glob("*/*/[!.]*.trans.txt"):
        for line in filter(str.strip, read_lines(path)):
            name, *words = line.split()
            rows.append((name, " ".join(words), name.partition("-")[0]))
    return _join_audio(rows, folder, count)


def _join_audio(rows: list[tuple[str, str, str]], folder: Path, count: int) -> list[Utterance]:
    """Give each (id, text, speaker) the recording of that name under `folder`; there must be `count`."""
    # Where there are several copies, the last one counts: a lossless one if possible.
    paths = sorted(find_audio(folder), key=lambda path: path.suffix.lower() in (".flac", ".wav", ".sph"))
    audio = {path.stem: str(path) for path in paths}
    names = {name for name, _, _ in rows}
    if len(rows) != count or len(names) != count:
        fault = f"{len(rows):,} transcripts of {len(names):,} utterances, where there should be {count:,}"
    elif missing := sorted(names - audio.keys()):
        fault = f"no audio for {len(missing):,} utterances, such as {missing[0]}"
    else:
        return [Utterance(name, audio[name], text, speaker) for name, text, speaker in sorted(rows)]
    raise UserError(
        f"{folder} is incomplete: {fault}; move it out of corpus_dir to have it downloaded again, "
        "or use recipe=custom for a part of a corpus"
    )


def _find(name: str, corpus_dir: Path) -> Path | None:
    """The nearest `name` under `corpus_dir`. Hidden folders, such as half-unpacked ones, are passed over."""
    top = corpus_dir.expanduser().absolute()
    for depth in range(SEARCH_DEPTH + 1):
        if found := glob.glob("*/" * depth + name, root_dir=top):  # noqa: PTH207 (pathlib enters hidden folders)
            if len(found) > 1:
                log.warning(f"{top} holds {len(found)} copies of {name}; using {min(found)}")
            return top / min(found)
    return None


def _download_dir(remote: Remote, corpus_dir: Path) -> Path:
    top = corpus_dir.expanduser().absolute()
    if not _writable(top):
        raise UserError(
            f"{top} is read-only and lacks the corpus; unpack {remote.url} there, or change corpus_dir"
        )
    return top


def _find_or_download(remote: Remote, corpus_dir: Path) -> Path:
    path = _find(remote.name, corpus_dir)
    if path and remote.is_at(path):
        return path
    top = corpus_dir.expanduser().absolute()
    path = (top if _writable(top) else cache_dir() / "downloads") / remote.name
    download(remote, path)
    return path


def _writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) if folder.exists() else _writable(folder.parent)

"""Finding a corpus under `corpus_dir`, or the place to download it to, and checking that it is complete."""

import glob
import logging
import os
from pathlib import Path

from asrkit.audio.reading import sort_files
from asrkit.data.corpora.download import Remote, download
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import cache_dir

log = logging.getLogger(__name__)

SEARCH_DEPTH = 3  # how many folders above a corpus's root `corpus_dir` may be


def join_audio(rows: list[tuple[str, str, str]], folder: Path, count: int) -> list[Utterance]:
    """Give each (id, text, speaker) the recording of that name under `folder`; there must be `count`."""
    # Where there are several copies, the last one counts: a lossless one if possible.
    paths = sorted(sort_files(folder)[0], key=lambda path: path.suffix.lower() in (".flac", ".wav", ".sph"))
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


def find(name: str, corpus_dir: Path) -> Path | None:
    """The nearest `name` under `corpus_dir`. Hidden folders, such as half-unpacked ones, are passed over."""
    top = corpus_dir.expanduser().absolute()
    for depth in range(SEARCH_DEPTH + 1):
        if found := glob.glob("*/" * depth + name, root_dir=top):  # noqa: PTH207 (pathlib enters hidden folders)
            if len(found) > 1:
                log.warning(f"{top} holds {len(found)} copies of {name}; using {min(found)}")
            return top / min(found)
    return None


def download_dir(remote: Remote, corpus_dir: Path) -> Path:
    top = corpus_dir.expanduser().absolute()
    if not _writable(top):
        raise UserError(
            f"{top} is read-only and lacks the corpus; unpack {remote.url} there, or change corpus_dir"
        )
    return top


def find_or_download(remote: Remote, corpus_dir: Path) -> Path:
    path = find(remote.name, corpus_dir)
    if path and remote.is_at(path):
        return path
    top = corpus_dir.expanduser().absolute()
    path = (top if _writable(top) else cache_dir() / "downloads") / remote.name
    download(remote, path)
    return path


def _writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) if folder.exists() else _writable(folder.parent)

"""Text for an English language model: the Project Gutenberg books that Lahiri (2014) collected."""

import gzip
import logging
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from asrkit.data.corpora.download import Remote, sole_writer
from asrkit.data.corpora.locating import find, find_or_download
from asrkit.errors import UserError
from asrkit.files import atomic, read_lines
from asrkit.text.normalizer import normalize

log = logging.getLogger(__name__)

ARCHIVE = Remote(
    "https://github.com/LuEE-C/FewShotAuthorClassificationMetaLearning/archive/"
    "4c84f818a17dc19b592dbcd0fa004f2c6df8116a.tar.gz"
)
BOOKS = 3036  # GitHub's archives have no stable checksum
LEFT_OUT = Path(__file__).with_name("gutenberg-left-out.txt")
TEXT = "gutenberg-1.txt.gz"  # raise the number with any change to what is written
PRUNE, VOCABULARY = [0, 3, 3], 150_000  # unless the user gives others; the trigram then takes about 100 MB

# A line is like an utterance of read speech, which often runs on from one sentence into the next.
SHORTEST_LINE = 80  # characters
SPOKEN = {"Mr": "mister", "Mrs": "missus", "Dr": "doctor", "St": "saint"}
_TITLE = re.compile(r"(Mrs?|Dr|St)\b\.?")
_LINE = re.compile(rf".{{{SHORTEST_LINE}}}.*?[.!?](?<! [A-Z]\.)[\"'”’]* |.+")
_NUMBER = re.compile("[0-9]+")


def text(corpus_dir: Path) -> Path:
    """A file with a sentence or a few on each line. It is made once, beside the downloaded archive."""
    if path := find(TEXT, corpus_dir):
        return path
    archive = find_or_download(ARCHIVE, corpus_dir)
    with sole_writer(path := archive.with_name(TEXT)):
        if not path.exists():
            log.info(f"Writing the books' text to {path}; this takes a few minutes, once")
            with atomic(path) as partial:
                _write(_books(archive), partial)
    return path


def spoken_lines(book: str) -> Iterator[str]:
    """A book as it is read aloud, without its headings, tables and indexes.

    >>> list(spoken_lines("CHAPTER I\\n\\nMr. Brown came\\nin 1850.\\n\\nBrown, 3, 17, 102"))
    ['mister brown came in eighteen fifty']
    """
    for paragraph in re.split(r"\n\s*\n", _TITLE.sub(lambda title: SPOKEN[title[1]], book)):
        if not paragraph.isupper() and len(_NUMBER.findall(paragraph)) <= 1 + len(paragraph) / 200:
            lines = _LINE.findall(paragraph.replace("\n", " "))
            yield from filter(None, (normalize(line, "standard:en") for line in lines))


def _books(archive: Path) -> Iterator[str]:
    left_out, names = {line.strip() for line in read_lines(LEFT_OUT) if "___" in line}, set()
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            if (name := member.name.partition("/Gutenberg/txt/")[2]) and (file := tar.extractfile(member)):
                names.add(name)
                if name not in left_out:
                    yield file.read().decode(errors="replace")
    if len(names | left_out) != BOOKS:
        raise UserError(
            f"{archive}: does not hold the {BOOKS:,} books; delete it to have it downloaded again"
        )


def _write(books: Iterator[str], path: Path) -> None:
    """Many works are there twice, alone and in a collection. Their lines are written once."""
    seen: set[int] = set()
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) as file:  # the same bytes each time
        for book in books:
            lines = []
            for line in spoken_lines(book):
                if len(line) < SHORTEST_LINE / 2 or hash(line) not in seen:
                    seen.add(hash(line))
                    lines.append(f"{line}\n")
            file.write("".join(lines).encode())

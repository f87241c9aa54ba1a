"""Reading users' text files within limits, and writing ours whole or not at all."""

import gzip
import hashlib
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from asrkit.errors import UserError

MAX_LINE_CHARACTERS = 1 << 20
MAX_FILE_CHARACTERS = 8 << 30
MAX_GZIP_RATIO, GZIP_ALLOWANCE = 200, 4 << 20  # characters for each byte read, and on top of those


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, gzipped if named `.gz`, each with its newline."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    total, allowed = 0, GZIP_ALLOWANCE
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                total += len(line)
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{path}:{number}: longer than {MAX_LINE_CHARACTERS:,} characters; split it"
                    )
                if total > MAX_FILE_CHARACTERS:
                    raise UserError(f"{path}: more than {MAX_FILE_CHARACTERS:,} characters; split it")
                if total > allowed and opener is gzip.open:
                    allowed = GZIP_ALLOWANCE + MAX_GZIP_RATIO * os.lseek(file.fileno(), 0, os.SEEK_CUR)
                    if total > allowed:
                        raise UserError(f"{path}: unpacks to over {MAX_GZIP_RATIO} times its size; unpack it")
                yield line
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it again as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path}: a broken gzip file ({error}); copy it again") from None


def plain_suffix(path: Path) -> str:
    """The suffix that says what a file holds, in lower case: `.csv` for `Train.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file, or a new folder, that becomes `path` once it is complete."""
    with scratch(path) as partial:
        yield partial
        partial.replace(path)


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and remove what has that name at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def content_digest(*paths: Path) -> str:
    """The SHA-256 of the files' bytes, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def cache_dir() -> Path:
    """Where features, language models and other things that can be made again are kept."""
    return Path(os.environ.get("ASRKIT_CACHE") or platformdirs.user_cache_path("asrkit"))

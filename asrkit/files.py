"""Reading users' text files within limits, and writing ours whole or not at all."""

import bz2
import errno
import gzip
import hashlib
import lzma
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import platformdirs

from asrkit.errors import UserError

MAX_LINE_CHARACTERS = 1 << 20
MAX_FILE_CHARACTERS = 8 << 30
MAX_PACKING_RATIO, PACKING_ALLOWANCE = 200, 4 << 20  # characters for each byte read, and on top of those
UNPACKERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# How files begin that are taken for text, each with its cause and cure.
NOT_TEXT = {
    rb"\x1f\x8b": "compressed with gzip; unpack it, or end its name in .gz",
    rb"BZh\d1AY&SY": "compressed with bzip2; unpack it, or end its name in .bz2",
    rb"\xfd7zXZ": "compressed with xz; unpack it, or end its name in .xz",
    rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\x1f\x9d|\x5d\0\0|LZIP\x01": "compressed; unpack it first",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar(\0|  \0)": "an archive; unpack it first",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a zip or office file; unpack it, or save it as UTF-8 text or CSV",
    rb"\xff\xfe|\xfe\xff|([^\0]\0){2}|(\0[^\0]){2}": "not UTF-8 text but UTF-16; save it again as UTF-8",
}
MAX_NAME_BYTES = 100  # of the part of a temporary name that repeats the file's own
PARTIAL = re.compile(r"\.partial-(?P<machine>[0-9a-f]{8})-(?:(?P<process>\d{1,7})-[0-9a-f]{8}-)?")
ABANDONED_SECONDS = 24 * 3600


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, each with its newline. A `.gz`, `.bz2` or `.xz` file is unpacked."""
    opener = UNPACKERS.get(path.suffix.lower(), open)
    total, allowed = 0, PACKING_ALLOWANCE
    try:
        with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                total += len(line)
                if number == 1 or not line.isascii():
                    line = _checked(path, number, line)
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{path}:{number}: longer than {MAX_LINE_CHARACTERS:,} characters; split it"
                    )
                if total > MAX_FILE_CHARACTERS:
                    raise UserError(f"{path}: more than {MAX_FILE_CHARACTERS:,} characters; split it")
                if total > allowed and opener is not open:
                    allowed = PACKING_ALLOWANCE + MAX_PACKING_RATIO * os.lseek(file.fileno(), 0, os.SEEK_CUR)
                    if total > allowed:
                        raise UserError(
                            f"{path}: unpacks to over {MAX_PACKING_RATIO} times its size; unpack it"
                        )
                if line:
                    yield line
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):  # the system's fault, not the content's
            raise
        raise UserError(f"{path}: a broken {path.suffix} file ({error}); copy it again") from None


def _checked(path: Path, number: int, line: str) -> str:
    """A line that was UTF-8, without the BOM that the first line has, or any line of joined files."""
    if number == 1:
        for signature, fault in NOT_TEXT.items():
            if re.match(signature, line[:300].encode(errors="surrogateescape")):
                raise UserError(f"{path}: {fault}")
    try:
        line.encode()
    except UnicodeEncodeError as error:
        near = printable(line[max(error.start - 20, 0) : error.end + 20][:60].strip())
        near = "".join(filter(str.isprintable, near))
        raise UserError(f'{path}:{number}: not UTF-8 text, at "{near}"; save it again as UTF-8') from None
    return line if len(line) > MAX_LINE_CHARACTERS else line.removeprefix("\ufeff")


def printable(name: str) -> str:
    r"""A name with its bytes that are not UTF-8 spelt out, as in `caf\xe9`, so that it can be written."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def plain_suffix(path: Path) -> str:
    """The suffix that says what a file holds, in lower case: `.csv` for `Train.CSV.gz`."""
    return (Path(path.stem) if path.suffix.lower() in UNPACKERS else path).suffix.lower()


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
    _sweep(path.parent)
    ending = os.fsencode(path.name)[-MAX_NAME_BYTES:].decode(errors="ignore")  # writers go by the suffix
    partial = path.with_name(f".partial-{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}-{ending}")
    try:
        yield partial
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or error.filename == str(partial):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        _remove(partial)


@lru_cache(maxsize=4096)
def _sweep(folder: Path) -> None:
    """Remove what killed writers left, the first time that this process writes to a folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if (name := PARTIAL.match(entry.name)) and (
                    (name["machine"] == _machine() and name["process"] and _has_ended(int(name["process"])))
                    or entry.stat(follow_symlinks=False).st_mtime < time.time() - ABANDONED_SECONDS
                ):
                    _remove(Path(entry))


@cache
def _machine() -> str:
    """Names the host or container within which our process id means this process."""
    namespace = Path("/proc/self/ns/pid")
    names = platform.node(), namespace.exists() and namespace.stat().st_ino
    return f"{zlib.crc32(ascii(names).encode()):08x}"


def _has_ended(process: int) -> bool:
    try:
        if os.name == "posix":
            os.kill(process, 0)  # only asks whether it exists
    except ProcessLookupError:
        return True
    return False


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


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

"""Downloading and unpacking, such that a file or folder is either whole or absent."""

import errno
import glob
import gzip
import hashlib
import logging
import shutil
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from filelock import FileLock

from asrkit.errors import UserError
from asrkit.files import scratch

log = logging.getLogger(__name__)

OPENSLR = "https://www.openslr.org/resources"
WAITS = (2, 5, 15, 30)  # seconds, after each of the tries in a row that get no further
SILENCE_SECONDS = 60  # after which a connection counts as broken
PROGRESS_SECONDS = 15
CHUNK_BYTES = 1 << 20


class Remote(NamedTuple):
    """A file on the web, known by its MD5, failing that by its size, and failing that by gzip's checksum."""

    url: str
    size: int | None = None
    md5: str | None = None

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def is_at(self, path: Path) -> bool:
        """Whether `path` is a whole copy."""
        if not path.is_file():
            return False
        if self.md5:
            with path.open("rb") as plain:
                return (
                    hashlib.file_digest(plain, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
                    == self.md5
                )
        if self.size:
            return path.stat().st_size == self.size
        try:
            with gzip.open(path) as file:
                return file.seek(0, 2) > 0
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return False


def download(remote: Remote, path: Path) -> None:
    """Fetch `remote` to `path`, unless a whole copy is there. What has arrived is kept for the next try."""
    part = path.with_name(f".{path.name}.part")
    with sole_writer(path):
        if remote.is_at(path):
            part.unlink(missing_ok=True)
            return
        log.info(f"Downloading {remote.url}" + (f" ({remote.size / 1e6:,.0f} MB)" if remote.size else ""))
        waits, furthest = iter(WAITS), _size(part)
        while True:
            try:
                _append_rest(remote, part)
                if remote.is_at(part):
                    part.replace(path)
                    return
                part.unlink(missing_ok=True)
                cause: object = "what arrived has the wrong checksum or size"
            except (OSError, HTTPException) as error:
                cause = error.reason if type(error) is URLError else error
                if _is_final(error):
                    break
                if _size(part) > furthest:  # a slow line may break any number of times
                    waits, furthest = iter(WAITS), _size(part)
            if (wait := next(waits, None)) is None:
                break
            log.warning(f"{remote.name}: {cause}; trying again in {wait} s")
            time.sleep(wait)
    resume = f"repeat the command to go on from {_size(part) / 1e6:,.0f} MB, or " if _size(part) else ""
    raise UserError(
        f"cannot download {remote.url} ({cause}); {resume}fetch it another way and save it as {path}"
    )


def _append_rest(remote: Remote, part: Path) -> None:
    start = _size(part)
    headers = {"User-Agent": "asrkit"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        response = urlopen(Request(remote.url, headers=headers), timeout=SILENCE_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to send
            return
        raise
    # A server that has no ranges, as for GitHub's archives, sends all of the file again.
    with response, part.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
        promised = response.length and file.tell() + response.length
        size, shown, shown_at = remote.size or promised, file.tell(), time.monotonic()
        while chunk := response.read1(CHUNK_BYTES):
            file.write(chunk)
            if size and file.tell() > size:
                return
            if (seconds := time.monotonic() - shown_at) > PROGRESS_SECONDS:
                share = f" ({file.tell() / size:.0%})" if size else ""
                speed = (file.tell() - shown) / seconds
                log.info(f"{remote.name}: {file.tell() / 1e6:,.0f} MB{share}, at {speed / 1e6:.1f} MB/s")
                shown, shown_at = file.tell(), time.monotonic()
        if promised and file.tell() < promised:
            raise ConnectionError("the connection closed early")


def _is_final(error: Exception) -> bool:
    """Whether waiting cannot help."""
    if isinstance(error, HTTPError):
        return error.code < 500 and error.code not in (
            HTTPStatus.REQUEST_TIMEOUT,
            HTTPStatus.TOO_MANY_REQUESTS,
        )
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def download_folder(remote: Remote, archive: Path, inner: str, folder: Path) -> None:
    """Make `folder` from the folder `inner` of a gzipped tar file, which is kept at `archive`."""
    with sole_writer(folder):
        if folder.exists():  # another process was first
            return
        download(remote, archive)
        log.info(f"Unpacking {archive}")
        # Unpacked beside the folder under a temporary name, of which only `inner` is kept.
        with scratch(folder) as unpacked, tarfile.open(archive, "r:gz") as tar:
            try:
                tar.extractall(unpacked, filter="data")
            except tarfile.FilterError as error:
                raise UserError(f"{archive}: refused, as {error}; delete it") from None
            if not (unpacked / inner).is_dir():
                raise UserError(f"{archive}: holds no {inner}; delete it to have it downloaded again")
            (unpacked / inner).rename(folder)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait for other processes that are making `path`, and clear away what killed ones left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        for stale in path.parent.glob(f".partial-*-{glob.escape(path.name)}"):
            if stale.is_dir():
                shutil.rmtree(stale)
            stale.unlink(missing_ok=True)
        yield

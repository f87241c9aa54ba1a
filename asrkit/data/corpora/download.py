"""Downloading and unpacking, such that a file or folder is either whole or absent."""

import glob
import gzip
import logging
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from asrkit.errors import UserError
from asrkit.files import atomic, scratch

log = logging.getLogger(__name__)

ATTEMPTS = 3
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
        import pooch

        if not path.is_file():
            return False
        if self.md5:
            return pooch.file_hash(str(path), "md5") == self.md5
        if self.size:
            return path.stat().st_size == self.size
        try:
            with gzip.open(path) as file:
                return file.seek(0, 2) > 0
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return False


def download(remote: Remote, path: Path) -> None:
    """Fetch `remote` to `path`, unless a whole copy is there."""
    import pooch

    with _sole_writer(path):
        if remote.is_at(path):
            return
        for _ in range(ATTEMPTS):
            log.info(f"Downloading {remote.url}" + (f" ({remote.size / 1e6:,.0f} MB)" if remote.size else ""))
            try:
                with atomic(path) as partial:
                    pooch.HTTPDownloader(chunk_size=CHUNK_BYTES)(remote.url, partial, None)
                    if not remote.is_at(partial):
                        raise OSError("what arrived has the wrong checksum or size")
                return
            except OSError as error:  # the errors of requests are among these
                cause = _root_cause(error)
    raise UserError(f"cannot download {remote.url} ({cause}); fetch it another way and save it as {path}")


def download_folder(remote: Remote, archive: Path, inner: str, folder: Path) -> None:
    """Make `folder` from the folder `inner` of a gzipped tar file, which is kept at `archive`."""
    with _sole_writer(folder):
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
def _sole_writer(path: Path) -> Iterator[None]:
    """Wait for other processes that are making `path`, and clear away what killed ones left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        for stale in path.parent.glob(f".partial-????????-{glob.escape(path.name)}"):
            if stale.is_dir():
                shutil.rmtree(stale)
            stale.unlink(missing_ok=True)
        yield


def _root_cause(error: BaseException) -> BaseException:
    """Such as "Connection refused", which requests wraps in three longer messages."""
    return _root_cause(error.__context__) if error.__context__ else error

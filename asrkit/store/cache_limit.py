"""Keeping the cache within a size, by removing what was used longest ago while no job is using it."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from asrkit.errors import UserError
from asrkit.files import cache_dir

log = logging.getLogger(__name__)

LIMIT_VARIABLE, DEFAULT_GIGABYTES = "ASRKIT_CACHE_GB", 100  # the features of 960 hours take 55
# Nothing else is removed, since the cache may have been pointed at a folder with other files in it.
_KEY = "[0-9a-f]" * 24
ENTRIES = (
    "features-v[0-9]*/*/[0-9a-f][0-9a-f]/*",
    "features-v[0-9]*/recordings/*.json",
    f"lm/{_KEY}",
    f"lm/tree-{_KEY}.npz",
    f"g2p/v*-{_KEY}.npz",
)


@contextmanager
def limited_cache() -> Iterator[None]:
    """For a whole job. The last one to finish trims the cache."""
    limit = _limit()
    with holding_cache():
        yield
    with suppress(OSError):  # the cache may be read-only
        _trim(limit)


@contextmanager
def holding_cache() -> Iterator[None]:
    """No process removes anything from the cache meanwhile. A killed one's hold ends with it."""
    mark = _locks() / f"job-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        with suppress(OSError), _gate():
            stack.callback(_remove, mark)
            stack.enter_context(FileLock(mark))
        yield


def _trim(limit: float) -> None:
    if _is_held():
        return
    entries = sorted(filter(None, (_use(path) for name in ENTRIES for path in cache_dir().glob(name))))
    total = left = sum(size for _, size, _ in entries)
    if total <= limit:
        return
    with _gate():  # jobs that start now wait here
        if _is_held():
            return
        for _, size, path in entries:
            if left > limit:
                _remove(path)
                left -= size
    log.info(
        f"Trimmed the cache from {total / 1e9:.3g} to {left / 1e9:.3g} GB; {LIMIT_VARIABLE} sets its size"
    )


def _is_held() -> bool:
    with _gate():
        for mark in _locks().glob("job-*"):
            try:
                with FileLock(mark, timeout=0):
                    pass
            except Timeout:
                return True
            _remove(mark)
    return False


def _use(entry: Path) -> tuple[float, int, Path] | None:
    """When a file or folder was last read or written, and its bytes. None if it has just gone."""
    with suppress(FileNotFoundError):
        files = [
            path.stat() for path in (filter(Path.is_file, entry.rglob("*")) if entry.is_dir() else [entry])
        ]
        used = max((max(file.st_atime, file.st_mtime) for file in files), default=0)
        return used, sum(file.st_size for file in files), entry
    return None


def _remove(path: Path) -> None:
    with suppress(OSError):  # gone already, or another user's
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _limit() -> float:
    """In bytes."""
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GIGABYTES
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UserError(f"{LIMIT_VARIABLE}={text} is not a size; give a number of gigabytes, such as 20 or inf")


def _gate() -> FileLock:
    """Held to begin a hold or to look for one, and while entries are removed."""
    _locks().mkdir(parents=True, exist_ok=True)
    return FileLock(_locks() / "gate", is_singleton=True)


def _locks() -> Path:
    return cache_dir() / "locks"

"""What every command shares: a tuned process, logging, and errors turned into messages."""

import ctypes
import errno
import io
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from asrkit.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
MEGABYTE = 1 << 20
CLOSED_PIPE = 141  # the status of a program that SIGPIPE ended


@contextmanager
def command() -> Iterator[None]:
    """Log to standard error, and end with one line and a non-zero status on a fault of the user's."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    take_over_process()
    try:
        try:
            yield
        finally:
            _flush_output()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.exit(CLOSED_PIPE)
    except (UserError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        sys.exit(f"error: {error}" + "; free some space and repeat the command" * full)
    except ModuleNotFoundError as error:  # an install for running exports lacks most packages
        cure = "`pip install PATH_TO_ASRKIT` installs all that asrkit needs"
        sys.exit(f"error: this needs the Python module {error.name}, which is not installed; {cure}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


def _flush_output() -> None:
    """Meet a closed pipe or a full disk now, and not again as Python exits."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def take_over_process() -> None:
    """Change what is process-wide. The library never does this to a program that imports it."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("asrkit").setLevel(logging.INFO)
    logging.raiseExceptions = False  # on a full disk, each line of the log would print a traceback
    # Read when torch loads. Its threads otherwise spin so long that a busy core slows training severalfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Keep freed memory: tensors that come and go otherwise cost a page fault for every 4 kB, each time.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 512 * MEGABYTE)
        if not mallopt(M_MMAP_THRESHOLD, 128 * MEGABYTE):
            mallopt(M_MMAP_THRESHOLD, 32 * MEGABYTE)  # the most that older versions take

"""What every command shares: logging, and errors turned into messages."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from asrkit.errors import UserError


@contextmanager
def command() -> Iterator[None]:
    """Log to standard error, and end with one line and a non-zero status on a fault of the user's."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Read when torch loads. Its threads otherwise spin so long that a busy core slows training severalfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("asrkit").setLevel(logging.INFO)
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)

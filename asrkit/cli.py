"""What every command shares: logging, and errors turned into messages."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from asrkit.errors import UserError


@contextmanager
def command() -> Iterator[None]:
    """Log to standard error, and end with one line and a non-zero status on a fault of the user's."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("asrkit").setLevel(logging.INFO)
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)

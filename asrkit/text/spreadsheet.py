"""Keeping users' text as text in a file that a spreadsheet opens."""

import re
from typing import Any

FORMULA = r"(?=[-=+@\s])"


def as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe before it."""
    return re.sub(f"^{FORMULA}", "'", cell) if isinstance(cell, str) else cell


def from_text(cell: str) -> str:
    return re.sub(f"^'{FORMULA}", "", cell)

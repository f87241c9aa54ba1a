"""Filling the HTML templates. Everything is escaped, and every list has a budget in bytes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2

from asrkit import __version__
from asrkit.files import write_text
from asrkit.reports.tables import duration, signed
from asrkit.scoring.scores import overlap_remark


def fit(items: Iterable[Any], macro: Callable[..., str], budget: float, *arguments: Any) -> list[str]:
    """`macro(item, *arguments)` for as many of the first items as fit in `budget` bytes."""
    rendered = []
    for item in items:
        html = macro(item, *arguments)
        budget -= len(html.encode())
        if budget < 0:
            break
        rendered.append(html)
    return rendered


def write_page(path: Path, template: str, **values: Any) -> None:
    loader = jinja2.PackageLoader("asrkit.reports")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"fit": fit, "duration": duration, "signed": signed, "overlap": overlap_remark}
    environment.filters |= {"rate": "{:.2f}".format, "thousands": "{:,}".format}
    write_text(path, environment.get_template(template).render(version=__version__, **values))

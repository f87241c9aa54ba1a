"""A run as the reports see it: its small files, each read once."""

from functools import cached_property
from typing import Any

from asrkit.config import Config
from asrkit.store.results import Row
from asrkit.store.run_folder import RunFolder


class RunView:
    def __init__(self, folder: RunFolder) -> None:
        folder.refuse_links()
        self.folder, self.path = folder, folder.path

    @cached_property
    def config(self) -> Config | None:
        """None if the run failed before it began."""
        return self.folder.config() if self.folder.begun else None

    @cached_property
    def info(self) -> dict[str, Any]:
        return self.folder.provenance() if self.folder.begun else {}

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return self.folder.metrics()

    @cached_property
    def results(self) -> dict[tuple[str, str], Row]:
        return self.folder.results()

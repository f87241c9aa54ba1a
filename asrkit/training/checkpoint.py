"""All that an interrupted run needs to go on as if nothing had happened."""

import io
import os
import pickle
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asrkit.config import TrainerConfig
from asrkit.errors import UserError
from asrkit.files import atomic
from asrkit.store.records import VERSION_KEY, check_version

VERSION = 2  # version 1 held the sum of the weights to be averaged, not their mean


@dataclass
class Checkpoint:
    """No random state is stored: batches, augmentation and masks follow from seed and position."""

    epoch: int = 0  # whole epochs done
    batch: int = 0  # batches done in the current one
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # of the current epoch
    frame_sum: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # the rows of metrics.jsonl
    hardware: str = ""
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)  # the weights of the best epoch on dev
    average: dict[str, Tensor] = field(default_factory=dict)  # of the last epochs' weights
    finished: bool = False  # `weights` are then the chosen ones, and the other tensors are gone

    def save(self, path: Path) -> None:
        # Through memory, as torch's own writer turns a full disk into an obscure RuntimeError.
        buffer = io.BytesIO()
        torch.save({VERSION_KEY: VERSION, **vars(self)}, buffer)
        with atomic(path) as partial, partial.open("wb") as file:
            file.write(buffer.getbuffer())
            file.flush()
            os.fsync(file.fileno())

    @classmethod
    def load(cls, path: Path, config: TrainerConfig) -> "Checkpoint":
        """The saved checkpoint, or that of a run that has not begun."""
        if not path.exists():
            return cls()
        try:
            with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not read them
                if archive.testzip():
                    raise zipfile.BadZipFile
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError, zipfile.BadZipFile):
            raise UserError(f"{path}: damaged; copy it again, or delete it to train from the start") from None
        if check_version(path, saved, VERSION) == 1:
            count = saved["epoch"] - config.first_averaged_epoch
            saved["average"] = {name: total / count for name, total in saved.pop("total").items()}
        del saved[VERSION_KEY]
        return cls(**saved)

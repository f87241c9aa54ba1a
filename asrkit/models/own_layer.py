"""A recurrent layer of the user's own, named by `model.layer._target_`.

Importing runs code, and a model may come from a stranger. So a class is imported only if the user has trained
with it on this machine, or has named it in ASRKIT_ALLOW_LAYERS.
"""

import hashlib
import inspect
import logging
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from asrkit.config import ModelConfig
from asrkit.config.schema import SOURCE, TARGET
from asrkit.errors import UserError
from asrkit.files import cache_dir, content_digest, write_text

log = logging.getLogger(__name__)

ALLOWED = "ASRKIT_ALLOW_LAYERS"


class OwnCell(nn.Module):
    """One direction of the user's layer, called like torch's own recurrent layers."""

    def __init__(self, config: ModelConfig, input_dim: int) -> None:
        super().__init__()
        kind, self.output_dim = _import(config.layer[TARGET]), config.output_dim
        sizes = {"cell_dim": config.cell_dim, "recurrent_dim": config.recurrent_dim}
        signature = inspect.signature(kind)
        arguments = {name: size for name, size in sizes.items() if name in signature.parameters}
        arguments |= {name: value for name, value in config.layer.items() if name not in (TARGET, SOURCE)}
        try:
            signature.bind(input_dim=input_dim, output_dim=config.output_dim, **arguments)
        except TypeError as error:
            raise UserError(
                f"{config.layer[TARGET]}: {error}; it must take input_dim, output_dim and its own keys"
            ) from None
        self.layer = kind(input_dim=input_dim, output_dim=config.output_dim, **arguments)

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        """(T, B, D) to (T, B, output_dim)."""
        y, shape = self.layer(x.transpose(0, 1)), (x.shape[1], len(x), self.output_dim)
        if not isinstance(y, Tensor) or y.shape != shape:
            raise UserError(
                f"{type(self.layer).__name__} must return one tensor, (batch, frames, output_dim)"
            )
        return y.transpose(0, 1), None

    def scale_dropout(self, scale: float) -> None:
        if hasattr(self.layer, "scale_dropout"):
            self.layer.scale_dropout(scale)


def allow_layer(config: ModelConfig) -> None:
    """For a layer that the user's own command names."""
    if config.layer:
        write_text(_permit(config.layer[TARGET]), config.layer[TARGET])


def warn_if_edited(config: ModelConfig) -> None:
    if config.layer and config.layer.get(SOURCE) not in (None, source_digest(config)):
        log.warning("warning: the code of %s has changed since this model was trained", config.layer[TARGET])


def source_digest(config: ModelConfig) -> str:
    """Of the file that defines the layer."""
    try:
        return content_digest(Path(inspect.getfile(_import(config.layer[TARGET]))))[:12]
    except (OSError, TypeError):
        raise UserError(f"{config.layer[TARGET]} has no source file; put the class in a module") from None


def _permit(target: str) -> Path:
    return cache_dir() / "allowed-layers" / hashlib.sha256(target.encode()).hexdigest()[:24]


def _import(target: Any) -> Any:
    if target not in os.environ.get(ALLOWED, "").split(",") and not _permit(str(target)).exists():
        raise UserError(
            f"this model needs the Python class {target!r}, and importing it would run its code; "
            f"if you trust it, put its name in the environment variable {ALLOWED}"
        )
    sys.path.append(here := str(Path.cwd()))  # as under `python -m`
    try:
        kind = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {target} ({error}); put its module here or on PYTHONPATH") from None
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise UserError(f"model.layer._target_={target} is not a subclass of torch.nn.Module")
    return kind

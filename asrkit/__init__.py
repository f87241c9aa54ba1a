"""Speech recognition with fast projected LSTMs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asrkit.inference.recognizer import Recognizer
    from asrkit.models.lstmp import LSTMP
    from asrkit.pipeline.run import Run

__version__ = "0.2.0"
__all__ = ["LSTMP", "Recognizer", "Run"]

# Loaded on first use, so that scoring and --help do not wait for torch.
_MODULES = {
    "LSTMP": "asrkit.models.lstmp",
    "Recognizer": "asrkit.inference.recognizer",
    "Run": "asrkit.pipeline.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'asrkit' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

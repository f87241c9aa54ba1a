"""Speech recognition with fast projected LSTMs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asrkit.models.lstmp import LSTMP
    from asrkit.recognizer import Recognizer

__version__ = "0.1.0"
__all__ = ["LSTMP", "Recognizer"]

# Loaded on first use, so that scoring and --help do not wait for torch.
_MODULES = {"LSTMP": "asrkit.models.lstmp", "Recognizer": "asrkit.recognizer"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'asrkit' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

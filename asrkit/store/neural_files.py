"""A neural language model's files, in a model's folder or in the cache."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import content_digest
from asrkit.store.records import damaged, read_record, write_record

VERSION = 1
HEADER, WEIGHTS, PIECES = "neural.json", "neural.safetensors", "neural.model"


@dataclass(frozen=True)
class NeuralFiles:
    """Of a Hugging Face model, only the name is kept."""

    name: str  # lstmp or hf:NAME
    description: str
    weights: bytes = b""
    pieces: bytes = b""


def save_neural(folder: Path, neural: NeuralFiles) -> None:
    """The header comes last, and so marks the files as complete."""
    parts = {folder / WEIGHTS: neural.weights, folder / PIECES: neural.pieces} if neural.weights else {}
    for path, content in parts.items():
        path.write_bytes(content)
    checksum = content_digest(*parts) if parts else None
    header = {"name": neural.name, "description": neural.description, "sha256": checksum}
    write_record(folder / HEADER, header, VERSION)


def load_neural(folder: Path) -> NeuralFiles:
    header = read_record(folder / HEADER, VERSION)
    with suppress(KeyError, FileNotFoundError):
        parts = [folder / WEIGHTS, folder / PIECES] if header["sha256"] else []
        if not parts or content_digest(*parts) == header["sha256"]:
            return NeuralFiles(str(header["name"]), header["description"], *map(Path.read_bytes, parts))
    raise damaged(folder, "the neural language model's files do not fit together")


def load_cached_neural(folder: Path) -> NeuralFiles | None:
    """None if the entry is missing or damaged, and so must be built."""
    with suppress(OSError, UserError):
        return load_neural(folder)
    return None

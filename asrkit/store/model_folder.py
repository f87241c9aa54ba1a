"""A model on disk: the `model/` of a run, or an export."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asrkit.config import DecoderConfig, FeatureConfig, ModelConfig
from asrkit.errors import UserError
from asrkit.files import content_digest, write_text
from asrkit.ngram.model import NgramModel
from asrkit.store.lm_files import LM_FILES, load_lm, save_lm
from asrkit.store.neural_files import HEADER as NEURAL
from asrkit.store.neural_files import NeuralFiles, load_neural, save_neural
from asrkit.store.records import VERSION_KEY, damaged, read_record, restore, write_record
from asrkit.tokenizer import Tokenizer
from asrkit.tokenizer.phones import PhoneTokenizer
from asrkit.tokenizer.pieces import PieceTokenizer

if TYPE_CHECKING:
    from torch import Tensor

VERSION = 2  # version 1 had no checksums
TOKENIZER_VERSION = EXPORT_VERSION = 1
CONFIG, WEIGHTS, GRAPH = "config.json", "model.safetensors", "model.onnx"
TOKENIZER, PIECES = "tokenizer.json", "tokenizer.model"
PARTS = (WEIGHTS, GRAPH, TOKENIZER, PIECES, *LM_FILES, NEURAL)


@dataclass(frozen=True)
class ModelInfo:
    """All that inference needs besides the weights, the tokenizer and the LM."""

    features: FeatureConfig
    model: ModelConfig
    tokens: int
    normalizer: str
    decoder: DecoderConfig


class ModelFolder:
    """Each file is checked against its checksum when it is read."""

    def __init__(self, path: Path) -> None:
        """`path` is a run folder, its `model/` or an export."""
        path = path.expanduser()
        self.path = path / "model" if (path / "model" / CONFIG).is_file() else path
        if not (config := self.path / CONFIG).is_file():
            raise UserError(
                f"{path}: no model here; name a run's folder, its model/ or an export. "
                "If a run has lost its model/, repeat its command"
            )
        stored = read_record(config, VERSION)
        schemas: dict[str, Any] = {"features": FeatureConfig, "model": ModelConfig, "decoder": DecoderConfig}
        try:
            sections = {name: restore(schema, stored[name], config) for name, schema in schemas.items()}
            self.info = ModelInfo(tokens=stored["tokens"], normalizer=stored["normalizer"], **sections)
            if stored[VERSION_KEY] == 1:
                stored["sha256"] = dict.fromkeys(name for name in PARTS if (self.path / name).exists())
            self._checksums = dict(stored["sha256"])
        except (KeyError, TypeError) as error:
            raise damaged(config, f"it lacks {error}") from None

    @property
    def is_export(self) -> bool:
        return GRAPH in self._checksums

    def graph(self) -> Path:
        return self._checked(GRAPH)

    def weights_digest(self) -> str:
        return content_digest(self._checked(WEIGHTS))

    def weights(self) -> dict[str, "Tensor"]:
        from safetensors import SafetensorError
        from safetensors.torch import load

        try:
            return load(self._checked(WEIGHTS).read_bytes())
        except SafetensorError as error:
            raise damaged(self.path / WEIGHTS, error) from None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        stored = read_record(path := self._checked(TOKENIZER), TOKENIZER_VERSION)
        try:
            if stored["lexicon"]:
                tokenizer: Tokenizer = PhoneTokenizer(stored["lexicon"], stored["tokens"])
            else:
                tokenizer = PieceTokenizer((path := self._checked(PIECES)).read_bytes())
            if tokenizer.tokens == stored["tokens"] and len(tokenizer.tokens) == self.info.tokens:
                return tokenizer
        except (KeyError, RuntimeError):
            pass
        raise damaged(path, "or from another model")

    @cached_property
    def lm(self) -> NgramModel | None:
        if not self._checksums.keys() & set(LM_FILES):
            return None
        for name in LM_FILES:
            self._checked(name)
        return load_lm(self.path)

    @cached_property
    def neural(self) -> NeuralFiles | None:
        return load_neural(self._checked(NEURAL).parent) if NEURAL in self._checksums else None

    def _checked(self, name: str) -> Path:
        if not (path := self.path / name).is_file():
            raise UserError(f"{path} is missing; copy the model again, or repeat its run's command")
        if self._checksums.get(name) and self._checksums[name] != content_digest(path):
            raise UserError(
                f"{path}: damaged (its checksum is wrong); copy it again, or repeat its run's command"
            )
        return path


def write_model(
    folder: Path,
    info: ModelInfo,
    tokenizer: Tokenizer,
    lm: NgramModel | None,
    network: dict[str, "Tensor"] | bytes,
    neural: NeuralFiles | None = None,
) -> None:
    """Fill a new folder. `network` is the weights, or an export's ONNX graph."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(network, bytes):
        (folder / GRAPH).write_bytes(network)
        write_text(folder / "tokens.txt", "".join(f"{token}\n" for token in tokenizer.tokens))
    else:
        from safetensors.torch import save

        (folder / WEIGHTS).write_bytes(
            save({name: each.cpu().contiguous() for name, each in network.items()})
        )
    lexicon = tokenizer.lexicon if isinstance(tokenizer, PhoneTokenizer) else None
    write_record(
        folder / TOKENIZER, {"tokens": tokenizer.tokens, "lexicon": lexicon}, TOKENIZER_VERSION, None
    )
    if not lexicon:
        (folder / PIECES).write_bytes(tokenizer.definition)
    if lm:
        save_lm(folder, lm)
    if neural:
        save_neural(folder, neural)
    checksums = {name: content_digest(folder / name) for name in PARTS if (folder / name).exists()}
    write_record(folder / CONFIG, asdict(info) | {"sha256": checksums}, VERSION)


def describe_export(folder: Path, facts: dict[str, Any]) -> dict[str, Any]:
    """Write export.json, with the files' sizes added to `facts`, and return what it holds."""
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    record = facts | {"graph_bytes": sizes[GRAPH], "total_bytes": sum(sizes.values())}
    write_record(folder / "export.json", record, EXPORT_VERSION)
    return record

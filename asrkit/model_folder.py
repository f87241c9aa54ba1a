"""A trained model on disk: the `model/` folder of a run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from asrkit.config import DecoderConfig, FeatureConfig, ModelConfig
from asrkit.errors import UserError
from asrkit.files import check_format, write_text

if TYPE_CHECKING:
    from asrkit.models.acoustic import AcousticModel

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class ModelInfo:
    """All that inference needs besides the weights, the tokenizer and the LM."""

    features: FeatureConfig
    model: ModelConfig
    tokens: int
    normalizer: str
    decoder: DecoderConfig

    def save(self, folder: Path) -> None:
        write_text(
            folder / CONFIG_FILE, json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2)
        )

    @classmethod
    def load(cls, folder: Path) -> "ModelInfo":
        path = folder / CONFIG_FILE
        try:
            saved = json.loads(path.read_bytes())
            check_format(path, saved["format_version"], FORMAT_VERSION)
            features, model = FeatureConfig(**saved["features"]), ModelConfig(**saved["model"])
            return cls(
                features, model, saved["tokens"], saved["normalizer"], DecoderConfig(**saved["decoder"])
            )
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise UserError(f"{path}: not the config of an asrkit model ({error}); copy it again") from None


def find_model(path: Path) -> Path:
    """The model's folder, given a run folder, its `model/` or an export."""
    for folder in (path / "model", path):
        if (folder / CONFIG_FILE).is_file():
            return folder
    raise UserError(f"{path}: no model here; name the folder of a finished run, its model/ or an export")


def load_model(folder: Path) -> "AcousticModel":
    """The acoustic model, on the CPU and ready to evaluate."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    from asrkit.models.acoustic import AcousticModel

    info = ModelInfo.load(folder)
    model = AcousticModel(info.model, info.features.bins, info.tokens)
    try:
        model.load_state_dict(load_file(folder / WEIGHTS_FILE))
    except SafetensorError as error:
        raise UserError(f"{folder / WEIGHTS_FILE}: damaged ({error}); copy it again") from None
    return model.eval()

"""Loading a Hugging Face model by name or folder. No pickle is read, and no code of its own is run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.inference.engine import require

WEIGHTS = ("model.safetensors", "model-*.safetensors")
SETTINGS = ("*.json", "*.txt", "*.model")


def load_pretrained(name: str, kind: str, model_class: Callable[[str], str], *helpers: str) -> list[Any]:
    """The model, and an instance of each of the `helpers`. Classes go by their names in transformers.

    `model_class` takes the model's type. `kind` says in words what is wanted.
    """
    require("transformers")
    import torch
    import transformers
    from safetensors import SafetensorError

    folder = model_folder(name)
    safe: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    try:
        config = transformers.AutoConfig.from_pretrained(folder, **safe)
        config.transformers_weights = None  # it could name a pickle
        model, loading = getattr(transformers, model_class(config.model_type)).from_pretrained(
            folder,
            config=config,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",  # the config could name a kernel to download
            output_loading_info=True,
            **safe,
        )
        others = [getattr(transformers, each).from_pretrained(folder, **safe) for each in helpers]
    except (OSError, ValueError, TypeError, ImportError, RuntimeError, SafetensorError) as error:
        cure = f"name {kind} that needs no code of its own"
        raise UserError(f"hf:{name} cannot be loaded ({_cause(error)}); {cure}") from None
    # The vector that masks frames serves only in training, and is often left out.
    if missing := sorted(key for key in loading["missing_keys"] if "masked_spec_embed" not in key):
        raise UserError(f"hf:{name} lacks the weights {missing[0]}; name {kind} that is fully trained")
    return [model, *others]


def model_folder(name: str) -> Path:
    """Fetched here, since transformers would ask the hub to convert a model that has only a pickle."""
    from huggingface_hub import snapshot_download

    folder = Path(name).expanduser()
    if not name or not folder.is_dir():
        try:
            folder = Path(snapshot_download(name, allow_patterns=[*WEIGHTS, *SETTINGS]))
        except (OSError, ValueError) as error:
            cure = "check the name and the network"
            raise UserError(
                f"hf:{name} is no folder, and cannot be fetched ({_cause(error)}); {cure}"
            ) from None
    if not any(any(folder.glob(pattern)) for pattern in WEIGHTS):
        raise UserError(f"hf:{name} has no {WEIGHTS[0]}, and other weights could run code; name one that has")
    return folder


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")

"""Hugging Face speech models in place of our own, to cut and label audio before there is one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from asrkit.errors import UserError
from asrkit.inference.engine import require

if TYPE_CHECKING:
    from asrkit.inference.teachers.ctc import CtcTeacher
    from asrkit.inference.teachers.whisper import WhisperTeacher

WEIGHTS = ("model.safetensors", "model-*.safetensors")
SETTINGS = ("*.json", "*.txt", "*.model")


def load_teacher(
    name: str, language: str | None = None, device: str = "cpu"
) -> "CtcTeacher | WhisperTeacher":
    """Load a CTC model or Whisper by name or folder. No pickle is read, and no code of its own is run."""
    require("transformers")
    import torch
    import transformers
    from safetensors import SafetensorError

    from asrkit.inference.teachers.ctc import CtcTeacher
    from asrkit.inference.teachers.whisper import WhisperTeacher
    from asrkit.ops.devices import choose_device

    folder = _folder(name)
    safe: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    try:
        config = transformers.AutoConfig.from_pretrained(folder, **safe)
        config.transformers_weights = None  # it could name a pickle
        is_whisper = config.model_type == "whisper"
        model, loading = (
            transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
        ).from_pretrained(
            folder,
            config=config,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",  # the config could name a kernel to download
            output_loading_info=True,
            **safe,
        )
        extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, **safe)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safe)
    except (OSError, ValueError, TypeError, ImportError, RuntimeError, SafetensorError) as error:
        cure = "name a CTC or Whisper model that needs no code of its own"
        raise UserError(f"hf:{name} cannot be loaded ({_cause(error)}); {cure}") from None
    # The vector that masks frames serves only in training, and is often left out.
    if missing := sorted(key for key in loading["missing_keys"] if "masked_spec_embed" not in key):
        raise UserError(
            f"hf:{name} lacks the weights {missing[0]}; name a model that is trained to transcribe"
        )
    teacher = WhisperTeacher if is_whisper else CtcTeacher
    return teacher(model.to(choose_device(device)), extractor, tokenizer, language)


def _folder(name: str) -> Path:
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

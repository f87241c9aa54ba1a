"""Hugging Face speech models in place of our own, to cut and label audio before there is one."""

from typing import TYPE_CHECKING

from asrkit.inference.hub import load_pretrained

if TYPE_CHECKING:
    from asrkit.inference.teachers.ctc import CtcTeacher
    from asrkit.inference.teachers.whisper import WhisperTeacher


def load_teacher(
    name: str, language: str | None = None, device: str = "cpu"
) -> "CtcTeacher | WhisperTeacher":
    """Load a CTC model or Whisper by name or folder."""
    model, extractor, tokenizer = load_pretrained(
        name,
        "a CTC or Whisper model",
        lambda kind: "AutoModelForSpeechSeq2Seq" if kind == "whisper" else "AutoModelForCTC",
        "AutoFeatureExtractor",
        "AutoTokenizer",
    )
    from asrkit.inference.teachers.ctc import CtcTeacher
    from asrkit.inference.teachers.whisper import WhisperTeacher
    from asrkit.ops.devices import choose_device

    teacher = WhisperTeacher if model.config.model_type == "whisper" else CtcTeacher
    return teacher(model.to(choose_device(device)), extractor, tokenizer, language)

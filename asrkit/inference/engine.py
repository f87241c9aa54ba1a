"""What runs the acoustic model: torch for a trained model, ONNX Runtime for an export."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from asrkit.errors import UserError
from asrkit.store.model_folder import ModelFolder


class Engine(Protocol):
    def __call__(self, samples: np.ndarray, state: Any = None, last: bool = True) -> tuple[np.ndarray, Any]:
        """Float32 samples (N,) to the model's outputs (T, columns) that they complete, and the next state.

        The state is None at the start, and `last` flushes the look-ahead. A model that cannot stream
        takes its whole utterance in one call. An engine keeps nothing, so streams can share it.
        """

    def batch(self, utterances: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The outputs (T, columns) of each of several whole utterances."""

    @property
    def live(self) -> "Engine":
        """The same model in the form that is quickest on short chunks."""


def load_engine(stored: ModelFolder, device: str = "cpu") -> Engine:
    if not stored.is_export:
        from asrkit.inference.torch_engine import TorchEngine

        return TorchEngine(stored, device)
    if device not in ("cpu", "auto"):
        raise UserError(f"an export runs on the CPU; for the device {device}, load the run that it came from")
    return OnnxEngine(stored.graph())


def require(package: str) -> None:
    if not find_spec(package):
        raise UserError(f"this needs {package}; install it: pip install {package}")


class OnnxEngine:
    def __init__(self, graph: Path | bytes) -> None:
        require("onnxruntime")
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidProtobuf

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the time loop is serial; cores are better spent on other streams
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except (Fail, InvalidArgument, InvalidProtobuf) as error:
            raise UserError(f"the export cannot be loaded ({error}); copy or export it again") from None
        names = {each.name for each in self._session.get_inputs()}
        self._streams, self._crf = "state" in names, {"crf": np.array(True)} if "crf" in names else {}

    def __call__(self, samples: np.ndarray, state: Any = None, last: bool = True) -> tuple[np.ndarray, Any]:
        if not self._streams:
            return self._session.run(None, {"waveform": samples} | self._crf)[0], None
        state = np.zeros(0, np.float32) if state is None else state
        log_probs, state = self._session.run(
            None, {"waveform": samples, "state": state, "last": np.array(last)} | self._crf
        )
        return log_probs, state

    @property
    def live(self) -> "OnnxEngine":
        return self

    def batch(self, utterances: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self(samples)[0] for samples in utterances]

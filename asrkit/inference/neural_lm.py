"""The neural language models of the second pass, ours and Hugging Face's, a piece at a time."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load

from asrkit.config.schema import HUB
from asrkit.decoding.rescoring import NeuralLM
from asrkit.errors import UserError
from asrkit.inference.hub import load_pretrained
from asrkit.models.language import BOUNDARY, LanguageModel
from asrkit.ops.devices import choose_device
from asrkit.store.neural_files import NeuralFiles
from asrkit.tokenizer.pieces import PieceTokenizer

KEPT_WORDS = 1 << 16


def load_neural_lm(files: NeuralFiles, spaced: bool, device: str = "cpu") -> NeuralLM:
    if files.name.startswith(HUB):
        return HubLM(files.name.removeprefix(HUB), spaced, choose_device(device))
    return OwnLM(files)


class OwnLM:
    """It stays on the CPU: its steps are too small to repay a trip to a GPU."""

    boundary = BOUNDARY

    def __init__(self, files: NeuralFiles) -> None:
        try:
            self._model, pieces = LanguageModel.restore(load(files.weights)), PieceTokenizer(files.pieces)
        except (SafetensorError, KeyError, RuntimeError):
            raise UserError("the neural language model is damaged; copy the model again") from None
        self.encode = lru_cache(KEPT_WORDS)(pieces.encode)

    @torch.inference_mode()
    def advance(self, state: Any, rows: list[int], pieces: list[int]) -> tuple[np.ndarray, Any]:
        chosen = torch.tensor(rows)
        state = state and [tuple(part[chosen] for part in layer) for layer in state]
        logits, state = self._model(torch.tensor([pieces]), state)
        return logits[0].log_softmax(1).numpy(), state


class HubLM:
    """Any causal model. It sees each sentence as a line of its own, in lower case."""

    def __init__(self, name: str, spaced: bool, device: torch.device) -> None:
        model, tokenizer = load_pretrained(
            name, "a causal language model", lambda _: "AutoModelForCausalLM", "AutoTokenizer"
        )
        self._model, self._tokenizer, self._space = model.to(device), tokenizer, " " * spaced
        self._start = [tokenizer.bos_token_id] * (tokenizer.bos_token_id is not None)
        self.boundary = self._following("\n")[-1]
        self.encode = lru_cache(KEPT_WORDS)(self._encode)

    def _encode(self, word: str) -> list[int]:
        return self._following(self._space + word.lower()) if word else []

    def _following(self, text: str) -> list[int]:
        """The pieces of text within a line. Some tokenizers spell the start of a line otherwise."""
        alone, both = (self._tokenizer.encode(each, add_special_tokens=False) for each in ("1", f"1{text}"))
        return both[len(alone) :]

    @torch.inference_mode()
    def advance(self, state: Any, rows: list[int], pieces: list[int]) -> tuple[np.ndarray, Any]:
        device = self._model.device
        if state is not None:
            state.reorder_cache(torch.tensor(rows, device=device))
        given = torch.tensor([self._start * (state is None) + [piece] for piece in pieces], device=device)
        result = self._model(given, cache=state, use_cache=True)
        return result.logits[:, -1].log_softmax(1).cpu().numpy(), result.cache

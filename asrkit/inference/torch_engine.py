"""A trained model run by torch, a whole utterance or a chunk at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from asrkit.audio.fbank import Fbank
from asrkit.inference.engine import Engine, OnnxEngine
from asrkit.models.acoustic import AcousticModel
from asrkit.ops.devices import choose_device
from asrkit.store.model_folder import ModelFolder


class TorchEngine:
    def __init__(self, stored: ModelFolder, device: str = "cpu") -> None:
        features, self.device = stored.info.features, choose_device(device)
        assert features.sample_rate
        self.fbank = Fbank(features.sample_rate, features.bins).to(self.device)
        self.model = AcousticModel.restore(stored).to(self.device)

    @cached_property
    def live(self) -> Engine:
        """On a few frames, torch's cost for each operation outweighs the arithmetic."""
        if self.device.type != "cpu":
            return self
        from asrkit.onnx.graph import build_graph

        return OnnxEngine(build_graph(self.fbank, self.model, int8=False).SerializeToString())

    @torch.inference_mode()
    def batch(self, utterances: Sequence[np.ndarray]) -> list[np.ndarray]:
        features = [self.fbank(torch.tensor(samples, device=self.device)) for samples in utterances]
        lengths = torch.tensor([len(each) for each in features], device=self.device)
        log_probs, lengths = self.model(pad_sequence(features, batch_first=True), lengths)
        return [row[:length] for row, length in zip(log_probs.cpu().numpy(), lengths.tolist(), strict=True)]

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray, state: Any = None, last: bool = True) -> tuple[np.ndarray, Any]:
        """The state is the samples and the frames that still wait for their context, and the layers' own."""
        model, (left, right) = self.model, self.model.frontend.context
        bins, stride = len(model.mean), model.config.subsampling
        waiting, frames, layers = state or (samples[:0], model.mean.new_zeros(1, left, bins), None)

        samples = np.concatenate([waiting, samples])
        features = self.fbank(torch.from_numpy(samples).to(self.device)[None])
        new = features.shape[1]
        features = model.normalize(features, torch.tensor([new], device=self.device))
        frames = torch.cat([frames, features, frames.new_zeros(1, right * last, bins)], 1)

        count = max(-(-(frames.shape[1] - left - right) // stride), 0)
        log_probs = torch.zeros(1, 0, model.output.out_features)
        if count:
            lengths = None if model.config.streams else torch.tensor([count], device=self.device)
            log_probs, layers = model.run(frames, lengths, layers)
        return log_probs[0].cpu().numpy(), (
            samples[new * self.fbank.shift :],
            frames[:, count * stride :],
            layers,
        )

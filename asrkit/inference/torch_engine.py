"""A trained model run by torch, a whole utterance or a chunk at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.features import Fbank
from asrkit.model_folder import ModelInfo, load_model


class TorchEngine:
    def __init__(self, folder: Path) -> None:
        info = ModelInfo.load(folder)
        assert info.features.sample_rate
        self.fbank, self.model = Fbank(info.features.sample_rate, info.features.bins), load_model(folder)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray, state: Any = None, last: bool = True) -> tuple[np.ndarray, Any]:
        """The state is the samples and the frames that still wait for their context, and the layers' own."""
        model, (left, right) = self.model, self.model.frontend.context
        bins, stride = len(model.mean), model.config.subsampling
        waiting, frames, layers = state or (samples[:0], torch.zeros(1, left, bins), None)

        samples = np.concatenate([waiting, samples])
        features = self.fbank(torch.from_numpy(samples)[None])
        new = features.shape[1]
        features = model.normalize(features, torch.tensor([new]))
        frames = torch.cat([frames, features, torch.zeros(1, right * last, bins)], 1)

        count = max(-(-(frames.shape[1] - left - right) // stride), 0)
        log_probs = torch.zeros(1, 0, model.output.out_features)
        if count:
            log_probs, layers = model.run(frames, torch.tensor([count]), layers)
        return log_probs[0].numpy(), (samples[new * self.fbank.shift :], frames[:, count * stride :], layers)

"""Torch's own recurrent layers, or a user's, behind the LSTMP's interface."""

import torch
from torch import Tensor, nn

from asrkit.config import ModelConfig
from asrkit.models.dropout import Dropout, scaled_mask
from asrkit.models.own_layer import OwnCell

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


class Baseline(nn.Module):
    dropout_scale: Tensor

    def __init__(self, config: ModelConfig, input_dim: int, output_dropout: Dropout) -> None:
        super().__init__()
        # One module a direction: a PackedSequence is many times slower on the CPU than reversing by length.
        self.cells = nn.ModuleList(
            OwnCell(config, input_dim) if config.layer else CELLS[config.cell](input_dim, config.output_dim)
            for _ in range(1 + config.bidirectional)
        )
        self.output_dropout = output_dropout
        self.register_buffer("dropout_scale", torch.ones(()), persistent=False)

    def scale_dropout(self, scale: float) -> None:
        self.dropout_scale.fill_(scale)
        for cell in self.cells:
            if isinstance(cell, OwnCell):
                cell.scale_dropout(scale)

    def forward(self, x: Tensor, lengths: Tensor, state: None = None) -> tuple[Tensor, None]:
        """(B, T, D) with lengths (B,) to (B, T, directions * output_dim), zero on padding."""
        x = x.transpose(0, 1)
        time = torch.arange(len(x), device=x.device)[:, None]
        outputs = [self.cells[0](x)[0]]
        if len(self.cells) == 2:
            reverse = (lengths - 1 - time).remainder(len(x))[..., None]
            outputs.append(self.cells[1](x.take_along_dim(reverse, 0))[0].take_along_dim(reverse, 0))
        y = torch.stack(outputs, 2) * (time < lengths)[..., None, None]
        if self.training and self.output_dropout.p:
            y = y * scaled_mask(self.output_dropout, self.dropout_scale, y.shape)
        return y.flatten(2).transpose(0, 1), None

import torch

from asrkit.config import TrainerConfig
from asrkit.training.checkpoint import Checkpoint


def test_the_sum_of_weights_in_version_1_becomes_their_mean(tmp_path):
    """Of ten epochs the last five are averaged, and eight are done."""
    torch.save({"format_version": 1, "epoch": 8, "total": {"w": torch.tensor(6.0)}}, tmp_path / "last.pt")
    assert Checkpoint.load(tmp_path / "last.pt", TrainerConfig(epochs=10, average=0.5)).average == {"w": 2}

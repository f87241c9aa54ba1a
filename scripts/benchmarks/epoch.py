"""An epoch on the CPU with loading, augmentation, loss and optimiser: fused, reference and torch's LSTM.

The arguments are those of asrkit.train, such as `recipe=librispeech_mini corpus_dir=corpora`. Each arm trains
on a few of the epoch's shuffled batches, and its time is scaled to the whole. The share of the peak counts
only the model's products on frames of speech, not those on padding nor the optimiser's.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from asrkit import cli
from asrkit.config.overrides import plan_jobs
from asrkit.models.acoustic import AcousticModel
from asrkit.pipeline.prepare import Prepared, prepare
from asrkit.store.run_folder import RunFolder
from asrkit.training.hardware import Hardware
from asrkit.training.loading import load_ahead
from asrkit.training.speech import SpeechCourse
from asrkit.training.start import initial_model
from asrkit.training.trainer import Trainer
from scripts.benchmarks.layer import peak_gigaflops, print_row

ARMS = {"model.backend=cpu": 40, "model.backend=reference": 3, "model=lstm": 10}  # batches to time
CPU = Hardware(torch.device("cpu"))


def epoch_seconds(prepared: Prepared, model: AcousticModel, batches: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        course = SpeechCourse(prepared.config, model, prepared.tokenizer, prepared.sets, CPU)
        trainer, epoch = Trainer(prepared.config, course, CPU, RunFolder(Path(folder))), course.epoch(0)
        order, course.epoch = epoch.batches, lambda number: epoch
        for epoch.batches in order[-1:], order[:batches]:  # the first pass warms up
            places = [(0, position) for position in range(len(epoch.batches))]
            trainer.state.batch, start = 0, time.perf_counter()
            trainer._train_epoch(epoch, load_ahead(course, places, False, 0))
        spent = time.perf_counter() - start
    return spent * epoch.frames.sum() / epoch.frames[np.concatenate(epoch.batches)].sum()


def epoch_gigaflops(prepared: Prepared, model: AcousticModel) -> float:
    """Each weight takes a multiplication and an addition in one forward and two backward products."""
    config = prepared.config
    bins = (config.features.bins + 1) // 2
    uses = {"frontend.first.weight": bins, "frontend.second.weight": bins // 2}  # in an output frame
    weights = sum(w.numel() * uses.get(name, 1) for name, w in model.named_parameters() if "weight" in name)
    views = 2 if config.augment.consistency else 1
    return 6e-9 * weights * views * prepared.sets["train"].frames.sum() / config.model.subsampling


def main() -> None:
    cli.take_over_process()
    times: list[float] = []
    for arm, batches in ARMS.items():
        prepared = prepare(plan_jobs([*sys.argv[1:], arm])[0].config, CPU)
        model = initial_model(prepared.config, prepared.tokenizer, prepared.sets["train"])
        if not times:
            peak = peak_gigaflops(
                torch.bfloat16 if prepared.config.trainer.precision == "bf16" else torch.float32
            )
            print_row("Arm", "Parameters", "Epoch, s", "Over the first", "Share of peak")
            print_row("---", *["--:"] * 4)
        times.append(epoch_seconds(prepared, model, batches))
        parameters = sum(parameter.numel() for parameter in model.parameters())
        share = epoch_gigaflops(prepared, model) / times[-1] / peak
        print_row(arm, f"{parameters:,}", times[-1], times[-1] / times[0], f"{share:.0%}")


if __name__ == "__main__":
    main()

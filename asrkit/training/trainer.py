"""The training loop."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_swa_multi_avg_fn

from asrkit.config import Config
from asrkit.config.schedules import Schedule, learning_rate_scale
from asrkit.errors import UserError
from asrkit.store.run_folder import RunFolder
from asrkit.training.checkpoint import Checkpoint
from asrkit.training.course import Batch, Course, Epoch
from asrkit.training.graphs import Replayed
from asrkit.training.hardware import Hardware
from asrkit.training.loading import Place, count_workers, load_ahead
from asrkit.training.monitor import Monitor
from asrkit.training.optim import Optimizer

log = logging.getLogger(__name__)

STEPS_BETWEEN_READINGS = 50  # reading a loss makes the host wait for the device, so losses are read in bulk
SECONDS_BETWEEN_CHECKPOINTS = 60  # within an epoch
MAX_SKIPPED_IN_A_ROW = 10


class Step(NamedTuple):
    """A step whose outcome is still on the device."""

    loss: Tensor
    skipped: Tensor
    frames: int
    items: np.ndarray


class Trainer:
    """Trains a course's model in place, from the checkpoint in `folder` if there is one."""

    def __init__(self, config: Config, course: Course, hardware: Hardware, folder: RunFolder) -> None:
        assert config.trainer.epochs
        model = course.model
        self.config, self.course, self.model = config, course, model
        self.hardware, self.folder, self.epochs = hardware, folder, config.trainer.epochs
        self.schedule = Schedule.parse(config.dropout.schedule)
        dtype = torch.bfloat16 if config.trainer.precision == "bf16" else torch.float32
        self.optimizer = Optimizer(model, config.optim, dtype)
        self.state = Checkpoint.load(folder.checkpoint, config.trainer)
        if self.state.weights:
            model.load_state_dict(self.state.weights)
        if self.state.optimizer:
            self.optimizer.load_state_dict(self.state.optimizer)
        self.objective = course.objective
        if hardware.ranks > 1:
            self.objective = DistributedDataParallel(self.objective, broadcast_buffers=False)
        self.replays = model.replayable and hardware.ranks == 1
        self.differentiate = self._on_device(self._differentiate)
        self.update = self._on_device(self.optimizer.step)
        self.monitor: Monitor | None = None
        self.skipped_in_a_row, self.save_seconds = 0, 0.0
        self.save_time = self.clock = time.monotonic()

    def fit(self) -> Checkpoint:
        state = self.state
        if state.finished:
            return state
        if state.step:
            log.info("Resuming in epoch %d, after step %d", min(state.epoch + 1, self.epochs), state.step)
            if state.hardware != self.hardware.describe():
                log.warning("The run began on %s; this continuation is not bit-exact", state.hardware)
        state.hardware = self.hardware.describe()
        epoch, workers = self.course.epoch(state.epoch), 0
        if self.hardware.device.type == "cuda":
            # Memory runs out now or never.
            self._backward(largest := epoch.load(epoch.largest(), self.replays), 0.0, last=True)
            self.optimizer.zero_grad()
            workers = count_workers(self.hardware, largest)
        batches = load_ahead(self.course, self._places(state.epoch, state.batch), self.replays, workers)
        if self.hardware.rank == 0:
            self.monitor = Monitor(self.folder, self.epochs, self._progress(epoch, state.batch), state.step)
        self.clock = time.monotonic()
        try:
            while state.epoch < self.epochs:
                self._train_epoch(self.course.epoch(state.epoch), batches)
                self._end_epoch()
        finally:
            batches.close()
            if self.monitor:
                self.monitor.close()
        self._choose_weights()
        state.finished, state.best, state.average = True, {}, {}
        self._save()
        return state

    def _progress(self, epoch: Epoch, batches_done: float) -> float:
        """The fraction of all training that is done at this point of the epoch."""
        return (self.state.epoch + batches_done / len(epoch.batches)) / self.epochs

    def _deal(self, epoch: Epoch, first: int) -> Iterator[tuple[int, int, range]]:
        """Each step's first batch, its end and this rank's share: `ranks * accumulate`, dealt out in turn."""
        count, size = len(epoch.batches), self.hardware.ranks * self.config.trainer.accumulate
        for start in range(first, count, size):
            end = min(start + size, count)
            yield start, end, range(start + self.hardware.rank, end, self.hardware.ranks)

    def _places(self, first_epoch: int, first_batch: int) -> Iterator[Place]:
        """This rank's batches from here to the end of training."""
        for number in range(first_epoch, self.epochs):
            for *_, share in self._deal(self.course.epoch(number), first_batch * (number == first_epoch)):
                # A rank that the epoch's end leaves without a batch runs one at zero weight, to keep in step.
                yield from ((number, position) for position in share or [0])

    def _train_epoch(self, epoch: Epoch, batches: Iterator[Batch]) -> None:
        state, ranks, count = self.state, self.hardware.ranks, len(epoch.batches)
        pending: list[Step] = []
        self.model.train()
        for start, end, share in self._deal(epoch, state.batch):
            items = np.concatenate(epoch.batches[start:end])
            frames, progress = epoch.outputs(items), self._progress(epoch, (start + end) / 2)
            self.model.scale_dropout(self.schedule.scale(progress))
            weight = ranks / frames if share else 0.0  # DistributedDataParallel divides by the ranks
            passes = max(len(share), 1)
            losses = [self._backward(next(batches), weight, last=n == passes - 1) for n in range(passes)]
            skipped = self.update(torch.tensor(learning_rate_scale(self.config.optim, progress)))
            pending.append(Step(torch.stack(losses).sum() * bool(share), skipped, frames, items))
            state.batch, state.step = end, state.step + 1
            if self.monitor:
                self.monitor.advance(self._progress(epoch, end))
            if len(pending) == STEPS_BETWEEN_READINGS or end == count:
                self._read(pending)
                pending = []
                if end < count and time.monotonic() - self.save_time > SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()

    def _backward(self, batch: Batch, weight: float, last: bool) -> Tensor:
        """Add `weight` times the batch's gradient; the ranks exchange theirs on the `last` pass of a step."""
        device = self.hardware.device
        on_gpu = device.type == "cuda"
        (torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator).manual_seed(
            batch.seed
        )
        deferred = not last and isinstance(self.objective, DistributedDataParallel)
        with self.objective.no_sync() if deferred else nullcontext():  # type: ignore[operator]
            return self.differentiate(torch.tensor(weight), *batch.tensors)

    def _differentiate(self, weight: Tensor, *tensors: Tensor) -> Tensor:
        loss = self.objective(*tensors)
        # The second term makes the gradient non-finite whenever the loss is, so one test serves both.
        (loss * (weight + 0 * loss.detach())).backward()
        return loss.detach()

    def _on_device(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return (
            Replayed(function)
            if self.replays
            else lambda *tensors: function(*map(self.hardware.send, tensors))
        )

    def _read(self, steps: list[Step]) -> None:
        losses = self.hardware.sum(torch.stack([step.loss for step in steps])).tolist()
        skips = torch.stack([step.skipped for step in steps]).tolist()
        for step, loss, skipped in zip(steps, losses, skips, strict=True):
            self.skipped_in_a_row = self.skipped_in_a_row + 1 if skipped else 0
            if not skipped:
                self.state.loss_sum += loss
                self.state.frame_sum += step.frames
                continue
            ids = self.course.describe(step.items)
            log.warning("Skipped a step whose loss or gradient is not finite, on: %s", ids)
            if self.skipped_in_a_row == MAX_SKIPPED_IN_A_ROW:
                raise UserError(
                    f"{MAX_SKIPPED_IN_A_ROW} steps in a row had a non-finite loss or gradient; "
                    "lower optim.lr and optim.muon_lr, or check the audio of the utterances in the log"
                )

    def _end_epoch(self) -> None:
        state = self.state
        progress = (state.epoch + 1) / self.epochs
        scale = self.schedule.scale(progress)
        self.model.scale_dropout(scale)
        dev = self.course.check()
        row = {
            "epoch": state.epoch + 1,
            "step": state.step,
            "progress": progress,
            "seconds": self._seconds(),
            "train_loss": state.loss_sum / max(state.frame_sum, 1),
            **dev.figures,
            "lr": self.config.optim.lr * learning_rate_scale(self.config.optim, progress),
            "dropout": {place: scale * peak for place, peak in self.config.dropout.peaks.items()},
        }
        state.history.append(row)
        state.epoch, state.batch, state.loss_sum, state.frame_sum = state.epoch + 1, 0, 0.0, 0
        weights = self.model.state_dict()
        if self._best_epoch() is row:
            state.best = {name: tensor.clone() for name, tensor in weights.items()}
        if (averaged := state.epoch - 1 - self.config.trainer.first_averaged_epoch) >= 0:
            latest = [tensor.to("cpu", copy=True) for tensor in weights.values()]
            state.average = state.average or dict(zip(weights, latest, strict=True))
            get_swa_multi_avg_fn()([state.average[name] for name in weights], latest, averaged)
        if self.monitor:
            self.monitor.end_epoch(state.history, dev)
        # Epochs can be so short that saving each would show in the time.
        if time.monotonic() - self.save_time > 30 * self.save_seconds:
            self._save()

    def _choose_weights(self) -> None:
        """Take the average of the last epochs, unless one epoch beats it on dev by every criterion.

        The best of many epochs on a small dev set is often just the luckiest, hence the strictness.
        """
        self.model.load_state_dict(self.state.average)
        average, best = self.course.check().figures, self._best_epoch()
        if all(best[name] < average[name] for name in self.course.criteria):
            self.model.load_state_dict(self.state.best)
            log.info("Keeping epoch %d, the best on dev", best["epoch"])
        else:
            log.info("Keeping the average from epoch %d on", self.config.trainer.first_averaged_epoch + 1)

    def _best_epoch(self) -> dict[str, Any]:
        return min(self.state.history, key=lambda row: [row[name] for name in self.course.criteria])

    def _seconds(self) -> float:
        now = time.monotonic()
        self.state.seconds, self.clock = self.state.seconds + now - self.clock, now
        return self.state.seconds

    def _save(self) -> None:
        state, started = self.state, time.monotonic()
        self._seconds()
        state.weights = self.model.state_dict()
        state.optimizer = [] if state.finished else self.optimizer.state_dict()
        if self.hardware.rank == 0:
            state.save(self.folder.checkpoint)
        self.save_time = time.monotonic()
        self.save_seconds = self.save_time - started

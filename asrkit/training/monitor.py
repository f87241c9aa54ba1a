"""What the user sees of training: a progress bar, the log, metrics.jsonl and TensorBoard."""

import logging
import sys
import time
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from asrkit.config.keys import flatten
from asrkit.store.run_folder import RunFolder
from asrkit.training.course import Checkup

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 60
SAMPLE_CHARACTERS = 100


class Monitor:
    def __init__(self, folder: RunFolder, epochs: int, done: float, step: int) -> None:
        """`done` and `step` say where this process takes over."""
        self.folder, self.epochs = folder, epochs
        self.start, self.start_time = done, time.monotonic()
        self.line_time = self.start_time
        folder.tensorboard.mkdir(parents=True, exist_ok=True)
        self.events = folder.tensorboard / f"events.out.tfevents.{time.time():.6f}"
        self._write_event(file_version="brain.Event:2")
        # This hides what an earlier process recorded after its last checkpoint.
        self._write_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
        self.bar = Progress(*columns, console=Console(stderr=True), transient=True)
        self.task = self.bar.add_task("", total=1.0)

    def advance(self, done: float) -> None:
        status = (
            f"epoch {min(int(done * self.epochs) + 1, self.epochs)}/{self.epochs}, {self._time_left(done)}"
        )
        if sys.stderr.isatty():
            self.bar.update(self.task, completed=done, description=status)
            self.bar.start()
        elif time.monotonic() - self.line_time > SECONDS_BETWEEN_LINES:
            self.line_time = time.monotonic()
            log.info("%s (%.0f%% done)", status, 100 * done)

    def end_epoch(self, history: list[dict[str, Any]], dev: Checkup) -> None:
        self._hide_bar()
        row, self.line_time = history[-1], time.monotonic()
        dropout = " ".join(f"{place} {p:.3f}" for place, p in row["dropout"].items()) or "0"
        log.info(
            f"epoch {row['epoch']}/{self.epochs}: loss {row['train_loss']:.3f}, "
            f"dev loss {row['dev_loss']:.3f} {dev.summary}, p {dropout}, {self._time_left(row['progress'])}"
        )
        if dev.examples:
            self._show_example(row["epoch"], dev.examples)
        self.folder.save_metrics(history)
        values = [Summary.Value(tag=k, simple_value=v) for k, v in flatten(row).items() if k != "step"]
        self._write_event(step=row["step"], summary=Summary(value=values))

    def close(self) -> None:
        self._hide_bar()

    def _show_example(self, epoch: int, examples: list[tuple[str, str]]) -> None:
        silent = not any(heard for _, heard in examples)
        if silent or epoch == self.epochs or (epoch - 1) % max(self.epochs // 10, 1) == 0:
            said, heard = examples[epoch * 7919 % len(examples)]
            log.info("  ref: %s", said[:SAMPLE_CHARACTERS])
            log.info("  hyp: %s", heard[:SAMPLE_CHARACTERS])
        if silent:
            log.warning(
                "  Only blanks come out. That is how CTC begins; if it lasts, train for more epochs, "
                "lower the learning rate, or check that the transcripts match the audio."
            )

    def _write_event(self, **fields: Any) -> None:
        """Not through SummaryWriter, whose thread dies with a traceback on a full disk."""
        with self.events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())

    def _hide_bar(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def _time_left(self, done: float) -> str:
        seconds = (time.monotonic() - self.start_time) * (1 - done) / max(done - self.start, 1e-9)
        return f"{timedelta(seconds=round(seconds))} left"

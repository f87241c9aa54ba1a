"""The command line, from Python. Each method imports its stage, so that opening a run needs no torch."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asrkit.config import Config
from asrkit.config.overrides import Job, plan_jobs, quote
from asrkit.store.results import Row, read_results
from asrkit.store.run_folder import RunFolder

if TYPE_CHECKING:
    from asrkit.inference.recognizer import Audio, Recognizer

Place = str | PathLike[str]


class Run:
    """A run folder. A fault that the user can mend raises `asrkit.errors.UserError`."""

    def __init__(self, path: Place) -> None:
        self.path = Path(path).expanduser().absolute()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def open(cls, path: Place) -> "Run":
        run = cls(path)
        RunFolder(run.path).config()
        return run

    @classmethod
    def train(cls, *overrides: str, config_dir: str | None = None) -> "Run":
        """`asrkit train`: train, resume or find finished the run with these settings."""
        [job] = _plan(overrides, config_dir, sweep=False)
        from asrkit.pipeline.stages import run_stages

        run_stages(job)
        return cls(job.config.run_dir or "")

    @classmethod
    def sweep(cls, *overrides: str, config_dir: str | None = None, select: str | None = None) -> list["Run"]:
        """`asrkit train -m`: a run for each combination of the values, and then their comparison.

        With `select`, that shows each arm at the value of this key that is best on dev.
        """
        from asrkit.pipeline.sweep import sweep

        jobs = _plan(overrides, config_dir, sweep=True)
        return [cls(folder) for folder in sweep(jobs, overrides, config_dir, select)]

    @staticmethod
    def compare(*folders: Place, **options: Any) -> dict[str, Any]:
        """`asrkit compare`, of runs or of folders above them. Returns what comparison.json holds."""
        from asrkit.reports.comparison import compare_runs

        return compare_runs([Path(folder) for folder in folders], **options)

    @property
    def config(self) -> Config:
        return RunFolder(self.path).config()

    @property
    def results(self) -> list[Row]:
        """The rows of results.json: one for each set and decoder."""
        return read_results(self.path)

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The losses and dev error rates after each epoch."""
        return RunFolder(self.path).metrics()

    def recognizer(self, **options: Any) -> "Recognizer":
        """The run's model, with the options of `Recognizer.load`."""
        from asrkit.inference.recognizer import Recognizer

        return Recognizer.load(self.path, **options)

    def adapted(
        self, audio: Iterable["Audio"], sample_rate: int | None = None, **options: Any
    ) -> "Recognizer":
        """That recogniser, adapted to the speaker of these recordings. They need no transcripts."""
        from asrkit.pipeline.speakers import adapt_recognizer

        recordings = [audio] if isinstance(audio, str | PathLike) or hasattr(audio, "shape") else audio
        device = options.get("device", "cpu")
        return adapt_recognizer(self.recognizer(**options), self.path, recordings, sample_rate, device)  # type: ignore[arg-type]

    def decode(self, *overrides: str) -> list[Row]:
        """`asrkit decode`. Returns the rows that it wrote."""
        from asrkit.pipeline.redecode import decode_again

        return decode_again([f"run_dir={quote(self.path)}", *overrides])

    def evaluate(self, data: Place | Mapping[str, Place], *overrides: str) -> list[Row]:
        """Score a corpus, or several by name, and return the new rows: greedy, then from the search."""
        if isinstance(data, Mapping):
            sets = ",".join(f"{name}:{quote(path)}" for name, path in data.items())
            return self.decode(f"data.test={{{sets}}}", *overrides)
        return self.decode(f"data.test={quote(data)}", *overrides)

    def export(self, out: Place, int8: bool = False) -> dict[str, Any]:
        """`asrkit export`. Returns what export.json holds."""
        from asrkit.pipeline.exporting import export

        return export(self.path, Path(out), int8)


def _plan(overrides: Sequence[str], config_dir: str | None, sweep: bool) -> list[Job]:
    """Every job is checked before the first one starts."""
    from asrkit.data.corpora import check_corpus

    jobs = plan_jobs(overrides, config_dir, sweep)
    for job in jobs:
        check_corpus(job.config.data.corpus)
    return jobs

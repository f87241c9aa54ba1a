import json
import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import soundfile

import asrkit

EXPECTED_SKIPS = ("needs a GPU", "needs the corpora beside the checkout", "needs Kaldi's")


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that skips for lack of a tool")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_unexpected_skip((yield), collector.config)


def fail_unexpected_skip(report, config):
    expected = any(reason in str(report.longrepr) for reason in EXPECTED_SKIPS)
    if report.skipped and config.getoption("--strict-skips") and not expected:
        report.outcome, report.longrepr = "failed", f"unexpected skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ASRKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """Real speech and other projects' sample files, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the corpora beside the checkout")
    return folder


@pytest.fixture(scope="session")
def tone_corpus(tmp_path_factory):
    """Synthetic "speech" in which each letter is a tone, so that a tiny model learns it in seconds."""
    folder, rng = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    time = np.arange(1600) / 16000
    sounds = {letter: np.sin(2 * np.pi * 500 * (n + 1) * time) for n, letter in enumerate("abcd")} | {
        " ": 0 * time
    }
    for name, count in (("train", 60), ("test", 8)):
        rows = []
        for n in range(count):
            text = " ".join(rng.choice(["ab", "cad", "bd", "dc"], rng.integers(1, 4)))
            samples = 0.3 * np.concatenate([sounds[letter] for letter in f" {text} "])
            soundfile.write(folder / f"{name}{n}.wav", samples + rng.normal(0, 0.01, len(samples)), 16000)
            rows.append(json.dumps({"audio": f"{name}{n}.wav", "text": text, "speaker": f"{name}{n % 4}"}))
        (folder / f"{name}.jsonl").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def tiny(tone_corpus):
    """The overrides of a run that takes a second."""
    data = [f"data.{name}={tone_corpus}/{name}.jsonl" for name in ("train", "test")]
    model = ["model.layers=1", "model.cell_dim=32", "model.channels=4", "features.bins=24"]
    trainer = ["trainer.epochs=2", "trainer.batch_seconds=5", "trainer.threads=1", "trainer.device=cpu"]
    return ["recipe=custom", *data, *model, *trainer, "augment=clean", "decoder=greedy"]


@pytest.fixture
def command(monkeypatch):
    """Run `python -m asrkit.NAME ...` in this process. A failure is a SystemExit that holds the message."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        import_module(f"asrkit.{name}").main()

    return run


@pytest.fixture(scope="session")
def learning(tiny):
    """The overrides of a run that learns the tones, and has an LM."""
    return [*tiny, "decoder=beam", "trainer.epochs=40"]


@pytest.fixture(scope="session")
def finished_run(learning, tmp_path_factory):
    return asrkit.Run.train(*learning, f"run_dir={tmp_path_factory.mktemp('finished')}")


@pytest.fixture
def run(finished_run, tmp_path):
    """A finished run that the test may change."""
    return asrkit.Run.open(shutil.copytree(finished_run.path, tmp_path / "run"))

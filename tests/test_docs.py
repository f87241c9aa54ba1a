"""The manual's commands and examples run as they are written, with the demo corpus in place of any other."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from glob import glob
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit import Run
from asrkit.audio.reading import read_audio

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "asrkit/demo"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These need a network, a device, a cluster or a large corpus, or are only a part of a command.
NOT_HERE = re.compile(
    r"^(make|source|pip|arecord|ffmpeg|torchrun|data\.)|scripts\.benchmarks|launcher=slurm|thchs30|\.cuda\(\)"
)
STAND_INS = {
    r"recipe=(an4|librispeech\w*)": "recipe=demo",
    r"hf:\S+(.*) --language en": r"exp/demo/default\1",
    r"\b(MODEL|their-model)\b": "exp/demo/default",
    '--text "turn it off"': "--text 'turn it off' --verbatim",
    "seed=1,2,3": "seed=1,2",
    "python -m asrkit.": "asrkit ",
}
SMALL = ["trainer.epochs=1", "trainer.threads=1", "model.layers=1", "model.cell_dim=16", "decoder.beam=2"]


def utterances(name):
    rows = map(json.loads, (DEMO / f"{name}.jsonl").read_text().splitlines())
    return [(DEMO / row["audio"], row["text"]) for row in rows]


def write_table(path, rows, header="audio,text"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def write_recording(path, rows):
    """Utterances with pauses between them, and their text. A file's content counts, not its suffix."""
    path.parent.mkdir(exist_ok=True)
    parts = [part for audio, _ in rows for part in (read_audio(audio, 16000), np.zeros(20000))]
    soundfile.write(path, np.concatenate(parts), 16000, format="WAV")
    path.with_suffix(".txt").write_text("\n".join(text for _, text in rows))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the pages suppose that their reader has."""
    folder, train, test = tmp_path_factory.mktemp("reader"), utterances("train"), utterances("test")
    for name in "asrkit", "docs", "README.md":
        (folder / name).symlink_to(ROOT / name)
    for name, rows in ("train", train[:40]), ("test", test[:8]), ("calls", test[8:48]):
        write_table(folder / f"{name}.csv", rows)
    splits = ["train"] * 30 + ["dev", "test"] * 5
    write_table(
        folder / "all.csv", [(*row, s) for row, s in zip(train, splits, strict=False)], "audio,text,split"
    )
    for number, row in enumerate(test[:30], 1):
        write_recording(folder / f"recordings/{number:04}.wav", [row])
    for name in "speech.wav", "talk.mp3", "calls/a.wav", "talks/a.wav", "recordings/story.m4a":
        write_recording(folder / name, [*test[30:33], next(row for row in train if "turn" in row[1])])
    write_recording(folder / "corrected/a.wav", train[100:140])
    noise = np.random.default_rng(0).normal(0, 0.1, 48000)
    for name, samples in ("factory_noise", noise), ("impulse_responses", noise * 0.999 ** np.arange(48000)):
        (folder / name).mkdir()
        soundfile.write(folder / name / "a.wav", samples, 16000)

    run = Run.train("recipe=demo", "trainer.epochs=7", f"run_dir={folder}/exp/an4/default")
    shutil.copytree(run.path, folder / "exp/demo/default")
    align = ["align", run.path, "corrected", "--format", "eaf", "--output-dir", "corrected"]
    subprocess.run([sys.executable, "-m", "asrkit", *align], cwd=folder, check=True)
    Run.train("recipe=demo", "model=streaming", *SMALL, f"run_dir={folder}/live").export(folder / "exported")
    return folder


def run_line(line, command, cleanup):
    line = re.sub(r"^\$ |^ASRKIT_\w+=\S+ ", "", line)
    for pattern, stand_in in STAND_INS.items():
        line = re.sub(pattern, stand_in, line)
    if not line.startswith("asrkit "):
        subprocess.run(line, shell=True, check=True)
        return None
    line, _, output = line.partition(" > ")
    _, name, *words = shlex.split(line, comments=True)
    words = [each for word in words for each in sorted(glob(word)) or [word]]  # noqa: PTH207
    if name == "serve":
        arguments = [sys.executable, "-m", "asrkit.serve", *words, "--port", "0"]
        server = cleanup.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True))
        cleanup.callback(server.terminate)
        return server.stdout.readline().split()[-1]
    if name == "train":
        first = next(index for index, word in enumerate(words) if "=" in word)
        words[first:first] = SMALL + ["data.train=train.csv"] * ("recipe=demo" in words) + ["data.rounds=1"]
    if name == "export":
        shutil.rmtree(words[1])
    for draft in Path("recordings").glob("*.eaf"):  # the page tells its reader to delete them
        draft.unlink()
    with Path(output.split()[0] if output else "out").open("w") as file, redirect_stdout(file):
        command(name, *words)
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_examples_run(page, files, command, tmp_path, monkeypatch):
    blocks = [
        block for block in BLOCK.findall(page.read_text()) if block[0] in ("sh", "console", "python", "yaml")
    ]
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "reader", symlinks=True))
    if page.stem == "ablation":  # its comparison takes in every run of the recipe
        shutil.rmtree("exp")
    names, address = {}, "ws://127.0.0.1:2700"
    with ExitStack() as cleanup:
        for kind, text in blocks:
            if kind == "yaml":
                Path("my-conf/recipe").mkdir(parents=True)
                Path("my-conf/recipe/calls.yaml").write_text(text)
            elif "class Zoneout" in text:
                Path("zoneout.py").write_text(text)
            elif kind == "python" and not NOT_HERE.search(text):
                text = text.replace('Run.train("recipe=demo"', f'Run.train("recipe=demo", *{SMALL}')
                exec(text.replace("ws://127.0.0.1:2700", address), names)
            elif kind != "python":
                lines = re.findall(r"(?m)^\$ .*" if kind == "console" else r"(?m)^\S.*", text)
                for line in lines:
                    address = (not NOT_HERE.search(line) and run_line(line, command, cleanup)) or address
                if kind == "console":
                    assert Path("out").read_text().strip() == text.rpartition(lines[-1])[2].strip()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("recipes/*/*.md"))])
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                name
            )


def test_the_list_of_keys_is_that_of_the_schema(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.list_keys import page

    assert (ROOT / "docs/keys.md").read_text() == page()

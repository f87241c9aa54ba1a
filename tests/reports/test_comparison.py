import csv
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from asrkit.errors import UserError
from asrkit.reports import comparison, tables
from asrkit.reports.arms import choose_baseline, group_runs
from asrkit.reports.comparison import compare_runs
from asrkit.reports.folder import RunView
from asrkit.scoring.transcripts import read_transcripts
from asrkit.store.run_folder import find_runs

BOOTCI = shutil.which("compute-wer-bootci")


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(comparison, "_write_pictures", lambda *_: None)


def test_a_sweep_becomes_every_format(tmp_path, make_run):
    plan = {"combined": [0.1] * 3, "none": [0.3] * 3, "per_element": [0.2, 0.3, 0.35], "per_frame": [0.6] * 3}
    for dropout, rates in plan.items():
        for seed, rate in enumerate(rates, 1):
            make_run(tmp_path / dropout / str(seed), dropout, seed, rate, {"trainer.threads": seed})
    command = [sys.executable, "-X", "importtime", "-m", "asrkit.compare", tmp_path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    summary = json.loads(done.stdout)
    assert {arm["name"]: arm["verdict"] for arm in summary["arms"]} == {
        "dropout=none": "baseline",
        "dropout=combined": "better",
        "dropout=per_element": "not distinguishable",
        "dropout=per_frame": "worse",
    }
    rates = [json.loads(path.read_text())[0]["wer"] for path in tmp_path.glob("combined/*/results.json")]
    baseline, arm = summary["arms"][:2]
    assert (arm["wer"], arm["wer_std"]) == pytest.approx((np.mean(rates), np.std(rates, ddof=1)))
    assert (arm["difference"], arm["train_seconds"]) == pytest.approx((arm["wer"] - baseline["wer"], 62))

    output = tmp_path / "comparison"
    assert json.loads((output / "comparison.json").read_text()) == summary
    assert (
        float(list(csv.DictReader((output / "comparison.csv").read_text().splitlines()))[1]["wer"])
        == arm["wer"]
    )
    for suffix in "md", "tex", "html":
        text = (output / f"comparison.{suffix}").read_text()
        assert f"{arm['wer']:.2f}" in text and str(tmp_path) not in text
    assert (output / "forest.png").read_bytes().startswith(b"\x89PNG")
    assert (output / "forest.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "arms",
    [
        {
            "dropout=none": ("none", {"dropout.p": 0.3}),
            "dropout=per_frame dropout.p=0.1": ("per_frame", {"dropout.gates.p": 0.1}),
            "dropout=combined dropout.p=0.2": ("combined", {"dropout.p": 0.2}),
        },
        {
            "model.cell_dim=64": ("none", {"model.cell_dim": 64, "model.output_dim": 32}),
            "model.cell_dim=96": ("none", {"model.cell_dim": 96, "model.output_dim": 48}),
        },
        {
            "default": ("none", {}),
            "lm.text=a/text": ("none", {"lm.text": "/home/me/a/text"}),
            'lm.text=["b/text"]': ("none", {"lm.text": ["/home/me/b/text"]}),
        },
    ],
)
def test_arms_are_named_by_what_sets_them_apart(tmp_path, make_run, arms):
    for number, (dropout, settings) in enumerate(arms.values()):
        make_run(tmp_path / str(number), dropout, settings=settings)
    found = group_runs(list(map(RunView, find_runs([tmp_path]))), ("test", "beam"))
    assert [arm.name for arm in found] == list(arms)
    assert choose_baseline(found, None) is found[0]
    assert choose_baseline(found, list(arms)[1]) is choose_baseline(found, str(tmp_path / "1")) is found[1]
    with pytest.raises(UserError, match="choose one of"):
        choose_baseline(found, "recipe=demo")


def test_failed_missing_and_repeated_runs_are_listed(tmp_path, make_run, no_pictures, capsys):
    for seed in 1, 2, 3, 4:
        make_run(tmp_path / f"none{seed}", seed=seed)
    make_run(tmp_path / "repeat", settings={"dropout.p": 0.4})  # a rate that nothing uses
    for seed in 1, 2, 3:
        make_run(tmp_path / f"combined{seed}", "combined", seed, decodes=[] if seed == 3 else None)
    for name in "crashed/train.log", "conf/config.yaml", "none1/.hydra/config.yaml":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("seed: 1\n")
    summary = compare_runs([tmp_path, tmp_path / "none1"], tmp_path / "out")
    assert [(each["status"], each["run"]) for each in summary["left_out"]] == [
        ("failed or unfinished", "combined3"),
        ("failed or unfinished", "crashed"),
        ("repeats another run", "repeat"),
        ("missing", "dropout=combined seed=4"),
    ]
    assert [len(arm["runs"]) for arm in summary["arms"]] == [4, 2]
    assert "Not paired by seed" in capsys.readouterr().out


def test_one_seed_gives_no_verdict_and_the_set_can_be_chosen(tmp_path, make_run, no_pictures, capsys):
    decodes = [(name, decoder) for name in ("dev", "test") for decoder in ("greedy", "beam")]
    make_run(tmp_path / "a", decodes=decodes)
    make_run(tmp_path / "b", "combined", rate=0.05, decodes=decodes)
    assert compare_runs([tmp_path])["arms"][1]["verdict"] == "needs more seeds"
    assert re.match(r"test set, beam decoder.*With one seed", capsys.readouterr().out, re.DOTALL)
    assert compare_runs([tmp_path], set_name="dev", baseline="dropout=combined")["arms"][1]["difference"] > 0
    assert [path.name for path in sorted(tmp_path.glob("comparison*"))] == ["comparison", "comparison-dev"]
    with pytest.raises(UserError, match="choose from test/beam"):
        compare_runs([tmp_path], set_name="eval")


def test_references_must_match_but_not_their_order(tmp_path, make_run, make_utterances, no_pictures):
    utterances = make_utterances()
    make_run(tmp_path / "a", rate=0)
    make_run(tmp_path / "b", "combined", rate=0, utterances=utterances[::-1])
    assert compare_runs([tmp_path])["arms"][1]["interval"] == (0, 0)
    make_run(tmp_path / "c", "per_frame", utterances=[utterances[0]._replace(text="x"), *utterances[1:]])
    with pytest.raises(UserError, match=r"different references.*'u0'"):
        compare_runs([tmp_path])


def test_no_finished_run_is_an_error(tmp_path, make_run):
    with pytest.raises(UserError, match="no finished run"):
        compare_runs([make_run(tmp_path / "a", decodes=[])])


def test_names_stay_text(tmp_path, make_run, no_pictures):
    for number, name in enumerate(["plain", r"<script>|\input{x}_&"]):
        make_run(tmp_path / str(number), settings={"label": name}, decodes=[("=1+1", "greedy")])
    summary = compare_runs([tmp_path])
    assert r"\<script\>\|\\input{x}\_\&" in tables.markdown(summary)
    assert r"$<$script$>$$|$$\backslash$input$\{$x$\}$" in tables.latex(summary)
    assert list(csv.DictReader(tables.spreadsheet(summary).splitlines()))[1]["set"] == "'=1+1"


BOTH = [("dev", "greedy"), ("test", "greedy")]


@pytest.fixture
def grid(tmp_path, make_run):
    """Dev prefers p = 0.2 for combined and 0.3 for per_frame; test would prefer 0.1 for both."""
    plan = {("none", 0.1): (0.3, 0.3)}
    plan |= {("combined", 0.1): (0.3, 0.05), ("combined", 0.2): (0.15, 0.22), ("combined", 0.3): (0.3, 0.3)}
    plan |= {("per_frame", 0.1): (0.4, 0.05), ("per_frame", 0.3): (0.2, 0.29)}
    for ((dropout, p), (dev, test)), seed in product(plan.items(), (1, 2, 3)):
        rates = {"dev": dev, "test": test}
        make_run(tmp_path / f"{dropout}-{p}-{seed}", dropout, seed, rates, {"dropout.p": p}, decodes=BOTH)
    return tmp_path


def test_select_chooses_on_dev_and_shows_test_for_those_alone(grid, no_pictures, capsys):
    summary = compare_runs([grid], select="dropout.p")
    titles = ["No dropout", "Combined dropout, p = 0.2", "Per-frame dropout, p = 0.3"]
    assert [arm["title"] for arm in summary["arms"]] == titles
    assert [arm["selection"]["at_an_end"] for arm in summary["arms"][1:]] == [False, True]
    shown = capsys.readouterr().out + "".join(map(Path.read_text, (grid / "comparison").iterdir()))
    assert "corrected for 2 comparisons" in shown and "p=0.1" not in shown and not summary["left_out"]

    stored = [json.loads(path.read_text()) for path in sorted(grid.glob("combined-0.2-*/results.json"))]
    dev, test = ([row["wer"] for rows in stored for row in rows if row["set"] == name] for name, _ in BOTH)
    assert f"{np.mean(dev):.2f} ± {np.std(dev, ddof=1):.2f}  {np.mean(test):.2f}" in shown
    assert "  ".join(f"{rate:.2f}" for rate in test) in shown
    assert [arm["title"] for arm in compare_runs([grid], select="dropout")["arms"]] == titles[1:2]


def test_select_compares_equal_seeds_and_needs_dev(grid, make_run, no_pictures):
    make_run(grid / "lucky", "per_frame", 4, 0, {"dropout.p": 0.1}, decodes=BOTH)
    assert compare_runs([grid], select="dropout.p")["arms"][2]["selection"]["seeds"] == [1, 2, 3]
    make_run(grid / "undecoded", "per_frame", 5, 0, {"dropout.p": 0.1})
    for key, message in (
        ("dropout.p", "undecoded has no results for dev"),
        ("p", "no such"),
        ("seed", "lucki"),
    ):
        with pytest.raises(UserError, match=message):
            compare_runs([grid], select=key)


def test_a_sweep_ends_with_the_selection(tiny, tmp_path, command):
    jobs = [*tiny, "dropout=combined", f"run_dir={tmp_path}", "--select", "dropout.p"]
    with pytest.raises(SystemExit, match="every job has the same value"):
        command("train", "-m", *jobs, "seed=1,2")
    assert not list(tmp_path.iterdir())
    command("train", "-m", *jobs, "dropout.p=0.1,0.2")
    [arm] = json.loads((tmp_path / "custom/comparison/comparison.json").read_text())["arms"]
    assert [each["value"] for each in arm["selection"]["tried"]] == ["0.1", "0.2"]


def test_gates_and_schedules_read_well_in_print(tmp_path, make_run, no_pictures):
    make_run(tmp_path / "a", "per_frame", settings={"dropout.gates.which": "f"})
    make_run(tmp_path / "b", "per_frame", settings={"dropout.schedule": "constant"})
    titles = {arm["title"] for arm in compare_runs([tmp_path])["arms"]}
    assert titles == {"Schedule kaldi, gates f", "Schedule constant, gates ifo"}


def test_a_label_names_its_arm(tmp_path, make_run, no_pictures):
    make_run(tmp_path / "a", settings={"label": "mine", "optim.lr": 0.1})
    make_run(tmp_path / "b", settings={"label": "mine", "optim.lr": 0.2})
    make_run(tmp_path / "c", "combined", settings={"label": "He (2019)"})
    make_run(tmp_path / "d")
    assert [(arm["name"], arm["title"]) for arm in compare_runs([tmp_path])["arms"]] == [
        ("dropout=none", "No dropout"),
        ("mine optim.lr=0.1", "mine, learning rate 0.1"),
        ("mine optim.lr=0.2", "mine, learning rate 0.2"),
        ("He (2019)", "He (2019)"),
    ]
    assert compare_runs([tmp_path], baseline="He (2019)")["baseline"] == "He (2019)"


def test_troubled_runs_are_marked_and_widen_no_other_interval(tmp_path, make_run, no_pictures, capsys):
    curves = {2: lambda epoch: 0.3 if epoch < 8 else 2.4, 3: lambda epoch: 2 - epoch / 12}
    for seed in 1, 2, 3:
        for dropout, rate in ("none", 0.3), ("combined", 0.285), ("per_frame", 0.3):
            make_run(tmp_path / f"{dropout}{seed}", dropout, seed, rate)
        make_run(
            tmp_path / f"bad{seed}", "per_element", seed, 0.6 if seed == 2 else 0.3, curve=curves.get(seed)
        )
    arms = {arm["name"].removeprefix("dropout="): arm for arm in compare_runs([tmp_path])["arms"]}
    assert [run["trouble"] for run in arms["per_element"]["runs"]] == [None, "diverged", "not converged"]
    assert [arms[name]["pooled"] for name in ("combined", "per_frame", "per_element")] == [True, True, False]
    printed = capsys.readouterr().out
    assert "† Diverged, and still counted: dropout=per_element (seed 2)." in printed
    assert f"{arms['combined']['more_seeds']:d} for dropout=combined" in printed


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_the_latex_compiles_and_fits_the_page(grid, make_run, no_pictures, layout):
    for seed in range(1, 11):
        settings = {"label": r'[*] \input{x} 5% $a_b^c$ & #~"<|>" λ é'}
        make_run(grid / f"odd{seed}", "none", seed, 0.9, settings, decodes=BOTH, curve=lambda epoch: epoch)
    compare_runs([grid], select="dropout.p")
    document = rf"\documentclass[{layout}]{{article}}\begin{{document}}\input{{comparison}}\end{{document}}"
    (grid / "comparison/paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=grid / "comparison", capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    assert "Output written on paper.pdf (1 page" in done.stdout


@pytest.mark.skipif(not BOOTCI, reason="needs Kaldi's compute-wer-bootci on PATH")
def test_utterance_bootstrap_agrees_with_kaldi(tmp_path, make_run, no_pictures):
    """On made-up runs, or on two arms' real ones given as ASRKIT_TEST_RUNS=BASELINE:OTHER."""
    folders = [Path(name) for name in os.environ.get("ASRKIT_TEST_RUNS", "").split(os.pathsep) if name]
    folders = folders or [make_run(tmp_path / "a"), make_run(tmp_path / "b", "combined", rate=0.29)]
    summary = compare_runs(folders, tmp_path / "out", baseline=str(folders[0]))
    decode = Path("decode", summary["set"], summary["decoder"])
    sources = [folders[0] / decode / "ref.trn", *(folder / decode / "hyp.trn" for folder in folders)]
    for number, source in enumerate(sources):
        lines = (f"{name} {text}\n" for name, text in sorted(read_transcripts(source).items()))
        (tmp_path / str(number)).write_text("".join(lines))
    output = subprocess.check_output([BOOTCI, "ark:0", "ark:1", "ark:2"], cwd=tmp_path, text=True)
    *intervals, improvement = (
        [float(n) for n in re.findall(r"\d[\d.]*", line)] for line in output.splitlines()
    )
    print(output, summary["arms"][1])
    assert summary["arms"][1]["probability_of_improvement"] == pytest.approx(improvement[-1] / 100, abs=0.03)
    for run, (*_, low, high) in zip(find_runs(folders), intervals, strict=True):
        ours = run.results[summary["set"], summary["decoder"]]["interval"]
        assert ours == pytest.approx([low, high], abs=0.01 + (high - low) / 10)

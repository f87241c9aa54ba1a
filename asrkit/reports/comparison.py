"""Comparing the arms of an ablation on one set and decoder, and writing the outcome in every format."""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from asrkit.errors import UserError
from asrkit.files import atomic, write_text
from asrkit.reports import charts, tables
from asrkit.reports.arms import Arm, choose_baseline, group_runs, varying_keys
from asrkit.reports.convergence import trouble
from asrkit.reports.folder import RunView
from asrkit.reports.notes import Summary, notes
from asrkit.reports.pages import write_page
from asrkit.reports.selection import select_on_dev
from asrkit.scoring.bootstrap import CONFIDENCE, bootstrap, central_interval
from asrkit.scoring.edits import percent
from asrkit.scoring.scores import Scores, overlap_remark
from asrkit.scoring.significance import Difference, clusters, differences
from asrkit.store.results import read_decode
from asrkit.store.run_folder import find_runs

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
DISAGREEMENTS = 200
UNLIKE = 1.5  # times the baseline's error rate, or the reverse; such an arm's spread is another one too

Key = tuple[str, str]  # a set and a decoder
Scored = dict[int, Scores]  # one arm's runs by seed, all with their utterances in one order


def compare_runs(
    folders: Sequence[Path],
    output: Path | None = None,
    *,
    baseline: str | None = None,
    set_name: str | None = None,
    decoder: str | None = None,
    metric: str | None = None,
    select: str | None = None,
    as_json: bool = False,
) -> Summary:
    """Print the comparison of the runs under `folders`, write its files to `output`, and return its JSON.

    Of arms that differ only in the settings that `select` names, just the best on dev is shown.
    """
    if output is None:  # a choice made on dev must not overwrite the result on test
        home = folders[0] if len(folders) == 1 else Path()
        output = home / "-".join(filter(None, ["comparison", set_name, decoder, metric]))
    runs = list(map(RunView, find_runs(folders)))
    key = _choose_decode(runs, folders, set_name, decoder)
    arms = group_runs(runs, key)
    left_out, grid = _left_out(runs, arms, key), {arm.name: set(arm.runs) for arm in arms}
    for arm in arms:
        arm.runs = {seed: run for seed, run in sorted(arm.runs.items()) if key in run.results}
    arms = [arm for arm in arms if arm.runs]
    some_run = next(iter(arms[0].runs.values()))
    metric = metric or read_decode(some_run.path, some_run.results[key])[0].metric
    dev = _choose_dev(arms, key)
    arms, choices = select_on_dev(arms, select, dev, metric) if select else (arms, {})
    first = choose_baseline(arms, baseline)
    arms.sort(key=lambda arm: arm is not first)
    scored = _read_scores(arms, key)
    summary: Summary = _summarise(arms, scored, key, dev, metric)
    summary["left_out"] = left_out + _holes(arms, grid)
    for row in summary["arms"]:
        row["selection"] = choices.get(row["name"])
    summary["notes"] = list(notes(summary, "name"))
    text = json.dumps(summary, indent=2, ensure_ascii=False)
    print(text if as_json else tables.terminal(summary))

    write_text(output / "comparison.json", text + "\n")
    for suffix, table in ("md", tables.markdown), ("tex", tables.latex), ("csv", tables.spreadsheet):
        write_text(output / f"comparison.{suffix}", table(summary))
    _write_pictures(output, summary, arms, scored)
    log.info("Tables, plot and page: %s", output / "comparison.html")
    return summary


def _choose_decode(
    runs: list[RunView], folders: Sequence[Path], set_name: str | None, decoder: str | None
) -> Key:
    """Of the rows asked for, the one that most runs have."""
    counts = Counter(key for run in runs if run.config for key in run.results)
    if not counts:
        names = ", ".join(map(str, folders))
        raise UserError(f"{names}: no finished run here ({len(runs)} without results.json); train some first")
    fitting = [key for key in counts if set_name in (None, key[0]) and decoder in (None, key[1])]
    if not fitting:
        choices = ", ".join("/".join(key) for key in counts)
        raise UserError(f"no run has results for {set_name or '*'}/{decoder or '*'}; choose from {choices}")
    # A run that was scored on dev alone must not move the whole comparison off the test set.
    return max(fitting, key=lambda key: (not key[0].startswith("dev"), counts[key]))


def _left_out(runs: list[RunView], arms: list[Arm], key: Key) -> list[dict[str, str]]:
    root = Path(os.path.commonpath([run.path.resolve().parent for run in runs]))
    kept = {run.path for arm in arms for run in arm.runs.values()}
    left_out = []
    for run in runs:
        if not (run.results and run.config):
            status = "failed or unfinished"
        elif run.path not in kept:
            status = "repeats another run"
        elif key not in run.results:
            status = "not decoded this way"
        else:
            continue
        left_out.append({"status": status, "run": run.path.resolve().relative_to(root).as_posix()})
    return left_out


def _holes(arms: list[Arm], grid: dict[str, set[int]]) -> list[dict[str, str]]:
    """`grid` has the seeds that each arm has begun, finished or not."""
    seeds = sorted({seed for arm in arms for seed in grid[arm.name]})
    holes = [f"{arm.name} seed={seed}" for arm in arms for seed in seeds if seed not in grid[arm.name]]
    return [{"status": "missing", "run": hole} for hole in holes]


def _choose_dev(arms: list[Arm], key: Key) -> Key:
    """The dev set that most runs have with this decoder."""
    found = (each for arm in arms for run in arm.runs.values() for each in run.results)
    counts = Counter(name for name, decoder in found if name.startswith("dev") and decoder == key[1])
    return max(counts, key=lambda name: (name == "dev", counts[name]), default="dev"), key[1]


def _read_scores(arms: list[Arm], key: Key) -> list[Scored]:
    first_run = next(iter(arms[0].runs.values()))
    first = read_decode(first_run.path, first_run.results[key])[0]
    expected = dict(zip(first.ids, first.references, strict=True))

    def read(run: RunView) -> Scores:
        scores = read_decode(run.path, run.results[key])[0]
        if differing := expected.items() ^ set(zip(scores.ids, scores.references, strict=True)):
            raise UserError(
                f"{first_run.path} and {run.path} were scored on different references for {'/'.join(key)}, "
                f"first at {min(differing)[0]!r}; compare runs with the same data, normaliser and units"
            )
        heard = dict(zip(scores.ids, scores.hypotheses, strict=True))
        return replace(first, hypotheses=[heard[name] for name in first.ids])

    return [{seed: read(run) for seed, run in arm.runs.items()} for arm in arms]


def _summarise(arms: list[Arm], scored: list[Scored], key: Key, dev: Key, metric: str) -> Summary:
    first = next(iter(scored[0].values()))
    lengths = first.tally(metric)[1]
    units, by_speaker = clusters(first.speakers)
    unit_lengths = np.bincount(units, lengths)
    if np.count_nonzero(unit_lengths) < 2:
        raise UserError(f"the set {key[0]} has too few utterances to compare on; choose another with --set")
    errors = [{seed: scores.tally(metric)[0] for seed, scores in arm.items()} for arm in scored]
    by_unit = [{seed: np.bincount(units, values) for seed, values in arm.items()} for arm in errors]
    means = [np.mean(list(arm.values()), 0) for arm in errors]

    varying = varying_keys(arms)
    rows = [
        _describe(arm, scores, varying, key, dev, metric) for arm, scores in zip(arms, scored, strict=True)
    ]
    rows[0] |= {"difference": None, "interval": None, "verdict": "baseline"}
    apart = [
        index
        for index, row in enumerate(rows)
        if any(run["trouble"] == "diverged" for run in row["runs"])
        or not rows[0][metric] / UNLIKE <= row[metric] <= rows[0][metric] * UNLIKE
    ]
    for row, found, mean in zip(rows[1:], differences(by_unit, unit_lengths, apart), means[1:], strict=True):
        row |= _describe_difference(found)
        replicates = bootstrap(mean - means[0], lengths)
        row["utterance_interval"] = central_interval(replicates)
        row["probability_of_improvement"] = float(np.mean(replicates < 0))
    return {
        "format_version": FORMAT_VERSION,
        "set": key[0],
        "dev": dev[0] if any(row["dev"] is not None for row in rows) else None,
        "decoder": key[1],
        "metric": metric,
        "label": first.label(metric),
        "unit": first.unit,
        "utterances": len(first.ids),
        "words": int(first.counts.words.sum()),
        "speakers": len(unit_lengths) if by_speaker else None,
        "confidence": CONFIDENCE,
        "baseline": arms[0].name,
        "arms": rows,
    }


def _describe_difference(found: Difference) -> dict[str, Any]:
    points, margin = float(found.points), float(found.margin)
    needed = found.seeds_needed() if found.verdict == "not distinguishable" else None
    return {
        "difference": points,
        "interval": (points - margin, points + margin),
        "paired": found.paired,
        "pooled": found.pooled,
        "verdict": found.verdict,
        "more_seeds": needed and needed - found.seeds,
    }


def _describe(
    arm: Arm, scored: Scored, varying: list[str], decode: Key, dev: Key, lead: str
) -> dict[str, Any]:
    runs: list[dict[str, Any]] = [
        {"seed": seed, "train_seconds": arm.runs[seed].info.get("train_seconds")}
        | {metric: percent(*scores.tally(metric)) for metric in ("wer", "cer")}
        | {"dev": arm.runs[seed].results.get(dev, {}).get(lead), "trouble": trouble(arm.runs[seed].metrics)}
        for seed, scores in scored.items()
    ]
    settings = {key: arm.settings.get(key) for key in varying}
    row: dict[str, Any] = {"name": arm.name, "title": arm.title, "settings": settings, "runs": runs}
    row["overlap"] = overlap_remark(next(iter(arm.runs.values())).results[decode])
    for column in "wer", "cer", "dev":
        rates = [run[column] for run in runs if run[column] is not None]
        row[column] = fmean(rates) if len(rates) == len(runs) else None
        row[f"{column}_std"] = stdev(rates) if len(rates) == len(runs) > 1 else None
    seconds = [run["train_seconds"] for run in runs if run["train_seconds"] is not None]
    return row | {"train_seconds": fmean(seconds) if seconds else None}


def _write_pictures(output: Path, summary: Summary, arms: list[Arm], scored: list[Scored]) -> None:
    forest = charts.forest(summary) if len(arms) > 1 else None
    for kind in "png", "pdf":
        path = output / f"forest.{kind}"
        path.unlink(missing_ok=True)  # an earlier comparison's
        if forest:
            with atomic(path) as partial:
                partial.write_bytes(charts.render(forest, kind))
    curves = charts.arm_curves([list(arm.runs.values()) for arm in arms], summary["metric"])
    write_page(
        output / "comparison.html",
        "comparison.html",
        title=f"Comparison with {summary['arms'][0]['title']}",
        subtitle=tables.title(summary),
        summary=summary,
        cells=tables.cells(summary, "title"),
        seed_cells=tables.seed_cells(summary, "title"),
        remarks=tables.remarks(summary, "title"),
        colour=charts.colour,
        forest=forest and charts.inline(forest),
        curves=charts.inline(curves),
        disagreements=_disagreements(scored, summary["metric"]),
    )


def _disagreements(scored: list[Scored], metric: str) -> list[dict[str, Any]]:
    """The utterances on which the arms' mean errors lie furthest apart, with each arm's most typical run."""
    errors = [np.array([scores.tally(metric)[0] for scores in arm.values()]) for arm in scored]
    means = np.array([table.mean(0) for table in errors])  # (arms, utterances)
    gaps = np.ptp(means, axis=0)
    return [
        {
            "index": index,
            "gap": gaps[index],
            "arms": [
                (mean, list(arm.values())[np.abs(table[:, index] - mean).argmin()])
                for arm, table, mean in zip(scored, errors, means[:, index], strict=True)
            ],
        }
        for index in np.argsort(-gaps, kind="stable")[:DISAGREEMENTS].tolist()
        if gaps[index]
    ]

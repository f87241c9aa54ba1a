"""What a reader must know to take a comparison's table for no more than it says."""

from collections.abc import Iterator
from typing import Any

from asrkit.scoring.significance import MIN_SPEAKERS, MOST_SEEDS

Summary = dict[str, Any]  # what comparison.json holds
TROUBLES = {
    "diverged": ("†", "Diverged, and still counted"),
    "not converged": ("‡", "Had not converged, so longer training may change the order"),
}


def notes(summary: Summary, naming: str) -> Iterator[str]:
    """`naming` is the field by which arms are called: name, or title for print."""
    baseline, *others = arms = summary["arms"]
    yield "Rates are in percent: the mean over seeds ± their standard deviation."
    for overlap in dict.fromkeys(arm["overlap"] for arm in arms if arm["overlap"]):
        names = [arm[naming] for arm in arms if arm["overlap"] == overlap]
        yield f"For {'every arm' if len(names) == len(arms) else '; '.join(names)}: {overlap}."
    for trouble, (mark, meaning) in TROUBLES.items():
        seeds = {
            arm[naming]: [run["seed"] for run in arm["runs"] if run["trouble"] == trouble] for arm in arms
        }
        if listed := [f"{name} ({_seeds(each)})" for name, each in seeds.items() if each]:
            yield f"{mark} {meaning}: {'; '.join(listed)}."
    yield from _selection(summary, naming)
    if not others:
        if not baseline["selection"]:
            yield "These runs differ only in their seed, so there is nothing to compare."
        return

    corrected = f", corrected for {len(others)} comparisons" if len(others) > 1 else ""
    seeds_too = "seeds and " if any(len(arm["runs"]) > 1 for arm in arms) else "only "
    speakers = f"{summary['speakers']:,} speakers" if summary["speakers"] else "utterances"
    covered = seeds_too + speakers + corrected
    yield f"Δ is the arm less the baseline ({baseline[naming]}). Its interval covers {covered}."
    if any(arm["pooled"] for arm in others):
        yield "With so few seeds, arms that are alike share their estimates of the spread between seeds."
    if not summary["speakers"]:
        yield f"Fewer than {MIN_SPEAKERS} speakers are known, so the result may not carry to other voices."
    if unpaired := [arm[naming] for arm in others if not arm["paired"]]:
        yield f"Not paired by seed, for lack of the baseline's seeds: {'; '.join(unpaired)}."
    if any(len(arm["runs"]) == 1 for arm in arms):
        yield (
            "With one seed, a setting's effect cannot be told from the luck of one run, and the interval "
            "leaves that luck out. Train three seeds or more, better five."
        )
    undecided = [arm for arm in others if arm["verdict"] == "not distinguishable"]
    if undecided:
        yield "Not distinguishable does not mean equal: any value in the interval fits these runs."
    if listed := [f"{arm['more_seeds']} for {arm[naming]}" for arm in undecided if arm["more_seeds"]]:
        yield (
            "If Δ and the spreads stay as they are, a verdict takes this many more seeds of the arm and the "
            f"baseline: {'; '.join(listed)}."
        )
    if listed := [arm[naming] for arm in undecided if not arm["more_seeds"]]:
        yield f"Not even {MOST_SEEDS} seeds would settle so small a Δ on this set: {'; '.join(listed)}."


def _selection(summary: Summary, naming: str) -> Iterator[str]:
    arms = [arm for arm in summary["arms"] if arm["selection"]]
    for arm in arms:
        selection = arm["selection"]
        tried = "; ".join(f"{each['value']}: {each['dev']:.2f}" for each in selection["tried"])
        over = f" over {_seeds(selection['seeds'])}" if selection["seeds"] else ""
        edge = " The best is at an end of the values tried." * selection["at_an_end"]
        yield f"{arm[naming]} had the best {summary['dev']} {summary['label']}{over} ({tried}).{edge}"
    if arms and summary["set"] == summary["dev"]:
        yield "The settings were chosen on this set, which flatters them."


def _seeds(seeds: list[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"

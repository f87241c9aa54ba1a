"""How often `asrkit compare` raises a false alarm, and how often it finds a gain that is there.

Without arguments this simulates sweeps and prints the table of docs/comparing.md. Given the JSON of a
real comparison, it deals that sweep's runs at random into four equal arms of three seeds.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrkit.scoring.significance import differences

SPEAKERS, GAINS = 26, (0.05, 0.1, 0.2)


class Condition(NamedTuple):
    """Spreads are relative to the error rate, and come on top of the chance in each word."""

    runs: float = 0.04  # the spread between runs
    speakers: float = 0.0  # of an arm's effect, between speakers
    noisy: tuple[int, ...] = ()  # the arms whose runs spread more; 0 is the baseline, and 1 may gain
    times: float = 4
    arms: int = 4
    lost: int = 0  # seeds that the last arm lacks


CONDITIONS = {
    "quiet seeds": Condition(runs=0.01),
    "noisy seeds": Condition(),
    "uneven speakers": Condition(speakers=0.08),
    "one arm 2 times as noisy": Condition(noisy=(2,), times=2),
    "one arm 4 times as noisy": Condition(noisy=(2,)),
    "one arm 8 times as noisy": Condition(noisy=(2,), times=8),
    "two arms 4 times as noisy": Condition(noisy=(2, 3)),
    "baseline 4 times as noisy": Condition(noisy=(0,)),
    "baseline 8 times as noisy": Condition(noisy=(0,), times=8),
    "one run lost": Condition(lost=1),
    "two arms": Condition(arms=2),
    "eight arms": Condition(arms=8),
    "eight arms, one 4 times as noisy": Condition(arms=8, noisy=(2,)),
}


def simulate(condition: Condition, seeds: int, sweeps: int, gain: float = 0.0, pooled: bool = True) -> float:
    """The share of sweeps with any verdict or, given a gain, in which the arm that has it is called better.

    A sweep is scored on 26 speakers of about 770 words, near 30% WER.
    """
    random, arms = np.random.default_rng(0), condition.arms
    spreads = np.where(np.isin(range(arms), condition.noisy), condition.times, 1) * condition.runs

    def factor(spread: float | np.ndarray, *shape: int) -> np.ndarray:
        return random.lognormal(-np.square(spread) / 2, spread, shape)  # its mean is 1

    words = np.round(830 * factor(0.4, sweeps, SPEAKERS)).astype(int)
    rates = 0.31 * factor(0.3, sweeps, SPEAKERS) * factor(0.02, seeds, sweeps, 1)  # what all arms share
    rates = rates * factor(spreads[:, None, None, None], arms, seeds, sweeps, 1)
    rates *= factor(condition.speakers, arms, 1, sweeps, SPEAKERS)
    rates[1] *= 1 - gain
    errors = [dict(enumerate(arm)) for arm in random.binomial(words, rates.clip(max=1))]
    errors[-1] = {seed: errors[-1][seed] for seed in range(condition.lost, seeds)}
    return _share(errors, words, bool(gain), pooled)


def _share(errors: list[dict[int, np.ndarray]], words: np.ndarray, gain: bool, pooled: bool) -> float:
    found = differences(errors, words, apart=() if pooled else [0])
    if gain:
        return float(np.mean(found[0].points < -found[0].margin))
    return float(np.mean(np.any([np.abs(each.points) > each.margin for each in found], 0)))


def print_simulated(sweeps: int) -> None:
    finds = " | ".join(f"Finds {gain:.0%}" for gain in GAINS)
    print(f"| Condition | Seeds | False alarms | {finds} | Finds 10% unpooled |\n|:--" + "|--:" * 6 + "|")
    for number, (name, condition) in enumerate(CONDITIONS.items()):
        for seeds in (3, 4, 5, 10) if number < 2 else (3, 5):
            found = [simulate(condition, seeds, sweeps // 4, gain) for gain in GAINS]
            found.append(simulate(condition, seeds, sweeps // 4, 0.1, pooled=False))
            alarms = simulate(condition, seeds, sweeps)
            print(f"| {name} | {seeds} | {alarms:.1%} |", *(f"{share:.0%} |" for share in found), flush=True)


def print_real(path: Path, sweeps: int, arms: int = 4, seeds: int = 3) -> None:
    """Each real run keeps only its distance from its own arm's mean, which is what its seed did."""
    summary = json.loads(path.read_text(encoding="utf-8"))
    rates = [np.array([run[summary["metric"]] for run in arm["runs"]]) for arm in summary["arms"]]
    pool = np.concatenate(
        [(r - r.mean()) * np.sqrt(len(r) / (len(r) - 1)) for r in rates if len(r) > 1] or [[]]
    )
    if len(pool) < arms * seeds:
        sys.exit(f"{path}: needs {arms * seeds} runs in arms of two seeds or more")
    dealt = np.random.default_rng(0).permuted(np.tile(pool, (sweeps, 1)), axis=1).T[: arms * seeds]
    dealt = dealt.reshape(arms, seeds, sweeps, 1) + np.concatenate(rates).mean()
    words = np.full(SPEAKERS, 100)  # speakers all agree here, which leaves the intervals at their narrowest
    shares = []
    for gain in 0, 0.1:
        errors = [dict(enumerate(arm * (1 - gain * (n == 1)) * words / 100)) for n, arm in enumerate(dealt)]
        shares += [_share(errors, words, bool(gain), pooled) for pooled in (True, False)]
    print(
        "{}, {} runs: false alarms {:.1%} ({:.1%} unpooled), finds 10% {:.0%} ({:.0%})".format(
            path, len(pool), *shares
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparisons", type=Path, nargs="*", metavar="JSON")
    parser.add_argument("--sweeps", type=int, default=20_000)
    args = parser.parse_args()
    for path in args.comparisons:
        print_real(path, args.sweeps)
    if not args.comparisons:
        print_simulated(args.sweeps)

"""The simulation behind the table in docs/comparing.md, which `python THIS_FILE` prints."""

import numpy as np
import pytest
from scipy import stats

from asrkit.scoring.significance import clusters, difference

# Relative spreads of the error rate: between runs, and of an arm's effect between speakers.
CONDITIONS = {"quiet seeds": (0.01, 0), "noisy seeds": (0.04, 0), "uneven speakers": (0.04, 0.08)}


def sweep_verdicts(random, seeds, gain, run_spread, speaker_spread, arms=4, lost=0):
    """One sweep on 26 speakers of about 770 words near 30% WER. The first arm after the baseline gains."""
    words = np.round(770 * random.lognormal(0, 0.4, 26)).astype(int)
    rates = 0.3 * random.lognormal(0, 0.3, 26)
    rates = rates * random.lognormal(0, 0.02, (seeds, 1))  # what arms with one seed share
    rates = rates * random.lognormal(0, run_spread, (arms, seeds, 1))
    rates *= random.lognormal(0, speaker_spread, (arms, 1, 26))
    rates[1] *= 1 - gain
    baseline, *others = (dict(enumerate(arm)) for arm in random.binomial(words, rates.clip(max=1)))
    others = [{seed: arm[seed] for seed in range(lost, seeds)} for arm in others]
    return [difference(arm, baseline, words, arms - 1).verdict for arm in others]


def false_alarms(trials, seeds, condition, **options):
    random = np.random.default_rng(0)
    sweeps = (sweep_verdicts(random, seeds, 0, *CONDITIONS[condition], **options) for _ in range(trials))
    return np.mean([set(verdicts) != {"not distinguishable"} for verdicts in sweeps])


def power(trials, seeds, condition, gain, **options):
    random = np.random.default_rng(0)
    sweeps = (sweep_verdicts(random, seeds, gain, *CONDITIONS[condition], **options) for _ in range(trials))
    return np.mean([verdicts[0] == "better" for verdicts in sweeps])


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(("seeds", "lost"), [(3, 0), (5, 0), (5, 2)])
def test_equal_arms_are_rarely_called_different(seeds, lost, condition):
    assert false_alarms(1000, seeds, condition, lost=lost) <= 0.06


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(("seeds", "gain"), [(3, 0.4), (5, 0.2)])
def test_a_large_gain_is_found(seeds, gain, condition):
    assert power(200, seeds, condition, gain) >= 0.9


def test_is_the_paired_t_interval_when_speakers_agree():
    words, arm, baseline = np.array([100, 200, 300, 400, 500]), [9, 11, 10], [12, 13, 15]
    errors = [{seed: words * rate / 100 for seed, rate in enumerate(rates)} for rates in (arm, baseline)]
    expected = stats.ttest_rel(arm, baseline).confidence_interval(1 - 0.05 / 3)
    assert difference(*errors, words, comparisons=3).interval == pytest.approx(expected)


def test_one_seed_gives_the_t_interval_over_speakers_and_no_verdict():
    arm, baseline = np.array([1, 2, 3, 2, 1]), np.array([30, 35, 31, 38, 33])
    found = difference({1: arm}, {1: baseline}, np.full(5, 100))
    assert found.interval == pytest.approx(stats.ttest_rel(arm, baseline).confidence_interval())
    assert found.verdict == "needs more seeds"


def test_a_gain_on_one_speaker_is_not_a_gain():
    baseline, arm = np.full(10, 50), np.array([0] + [50] * 9)
    found = difference(dict.fromkeys(range(5), arm), dict.fromkeys(range(5), baseline), np.full(10, 100))
    assert (found.points, found.verdict) == (-5, "not distinguishable")


def test_utterances_stand_in_for_too_few_speakers():
    numbers, by_speaker = clusters(["a", "a", "b"])
    assert (numbers.tolist(), by_speaker) == ([0, 1, 2], False)


if __name__ == "__main__":
    gains = 0.05, 0.1, 0.2, 0.4
    print("| Condition | Seeds | False alarms |", " | ".join(f"Finds {gain:.0%}" for gain in gains), "|")
    print("|---" * 7 + "|")
    for name in CONDITIONS:
        for count in 3, 5, 10:
            found = " | ".join(f"{power(500, count, name, gain):.0%}" for gain in gains)
            print(f"| {name} | {count} | {false_alarms(4000, count, name):.1%} | {found} |")

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from asrkit.scoring.significance import clusters, differences

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/simulate_comparisons.py"))
CONDITIONS, simulate = SCRIPT["CONDITIONS"], SCRIPT["simulate"]
WORDS = np.array([100, 200, 300, 400, 500])


def runs(*rates):
    """An arm on whose rates all speakers agree."""
    return {seed: WORDS * rate / 100 for seed, rate in enumerate(rates)}


def interval(found):
    return found.points - found.margin, found.points + found.margin


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("seeds", [3, 4, 5])
def test_equal_arms_are_rarely_called_different(seeds, condition):
    """At most 6%, give or take two standard errors of so short a simulation."""
    assert simulate(CONDITIONS[condition], seeds, 2500) <= 0.069


@pytest.mark.parametrize("condition", ["quiet seeds", "noisy seeds", "uneven speakers"])
@pytest.mark.parametrize(("seeds", "gain"), [(3, 0.3), (5, 0.2)])
def test_a_large_gain_is_found(seeds, gain, condition):
    assert simulate(CONDITIONS[condition], seeds, 500, gain) >= 0.9


def test_pooling_finds_a_small_gain_more_often():
    pooled, alone = (simulate(CONDITIONS["noisy seeds"], 3, 4000, 0.1, pooled) for pooled in (True, False))
    assert pooled > 1.8 * alone


def test_is_the_paired_t_interval_for_one_arm_or_one_kept_apart():
    arm, baseline = [9, 11, 10], [12, 13, 15]
    test = stats.ttest_rel(arm, baseline)
    [found] = differences([runs(*baseline), runs(*arm)], WORDS)
    assert interval(found) == pytest.approx(test.confidence_interval())
    found = differences([runs(*baseline), runs(*arm), runs(1, 5, 2), runs(3, 9, 4)], WORDS, apart=[1])
    assert interval(found[0]) == pytest.approx(test.confidence_interval(1 - 0.05 / 3))
    assert [each.pooled for each in found] == [False, True, True]


def test_what_a_seed_does_to_every_arm_changes_nothing():
    rates = np.array([[12, 13, 15], [9, 11, 10], [12, 14, 13]])
    plain, shifted = (differences([runs(*row) for row in rates + shift], WORDS) for shift in (0, [0, 9, 30]))
    assert list(map(interval, plain)) == [pytest.approx(interval(found)) for found in shifted]


def test_the_seeds_that_are_asked_for_give_a_verdict():
    def compared(seeds, gain):
        spread = stats.zscore(np.arange(seeds), ddof=1)
        return differences([runs(*[20] * seeds), runs(*(20 - gain + spread))], WORDS)[0]

    needed = compared(3, 0.7).seeds_needed()
    assert [compared(seeds, 0.7).verdict for seeds in (needed - 1, needed)] == [
        "not distinguishable",
        "better",
    ]
    assert compared(3, 0.01).seeds_needed() is None


def test_one_seed_gives_the_t_interval_over_speakers_and_no_verdict():
    arm, baseline = np.array([1, 2, 3, 2, 1]), np.array([30, 35, 31, 38, 33])
    [found] = differences([{1: baseline}, {1: arm}], np.full(5, 100))
    assert interval(found) == pytest.approx(stats.ttest_rel(arm, baseline).confidence_interval())
    assert found.verdict == "needs more seeds"


def test_a_gain_on_one_speaker_is_not_a_gain_with_any_number_of_seeds():
    baseline, arm = np.full(10, 50), np.array([0] + [50] * 9)
    [found] = differences([dict.fromkeys(range(5), each) for each in (baseline, arm)], np.full(10, 100))
    assert (found.points, found.verdict, found.seeds_needed()) == (-5, "not distinguishable", None)


def test_utterances_stand_in_for_too_few_speakers():
    numbers, by_speaker = clusters(["a", "a", "b"])
    assert (numbers.tolist(), by_speaker) == ([0, 1, 2], False)

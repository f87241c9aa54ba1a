"""Is a difference between two arms more than seeds and speakers explain? docs/comparing.md has the method."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from asrkit.scoring.bootstrap import CONFIDENCE

MIN_SPEAKERS = 5  # fewer say too little about speakers at large, so utterances stand in for them
MOST_SEEDS = 100  # that are worth proposing
POOLED_SEEDS = (3, 4)  # two say too little to moderate by; from five, pooling gains little
NOISIER, ALLOWANCE = 4, 1.1  # where some arms' runs spread 4 times as much, false alarms may rise to 5.5%
DRAWS = 100_000

Runs = dict[int, np.ndarray]  # an arm's errors by seed, each (..., speakers)


class Difference(NamedTuple):
    """An arm less the baseline, in points of error rate. Arrays have the shape (...) of the runs."""

    points: np.ndarray
    seed_variance: np.ndarray  # of `points`
    seed_margin: np.ndarray
    speaker_margin: np.ndarray
    seeds: int  # of the side that has fewer
    paired: bool  # by seed; speakers always are
    pooled: bool
    level: float  # of Student's quantile, corrected for the number of comparisons

    @property
    def margin(self) -> np.ndarray:
        # Each part takes its own quantile. Satterthwaite's one t for the sum doubles the false alarms.
        return np.hypot(self.seed_margin, self.speaker_margin)

    @property
    def verdict(self) -> str:
        if self.seeds == 1:
            return "needs more seeds"
        if abs(self.points) <= self.margin:
            return "not distinguishable"
        return "better" if self.points < 0 else "worse"

    def seeds_needed(self) -> int | None:
        """How many would give a verdict if the difference and the spreads stayed; None if no number would."""
        for seeds in range(self.seeds + 1, MOST_SEEDS + 1):
            margin = min(self.seed_margin, stdtrit(seeds - 1, self.level) * np.sqrt(self.seed_variance))
            if np.hypot(margin * np.sqrt(self.seeds / seeds), self.speaker_margin) < abs(self.points):
                return seeds
        return None


def clusters(speakers: Sequence[str]) -> tuple[np.ndarray, bool]:
    """Each utterance's independent unit, numbered from 0, and whether those units are speakers."""
    numbers = np.unique(speakers, return_inverse=True)[1]
    enough = MIN_SPEAKERS <= numbers.max() + 1 < len(speakers)
    return (numbers if enough else np.arange(len(speakers))), bool(enough)


def differences(arms: Sequence[Runs], lengths: np.ndarray, apart: Collection[int] = ()) -> list[Difference]:
    """Compare each later arm with the first, given each speaker's words. Two speakers must have some.

    The intervals all hold together with probability CONFIDENCE. Arms whose indices are in `apart` neither
    lend their spread over seeds to the others nor borrow theirs.
    """
    baseline, *others = arms
    risk = (1 - CONFIDENCE) / max(len(others), 1)  # for each comparison
    found = [_difference(arm, baseline, lengths, 1 - risk / 2) for arm in others]
    pool = [index for index, arm in enumerate(arms) if arm.keys() == baseline.keys() and index not in apart]
    if len(pool) > 2 and pool[0] == 0 and len(baseline) in POOLED_SEEDS:
        totals = np.stack([np.stack([arms[index][s].sum(-1) for s in baseline], -1) for index in pool], -2)
        variances = _moderated_variances(100 * totals / lengths.sum(-1)[..., None, None])
        quantile = _quantile(len(pool), len(baseline), risk * (len(pool) - 1))
        for index, variance in zip(pool[1:], np.moveaxis(variances, -1, 0), strict=True):
            margin = quantile * np.sqrt(variance)
            found[index - 1] = found[index - 1]._replace(
                seed_variance=variance, seed_margin=margin, pooled=True
            )
    return found


def _difference(arm: Runs, baseline: Runs, lengths: np.ndarray, level: float) -> Difference:
    """From these two arms alone."""
    words = lengths.sum(-1, keepdims=True)
    share, paired = lengths / words, arm.keys() == baseline.keys()
    # Independent (seeds, ..., speakers) tables in points, whose mean rows add up to the difference.
    tables = (
        [np.array([arm[seed] - baseline[seed] for seed in arm])]
        if paired
        else [np.array(list(arm.values())), -np.array(list(baseline.values()))]
    )
    tables = [100 * table / words for table in tables]
    points = np.sum([table.sum(-1).mean(0) for table in tables], 0)

    # What each speaker adds beyond their share of the words, corrected for their pull on the total.
    residuals = [(table - table.sum(-1, keepdims=True) * share) / np.sqrt(1 - share) for table in tables]
    speaker_variance = np.square(np.sum([residual.mean(0) for residual in residuals], 0)).sum(-1)
    seed_variance = squared_margin = np.zeros_like(points)
    for table, residual in zip(tables, residuals, strict=True):
        if (seeds := len(table)) > 1:
            variance = table.sum(-1).var(0, ddof=1) / seeds
            seed_variance = seed_variance + variance
            squared_margin = squared_margin + stdtrit(seeds - 1, level) ** 2 * variance
            # One run's luck with one speaker shows in both spreads; count it once.
            speaker_variance -= residual.var(0, ddof=1).sum(-1) / seeds
    freedom = np.maximum(1 / np.square(share).sum(-1) - 1, 1)
    speaker_margin = stdtrit(freedom, level) * np.sqrt(np.maximum(speaker_variance, 0))
    seeds = min(len(arm), len(baseline))
    return Difference(
        points, seed_variance, np.sqrt(squared_margin), speaker_margin, seeds, paired, False, level
    )


def _moderated_variances(rates: np.ndarray) -> np.ndarray:
    """(..., arms, seeds) to (..., arms - 1): the variance of each mean difference from the first arm."""
    arms, seeds = rates.shape[-2:]
    own = (rates[..., 1:, :] - rates[..., :1, :]).var(-1, ddof=1)
    # How each arm varies against all the others, scaled to equal `own` on average if all are equally noisy.
    each = (rates - rates.mean(-2, keepdims=True)).var(-1, ddof=1) * 2 * arms / (arms - 1)
    baseline, pooled = each[..., :1], each.mean(-1, keepdims=True)
    # A pair that looks noisier than the pool has less support from it.
    scaled = own * np.minimum(own / np.maximum(pooled, 1e-30), 2)
    return np.maximum(np.maximum(scaled, baseline), pooled / 3) / seeds


@cache
def _quantile(arms: int, seeds: int, risk: float) -> float:
    """Like Dunnett's, but for the moderated variances, and large enough for unequal noise too."""
    draws = min(DRAWS, 10 * DRAWS // arms)
    noise, quantiles = np.random.default_rng(0).standard_normal((draws, arms, seeds), np.float32), []
    for noisy in [], [0], [1], range(arms // 2, arms):
        rates = noise * np.where(np.isin(range(arms), noisy), NOISIER, 1)[:, None]
        means = rates.mean(-1)
        ratios = np.abs(means[:, 1:] - means[:, :1]) / np.sqrt(_moderated_variances(rates))
        quantiles.append(np.quantile(ratios.max(1), 1 - risk * (ALLOWANCE if noisy else 1)))
    return float(max(quantiles))

"""Is a difference between two arms more than seeds and speakers explain? docs/comparing.md has the method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from asrkit.scoring.bootstrap import CONFIDENCE

MIN_SPEAKERS = 5  # fewer say too little about speakers at large, so utterances stand in for them


class Difference(NamedTuple):
    points: float  # of error rate: the arm less the baseline
    interval: tuple[float, float]
    paired: bool  # by seed; speakers always are
    verdict: str


def clusters(speakers: Sequence[str]) -> tuple[np.ndarray, bool]:
    """Each utterance's independent unit, numbered from 0, and whether those units are speakers."""
    numbers = np.unique(speakers, return_inverse=True)[1]
    enough = MIN_SPEAKERS <= numbers.max() + 1 < len(speakers)
    return (numbers if enough else np.arange(len(speakers))), bool(enough)


def difference(
    arm: dict[int, np.ndarray], baseline: dict[int, np.ndarray], lengths: np.ndarray, comparisons: int = 1
) -> Difference:
    """Compare errors by seed, each (speakers,), given each speaker's words. Two speakers must have some.

    The intervals of `comparisons` such calls all hold together with probability CONFIDENCE.
    """
    share = lengths / lengths.sum()
    paired = arm.keys() == baseline.keys()
    # Independent (seeds, speakers) tables in points, whose mean rows add up to the difference.
    tables = (
        [np.array([arm[seed] - baseline[seed] for seed in arm])]
        if paired
        else [np.array(list(arm.values())), -np.array(list(baseline.values()))]
    )
    tables = [100 * table / lengths.sum() for table in tables]
    points = float(sum(table.sum(1).mean() for table in tables))

    # What each speaker adds beyond their share of the words, corrected for their pull on the total.
    residuals = [(table - table.sum(1, keepdims=True) * share) / np.sqrt(1 - share) for table in tables]
    speaker_variance = np.square(np.sum([residual.mean(0) for residual in residuals], 0)).sum()
    variances = []  # of the difference, each with its degrees of freedom
    for table, residual in zip(tables, residuals, strict=True):
        if (seeds := len(table)) > 1:
            variances.append((table.sum(1).var(ddof=1) / seeds, seeds - 1.0))
            # One run's luck with one speaker shows in both spreads; count it once.
            speaker_variance -= residual.var(0, ddof=1).sum() / seeds
    variances.append((max(speaker_variance, 0), max(1 / np.square(share).sum() - 1, 1)))

    # Each part takes its own t. Satterthwaite's one t for the sum doubles the false alarms at three seeds.
    level = 1 - (1 - CONFIDENCE) / (2 * comparisons)
    margin = float(np.sqrt(sum(stdtrit(freedom, level) ** 2 * variance for variance, freedom in variances)))
    if min(len(arm), len(baseline)) == 1:
        verdict = "needs more seeds"
    elif abs(points) <= margin:
        verdict = "not distinguishable"
    else:
        verdict = "better" if points < 0 else "worse"
    return Difference(points, (points - margin, points + margin), paired, verdict)

"""Whether a run's learning curve says that its result should not be trusted."""

from typing import Any

import numpy as np

LAST_PART = 0.2  # of training, in which a run that has converged gains little


def trouble(epochs: list[dict[str, Any]]) -> str | None:
    """Judged by the CER on dev, since the dev loss also rises when a model only grows confident.

    >>> trouble([{"train_loss": 1.0, "dev_cer": rate} for rate in (90, 20, 12, 11, 40)])
    'diverged'
    """
    if not epochs:
        return None
    losses, rates = (np.array([row.get(key) for row in epochs], float) for key in ("train_loss", "dev_cer"))
    best = np.minimum.accumulate(rates)
    collapsed = ((best < 50) & (rates > best + 30)).any()
    if collapsed or rates[-1] > 1.5 * best[-1] + 5 or not np.isfinite(losses[-1]):
        return "diverged"
    earlier = best[-1 - min(max(round(LAST_PART * len(rates)), 1), len(rates) - 1)]
    return "not converged" if rates[-1] > 90 or earlier - rates[-1] > max(0.15 * earlier, 1) else None

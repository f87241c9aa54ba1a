"""How dropout and the learning rate follow the fraction of training done."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from asrkit.config.schema import OptimConfig
from asrkit.errors import UserError

SHAPES = {"kaldi": ["0", "0@0.2", "1@0.5", "0"], "constant": ["1", "1"]}
SPELLING = (
    "write dropout.schedule=kaldi, dropout.schedule=constant or Kaldi's points in brackets, "
    "as in 'dropout.schedule=[0,0@0.2,1@0.5,0]', and give the peak as dropout.p=0.3"
)


@dataclass(frozen=True)
class Schedule:
    """A piecewise linear function through (fraction, value) points."""

    points: tuple[tuple[float, float], ...]

    @classmethod
    def parse(cls, schedule: Any) -> "Schedule":
        """A shape's name, or a list in Kaldi's notation: bare ends, and inner points `value@fraction`."""
        pieces = SHAPES.get(schedule) if isinstance(schedule, str) else schedule
        try:
            first, *inner, last = (str(piece) for piece in pieces)  # type: ignore[union-attr]
            middle = [(float(at or 0.5), float(value)) for value, _, at in (p.partition("@") for p in inner)]
            points = ((0.0, float(first)), *middle, (1.0, float(last)))
        except (TypeError, ValueError):
            raise UserError(f"dropout.schedule={schedule} is not a schedule; {SPELLING}") from None
        if not all(a < b for (a, _), (b, _) in pairwise(points)) or not all(0 <= v <= 1 for _, v in points):
            raise UserError(f"dropout.schedule={schedule}: fractions must rise, and values lie in [0, 1]")
        return cls(points)

    @property
    def peak(self) -> float:
        return max(value for _, value in self.points)

    def __call__(self, fraction: float) -> float:
        for (start, low), (end, high) in pairwise(self.points):
            if fraction < end:
                return low + (high - low) * (fraction - start) / (end - start)
        return self.points[-1][1]

    def scale(self, fraction: float) -> float:
        """The value as a share of the peak."""
        return self(fraction) / self.peak if self.peak else 0.0


def learning_rate_scale(config: OptimConfig, fraction: float) -> float:
    """Linear warm-up, a plateau, and linear decay to zero."""
    rise = fraction / config.warmup if config.warmup else 1.0
    fall = (1 - fraction) / config.decay if config.decay else 1.0
    return min(rise, 1.0, fall)

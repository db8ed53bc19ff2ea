"""95% intervals over rows and over training seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

Interval = tuple[float, float]

_UPPER_TAIL = 0.975


@dataclass(frozen=True)
class Arm:
    """One score for each seed, and the same with each group of rows left out in turn."""

    scores: np.ndarray
    without_group: np.ndarray

    @classmethod
    def of(cls, counts: Sequence[np.ndarray], score: Callable[[list[float]], float]) -> Arm:
        """Each seed's counts have a line for each group."""
        totals = [groups.sum(0) for groups in counts]
        rests = [(total - groups).tolist() for total, groups in zip(totals, counts, strict=True)]
        return cls(
            np.array([score(total.tolist()) for total in totals]),
            np.array([list(map(score, rest)) if len(rest) > 1 else [0] for rest in rests]),
        )

    @property
    def seeds(self) -> int:
        return len(self.scores)

    @property
    def mean(self) -> float:
        return float(self.scores.mean())

    def seed_variance(self) -> float:
        return float(self.scores.var(ddof=1)) / self.seeds

    def shared_variance(self) -> float:
        """Seeds disagree on single rows. Both the rows' and the seeds' variance hold that noise."""
        deviations = self.without_group - self.without_group.mean(0)
        return sum(map(_jackknife, deviations)) / (self.seeds * (self.seeds - 1))


def _jackknife(without_group: np.ndarray) -> float:
    return float((len(without_group) - 1) * without_group.var())


def interval(arm: Arm, against: Arm | None = None) -> Interval | None:
    """Of an arm's mean, or of its lead over another. Rows are paired, and seeds are not.

    It is over rows alone if an arm has one seed, and never narrower than that.
    """
    arms, centre, without_group = [arm], arm.mean, arm.without_group.mean(0)
    if against:
        arms.append(against)
        centre, without_group = centre - against.mean, without_group - against.without_group.mean(0)
    if (freedom := len(without_group) - 1) < 1:
        return None
    rows = _jackknife(without_group)
    half = _half_width([(rows, freedom)])
    if min(one.seeds for one in arms) > 1:
        seeds = sum(one.seed_variance() for one in arms), sum(one.seeds - 1 for one in arms)
        rows_alone = max(0, rows - sum(one.shared_variance() for one in arms))
        half = max(half, _half_width([seeds, (rows_alone, freedom)]))
    return centre - half, centre + half


def _half_width(parts: list[tuple[float, int]]) -> float:
    """From variances and their degrees of freedom, which add up by Satterthwaite's rule."""
    variance = sum(part for part, _ in parts)
    doubt = sum(part**2 / freedom for part, freedom in parts)
    return float(stdtrit(variance**2 / doubt, _UPPER_TAIL)) * math.sqrt(variance) if doubt else 0


def wilson_interval(correct: float, rows: float) -> Interval:
    """For an accuracy from 0 to 100. It holds on few rows, and near either end."""
    z_squared = float(ndtri(_UPPER_TAIL)) ** 2
    half = math.sqrt(z_squared * (correct * (rows - correct) / rows + z_squared / 4))
    centre, scale = correct + z_squared / 2, 100 / (rows + z_squared)
    return max(0.0, (centre - half) * scale), min(100.0, (centre + half) * scale)


def mean_interval(values: Sequence[float]) -> Interval | None:
    counts = np.array([[value, 1] for value in values])
    return interval(Arm.of([counts], lambda sums: sums[0] / sums[1]))

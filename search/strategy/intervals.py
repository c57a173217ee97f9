"""Confidence intervals for a mean over questions."""

import math
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    """A value in percent, and its 95% interval."""

    value: float
    low: float
    high: float


def bootstrap(values: np.ndarray, paragraphs: np.ndarray, seed_variance: float = 0.0) -> Interval:
    """Resamples whole paragraphs, whose questions go together."""
    sums, counts = np.bincount(paragraphs, values), np.bincount(paragraphs)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    means = np.array([100 * sums[draw].sum() / counts[draw].sum() for draw in draws])
    low, high = np.percentile(means + math.sqrt(seed_variance) * rng.standard_normal(RESAMPLES), [2.5, 97.5])
    return Interval(float(100 * values.mean()), float(low), float(high))

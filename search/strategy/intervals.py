"""95% intervals for a mean over questions that come in groups, such as articles.

The method is Korn and Graubard's for surveys: find how many independent questions the sample is worth,
and give the interval that so many would. Groups are few and uneven, so their spread is taken by the
jackknife, and is trusted only as far as Student's t allows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, variance

import numpy as np

LEVEL = 0.95
NORMAL = NormalDist().inv_cdf((1 + LEVEL) / 2)
# Imagined questions at each end of the scale, so that a sample with no mistakes still leaves room for some.
IMAGINED_SCORES = 2.0  # as in Agresti and Coull's interval
IMAGINED_DIFFERENCES = 1.0  # as in Bonett and Price's
FEWEST_FREEDOMS = 1.7  # of three groups or more, however uneven; the jackknife is already wide for those
MOST_WORTH = 25  # A few groups may agree by luck, so g of them count as at most this times g² questions.
LEAN = (2 * NORMAL**2 + 1) / 6  # the first Cornish-Fisher term of a studentised mean
# For a forecast: the standard deviation of two models' difference on a question, and its correlation in a group.
TYPICAL_SPREAD, TYPICAL_CORRELATION = 0.4, 0.01


@dataclass(frozen=True)
class Interval:
    """A value in percent, and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def score_interval(earned: np.ndarray, groups: np.ndarray) -> Interval:
    """One model's score. `groups` has the number of each question's group."""
    return _interval(earned, groups, _scale(earned), IMAGINED_SCORES)


def difference_interval(earned: np.ndarray, other: np.ndarray, groups: np.ndarray) -> Interval:
    """One model's score minus another's, on the same questions."""
    least, most = _scale(np.concatenate([earned, other]))
    return _interval(earned - other, groups, (least - most, most - least), IMAGINED_DIFFERENCES)


def over_seeds(lead: Interval, by_seed: Sequence[Sequence[float]]) -> Interval:
    """From the lead of one model over another to that of their recipes.

    `by_seed` has each recipe's dev score with every seed, that of the model first, or nothing if no seed
    can change it. A model became a leader partly by its seed's luck, so each is moved to its recipe's mean.
    """
    own, other = (float(np.mean(scores)) - scores[0] if scores else 0.0 for scores in by_seed)
    value = lead.value + own - other
    trained = [scores for scores in by_seed if scores]
    freedom = sum(len(scores) - 1 for scores in trained)
    pooled = sum((len(scores) - 1) * variance(scores) for scores in trained) / freedom
    # Of the spread, what the seeds cause stays in the mean, and what the dev questions cause enters by the move.
    kept = sum(max(1 / len(scores), 1 - 1 / len(scores)) for scores in trained)
    by_chance = student(freedom) * math.sqrt(kept * pooled)
    below, above = math.hypot(lead.value - lead.low, by_chance), math.hypot(lead.high - lead.value, by_chance)
    return Interval(value, value - below, value + above)


def widest(*intervals: Interval) -> Interval:
    """Of one value, by several ways of grouping its questions."""
    return Interval(intervals[0].value, min(one.low for one in intervals), max(one.high for one in intervals))


def detectable(groups: np.ndarray) -> float:
    """A forecast of the least difference between two models, in points, that these questions tell from chance."""
    sizes = _sizes(groups)
    if len(sizes) < 2:
        return 100.0
    crowding = 1 + TYPICAL_CORRELATION * ((sizes**2).sum() / sizes.sum() - 1)
    return min(100.0, 100 * _student_for(sizes) * TYPICAL_SPREAD * math.sqrt(crowding / sizes.sum()))


def student(freedom: float) -> float:
    """The 97.5% point of Student's t. As an angle, t = √freedom · tan(a), its density is cos(a)^(freedom - 1)."""
    edges = np.linspace(0, min(math.pi / 2, 8 / math.sqrt(freedom)), 1001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(LEVEL * mass[-1], mass, edges[1:]))


def _scale(earned: np.ndarray) -> tuple[float, float]:
    """From 0 to 1, or as far beyond as the user's own metric goes."""
    return min(0.0, float(earned.min())), max(1.0, float(earned.max()))


def _sizes(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_counts=True)[1].astype(float)


def _even_groups(sizes: np.ndarray) -> float:
    """Uneven groups count as fewer even ones."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _student_for(sizes: np.ndarray) -> float:
    return student(max(_even_groups(sizes) - 1, min(len(sizes) - 1, FEWEST_FREEDOMS)))


def _interval(values: np.ndarray, groups: np.ndarray, scale: tuple[float, float], imagined: float) -> Interval:
    mean, ends = float(values.mean()), np.array(scale)
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:  # One group tells nothing of the next.
        return Interval(100 * mean, 100 * scale[0], 100 * scale[1])
    pulls = np.bincount(group, values - mean) / (len(values) - sizes)  # how far each group moves the mean
    jackknife = (len(sizes) - 1) / len(sizes) * float((pulls**2).sum())
    margin = _student_for(sizes) * math.sqrt(jackknife)

    worth = min(len(values), MOST_WORTH * _even_groups(sizes) ** 2)  # in independent questions
    if np.ptp(values) and margin:
        worth = min(worth, values.var() * (NORMAL / margin) ** 2)
    count = worth + 2 * imagined
    centre = (worth * mean + imagined * ends.sum()) / count
    squares = worth * (values.var() + (mean - centre) ** 2) + imagined * ((ends - centre) ** 2).sum()
    reach = NORMAL * math.sqrt(squares) / count

    # Where a few groups stand out to one side, a sample tends to hold too few of them.
    leaning = mean + (LEAN * float((pulls**3).sum() / (pulls**2).sum()) if jackknife else 0.0)
    low, high = min(centre - reach, leaning - margin, mean), max(centre + reach, leaning + margin, mean)
    return Interval(100 * mean, 100 * float(max(low, scale[0])), 100 * float(min(high, scale[1])))

"""What the scores at one rung say of each setting, with the other settings held equal.

A sampler moves all settings towards its best trials at once, so a setting that does nothing still goes
along with good scores. The scores are therefore fitted as a sum of one curve for each setting, and a
setting is credited only with what the others cannot explain.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from search.space.dimensions import Dimension

MIN_SPARE = 4  # trials beyond the number of fitted coefficients, from which to judge the noise
WORTH_ALLOWING_FOR = 0.1  # the p-value under which a setting is held equal, when trials are too few to hold all
TRIALS_FOR_KNOTS = (25, 60, 150, 400)  # A curve has three knots, and one more from each of these counts up.
NEGLIGIBLE_POINTS = 1.0
NEGLIGIBLE_SHARE = 0.1  # of the gap between a setting's best and worst values
NEGLIGIBLE_VARIANCE = 0.01  # of the scores': a sum of curves is never exact, and this much may be its misfit


@dataclass(frozen=True)
class Reading:
    """One setting at one rung. Differences are in points of the rung score."""

    trials: int
    chance: float  # of so clear a pattern, if the setting did nothing
    best: Any  # among the values that were tried
    worse: dict[Any, float]  # the tried values that are clearly behind the best, and by how much
    trials_worse: int
    at_most: float  # the largest difference that the scores leave room for
    rival: Dimension | None  # the setting that, once held equal, leaves the least to this one
    chance_without_rival: float
    top_score: float  # at this rung, as a scale for the differences


def is_ordered(dimension: Dimension) -> bool:
    return all(type(option) in (int, float) for option in dimension.options)


def place(dimension: Dimension, value: Any) -> float:
    """Where a number lies in its range or among its options, from 0 to 1."""
    if dimension.low is None or dimension.high is None:
        return sorted(dimension.options).index(value) / max(len(dimension.options) - 1, 1)
    scale = math.log if dimension.log else float
    return (scale(value) - scale(dimension.low)) / (scale(dimension.high) - scale(dimension.low))


class _Term:
    """A setting's columns in the fit. They are zero for the trials that it does not apply to."""

    def __init__(self, dimension: Dimension, points: Sequence[Mapping[Dimension, Any]], scores: np.ndarray) -> None:
        self.dimension = dimension
        self.applies = np.array([dimension in point for point in points])
        self.values = [point[dimension] for point in points if dimension in point]
        if is_ordered(dimension):
            own = _spline(np.array([place(dimension, value) for value in self.values]))
        else:
            options = list(dict.fromkeys(self.values))[1:]
            own = np.array([[value == option for option in options] for value in self.values], float)
        # Measured from its best trial, so that options with settings of their own are compared at their best.
        self.columns = np.zeros((len(points), own.shape[1]))
        self.columns[self.applies] = own - own[scores[self.applies].argmax()]


def _spline(places: np.ndarray) -> np.ndarray:
    """A natural cubic spline's basis. Its knots lie between even spacing and where the trials crowd."""
    distinct = np.unique(places)
    count = 3 + sum(len(places) >= enough for enough in TRIALS_FOR_KNOTS)
    if min(len(distinct), len(places) - 2) < 3:
        return places[:, None]
    levels = np.linspace(0, 1, min(count, len(distinct)))
    knots = (np.quantile(distinct, levels) + distinct[0] + levels * np.ptp(distinct)) / 2
    bends = np.maximum(places[:, None] - knots[:-1], 0) ** 3 / (knots[-1] - knots[:-1])
    return np.column_stack([places, bends[:, :-1] - bends[:, -1:]])


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the same space."""
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > 1e-7]


class _Fit:
    """Least squares for one term, on what `others` leave unexplained."""

    def __init__(self, term: _Term, others: Sequence[_Term], scores: np.ndarray) -> None:
        self.term = term
        held = _basis(np.column_stack([np.ones(len(scores)), term.applies, *(other.columns for other in others)]))
        self.columns = term.columns - held @ (held.T @ term.columns)
        self.scores = scores - held @ (held.T @ scores)
        own = _basis(self.columns)
        self.width, self.spare = own.shape[1], len(scores) - held.shape[1] - own.shape[1]
        self.possible = self.width > 0 and self.spare >= MIN_SPARE
        self.chance = 1.0
        if not self.possible:
            return
        fitted = own @ (own.T @ self.scores)
        squares, say = (self.scores - fitted) ** 2, (own**2).sum(1)
        left = np.maximum(1 - say - (held**2).sum(1), 0.05)
        # Bad trials scatter more than good ones, so the noise is also taken where this term has its say.
        self.noise = max(squares.sum() / self.spare, float(say @ (squares / left)) / self.width, 1e-9)
        self.explained = float(fitted @ fitted)
        self.chance = _f_tail(self.explained / self.width / self.noise, self.width, self.spare)

    def behind_best(self) -> tuple[np.ndarray, np.ndarray]:
        """For each trial that the term applies to: how far its value is behind the best, and the 95% margin."""
        inverse, rows = np.linalg.pinv(self.columns, 1e-7), self.term.columns[self.term.applies]
        weights = inverse @ self.scores
        steps = rows[(rows @ weights).argmax()] - rows
        errors = np.sqrt(self.noise * np.maximum(((steps @ (inverse @ inverse.T)) * steps).sum(1), 0))
        gaps = steps @ weights
        # Of two values that only ever came with different other settings, nothing can be said.
        known = np.abs(steps - steps @ (inverse @ self.columns)).max(1) < 1e-5
        return np.where(known, gaps, 1e-9), np.where(known, (2 + 4 / self.spare) * errors, 100.0)


def _f_tail(ratio: float, above: int, below: int) -> float:
    """The upper tail of the F distribution, by Paulson's approximation."""
    a, b, root = 2 / (9 * above), 2 / (9 * below), ratio ** (1 / 3)
    return NormalDist().cdf(((1 - a) - (1 - b) * root) / math.sqrt(b * root**2 + a))


def read_rung(
    dimensions: Sequence[Dimension], points: Sequence[Mapping[Dimension, Any]], scores: Sequence[float]
) -> dict[Dimension, Reading]:
    """A reading of each setting that these trials, all scored at the same rung, can say anything about."""
    observed = np.array(scores)
    varied = [d for d in dimensions if len({point[d] for point in points if d in point}) > 1]
    terms = [_Term(dimension, points, observed) for dimension in varied]
    plenty = len(points) >= 3 * (1 + sum(term.columns.shape[1] for term in terms))
    held = terms if plenty else _worth_holding(terms, observed)
    readings = {term.dimension: _read(term, terms, held, observed) for term in terms}
    return {dimension: reading for dimension, reading in readings.items() if reading}


def _worth_holding(terms: Sequence[_Term], scores: np.ndarray) -> list[_Term]:
    """The settings that seem to explain something, taken one at a time, the clearest first."""
    held: list[_Term] = []
    while fits := [_Fit(term, held, scores) for term in terms if term not in held]:
        clearest = min(fits, key=lambda fit: fit.chance)
        if clearest.chance > WORTH_ALLOWING_FOR / (1 + len(held)):
            break
        held.append(clearest.term)
    return held


def _read(term: _Term, terms: Sequence[_Term], held: Sequence[_Term], scores: np.ndarray) -> Reading | None:
    """The pattern must survive holding any one further setting equal too."""
    others = [other for other in held if other is not term]
    fit = _Fit(term, others, scores)
    if not fit.possible:
        return None
    rivals = {r.dimension: _Fit(term, [*others, r], scores) for r in terms if r is not term and r not in held}
    chances = {dimension: rival.chance for dimension, rival in rivals.items() if rival.spare >= MIN_SPARE}
    rival = max(chances, key=lambda dimension: chances[dimension], default=None)
    gaps, margins = fit.behind_best()
    worse = gaps > np.maximum(margins, max(NEGLIGIBLE_POINTS, NEGLIGIBLE_SHARE * gaps.max()))
    if fit.explained < NEGLIGIBLE_VARIANCE * min(len(term.values), 100) * scores[term.applies].var():
        worse[:] = False
    return Reading(
        trials=len(term.values),
        chance=max([fit.chance, *chances.values()]),
        best=term.values[int(gaps.argmin())],
        worse={term.values[n]: float(gaps[n]) for n in np.flatnonzero(worse).tolist()},
        trials_worse=int(worse.sum()),
        at_most=float((gaps + margins).max()),
        rival=rival,
        chance_without_rival=fit.chance,
        top_score=float(scores.max()),
    )

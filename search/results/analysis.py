"""What mattered in a search, judged only among trials that were scored at the same rung."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, variance
from typing import Any

import numpy as np

from search.results.sentences import value_text
from search.space.dimensions import Dimension
from search.space.points import Space
from search.strategy.ranking import rung_order
from search.strategy.trials import Trial

ENOUGH_TRIALS = 20  # for a rung to be preferred over the one below it
MIN_TRIALS = 8  # to say anything of a range
MIN_PER_CHOICE = 3
EDGE = 0.05  # of a range


@dataclass
class Effect:
    dimension: Dimension
    values: list[Any]
    scores: list[float]
    numbers: list[int]
    importance: float | None = None
    choices: list[tuple[str, int, float, float]] = field(default_factory=list)  # option, trials, mean, best
    notes: list[str] = field(default_factory=list)


def comparison_rung(trials: Sequence[Trial]) -> int:
    """The highest rung that enough trials reached, or else the first."""
    reached = sorted((len(trial.results) for trial in trials), reverse=True)
    return max(reached[ENOUGH_TRIALS - 1] - 1, 0) if len(reached) >= ENOUGH_TRIALS else 0


def effects(space: Space, trials: Sequence[Trial], rung: int, best: Trial | None) -> list[Effect]:
    """The most important first. A trial that diverged on its way to the rung counts as scoring 0."""
    scores = {trial.number: trial.score(rung) for trial in rung_order(trials, rung)}
    scores |= {t.number: 0.0 for t in trials if t.state == "diverged" and t.target == rung == len(t.results)}
    chosen = {t.number: space.point_at(t.params).chosen for t in trials if t.number in scores or t is best}
    found = []
    for dimension in space.dimensions:
        numbers = [number for number in scores if dimension in chosen[number]]
        effect = Effect(dimension, [chosen[n][dimension] for n in numbers], [scores[n] for n in numbers], numbers)
        if len(numbers) >= MIN_TRIALS:
            effect.importance = _explained(effect) * len(numbers) / len(scores)
        if dimension.options:
            _compare_choices(effect)
        elif len(numbers) < MIN_TRIALS:
            effect.notes.append(f"Too few trials to tell ({len(numbers)}).")
        if best and dimension in chosen[best.number] and (edge := _edge(dimension, chosen[best.number][dimension])):
            effect.notes.append(f"The best trial's value is at the {edge} edge of the range; try going further.")
        found.append(effect)
    return sorted(found, key=lambda effect: -(effect.importance or 0))


def _explained(effect: Effect) -> float:
    """The share of the scores' variance that this setting alone explains, less what chance would."""
    scores, groups = np.array(effect.scores), np.array(list(map(value_text, effect.values)))
    if not effect.dimension.options:
        bins = min(8, round(len(scores) ** (1 / 3)) + 1)
        groups = np.searchsorted(np.quantile(effect.values, np.arange(1, bins) / bins), effect.values)
    index = np.unique(groups, return_inverse=True)[1]
    count = index.max() + 1
    if len(scores) <= count or not scores.var():
        return 0.0
    within = scores - (np.bincount(index, scores) / np.bincount(index))[index]
    return max(0.0, float(1 - (within**2).sum() / (len(scores) - count) / scores.var(ddof=1)))


def _compare_choices(effect: Effect) -> None:
    groups = {
        value_text(option): [s for value, s in zip(effect.values, effect.scores, strict=True) if value == option]
        for option in effect.dimension.options
    }
    tried = sorted((name for name in groups if groups[name]), key=lambda name: -fmean(groups[name]))
    effect.choices = [(name, len(groups[name]), fmean(groups[name]), max(groups[name])) for name in tried]
    if len(tried) < 2 or min(len(groups[name]) for name in tried[:2]) < MIN_PER_CHOICE:
        effect.notes.append("Too few trials to tell the choices apart.")
        return
    first, second = (groups[name] for name in tried[:2])
    lead, error = fmean(first) - fmean(second), math.sqrt(sum(variance(g) / len(g) for g in (first, second)))
    clear = lead > (2 + 4 / (min(len(first), len(second)) - 1)) * error  # about Student's t at 95%
    effect.notes.append(
        f"{tried[0]} ({len(first)} trials) leads {tried[1]} ({len(second)} trials) by {lead:.1f} on average, "
        f"which is {'more than' if clear else 'within'} the noise."
    )


def _edge(dimension: Dimension, value: Any) -> str | None:
    if dimension.low is not None and dimension.high is not None:
        scale = math.log if dimension.log else float
        place = (scale(value) - scale(dimension.low)) / (scale(dimension.high) - scale(dimension.low))
        return "low" if place <= EDGE else "high" if place >= 1 - EDGE else None
    if len(dimension.options) > 2 and all(type(option) in (int, float) for option in dimension.options):
        return {min(dimension.options): "low", max(dimension.options): "high"}.get(value)
    return None

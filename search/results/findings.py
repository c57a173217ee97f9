"""What mattered, in words."""

from collections.abc import Iterable
from typing import Any

from search.results.analysis import Effect, Rungs
from search.results.readings import is_ordered
from search.results.sentences import value_text
from search.strategy.objective import RUNG_SCORE
from search.strategy.trials import Trial

FEWEST_TRIALS = 4  # for a setting, below which no pattern is worth a word
NOTABLE_POINTS = 3.0  # by which an early leader must end behind, to be worth a word
TELLING_BOUND = 0.1  # of a rung's top score; a looser bound on an effect rules out nothing of interest


def label(effect: Effect) -> str:
    """A few words for a heading."""
    if effect.matters:
        return "matters"
    return "no effect seen" if _bound(effect) is not None else "cannot tell"


def effect_lines(effect: Effect, leader_name: str) -> list[str]:
    """`leader_name` is what to call the best trial: "the winner", or "the leader" while there is none."""
    lines = _found(effect, leader_name) if effect.matters else [_not_found(effect)]
    if not effect.matters and len(effect.finished) > 1:
        values = sorted(set(effect.finished), key=None if is_ordered(effect.dimension) else value_text)
        spread = " to ".join(map(value_text, values[:: max(len(values) - 1, 1)]))
        had = _listed(values) if effect.dimension.options else spread
        lines.append(f"The {len(effect.finished)} trials that were trained to the end had {had}.")
    if effect.untried:
        lines.append(f"No trial was scored with {_listed(effect.untried, 'or')}.")
    return lines


def _found(effect: Effect, leader_name: str) -> list[str]:
    lines = [_good_values(effect)] if effect.ruled_out else []
    for share, reading in effect.clear.items():
        worst = max(reading.worse, key=lambda value: reading.worse[value])
        lines.append(
            f"{_at(share).capitalize()}, {value_text(reading.best)} is an estimated {reading.worse[worst]:.1f} points "
            f"ahead of {value_text(worst)} ({reading.trials} trials)."
        )
    if early := [share for share in effect.overruled if share < 1]:
        lines.append(
            f"Later scores contradict those {_at(max(early))}, which count against values that went on to do best. "
            "Trials with such values may have been stopped too soon."
        )
    if 1 in effect.overruled:
        lines.append(f"Yet {leader_name} has one of the values that did worse on the whole.")
    if side := effect.open_side:
        lines.append(f"The best values are at the {side} end of what was tried, and so is {leader_name}'s.")
    return lines


def _good_values(effect: Effect) -> str:
    good = effect.good
    if is_ordered(effect.dimension) and len(good) > 1:
        below = [value for value in effect.ruled_out if value < good[0]]
        above = [value for value in effect.ruled_out if value > good[-1]]
        worse = [f"{value_text(max(below))} or less"] if below else []
        worse += [f"{value_text(min(above))} or more"] if above else []
        return f"Good from {value_text(good[0])} to {value_text(good[-1])}; worse at {', and at '.join(worse)}."
    worse = [value for value in dict.fromkeys(effect.values.values()) if value in effect.ruled_out]
    if not effect.dimension.options:
        return f"Only {value_text(good[0])} did well; the other values tried were worse."
    return f"Worse: {_listed(worse)}. Keep {_listed(good)}."


def _not_found(effect: Effect) -> str:
    if effect.tangled_with:
        return f"It goes along with the scores, but so does {effect.tangled_with.name}: these trials cannot say which."
    if not effect.readings or len(effect.values) < FEWEST_TRIALS:
        count = len(effect.values)
        if count > 1 and len(set(effect.values.values())) == 1:
            return f"All {count} trials had the same value."
        return f"Too few trials to tell ({count})."
    if (bound := _bound(effect)) is None:
        return f"No effect stands out from the noise, but {len(effect.values)} trials could hide one."
    share, points = bound
    return f"No effect was found. {_at(share).capitalize()}, any is under about {max(points, 2):.0f} points."


def _bound(effect: Effect) -> tuple[float, float] | None:
    """The latest rung that rules out a large effect, and how large a one it leaves room for."""
    tight = [(share, r.at_most) for share, r in effect.readings.items() if r.at_most < TELLING_BOUND * r.top_score]
    return max(tight) if tight and not effect.tangled_with else None


def misleading_start(rungs: Rungs, best: Trial | None) -> str | None:
    """Says so if the trial that led at an early rung fell well behind the best at a later one."""
    for share, early in rungs.items():
        leader = max(early, key=lambda number: early[number])
        both = [at for at, scores in rungs.items() if best and at > share and {leader, best.number} <= scores.keys()]
        if best and both and (gap := rungs[both[-1]][best.number] - rungs[both[-1]][leader]) >= NOTABLE_POINTS:
            return (
                f"Late scores contradict early ones: trial {leader} led {_at(share)}, but {_at(both[-1])} "
                f"its {RUNG_SCORE} was {gap:.1f} behind trial {best.number}'s. Trust the later panels more."
            )
    return None


def _at(share: float) -> str:
    return "when fully trained" if share == 1 else f"at {share:.0%} of training"


def _listed(values: Iterable[Any], joint: str = "and") -> str:
    *first, last = map(value_text, values)
    return f"{', '.join(first)} {joint} {last}" if first else last

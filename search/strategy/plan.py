"""From the budget to the rungs: the decisions that are made once, at the start."""

import math
import re
from dataclasses import dataclass

from qa_models.errors import InputError

ETA = 3  # One trial in this many goes on to the next rung, which is this many times as far.
MAX_HALVINGS = 3
MIN_RUNG_QUESTIONS = 1000  # Before it has seen this many, a model's score says little.
MIN_SCORED_QUESTIONS = 300
SCORED_PER_TRAINED = 0.2  # Scoring a question costs a third of training on it, so this is under 10%.
CONFIRMED = 2  # finalists that are rerun with further seeds


@dataclass(frozen=True)
class Plan:
    rungs: list[float]  # shares of a trial's own schedule; the last is 1
    scored: list[int | None]  # dev questions scored at each rung; None is all of them
    finalists: int  # the fewest trials that are trained to the end
    seeds: int  # for each confirmed finalist, its first included

    @property
    def top(self) -> int:
        return len(self.rungs) - 1

    def cost_per_trial(self) -> float:
        """In full trainings, on average."""
        return sum((b - a) / ETA**n for n, (a, b) in enumerate(zip([0, *self.rungs], self.rungs, strict=False)))


def make_plan(
    trials: int | None,
    trainings: float | None,
    questions: float,
    seeds: int | None = None,
    sequential: float = math.inf,
) -> Plan:
    """The plan for a number of trials, a budget in full trainings, or the tighter of the two.

    `questions` is how many one full training sees; `sequential` is how many fit in the time, end to end.
    """
    halvings = MAX_HALVINGS
    while halvings > 1 and questions / ETA**halvings < MIN_RUNG_QUESTIONS:
        halvings -= 1
    if trials is not None:
        halvings = min(halvings, int(math.log(trials, ETA) + 1e-9))
    if trainings is not None:
        halvings = min(halvings, 3 if trainings >= 4 else 2 if trainings >= 2.5 else 1)
    rungs = [ETA**-n for n in range(halvings, 0, -1)] + [1.0]
    trained = [questions * (b - a) for a, b in zip([0, *rungs], rungs[:-1], strict=False)]
    scored: list[int | None] = [max(MIN_SCORED_QUESTIONS, round(SCORED_PER_TRAINED * n)) for n in trained]

    size = min(trainings or math.inf, (trials or math.inf) * Plan(rungs, [], 1, 1).cost_per_trial())
    if seeds is None:
        seeds = 1 if size < 12 or sequential < 5 else 2 if size < 24 else 3
    # The last third of training still reorders the leaders, so a good part of the budget goes to finishing several.
    finalists = max(2, round(size / 3)) if trainings is None or size >= 4 or seeds > 1 else 1
    return Plan(rungs, [*scored, None], finalists, seeds)


def full_length_plan(trials: int, seeds: int | None) -> Plan:
    return Plan([1.0], [None], finalists=trials, seeds=seeds or 1)


def parse_duration(value: str | float, name: str = "budget") -> float:
    """Seconds, from a number of them or from text such as 2h, 90m or 1h30m."""
    units = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
    part = r"(\d+(?:\.\d+)?|\.\d+)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
    seconds = 0.0 if isinstance(value, str) else value
    if isinstance(value, str) and re.fullmatch(f"(?:{part})+", value.strip().lower()):
        seconds = sum(float(amount) * units[unit[0]] for amount, unit in re.findall(part, value.lower()))
    if not 0 < seconds < math.inf:
        raise InputError(f"{name}: expected a time with its unit, such as 2h, 90m or 1h30m; found '{value}'")
    return seconds


def show_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )

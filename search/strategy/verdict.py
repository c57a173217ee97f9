"""Who won, by how much, and how sure that is. The test questions are used only here, after the pick."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, variance
from typing import Any

import numpy as np

from search.strategy.intervals import Interval, bootstrap
from search.strategy.plan import CONFIRMED
from search.strategy.ranking import compared, first_start, seed_results
from search.strategy.trials import Settings, Trial


@dataclass(frozen=True)
class Lead(Interval):
    """The winner's paired lead over another trial."""

    trial: int
    name: str | None  # of the starting recipe that it is


@dataclass(frozen=True)
class Verdict:
    """As `verdict.json` holds it. Differences are in the search's metric."""

    winner: int
    params: Settings
    start_name: str | None
    own_code: bool  # whether loading the model runs the user's code
    data: str
    dev: dict[str, int | float]
    dev_f1_by_seed: list[float]  # the deciding score, which is F1 unless the metric is another
    seeds: int
    test: dict[str, int | float]
    test_f1: Interval
    over_abstaining: Interval
    over_start: Lead | None
    over_runner_up: Lead | None
    trials: int
    exhausted: bool  # whether every point of the space has been tried
    elapsed: float
    compute: float  # seconds of workers' time
    saved: float  # seconds that finishing the stopped trials would have taken
    metric: str = "f1"
    test_metric: Interval | None = None  # if the metric is not F1

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Verdict":
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(saved)


@dataclass(frozen=True)
class TestResults:
    """What each test question earned. The arrays have one entry for each question."""

    paragraphs: np.ndarray  # the number of its context
    abstaining: np.ndarray  # under the metric, for a model that answers nothing
    earned: dict[int, np.ndarray]  # under the metric, by trial
    winner_f1: np.ndarray
    winner_scores: dict[str, float]


def judge(
    trials: Sequence[Trial], test: TestResults, metric: str, data: str, elapsed: float, points: int | None
) -> Verdict:
    """`points` is the size of the space, if it has one."""
    chosen = compared(trials)
    winner, runner_up = chosen[0], chosen[1] if len(chosen) > 1 else None
    by_seed = [[result.deciding_score for result in seed_results(trial, trials)] for trial in chosen[:CONFIRMED]]
    seed_variance = fmean([variance(scores) for scores in by_seed if len(scores) > 1] or [0])
    earned = test.earned[winner.number]

    def lead_over(other: Trial | None) -> Lead | None:
        if other is None or other is winner:
            return None
        lead = bootstrap(earned - test.earned[other.number], test.paragraphs, 2 * seed_variance)
        return Lead(lead.value, lead.low, lead.high, other.number, other.start_name)

    searched = [trial for trial in trials if trial.role == "search"]
    return Verdict(
        winner=winner.number,
        params=winner.params,
        start_name=winner.start_name,
        own_code=":" in winner.settings["model"],
        data=data,
        dev=winner.metrics,
        dev_f1_by_seed=by_seed[0],
        seeds=min(map(len, by_seed)),
        test=test.winner_scores,
        test_f1=bootstrap(test.winner_f1, test.paragraphs),
        over_abstaining=bootstrap(earned - test.abstaining, test.paragraphs),
        over_start=lead_over(first_start(chosen)),
        over_runner_up=lead_over(runner_up),
        trials=len(searched),
        exhausted=len(searched) == points,
        elapsed=elapsed,
        compute=sum(trial.seconds for trial in trials),
        saved=sum(trial.seconds_to(1) for trial in searched if trial.state == "stopped"),
        metric=metric,
        test_metric=None if metric == "f1" else bootstrap(earned, test.paragraphs),
    )

"""What a search still does when its scheduler has nothing more: make sure of a finalist, and confirm the best."""

from collections.abc import Sequence
from dataclasses import dataclass

from search.strategy.ladder import Costs, Ladder
from search.strategy.plan import CONFIRMED, Plan
from search.strategy.ranking import rank_finalists
from search.strategy.scheduler import Left, Promote
from search.strategy.trials import Trial

LATENESS = 1.5  # Of trials that would all end late, a better one may take this many times as long as the quickest.


@dataclass(frozen=True)
class Rerun:
    """Train a finalist's recipe again, with another seed."""

    trial: Trial


def close(trials: Sequence[Trial], plan: Plan, left: Left) -> Promote | Rerun | None:
    ladder = Ladder(trials, plan)
    if ladder.running:
        return None
    if not ladder.entered[plan.top]:
        return _last_resort(ladder, left)
    return _rerun(ladder, trials, left) if ladder.reruns_due else None


def _last_resort(ladder: Ladder, left: Left) -> Promote | None:
    """A late finalist is better than none."""
    paused = ladder.all_paused()
    if paused and left.seconds is not None:
        bearable = max(left.seconds, LATENESS * min(trial.seconds_to(1) for trial in paused))
        paused = [trial for trial in paused if trial.seconds_to(1) <= bearable]
    return Promote(paused[0]) if paused else None


def _rerun(ladder: Ladder, trials: Sequence[Trial], left: Left) -> Rerun | None:
    """Each confirmed finalist gets a further seed, a round at a time, if the whole round fits."""
    finalists = rank_finalists(trials)[:CONFIRMED]
    seeds = [seed_count(finalist, trials) for finalist in finalists]
    if len(finalists) < CONFIRMED or min(seeds) >= ladder.plan.seeds:
        return None
    due = [finalist for finalist, count in zip(finalists, seeds, strict=True) if count == min(seeds)]
    if left.seconds is not None:
        prices = [trial.cost + trial.closing for trial in due]
        compute = left.seconds * left.workers - Costs(ladder, trials, left).under_way
        if sum(prices) > compute or max(prices) > left.seconds:
            return None
    return Rerun(due[0])


def seed_count(finalist: Trial, trials: Sequence[Trial]) -> int:
    """The seeds that it has been given, its first included."""
    return 1 + sum(trial.rerun_of == finalist.number for trial in trials)

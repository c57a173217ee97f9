"""What a search still does when its scheduler has nothing more: make sure of a finalist, and confirm the best."""

from collections.abc import Sequence
from dataclasses import dataclass

from search.strategy.alternatives import is_untrained
from search.strategy.ladder import Costs, Ladder
from search.strategy.plan import CONFIRMED, Plan
from search.strategy.ranking import rank_finalists, reruns_of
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
    return _rerun(ladder, trials, left)


def _last_resort(ladder: Ladder, left: Left) -> Promote | None:
    """A late finalist is better than none."""
    paused = ladder.all_paused()
    if paused and left.seconds is not None:
        bearable = max(left.seconds, LATENESS * min(trial.seconds_to(1) for trial in paused))
        paused = [trial for trial in paused if trial.seconds_to(1) <= bearable]
    return Promote(paused[0]) if paused else None


def _rerun(ladder: Ladder, trials: Sequence[Trial], left: Left) -> Rerun | None:
    """Each trained leader gets a further seed, a round at a time, if the whole round fits."""
    leaders = rank_finalists(trials)[:CONFIRMED]
    finalists = [leader for leader in leaders if not is_untrained(leader)]
    seeds = [seed_count(finalist, trials) for finalist in finalists]
    if len(leaders) < CONFIRMED or all(count >= ladder.plan.seeds for count in seeds):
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
    return 1 + len(reruns_of(finalist, trials))

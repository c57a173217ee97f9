"""What a free worker should do next.

This is asynchronous successive halving (Li et al., 2020): trials pause at each rung, and a worker
continues one from the best third of a rung, or else starts a new one. It departs from the paper in
knowing its budget. New trials start only while the measured cost of finishing the ladder still
fits, and what is left then goes to the best paused trials, so a search ends with trained finalists.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from search.strategy.plan import CONFIRMED, ETA, Plan
from search.strategy.ranking import rank_finalists, rung_order
from search.strategy.trials import Trial

MARGIN = 1.05  # on measured costs
MAX_PAUSED = 64


@dataclass(frozen=True)
class Left:
    """What remains of the budget."""

    workers: int
    trials: float = math.inf
    seconds: float = math.inf  # on the clock
    compute: float = math.inf  # in worker-seconds
    cost: float = 0.0  # of one full training, until trials have measured it


@dataclass(frozen=True)
class Start:
    pass


@dataclass(frozen=True)
class Promote:
    trial: Trial


@dataclass(frozen=True)
class Rerun:
    trial: Trial


def decide(trials: Sequence[Trial], plan: Plan, left: Left) -> Start | Promote | Rerun | None:
    """None means wait for the running trials, and that the search is over if there are none."""
    ladder = _Ladder(trials, plan, left)
    if ladder.room_for_another():
        return ladder.first_affordable(ladder.earned()) or Start()
    promotion = ladder.first_affordable(ladder.closing_order()) or ladder.last_resort()
    return promotion or ladder.start_anyway() or ladder.rerun()


def seconds_left(trials: Sequence[Trial], plan: Plan, left: Left) -> float:
    """An estimate of how long the search will still run."""
    if left.trials == math.inf:
        return left.seconds
    ladder = _Ladder(trials, plan, left)
    return min(left.seconds, ladder.still_to_do(int(left.trials))[1] + ladder.owed / left.workers)


class _Ladder:
    def __init__(self, trials: Sequence[Trial], plan: Plan, left: Left) -> None:
        self.plan, self.left, self.everything = plan, left, trials
        self.trials = [trial for trial in trials if trial.role == "search"]
        self.ranked = [rung_order(self.trials, rung) for rung in range(plan.top + 1)]
        self.running = [trial for trial in self.trials if trial.state == "running"]
        self.entered = [sum(t.target >= rung and not t.bad for t in self.trials) for rung in range(plan.top + 1)]
        costs = [trial.seconds_to(1) + trial.cost * trial.done for trial in self.trials if trial.cost]
        self.new_cost = fmean(costs) if costs else left.cost
        # What will be promoted resembles the leaders, which may cost more than the average trial.
        leaders = self.ranked[0][: max(2, len(self.ranked[0]) // ETA**2)]
        self.leader_cost = fmean(t.cost + t.closing for t in leaders) if leaders else self.new_cost
        self.owed = sum(self.price(trial, trial.target) for trial in trials if trial.state == "running")
        self.compute = min(left.compute, left.seconds * left.workers) - self.owed
        reruns = sum(trial.role == "rerun" for trial in trials)
        self.reruns_due = max(0, CONFIRMED * (plan.seeds - 1) - reruns)

    def price(self, trial: Trial, rung: int) -> float:
        share = self.plan.rungs[rung]
        return MARGIN * (trial.seconds_to(share) if trial.cost else share * self.new_cost)

    def quotas(self, started: int) -> list[int]:
        """How many trials should reach each rung."""
        quotas = [started]
        for rung in range(1, self.plan.top + 1):
            quotas.append(min(quotas[-1], max(quotas[-1] // ETA, self.plan.finalists + self.plan.top - rung)))
        return quotas

    def room_for_another(self) -> bool:
        if self.left.trials <= 0:
            return False
        if not self.entered[0]:
            return self.new_cost * MARGIN <= min(self.compute, self.left.seconds)
        compute, seconds = self.still_to_do(new_trials=1)
        return MARGIN * compute <= self.compute and MARGIN * max(seconds, self.new_cost) <= self.left.seconds

    def still_to_do(self, new_trials: int) -> tuple[float, float]:
        """The compute, and the time on the clock, to finish the ladder with this many more trials."""
        rungs, quotas = self.plan.rungs, self.quotas(self.entered[0] + new_trials)
        stages = [(new_trials, rungs[0] * self.new_cost), (self.reruns_due, self.leader_cost)]
        for rung in range(1, len(rungs)):
            due = max(quotas[rung] - self.entered[rung], 0)
            stages.append((due, (rungs[rung] - rungs[rung - 1]) * self.leader_cost))
        compute = sum(jobs * cost for jobs, cost in stages)
        return compute, sum(math.ceil(jobs / self.left.workers) * cost for jobs, cost in stages)

    def paused(self, rung: int, among_best: float) -> list[Trial]:
        best = self.ranked[rung][: int(min(among_best, len(self.trials)))]
        return [trial for trial in best if trial.state == "paused" and trial.target == rung]

    def earned(self) -> Iterator[Trial]:
        """The paper's rule: the best third of each rung, highest rung first."""
        for rung in reversed(range(self.plan.top)):
            yield from self.paused(rung, len(self.ranked[rung]) // ETA)

    def closing_order(self) -> Iterator[Trial]:
        """With no more trials to come: fill each rung's quota from below, then spend what is left."""
        quotas, on_the_clock = self.quotas(self.entered[0]), self.left.seconds < math.inf
        for rung in range(self.plan.top):
            unsettled = any(trial.target <= rung for trial in self.running)
            share = len(self.ranked[rung]) // ETA if unsettled else quotas[rung + 1]
            if self.entered[rung + 1] < quotas[rung + 1]:
                yield from self.paused(rung, share if unsettled else math.inf)
            elif self.compute == math.inf:
                yield from self.paused(rung, share)
        if on_the_clock or (self.compute < math.inf and not self.running):
            for rung in reversed(range(self.plan.top)):
                yield from self.paused(rung, math.inf)

    def first_affordable(self, candidates: Iterator[Trial]) -> Promote | None:
        """A trial goes on only if it could be finished, and never at the cost of having no finalist."""
        top = self.plan.top
        slack = min(self.compute, self.left.seconds)
        leader = None
        if not self.entered[top]:
            waiting = (trial for rung in reversed(range(top)) for trial in self.paused(rung, math.inf))
            leader = next((trial for trial in waiting if self.price(trial, top) <= slack * MARGIN), None)
        elif self.entered[top] >= self.plan.finalists and self.reruns_due:
            reserve = MARGIN * self.leader_cost
            waves = math.ceil(self.reruns_due / self.left.workers)
            slack = min(self.compute - reserve * self.reruns_due, self.left.seconds - reserve * waves)
        for trial in candidates:
            if leader and self.price(trial, trial.target + 1) + self.price(leader, top) > slack:
                return Promote(leader)
            if self.price(trial, top) <= slack:
                return Promote(trial)
        return None

    def last_resort(self) -> Promote | None:
        """The costs were wrong and nothing fits. A late finalist is better than none."""
        rest = [trial for trial in self.trials if trial.state == "paused"]
        if self.entered[self.plan.top] or self.running or not rest:
            return None
        return Promote(min(rest, key=lambda trial: (-trial.target, -trial.score(trial.target))))

    def start_anyway(self) -> Start | None:
        """On the clock an idle worker is wasted, and a new trial may still be finished."""
        fits = MARGIN * self.new_cost * (1 + bool(self.reruns_due)) <= min(self.left.seconds, self.compute)
        return Start() if self.left.trials > 0 and self.left.seconds < math.inf and fits else None

    def rerun(self) -> Rerun | None:
        """Each confirmed finalist gets a further seed, a round at a time, if the whole round fits."""
        finalists = rank_finalists(self.trials)[:CONFIRMED] if self.reruns_due and not self.running else []
        if len(finalists) < CONFIRMED:
            return None
        seeds = [1 + sum(t.rerun_of == finalist.number for t in self.everything) for finalist in finalists]
        due = [trial for trial, count in zip(finalists, seeds, strict=True) if count == min(seeds)]
        costs = [trial.cost + trial.closing for trial in due]
        fits = sum(costs) <= self.compute and max(costs) <= self.left.seconds
        return Rerun(due[0]) if min(seeds) < self.plan.seeds and fits else None


def hopeless(trials: Sequence[Trial], plan: Plan, left: Left) -> list[Trial]:
    """Paused trials whose checkpoints can go: those that cannot be promoted, and those over the cap."""
    searched = [trial for trial in trials if trial.role == "search"]
    quota, lost, waiting = len(searched) + left.trials, [], []
    for rung in range(plan.top):
        quota = max(quota / ETA, plan.finalists + plan.top - rung)
        ranked = [trial for trial in rung_order(searched, rung) if not trial.bad]
        for place, trial in enumerate(ranked):
            if trial.state == "paused" and trial.target == rung:
                # One place is spare, in case a trial above it diverges.
                if place > quota and left.seconds == math.inf:
                    lost.append(trial)
                else:
                    waiting.append((place / len(ranked), trial.number, trial))
    return lost + [trial for *_, trial in sorted(waiting)[max(MAX_PAUSED, left.workers) :]]

"""Recorded learning curves as a search task, and our decision code run on them in simulated time."""

import heapq
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from search.space.dimensions import Dimension
from search.space.points import Point
from search.strategy import asha
from search.strategy.plan import make_plan
from search.strategy.ranking import rung_order
from search.strategy.sampler import Sampler
from search.strategy.trials import RUNG_SCORE, Trial

LINEAR = {"epochs", "batch_size", "warmup_proportion", "dropout"}


class Task:
    """A table of curves. Costs are in units of the mean full training, and higher scores are better."""

    def __init__(self, path: Path) -> None:
        table = pd.read_parquet(path)
        self.name, sign = path.stem, 1 if path.stem.startswith("deberta") else -1
        self.curves = [sign * np.asarray(curve, float) for curve in table["valid"]]
        mean_cost = np.mean([cost[-1] for cost in table["cost"]])
        self.costs = [np.asarray(cost, float) / mean_cost for cost in table["cost"]]
        self.finals = np.nan_to_num([curve[-1] for curve in self.curves], nan=-np.inf, neginf=-np.inf)
        columns = table.filter(like="hp_").rename(columns=lambda name: name.removeprefix("hp_"))
        self.keys = list(columns)
        for key in self.keys:
            if key not in LINEAR:  # Each setting is searched on the scale on which it was drawn.
                columns[key] = np.log(1 - columns[key] if key.startswith("beta") else columns[key])
        self.points = ((columns - columns.min()) / (columns.max() - columns.min())).to_numpy()

    def nearest(self, params: dict[str, float], used: set[int]) -> int:
        """The recorded configuration closest to a proposal, among those not yet tried."""
        distance = ((self.points - [params[key] for key in self.keys]) ** 2).sum(1)
        distance[list(used)] = np.inf
        used.add(row := int(distance.argmin()))
        return row

    def index_at(self, row: int, share: float) -> int:
        """The first recorded point at or past a share of the configuration's own schedule."""
        return int(np.searchsorted(self.costs[row], share * self.costs[row][-1] - 1e-9))

    def beaten_by(self, row: int) -> float:
        return float(100 * np.mean(self.finals > self.finals[row]))


class UnitCube:
    """Stands in for a Space, whose keys would have to be a recipe's."""

    starts: dict[str, Point] = {}
    grid = None

    def __init__(self, keys: list[str]) -> None:
        self.dimensions = [Dimension(key, "", low=0.0, high=1.0, name=key) for key in keys]

    def draw(self, choose):
        return Point({}, {dimension: choose(dimension) for dimension in self.dimensions})

    def point_at(self, params):
        return self.draw(lambda dimension: params[dimension.key])


@dataclass
class Outcome:
    beaten_by: float  # percent of the configurations that end better than the pick
    compute: float  # in full trainings, including what it takes to finish the pick
    clock: float = 0.0
    trials: list[Trial] = field(default_factory=list)
    decisions: list[float] = field(default_factory=list)  # seconds that each one took
    busy_while_starting: float = 1.0  # the share of worker time in use, up to the start of the last trial


def our_search(
    task: Task, workers: int, seed: int, compute=math.inf, seconds=math.inf, most=math.inf, sampler="tpe"
) -> Outcome:
    """The limit is on compute, on the clock, or on the number of trials."""
    budget = min(compute, seconds * workers)
    # A recorded curve has one seed, so there is nothing for reruns to confirm.
    plan = make_plan(None if most == math.inf else most, None if budget == math.inf else budget, 400_000, seeds=1)
    proposer = Sampler(UnitCube(task.keys), sampler, seed)
    trials, rows, used, running, now, spent, decisions = [], [], set(), [], 0.0, 0.0, []
    while True:
        while len(running) < workers:
            for end, number in running:  # Workers report their progress as they go.
                trial = trials[number]
                trial.done = plan.rungs[trial.target] - (end - now) / task.costs[rows[number]][-1]
            owed = sum(end - now for end, _ in running)
            left = asha.Left(workers, most - len(trials), seconds - now, compute - spent + owed, cost=1.0)
            began = time.perf_counter()
            decision = asha.decide(trials, plan, left)
            if isinstance(decision, asha.Start):
                trial = Trial(len(trials), proposer.propose(trials)[1].params)
            decisions.append(time.perf_counter() - began)
            if decision is None:
                break
            if isinstance(decision, asha.Start):
                if len(used) == len(task.points):
                    used.clear()
                trials.append(trial)
                busy = (spent - owed) / workers / now if now else 1.0
                rows.append(task.nearest(trial.params, used))
            else:
                trial = decision.trial
                trial.state, trial.target = "running", trial.target + 1
            row = rows[trial.number]
            cost = task.costs[row][task.index_at(row, plan.rungs[trial.target])] - trial.seconds
            trial.seconds, spent = trial.seconds + cost, spent + cost
            heapq.heappush(running, (now + cost, trial.number))
        if not running:
            break
        now, number = heapq.heappop(running)
        trial, row = trials[number], rows[number]
        score = task.curves[row][task.index_at(row, plan.rungs[trial.target])]
        trial.cost = task.costs[row][-1]
        trial.done = trial.seconds / trial.cost
        trial.state = "diverged" if not np.isfinite(score) else "completed" if trial.target == plan.top else "paused"
        if np.isfinite(score):
            trial.results.append({RUNG_SCORE: score})
        if trial.number % 16 == 0:
            left = asha.Left(workers, most - len(trials), seconds - now)
            for lost in asha.hopeless(trials, plan, left):
                lost.state = "stopped"
    finalists = rung_order(trials, plan.top)
    beaten_by = task.beaten_by(rows[finalists[0].number]) if finalists else 100.0
    return Outcome(beaten_by, spent, now, trials, decisions, busy)

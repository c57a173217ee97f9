"""Recorded learning curves as a search task, and the real coordinator run on them by the simulated clock."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from search.engine.brief import Brief
from search.engine.callbacks import Callback, Callbacks
from search.engine.clock import Clock
from search.engine.coordinator import Coordinator
from search.engine.outages import Outages
from search.engine.simulation import Curve, SimulatedExecutor
from search.space.dimensions import Dimension
from search.space.points import Point
from search.store.record import Record
from search.strategy.asha import Asha
from search.strategy.objective import Objective
from search.strategy.ranking import rank_finalists
from search.strategy.sampler import Proposer
from search.strategy.trials import Trial

TRAINING_SECONDS = 3600  # that the mean full training stands for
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

    def settings(self, point):
        return point.params

    def span_model_settings(self, settings):
        return None


@dataclass
class Outcome:
    beaten_by: float  # percent of the configurations that end better than the pick
    clock: float  # in full trainings, including what it takes to finish the pick
    compute: float = 0.0  # likewise, summed over the workers
    trials: list[Trial] = field(default_factory=list)
    decisions: list[float] = field(default_factory=list)  # seconds that each one took
    busy_while_starting: float = 1.0  # the share of worker time in use, up to the start of the last trial


class _TimedCoordinator(Coordinator):
    decisions: list[float]

    def peek(self):
        began, job = time.perf_counter(), super().peek()
        self.decisions.append(time.perf_counter() - began)
        return job


class _Busy(Callback):
    def __init__(self, executor):
        self.executor, self.share = executor, 1.0

    def on_trial_start(self, trial):
        self.share = self.executor.busy / self.executor.workers / self.executor.time if self.executor.time else 1.0


def our_search(task: Task, workers: int, seed: int, clock=None, trials=None, sampler="tpe", scheduler=None) -> Outcome:
    """The limit is on the `clock`, in full trainings end to end, on the number of trials, or on both."""
    logging.getLogger("qasearch").setLevel(logging.ERROR)
    rows, used, rng = {}, set(), np.random.default_rng(seed)
    timed = [dict(zip(task.keys, rng.random(len(task.keys)), strict=True)) for _ in range(2)]

    def row_of(settings):
        key = tuple(settings.values())
        if len(used) == len(task.points):
            used.clear()
        if key not in rows:  # Timing a configuration does not use it up.
            rows[key] = task.nearest(settings, set() if settings in timed else used)
        return rows[key]

    def curve_of(settings):
        return Curve(TRAINING_SECONDS * task.costs[row_of(settings)], task.curves[row_of(settings)])

    executor, record = SimulatedExecutor(curve_of, workers), Record(Objective())
    # A recorded curve has one seed, so there is nothing for reruns to confirm.
    brief = Brief(400_000, trials, clock and TRAINING_SECONDS * clock, seeds=1, to_time=timed)
    propose, busy = Proposer(UnitCube(task.keys), sampler, seed), _Busy(executor)
    callbacks, outages = Callbacks(essential=[busy]), Outages(Clock(executor.now))
    coordinator = _TimedCoordinator(record, brief, propose, scheduler or Asha(), callbacks, outages)
    coordinator.decisions = []
    executor.run(coordinator)
    finalists = rank_finalists(record.trials)
    beaten_by = task.beaten_by(row_of(finalists[0].settings)) if finalists else 100.0
    spent = (seconds / TRAINING_SECONDS for seconds in (executor.time, executor.busy))
    return Outcome(beaten_by, *spent, record.trials, coordinator.decisions, busy.share)

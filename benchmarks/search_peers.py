"""Other tools' search strategies, driven through their own classes on recorded curves.

A peer does not know its budget, so one long run gives its outcome at every budget: its pick is the
best trial among those that got furthest, and it is charged for finishing that one.
"""

import heapq
import warnings
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.trial import TrialState

from benchmarks.simulation import Outcome, Task

STEPS = 27  # Every strategy can look at a trial after each 27th of its schedule, which is our first rung.
WORST = -1e9  # reported for a score that is not finite, so that no peer is misled by a NaN


@dataclass(eq=False)
class _Run:
    trial_id: str
    row: int
    handle: object = None
    step: int = 0
    score: float = WORST
    spent: float = 0.0


class Random:
    def __init__(self, task, seed):
        self.keys, self.rng = task.keys, np.random.default_rng(seed)

    def propose(self, name):
        return dict(zip(self.keys, self.rng.random(len(self.keys)), strict=True)), None

    def goes_on(self, run, diverged):
        return run.step < STEPS and not diverged


class RayAsha:
    def __init__(self, task, seed):
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        goal = {"metric": "score", "mode": "max"}
        self.searcher = OptunaSearch(seed=seed)
        self.searcher.set_search_properties(config={key: tune.uniform(0, 1) for key in task.keys}, **goal)
        self.scheduler = ASHAScheduler(time_attr="step", max_t=STEPS, grace_period=1, reduction_factor=3, **goal)

    def propose(self, name):
        self.scheduler.on_trial_add(None, _Run(name, 0))
        return self.searcher.suggest(name), None

    def goes_on(self, run, diverged):
        result = {"score": run.score, "step": run.step, "training_iteration": run.step}
        if self.scheduler.on_trial_result(None, run, result) == "CONTINUE" and not diverged:
            return True
        self.searcher.on_trial_complete(run.trial_id, result)
        return False


class OptunaHyperband:
    def __init__(self, task, seed):
        pruner = optuna.pruners.HyperbandPruner(min_resource=1, max_resource=STEPS, reduction_factor=3)
        sampler = optuna.samplers.TPESampler(seed=seed)
        self.study = optuna.create_study(study_name=str(seed), direction="maximize", sampler=sampler, pruner=pruner)
        self.keys = task.keys

    def propose(self, name):
        trial = self.study.ask()
        return {key: trial.suggest_float(key, 0, 1) for key in self.keys}, trial

    def goes_on(self, run, diverged):
        run.handle.report(run.score, run.step)
        if run.step == STEPS:
            self.study.tell(run.handle, run.score)
        elif diverged or run.handle.should_prune():
            self.study.tell(run.handle, state=TrialState.PRUNED)
        else:
            return True
        return False


PEERS = {"random": Random, "Ray ASHA + OptunaSearch": RayAsha, "Optuna TPE + Hyperband": OptunaHyperband}


def peer_search(name: str, task: Task, workers: int, seed: int, budgets: list[float]) -> list[Outcome]:
    """The peer's outcome when it is cut off at each of `budgets`, which rise, and are on the clock."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    strategy, used, runs, running, outcomes = PEERS[name](task, seed), set(), [], [], []
    now = 0.0

    def advance(run):
        cost = task.costs[run.row][task.index_at(run.row, (run.step + 1) / STEPS)]
        heapq.heappush(running, (now + cost - run.spent, int(run.trial_id), cost))

    while len(outcomes) < len(budgets):
        while len(running) < workers:
            params, handle = strategy.propose(str(len(runs)))
            runs.append(_Run(str(len(runs)), task.nearest(params, used), handle))
            advance(runs[-1])
        end, number, cost = heapq.heappop(running)
        now, run = end, runs[number]
        run.step, run.spent = run.step + 1, cost
        score = task.curves[run.row][task.index_at(run.row, run.step / STEPS)]
        run.score = float(score) if np.isfinite(score) else WORST
        if strategy.goes_on(run, diverged=not np.isfinite(score)):
            advance(run)
        while len(outcomes) < len(budgets) and now >= budgets[len(outcomes)]:
            rung = {run: int(np.log(max(run.step, 1)) / np.log(3) + 1e-9) for run in runs}
            pick = max(runs, key=lambda run: (run.score > WORST, rung[run], run.score))
            outcomes.append(Outcome(task.beaten_by(pick.row), now + task.costs[pick.row][-1] - pick.spent))
    return outcomes

"""Proposing the next trial with Optuna.

Optuna's samplers learn only from finished trials and their single values, while most of ours are
paused at different rungs. So each proposal is made on a view of the search in which every trial
with an outcome is finished, and its value is its place in `overall_order`.
"""

import random
import warnings
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from search.space.dimensions import Dimension
from search.space.points import Outside, Point, Space
from search.strategy.ranking import overall_order
from search.strategy.trials import Trial

SAMPLERS = ("tpe", "random", "grid")
RANDOM_TRIALS = 6  # before TPE takes over
GOOD_SHARE = 0.1  # of the trials, which TPE tries to resemble
MAX_VIEW = 160  # trials that TPE is shown: the best, and an even sample of the rest


def distribution(dimension: Dimension) -> BaseDistribution:
    low, high, step = dimension.low, dimension.high, dimension.step
    if low is None or high is None:
        return CategoricalDistribution(dimension.options)
    if dimension.whole:
        return IntDistribution(int(low), int(high), dimension.log, int(step or 1))
    return FloatDistribution(low, high, dimension.log, step)


class _View(optuna.storages.InMemoryStorage):
    """Shows a sampler a list of trials without copying them."""

    shown: Sequence[FrozenTrial] = ()

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [trial for trial in self.shown if states is None or trial.state in states]


class Sampler:
    def __init__(self, space: Space, kind: str, seed: int, earlier: Sequence[dict[str, Any]] = ()) -> None:
        """`earlier` holds the settings of another search's trials, best first."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space, self.kind, self.seed = space, kind, seed
        self.distributions = {dimension: distribution(dimension) for dimension in space.dimensions}
        self._frozen: dict[int, FrozenTrial] = {}
        self._earlier: list[FrozenTrial] = []
        self.first: list[tuple[str | None, Point]] = list(space.starts.items())
        for place, settings in enumerate(earlier):
            with suppress(Outside):
                point = space.point_at(settings)
                if not self._earlier:
                    self.first.append((None, point))
                self._earlier.append(self._freeze(point, (place + 0.5) / len(earlier)))

    def propose(self, trials: Sequence[Trial]) -> tuple[str | None, Point]:
        """A point that has not been tried, and its name if it is a starting recipe."""
        tried = [trial.params for trial in trials]
        for name, point in self.first:
            if point.params not in tried:
                return name, point
        rng = random.Random(f"{self.seed} {len(trials)}")
        if self.kind != "grid":
            point = self._ask(self.kind, trials, rng)
            if point.params not in tried:
                return None, point
        if self.space.grid is None:
            return None, self._ask("random", trials, rng)
        seen = {frozenset(params.items()) for params in tried}
        return None, rng.choice([point for point in self.space.grid if frozenset(point.params.items()) not in seen])

    def _ask(self, kind: str, trials: Sequence[Trial], rng: random.Random) -> Point:
        view, seed = _View(), rng.getrandbits(32)
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if kind == "tpe":
            view.shown = self._history(trials)
            with warnings.catch_warnings(action="ignore"):
                sampler = optuna.samplers.TPESampler(
                    seed=seed,
                    n_startup_trials=RANDOM_TRIALS,
                    multivariate=True,
                    group=True,
                    constant_liar=True,
                    gamma=lambda n: min(25, int(GOOD_SHARE * n) + 1),
                )
        asked = optuna.create_study(storage=view, sampler=sampler).ask()

        def suggest(dimension: Dimension) -> Any:
            name, found = dimension.name, self.distributions[dimension]
            if isinstance(found, IntDistribution):
                return asked.suggest_int(name, found.low, found.high, step=found.step, log=found.log)
            if not isinstance(found, FloatDistribution):
                return asked.suggest_categorical(name, dimension.options)
            value = asked.suggest_float(name, found.low, found.high, step=found.step, log=found.log)
            # Values that people can read and type; three digits are far finer than the noise.
            return round(value, 12) if found.step else min(max(float(f"{value:.3g}"), found.low), found.high)

        return self.space.draw(suggest)

    def _history(self, trials: Sequence[Trial]) -> list[FrozenTrial]:
        order = overall_order(trials)
        places = [*range(min(len(order), MAX_VIEW // 4))]
        places += range(len(places), len(order), 1 + len(order) // (MAX_VIEW * 3 // 4))
        values: dict[int, float | None] = {order[n].number: (n + 0.5) / len(order) for n in places}
        pending = [trial.number for trial in trials if not trial.results and not trial.bad]
        values |= dict.fromkeys(pending[-MAX_VIEW // 4 :])
        shown = self._earlier[:: 1 + len(self._earlier) // MAX_VIEW]
        for trial in trials:
            if trial.number in values:
                if trial.number not in self._frozen:
                    self._frozen[trial.number] = self._freeze(self.space.point_at(trial.params), 0.0)
                frozen, value = self._frozen[trial.number], values[trial.number]
                frozen.state, frozen.value = (
                    TrialState.RUNNING if value is None else TrialState.COMPLETE,
                    value,
                )
                shown.append(frozen)
        for number, frozen in enumerate(shown, 1):
            frozen.number = number
        return shown

    def _freeze(self, point: Point, value: float) -> FrozenTrial:
        return optuna.trial.create_trial(
            params={dimension.name: chosen for dimension, chosen in point.chosen.items()},
            distributions={dimension.name: self.distributions[dimension] for dimension in point.chosen},
            value=value,
        )

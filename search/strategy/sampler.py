"""Proposing the next trial."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler

from qa_models.errors import InputError
from search.space.points import Outside, Point, Space
from search.strategy.optuna_samplers import OwnSampler, Tpe, draw, finished, for_optuna, share_beaten
from search.strategy.trials import Settings, Trial

BUILT_IN_SAMPLERS = ("tpe", "random", "grid")
ATTEMPTS = 3  # at getting a new point from the sampler


@dataclass(frozen=True)
class Proposal:
    params: Settings  # the searched settings
    settings: Settings  # the whole recipe
    start_name: str | None = None  # the starting recipe that it is
    span_model: Settings | None = None  # a recipe that must be trained first
    drawn: dict[str, Any] = field(default_factory=dict)  # `params`, by the names that Optuna knows them by
    distributions: dict[str, BaseDistribution] = field(default_factory=dict)


class Proposer:
    """Gives the starting recipes, and then the sampler's points. No point is given twice."""

    def __init__(self, space: Space, sampler: str | BaseSampler, seed: int, earlier: Sequence[Settings] = ()) -> None:
        """`sampler` is a built-in name or any of Optuna's. `earlier` is another search's trials, best first."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space, self.sampler, self.seed = space, sampler, seed
        self.first: list[tuple[str | None, Point]] = list(space.starts.items())
        experience = []
        for place, settings in enumerate(earlier):
            with suppress(Outside):
                experience.append((space.point_at(settings), share_beaten(place, len(earlier))))
        self.first += [(None, point) for point, _ in experience[:1]]
        known = [finished(point, value) for point, value in experience]
        self._tpe = Tpe(space, known)
        self._own = OwnSampler(space, sampler, known) if isinstance(sampler, BaseSampler) else None

    def __call__(self, trials: Sequence[Trial]) -> Proposal:
        tried = [trial.params for trial in trials]
        untried = ((name, point) for name, point in self.first if point.params not in tried)
        name, point = next(untried, None) or (None, self._sample(trials, tried))
        settings = self.space.settings(point)
        return Proposal(point.params, settings, name, self.space.span_model_settings(settings), *for_optuna(point))

    def _sample(self, trials: Sequence[Trial], tried: list[Settings]) -> Point:
        """The sampler's point, or a random one that has not been tried if it repeats itself."""
        rng = random.Random(f"{self.seed} {len(trials)}")
        for _ in range(ATTEMPTS):
            if (point := self._ask(trials, rng)) is None:
                break
            if point.params not in tried:
                return point
        while self.space.grid is None:  # A space too large to list always has more.
            if (point := self._at_random(rng)).params not in tried:
                return point
        seen = {frozenset(params.items()) for params in tried}
        return rng.choice([point for point in self.space.grid if frozenset(point.params.items()) not in seen])

    def _ask(self, trials: Sequence[Trial], rng: random.Random) -> Point | None:
        if self._own:
            try:
                return self._own.ask(trials)
            except ImportError as error:  # Several of Optuna's samplers need a library that it does not install.
                raise InputError(f"sampler: needs a package that is not installed: {error}") from None
        if self.sampler == "tpe":
            return self._tpe.ask(trials, rng.getrandbits(32))
        return self._at_random(rng) if self.sampler == "random" else None

    def _at_random(self, rng: random.Random) -> Point:
        return draw(self.space, optuna.create_study(sampler=optuna.samplers.RandomSampler(rng.getrandbits(32))).ask())

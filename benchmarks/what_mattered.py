"""How often "What mattered" finds planted effects, and how often it claims absent ones.

    python -m benchmarks.what_mattered [--searches 50] [--trials 12 30 100 300]

Each search runs the real coordinator, ASHA and TPE on made-up learning curves, over the demo's space.
"""

import argparse
import logging
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from search.engine.brief import Brief
from search.engine.callbacks import Callbacks
from search.engine.clock import Clock
from search.engine.coordinator import Coordinator
from search.engine.outages import Outages
from search.engine.simulation import Curve, SimulatedExecutor
from search.results.analysis import Effect, effects
from search.space.documents import open_document
from search.space.points import Space, describe_space
from search.store.record import Record
from search.strategy.asha import Asha
from search.strategy.objective import Objective
from search.strategy.ranking import standings
from search.strategy.sampler import Proposer
from search.strategy.trials import Settings, Trial

SHARES = (1 / 27, 1 / 9, 1 / 3, 1.0)
SEED_NOISE, RUNG_NOISE = 1.5, 1.0  # standard deviations in points: of a whole training, and of each scoring


@dataclass(frozen=True)
class World:
    planted: tuple[str, ...]  # every other setting does nothing
    quality: Callable[[Settings, float], float]  # from the settings and the share of training


def _peak(dropout: float, best: float) -> float:
    """From 0 to 1, and not a parabola."""
    return math.exp(-(((dropout - best) / 0.1) ** 2))


def _slow(settings: Settings) -> float:
    return 1.0 if settings["optimizer"] == "adadelta" else 0.0


WORLDS = {
    "nothing": World((), lambda s, share: 70),
    "choice": World(("optimizer",), lambda s, share: 70 - 35 * _slow(s)),
    "slope": World(("dropout",), lambda s, share: 50 + 100 * s["dropout"]),
    "peak": World(("dropout",), lambda s, share: 45 + 30 * _peak(s["dropout"], 0.12)),
    "product": World(
        ("optimizer", "dropout"), lambda s, share: (45 + 30 * _peak(s["dropout"], 0.12)) * (1 - 0.4 * _slow(s))
    ),
    "late": World(("dropout",), lambda s, share: 60 + (100 * s["dropout"] if share > 0.3 else 0)),
}


@cache
def demo_space() -> Space:
    return Space(describe_space(open_document("demo", "space"), {}))


def simulate(world: World, trials: int, seed: int, space: Space | None = None) -> list[Trial]:
    logging.getLogger("qasearch").setLevel(logging.ERROR)

    def curve_of(settings: Settings) -> Curve:
        rng = random.Random(f"{seed} {sorted(settings.items())}")
        luck = rng.gauss(0, SEED_NOISE)
        scores = [(world.quality(settings, s) + luck) * s**0.15 + rng.gauss(0, RUNG_NOISE) for s in SHARES]
        return Curve([3600 * share for share in SHARES], scores)

    space, executor, record = space or demo_space(), SimulatedExecutor(curve_of, workers=2), Record(Objective())
    brief = Brief(400_000, trials, seeds=1, to_time=[space.settings(point) for point in space.samples[:2]])
    propose, outages = Proposer(space, "tpe", seed), Outages(Clock(executor.now))
    executor.run(Coordinator(record, brief, propose, Asha(), Callbacks(), outages))
    return record.trials


def analysed(trials: list[Trial]) -> dict[str, Effect]:
    return {effect.dimension.name: effect for effect in effects(demo_space(), trials, standings(trials)[0])}


def rates(world: World, trials: int, searches: int) -> tuple[float | None, float]:
    """The shares of planted settings that are found, and of absent ones that are claimed."""
    found, claimed = [], []
    for seed in range(searches):
        for name, effect in analysed(simulate(world, trials, seed)).items():
            (found if name in world.planted else claimed).append(effect.matters)
    return found.count(True) / len(found) if found else None, claimed.count(True) / len(claimed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=50, help="for each cell, up to 30 trials; fewer for more")
    parser.add_argument("--trials", type=int, nargs="+", default=[12, 30, 100, 300])
    options = parser.parse_args()
    counts = {trials: min(options.searches, options.searches * 30 // trials) for trials in options.trials}
    print("| Planted | " + " | ".join(f"{trials} trials, {n} searches" for trials, n in counts.items()) + " |")
    for name, world in WORLDS.items():
        cells = [rates(world, trials, searches) for trials, searches in counts.items()]
        texts = [f"{'-' if found is None else f'{found:.0%}'} / {claimed:.1%}" for found, claimed in cells]
        print(f"| {name} | {' | '.join(texts)} |", flush=True)


if __name__ == "__main__":
    main()

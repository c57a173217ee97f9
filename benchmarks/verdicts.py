"""How often the verdict's intervals hold a known truth, and how often equal recipes are told apart.

    python -m benchmarks.verdicts

Scores are drawn, not trained. The intervals, the reruns, the pick and the sentences are the product's own.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np

from search.results.sentences import verdict_lines
from search.strategy.closing import Rerun, close
from search.strategy.intervals import Interval, difference_interval, score_interval
from search.strategy.objective import RUNG_SCORE, Objective
from search.strategy.plan import Plan
from search.strategy.ranking import compared
from search.strategy.scheduler import Left
from search.strategy.trials import Trial
from search.strategy.verdict import Earnings, Evidence, Verdict, judge

SIZES = [(50, 3), (50, 25), (500, 3), (500, 10), (500, 100), (10_000, 3), (10_000, 10), (10_000, 30), (10_000, 100)]
CLAIMS = ("they can be told apart", "the winner's is worse")


@dataclass(frozen=True)
class World:
    """Articles differ in how hard they are, and in how much worse a second model does on them."""

    score: float  # the first model's true one
    correlation: float  # of two questions of an article
    loss: float  # the share of its right answers that the second model loses


WORLDS = {
    "alike": World(0.6, 0.01, 0.2),
    "varied": World(0.6, 0.1, 0.2),
    "skewed": World(0.95, 0.03, 0.05),
}
LOPSIDED = World(0.6, 0.1, 0.05)  # Most of the difference lies in one article of five.
REDRAWN = 0.15  # of the questions, on which the second model's luck is its own


def draw_articles(rng: np.random.Generator, questions: int, articles: int, uneven: bool) -> np.ndarray:
    """Each question's article. Uneven ones are log-normal, with the middle 95% fifty-fold apart."""
    weights = rng.lognormal(0, 1 if uneven else 0, articles)
    return np.repeat(np.arange(articles), 1 + rng.multinomial(questions - articles, weights / weights.sum()))


def by_article(rng: np.random.Generator, groups: np.ndarray, mean: float, correlation: float) -> np.ndarray:
    weight = 1 / correlation - 1
    return rng.beta(mean * weight, (1 - mean) * weight, groups[-1] + 1)[groups]


@dataclass(frozen=True)
class Coverage:
    share: float  # of the intervals that hold the truth
    width: float  # the median one, in points
    over_ideal: float  # that, over the width that someone who knew the true spread would give


def _coverage(intervals: list[Interval], truth: float) -> Coverage:
    width = float(np.median([found.high - found.low for found in intervals]))
    share = float(np.mean([found.low <= truth <= found.high for found in intervals]))
    return Coverage(share, width, width / (2 * 1.96 * float(np.std([found.value for found in intervals]))))


def model_coverage(world: World, questions: int, articles: int, uneven: bool, draws: int) -> tuple[Coverage, Coverage]:
    """Of one model's score, and of its lead over another."""
    rng, scores, leads = np.random.default_rng([questions, articles]), [], []
    for _ in range(draws):
        groups = draw_articles(rng, questions, articles, uneven)
        ease, lost = (by_article(rng, groups, mean, world.correlation) for mean in (world.score, world.loss))
        first, again, kept, redrawn = rng.random((4, questions)) < [ease, ease, 1 - lost, np.full(questions, REDRAWN)]
        second = np.where(redrawn, again, first & kept)
        scores.append(score_interval(first.astype(float), groups))
        leads.append(difference_interval(first.astype(float), second.astype(float), groups))
    return _coverage(scores, 100 * world.score), _coverage(leads, 100 * world.score * world.loss * (1 - REDRAWN))


class DrawnSearch:
    """Finalists whose true scores are known. A seed moves a model's by `seed_spread`, on dev and test alike."""

    def __init__(self, rng: np.random.Generator, questions: int, articles: int, seeds: int, seed_spread: float) -> None:
        self.rng, self.seed_spread, self.plan = rng, seed_spread, Plan([1.0], [None], 2, seeds)
        self.groups = draw_articles(rng, questions, articles, uneven=True)
        self.hardness = [rng.random(questions) + rng.normal(0, 0.05, articles)[self.groups] for _ in ("dev", "test")]
        self.trials: list[Trial] = []
        self.on_test: dict[int, np.ndarray] = {}

    def extend(self, true_scores: list[float]) -> Verdict:
        """Add finalists, rerun the leaders as a search would, and judge."""
        for score in true_scores:
            self._train(Trial(len(self.trials), settings={"model": "drawn", "truth": score}))
        while isinstance(step := close(self.trials, self.plan, Left(1, trials=0)), Rerun):
            self._train(Trial(len(self.trials), {}, step.trial.settings, "rerun", step.trial.number))
        chosen, nothing = compared(self.trials), np.zeros(len(self.groups))
        test = Earnings(self.groups, nothing, nothing, {t.number: self.on_test[t.number] for t in chosen})
        evidence = Evidence(test, self.on_test[chosen[0].number], {"exact": 0, "total": len(nothing)}, 0.0)
        return judge(self.trials, evidence, "f1", "drawn scores", 0.0, None)

    def _train(self, trial: Trial) -> None:
        skill, count = (trial.settings["truth"] + self.rng.normal(0, self.seed_spread)) / 100, len(self.groups)
        dev, test = (
            np.where(self.rng.random(count) < REDRAWN, self.rng.random(count), hardness) < skill
            for hardness in self.hardness
        )
        scores = dict.fromkeys((RUNG_SCORE, "best_f1"), 100 * float(dev.mean())) | {"total": count, "share": 1}
        trial.results = [Objective().result(scores | {"questions_seen": 0, "seconds": 0, "elapsed": 0})]
        trial.state, self.on_test[trial.number] = "completed", test.astype(float)
        self.trials.append(trial)

    def holds_truth(self, verdict: Verdict) -> bool:
        """Whether the interval for the two recipes holds their true difference."""
        lead = verdict.over_runner_up
        assert lead and lead.recipes
        truth = self.trials[verdict.winner].settings["truth"] - self.trials[lead.trial].settings["truth"]
        return lead.recipes.low <= truth <= lead.recipes.high


def told_apart(verdict: Verdict) -> bool:
    return any(claim in line for line in verdict_lines(verdict) for claim in CLAIMS)


@dataclass(frozen=True)
class Claims:
    """Shares of searches."""

    equal: float  # of four equal recipes, that tell two apart
    extended: float  # the same, at any time in two extensions by four more
    covered: float  # of eight unequal recipes, whose interval holds the true lead
    found: float  # of two recipes ten points apart, that say so


def recipe_claims(questions: int, articles: int, seeds: int, seed_spread: float, draws: int) -> Claims:
    rng, rows = np.random.default_rng([questions, articles, seeds]), []
    for _ in range(draws):
        equal, unequal, apart = (DrawnSearch(rng, questions, articles, seeds, seed_spread) for _ in range(3))
        said = [told_apart(equal.extend([60.0] * 4)) for _ in range(3)]
        covered = unequal.holds_truth(unequal.extend(rng.normal(60, 2, 8).tolist()))
        rows.append((said[0], any(said), covered, told_apart(apart.extend([55.0, 65.0]))))
    return Claims(*np.mean(rows, axis=0).tolist())


def _span(values: list[float], form: str) -> str:
    return f"{min(values):{form}} to {max(values):{form}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000, help="for each case; a quarter as many searches")
    draws = parser.parse_args().draws
    print(
        "| Questions | Articles | Score covered | Width | Over ideal | Lead covered | Width | Over ideal | Lopsided |"
    )
    print("|---" * 9 + "|")
    for size in SIZES:
        cases = [model_coverage(world, *size, uneven, draws) for world in WORLDS.values() for uneven in (False, True)]
        cells = [f"{size[0]:,}", str(size[1])]
        for found in zip(*cases, strict=True):
            cells.append(_span([case.share for case in found], ".1%"))
            cells += [f"{np.median([getattr(case, name) for case in found]):.1f}" for name in ("width", "over_ideal")]
        print("|", " | ".join(cells), f"| {model_coverage(LOPSIDED, *size, True, draws)[1].share:.1%} |", flush=True)
    print("\n| Questions | Articles | Seeds | Equal, told apart | With extensions | Covered | 10 points, told apart |")
    print("|---" * 7 + "|")
    for size, seeds in product([(50, 3), (500, 30), (10_000, 100)], (2, 3)):
        claims = [recipe_claims(*size, seeds, spread, draws // 4) for spread in (0.5, 3.0)]
        cells = [_span([getattr(c, name) for c in claims], ".1%") for name in ("equal", "extended", "covered", "found")]
        print(f"| {size[0]:,} | {size[1]} | {seeds} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

"""Which trials are better: at a rung, across rungs, and among finalists."""

import math
from collections.abc import Sequence
from statistics import fmean

from search.strategy.plan import CONFIRMED
from search.strategy.trials import RUNG_SCORE, Trial


def rung_order(trials: Sequence[Trial], rung: int) -> list[Trial]:
    """The trials that were scored at `rung`, best first. Those that broke later come last."""
    return sorted((t for t in trials if len(t.results) > rung), key=lambda t: (t.bad, -t.score(rung)))


def overall_order(trials: Sequence[Trial]) -> list[Trial]:
    """All trials with an outcome, best first, without ever comparing scores from different rungs.

    The first rung orders everyone. Each higher rung reorders its members among their own places.
    An early score is weak evidence, so each rung that a trial has passed then halves its place.
    """
    order = [trial for trial in rung_order(trials, 0) if not trial.bad]
    for rung in range(1, max((len(trial.results) for trial in order), default=0)):
        members = iter(rung_order(order, rung))
        order = [next(members) if len(trial.results) > rung else trial for trial in order]
    place = {trial.number: n / 2 ** len(trial.results) for n, trial in enumerate(order, 1)}
    return sorted(order, key=lambda trial: place[trial.number]) + [trial for trial in trials if trial.bad]


def rank_finalists(trials: Sequence[Trial], reruns: Sequence[Trial] = ()) -> list[Trial]:
    """Completed trials, best first, by F1 at the tuned threshold and its mean over seeds.

    Within one standard error of the best F1, which is noise, the rung score decides.
    """
    finalists = [trial for trial in trials if trial.state == "completed" and trial.role == "search"]
    f1 = {trial.number: fmean(seed_scores(trial, reruns, "best_f1")) for trial in finalists}
    auc = {trial.number: fmean(seed_scores(trial, reruns, RUNG_SCORE)) for trial in finalists}
    finalists.sort(key=lambda trial: -f1[trial.number])
    ranked = []
    while finalists:
        best = f1[finalists[0].number]
        noise = math.sqrt(max(best * (100 - best), 0) / finalists[0].metrics["total"])
        level = [trial for trial in finalists if f1[trial.number] >= best - noise]
        ranked += sorted(level, key=lambda trial: -auc[trial.number])
        finalists = finalists[len(level) :]
    return ranked


def seed_scores(trial: Trial, reruns: Sequence[Trial], name: str) -> list[float]:
    """A seed that diverged scores as answering nothing would, which is 0 on the rung score."""
    nothing = trial.metrics.get("abstain_f1", 0.0) if name == "best_f1" else 0.0
    own = [t for t in reruns if t.rerun_of == trial.number and t.state in ("completed", "diverged")]
    return [t.metrics[name] if t.state == "completed" else nothing for t in (trial, *own)]


def outclassed(trials: Sequence[Trial]) -> list[Trial]:
    """Completed trials that enough others beat on both scores, so that they can never be confirmed."""
    finalists = [trial for trial in trials if trial.state == "completed" and trial.role == "search"]
    scores = [(t.metrics["best_f1"], t.metrics[RUNG_SCORE]) for t in finalists]
    return [
        trial
        for trial, (f1, auc) in zip(finalists, scores, strict=True)
        if sum(other_f1 >= f1 and other_auc > auc for other_f1, other_auc in scores) >= CONFIRMED
    ]


def standings(trials: Sequence[Trial]) -> list[Trial]:
    """The search's trials as a leaderboard: finalists, then the rest by how far and how well they got."""
    finalists = rank_finalists(trials)
    finalists[:CONFIRMED] = rank_finalists(finalists[:CONFIRMED], trials)
    rest = [trial for trial in trials if trial.role == "search" and trial.state != "completed"]
    return finalists + sorted(rest, key=lambda t: (t.bad, -len(t.results), -t.metrics.get(RUNG_SCORE, 0)))

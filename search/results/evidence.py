"""Reading from a run folder what its verdict rests on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qa_models.data.groups import independent_groups
from qa_models.data.provenance import trained_on
from qa_models.data.questions import Questions
from qa_models.scoring.measures import Candidate
from qa_models.scoring.metrics import Credit, Metric
from qa_models.scoring.rules import scoring_rule
from search.results.comparison import group_name
from search.space.points import Space
from search.store.study import Study
from search.store.winner import read_verdict
from search.strategy.alternatives import checkpoint_of
from search.strategy.ranking import compared
from search.strategy.trials import Trial
from search.strategy.verdict import Caveats, Earnings, Evidence


def gather(study: Study, space: Space, metric: Metric) -> Evidence:
    folder, tests, chosen = study.folder, study.facts.tests, compared(study.trials)
    questions, winner = folder.questions("test"), chosen[0]
    credits = {t.number: metric.credit(questions, folder.candidates(t.number, "test") or []) for t in chosen}
    passage, groups = _whole_passage(questions, metric), independent_groups(questions)
    earned = {number: credit.at(tests[number]["threshold"]) for number, credit in credits.items()}
    dev = folder.questions("dev").sample(winner.settings.get("max_dev_questions"))
    graded = credits[winner.number].graded
    return Evidence(
        test=Earnings(groups, passage.abstaining, passage.answering, earned),
        winner_f1=graded.earned(graded.f1, tests[winner.number]["threshold"]),
        winner_scores=tests[winner.number],
        passage_on_dev=float(100 * _whole_passage(dev, metric).answering.mean()),
        caveats=_caveats(study, space, questions, groups, chosen),
    )


def _whole_passage(questions: Questions, metric: Metric) -> Credit:
    return metric.credit(questions, [Candidate(q.context, 0, len(q.context), 1.0, 0.0) for q in questions])


def _caveats(study: Study, space: Space, test: Questions, groups: np.ndarray, chosen: Sequence[Trial]) -> Caveats:
    rule, official = scoring_rule(test), scoring_rule(Questions([]))
    checkpoint = checkpoint_of(chosen[0].settings)
    return Caveats(
        groups=len(np.unique(groups)),
        group_name=group_name(test, groups),
        scoring_rule=None if rule == official else rule,
        trained_on=trained_on(checkpoint, test) if checkpoint else None,
        untried=_untried(space, study.trials),
        tested=len(study.facts.tests),
        tested_at_first=_tested_at_first(study) or len(chosen),
    )


def _tested_at_first(study: Study) -> int | None:
    """By the search's earlier verdict, if it has one. That of format 1 only names its trials."""
    earlier = read_verdict(study.folder)
    if earlier is None:
        return None
    others = {lead.trial for lead in (earlier.over_start, earlier.over_runner_up) if lead}
    return earlier.caveats.tested_at_first or 1 + len(others)


def _untried(space: Space, trials: Sequence[Trial]) -> dict[str, list[Any]]:
    """The choices within an option that was never tried go without saying."""
    points = [space.point_at(trial.params) for trial in trials if trial.role == "search"]
    untried = {}
    for dimension in space.dimensions:
        tried = {point.chosen[dimension] for point in points if dimension in point.chosen}
        if tried and (options := [option for option in dimension.options if option not in tried]):
            untried[dimension.name] = options
    return untried

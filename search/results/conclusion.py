"""The steps after the last job. Each can be repeated, so a search that is cut short here simply takes them again."""

import numpy as np

from qa_models.scoring.metrics import Metric
from search.errors import SearchFailed
from search.results.report import write_report
from search.space.points import Space
from search.store.study import Study
from search.store.winner import publish
from search.strategy.ranking import compared
from search.strategy.verdict import TestResults, Verdict, judge


def conclude(study: Study, space: Space, metric: Metric, elapsed: float) -> Verdict:
    if not any(trial.is_finalist for trial in study.trials):
        causes = [trial.error for trial in study.trials if trial.error]
        raise SearchFailed("no trial was trained to its end" + (f": {causes[0]}" if causes else ""))
    points = len(space.grid) if space.grid else None
    verdict = judge(
        study.trials, _test_results(study, metric), metric.name, study.folder.manifest.data, elapsed, points
    )
    publish(study, verdict)
    write_report(study, verdict)
    study.facts.state, study.facts.error = "finished", None
    study.save_facts()
    return verdict


def _test_results(study: Study, metric: Metric) -> TestResults:
    questions, tests = study.folder.questions("test"), study.facts.tests
    numbers = [trial.number for trial in compared(study.trials)]
    credits = {number: metric.credit(questions, study.folder.candidates(number, "test") or []) for number in numbers}
    winner = credits[numbers[0]]
    return TestResults(
        paragraphs=np.array([questions.contexts[question.context] for question in questions]),
        abstaining=winner.abstaining,
        earned={number: credit.at(tests[number]["threshold"]) for number, credit in credits.items()},
        winner_f1=winner.graded.earned(winner.graded.f1, tests[numbers[0]]["threshold"]),
        winner_scores=tests[numbers[0]],
    )

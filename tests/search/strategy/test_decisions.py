"""The plan, ASHA and the pick: plain functions of plain data."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rung_scores import RECORDED
from benchmarks.simulation import our_search
from qa_models.errors import InputError
from search.strategy.asha import MAX_PAUSED, Asha
from search.strategy.closing import Rerun, close
from search.strategy.durations import parse_duration
from search.strategy.objective import RUNG_SCORE, Objective
from search.strategy.plan import Plan, Size, make_plan
from search.strategy.ranking import outclassed, overall_order, rank_finalists, standings
from search.strategy.scheduler import Left, Promote, Start
from search.strategy.trials import Trial

asha = Asha()
PLAN = Plan([1 / 9, 1 / 3, 1.0], [300, 300, None], finalists=2, seeds=1)


def result(scores):
    return Objective().result({"best_f1": 0, "share": 1, "questions_seen": 0, "seconds": 0, "elapsed": 0} | scores)


def paused(number, *scores):
    results = [result({RUNG_SCORE: score}) for score in scores]
    return Trial(
        number,
        state="paused",
        target=len(scores) - 1,
        results=results,
        done=PLAN.rungs[len(scores) - 1],
        cost=100,
    )


def finalist(number, f1, auc, **more):
    return Trial(
        number, state="completed", results=[result({"best_f1": f1, RUNG_SCORE: auc, "total": 2500})], cost=100, **more
    )


def test_the_best_third_is_promoted_and_otherwise_a_trial_starts():
    trials, left = [paused(0, 1), paused(1, 3)], Left(1, trials=20)
    assert asha.decide(trials, PLAN, left) == Start()
    assert asha.decide([*trials, paused(2, 2)], PLAN, left) == Promote(trials[1])


def test_when_time_runs_short_the_leader_is_finished_first():
    trials = [paused(0, 1), paused(1, 3, 5), paused(2, 4)]
    assert asha.decide(trials, PLAN, Left(1, seconds=80)) == Promote(trials[1])


@settings(max_examples=40)
@given(st.floats(3, 15), st.sampled_from([1, 2, 8]), st.integers(0, 99))
def test_a_budget_ends_in_time_with_a_trained_finalist(task, seconds, workers, seed):
    outcome = our_search(task, workers, seed, clock=seconds, sampler="random")
    assert 0.6 * seconds < outcome.clock <= 1.05 * seconds
    assert any(trial.state == "completed" for trial in outcome.trials)


@settings(max_examples=40)
@given(st.integers(2, 60), st.sampled_from([1, 3, 16]), st.integers(0, 99))
def test_a_number_of_trials_is_met_exactly_and_the_best_go_furthest(task, count, workers, seed):
    trials = our_search(task, workers, seed, trials=count, sampler="random").trials
    sound = [trial for trial in trials if not trial.bad]
    assert len(trials) == count
    assert sum(trial.state == "completed" for trial in trials) >= min(2, len(sound))
    if count >= 9:
        assert max(sound, key=lambda trial: trial.score(0)).target > 0
        assert sum(trial.state == "completed" for trial in trials) < count / 2


def test_on_the_recorded_sweep_a_learner_wins_though_f1_favours_the_others():
    runs = [json.loads(line) for line in RECORDED.read_text().splitlines()]
    sweep = {
        run["settings"]["learning_rate"]: run["rungs"]
        for run in runs
        if run["data"] == "squad" and len(run["settings"]) == 1
    }
    learners, rates = {3e-4, 6e-4, 1e-3}, list(sweep)
    assert len(rates) == 8 and max(rates, key=lambda rate: sweep[rate][1]["f1"]) not in learners
    for seed in range(20):
        order, trials = np.random.default_rng(seed).permutation(rates), []
        while decision := asha.decide(trials, PLAN, Left(1, trials=8 - len(trials))):
            if isinstance(decision, Start):
                trials.append(Trial(len(trials)))
            trial = trials[-1] if isinstance(decision, Start) else decision.trial
            trial.target = len(trial.results)
            trial.results.append(result(sweep[order[trial.number]][trial.target] | {"total": 2000}))
            trial.state = "completed" if trial.target == PLAN.top else "paused"
        assert order[standings(trials)[0].number] in learners


def test_scores_from_different_rungs_are_never_compared():
    trials = [paused(0, 50), paused(1, 60, 1), paused(2, 55, 2), Trial(3, state="diverged"), paused(4, 40)]
    assert [trial.number for trial in overall_order(trials)] == [2, 1, 0, 4, 3]


def test_f1_picks_the_winner_and_the_rung_score_decides_within_noise():
    trials = [finalist(0, 60.0, 30), finalist(1, 59.5, 40), finalist(2, 55.0, 50)]
    assert [trial.number for trial in rank_finalists(trials)] == [1, 0, 2]


@given(st.lists(st.tuples(st.floats(50, 55), st.floats(0, 10)), max_size=12), st.integers(0, 12))
def test_a_discarded_model_is_never_wanted_later(scores, known):
    trials = [finalist(number, *pair) for number, pair in enumerate(scores)]
    assert not any(trial in outclassed(trials[:known]) for trial in rank_finalists(trials)[:2])


def test_finalists_are_rerun_in_turn_and_picked_by_their_mean():
    plan, trials = Plan([1.0], [None], 2, seeds=2), [finalist(0, 66, 30), finalist(1, 63, 30)]
    assert close(trials, plan, Left(1, trials=0, seconds=150)) is None
    for number, f1 in ((0, 54), (1, 63)):
        assert close(trials, plan, Left(1, trials=0)) == Rerun(trials[number])
        trials.append(finalist(len(trials), f1, 30, role="rerun", rerun_of=number))
    assert close(trials, plan, Left(1, trials=0)) is None
    assert standings(trials)[0].number == 1


def test_checkpoints_are_capped_and_the_best_are_kept():
    trials = [paused(number, number) for number in range(300)]
    assert {trial.number for trial in asha.hopeless(trials, PLAN, Left(1))} == set(range(300 - MAX_PAUSED))
    assert {trial.number for trial in asha.hopeless(trials[:30], PLAN, Left(1, trials=0))} == set(range(19))


@given(st.none() | st.integers(1, 2000), st.floats(1, 500), st.floats(10, 1e7))
def test_any_plan_is_a_rising_ladder(trials, trainings, questions):
    plan = make_plan(Size(questions, trials, trainings))
    assert plan.rungs == sorted(set(plan.rungs)) and plan.rungs[-1] == 1 and plan.scored[-1] is None
    assert (plan.top > 0) == ((trials or math.inf) >= 3)


def test_durations():
    assert [parse_duration(text) for text in ("2h", "90 min", "1h30m", "0.5H", 45)] == [
        7200,
        5400,
        5400,
        1800,
        45,
    ]
    for text in ("2", "soon", "0m", "-1h"):
        with pytest.raises(InputError, match="with its unit"):
            parse_duration(text)

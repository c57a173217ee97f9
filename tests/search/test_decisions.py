"""The plan, ASHA and the pick: plain functions of plain data."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rung_scores import RECORDED
from benchmarks.simulation import Task, our_search
from qa_models.errors import InputError
from search.cluster.placement import Capacity, Node, gpu_share, thread_count
from search.engine.jobs import Job
from search.results.verdict import bootstrap
from search.store.run_folder import Options
from search.strategy import asha
from search.strategy.plan import Plan, make_plan, parse_duration
from search.strategy.ranking import outclassed, overall_order, rank_finalists, standings
from search.strategy.trials import RUNG_SCORE, Trial

PLAN = Plan([1 / 9, 1 / 3, 1.0], [300, 300, None], finalists=2, seeds=1)


def paused(number, *scores):
    results = [{RUNG_SCORE: score} for score in scores]
    return Trial(
        number,
        state="paused",
        target=len(scores) - 1,
        results=results,
        done=PLAN.rungs[len(scores) - 1],
        cost=100,
    )


def finalist(number, f1, auc, **more):
    return Trial(number, state="completed", results=[{"best_f1": f1, RUNG_SCORE: auc, "total": 2500}], cost=100, **more)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Generated curves, some of which diverge, with costs that differ fourfold."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("curves") / "deberta-generated.parquet"
    rows = []
    for dropout, epochs in rng.random((400, 2)):
        curve = (1 - abs(dropout - 0.3)) * np.linspace(0.5, 1, 27) + rng.normal(0, 0.01, 27)
        curve[rng.integers(27) :] *= np.nan if dropout > 0.9 else 1
        rows.append(
            {
                "hp_dropout": dropout,
                "hp_epochs": epochs,
                "valid": curve,
                "cost": (1 + 3 * epochs) * np.arange(1, 28),
            }
        )
    pd.DataFrame(rows).to_parquet(path)
    return Task(path)


def test_the_best_third_is_promoted_and_otherwise_a_trial_starts():
    trials, left = [paused(0, 1), paused(1, 3)], asha.Left(1, trials=20)
    assert asha.decide(trials, PLAN, left) == asha.Start()
    assert asha.decide([*trials, paused(2, 2)], PLAN, left) == asha.Promote(trials[1])


def test_when_time_runs_short_the_leader_is_finished_first():
    trials = [paused(0, 1), paused(1, 3, 5), paused(2, 4)]
    assert asha.decide(trials, PLAN, asha.Left(1, seconds=80)) == asha.Promote(trials[1])


@settings(max_examples=40)
@given(st.floats(3, 15), st.sampled_from([1, 2, 8]), st.integers(0, 99))
def test_a_budget_ends_in_time_with_a_trained_finalist(task, seconds, workers, seed):
    outcome = our_search(task, workers, seed, seconds=seconds, sampler="random")
    assert 0.6 * seconds < outcome.clock <= 1.05 * seconds
    assert any(trial.state == "completed" for trial in outcome.trials)


@settings(max_examples=40)
@given(st.integers(2, 60), st.sampled_from([1, 3, 16]), st.integers(0, 99))
def test_a_number_of_trials_is_met_exactly_and_the_best_go_furthest(task, count, workers, seed):
    trials = our_search(task, workers, seed, most=count, sampler="random").trials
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
        while decision := asha.decide(trials, PLAN, asha.Left(1, trials=8 - len(trials))):
            if isinstance(decision, asha.Start):
                trials.append(Trial(len(trials)))
            trial = trials[-1] if isinstance(decision, asha.Start) else decision.trial
            trial.target = len(trial.results)
            trial.results.append(sweep[order[trial.number]][trial.target] | {"total": 2000})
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
    assert asha.decide(trials, plan, asha.Left(1, trials=0, seconds=150)) is None
    for number, f1 in ((0, 54), (1, 63)):
        assert asha.decide(trials, plan, asha.Left(1, trials=0)) == asha.Rerun(trials[number])
        trials.append(finalist(len(trials), f1, 30, role="rerun", rerun_of=number))
    assert asha.decide(trials, plan, asha.Left(1, trials=0)) is None
    assert standings(trials)[0].number == 1


def test_checkpoints_are_capped_and_the_best_are_kept():
    trials = [paused(number, number) for number in range(300)]
    assert {trial.number for trial in asha.hopeless(trials, PLAN, asha.Left(1))} == set(range(300 - asha.MAX_PAUSED))
    assert {trial.number for trial in asha.hopeless(trials[:30], PLAN, asha.Left(1, trials=0))} == set(range(19))


@given(st.none() | st.integers(1, 2000), st.floats(1, 500), st.floats(10, 1e7))
def test_any_plan_is_a_rising_ladder(trials, trainings, questions):
    plan = make_plan(trials, trainings, questions)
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


def test_the_interval_resamples_paragraphs_not_questions():
    values = np.repeat([0.0, 1.0] * 50, 25)
    by_paragraph, by_question = bootstrap(values, np.arange(2500) // 25), bootstrap(values, np.arange(2500))
    assert by_paragraph["high"] - 50 == pytest.approx(9.8, abs=1)
    assert by_question["high"] - 50 == pytest.approx(1.96, abs=0.3)


def test_gpu_shares_follow_measured_memory():
    small, large = {"model": "recurrent"}, {"model": "transformer"}
    trials = [Trial(0, settings=small, memory=0.09), Trial(1, settings=small), Trial(2, settings=large)]
    assert [gpu_share(Job("train", t.settings, t.number), trials, Options()) for t in trials] == [
        1 / 8,
        1 / 4,
        1,
    ]
    assert gpu_share(Job("train", large, 2), trials, Options(gpus_per_trial=0.5)) == 0.5
    assert gpu_share(Job("train", small, 0, out_of_memory=1), trials, Options(gpus_per_trial=0.5)) == 1
    capacity = Capacity([Node(0, 0, 0), Node(32, 0, 1e11), Node(4, 1, 1e10), Node(16, 2, 1e10)], Options(), 1)
    assert [capacity.slots(share) for share in (1, 1 / 2, 1 / 8)] == [3, 6, 20]
    quarter, whole = Job("train", {}, gpus=0.25), Job("train", {}, gpus=1)
    assert capacity.fits(whole, [quarter] * 8) and not capacity.fits(whole, [quarter] * 9)


def test_cpu_trials_share_out_the_cores():
    cases = [
        (Node(2, 0, 2e10), 27),
        (Node(16, 0, 1e11), 100),
        (Node(16, 0, 1e11), 12),
        (Node(16, 0, 8e9), 100),
        (Node(16, 0, 1e11), 1),
    ]
    assert [thread_count([node], Options(trials=trials)) for node, trials in cases] == [1, 1, 4, 4, 16]

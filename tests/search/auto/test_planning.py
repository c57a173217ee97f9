"""From measurements to a space, with no model."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_models.data.reading import read_file
from qa_models.files.yaml_text import parse_yaml
from search.auto.checkpoints import PUBLISHED, suited_to
from search.auto.measurements import Means, Measured
from search.auto.planning import make_auto_plan
from search.auto.profile import DataProfile, profile_of
from search.auto.space_file import demands_training, plan_sentences, space_text
from search.auto.survey import Survey
from search.engine.jobs import Report
from search.space.documents import document_from
from search.space.points import Space, describe_space
from tests.search.space.test_space import space

TINY, BASE, _, LARGE, *_ = PUBLISHED
SHORT = DataProfile(1000, 300, 700, is_english=True, median_words=60, windows=1.0, unanswerable_share=0.0)
ON_A_CORE = Measured(TINY, untrained=40, epoch=80, scoring=0.035)


def written(plan, profile=SHORT, overrides=None, example=None):
    text = space_text(plan, profile, overrides or {}, example or {}, plan_sentences(plan, profile))
    return Space(describe_space(document_from(parse_yaml(text, "auto"), "auto", Path("space.yaml")), {}))


def plan_for(seconds, measured=(ON_A_CORE,), workers=1, may_merge=False):
    return make_auto_plan(measured, Means(SHORT, seconds, workers), may_merge)


def test_the_list_in_the_space_is_the_one_that_is_described():
    assert space("auto").dimensions[0].options == [checkpoint.name for checkpoint in PUBLISHED]


@pytest.mark.parametrize(
    ("seconds", "starts", "epochs"),
    [
        (-5, ["untouched"], 0),
        (80, ["untouched"], 0),
        (160, ["untouched", "all-layers"], 0.78),
        (480, ["untouched", "all-layers", "upper-layers"], 2),
    ],
)
def test_a_small_budget_shrinks_the_plan(seconds, starts, epochs):
    plan = plan_for(seconds)
    assert list(written(plan).starts) == starts and plan.choices[0].epochs == epochs


def test_the_budget_goes_to_the_checkpoints_that_it_can_afford_and_that_look_best():
    base, large = ON_A_CORE.scaled_to(BASE), ON_A_CORE.scaled_to(LARGE)
    poor = Measured(BASE, 15, base.epoch, base.scoring)

    def chosen(seconds, *measured):
        return [choice.measured.checkpoint for choice in plan_for(seconds, measured).choices]

    assert chosen(1500, ON_A_CORE, base, large) == [BASE]
    assert chosen(400, ON_A_CORE, base) == chosen(1e5, ON_A_CORE, poor) == [TINY]
    assert chosen(1e6, ON_A_CORE, base, large) == [LARGE, BASE, TINY]


def test_workers_are_merged_only_while_one_is_too_slow():
    assert plan_for(3600, workers=8, may_merge=True).thread_factor == 1
    short = plan_for(120, workers=8, may_merge=True)
    assert short.thread_factor == 8 // short.workers > 1
    assert short.choices[0].epochs > plan_for(120, workers=8).choices[0].epochs


@settings(max_examples=30)
@given(
    st.floats(1, 1e6),
    st.floats(0.1, 1e4),
    st.sampled_from([1, 2, 16]),
    st.floats(1, 40),
    st.integers(1, 3),
    st.booleans(),
)
def test_any_plan_is_a_valid_space_whose_first_training_fits(seconds, epoch, workers, windows, count, lora):
    profile = DataProfile(1000, 300, 700, True, 200 * windows, windows, 0.2)
    first = Measured(TINY, 40, epoch, epoch / 2500, lora)
    plan = make_auto_plan(
        [first.scaled_to(c) for c in (TINY, BASE, LARGE)[:count]], Means(profile, seconds, workers), False
    )
    found = written(plan, profile)
    starts = [found.settings(point) for point in found.starts.values()]
    assert sum(not start["epochs"] for start in starts) == len(plan.choices)
    assert all(choice.epochs * choice.measured.epoch <= seconds for choice in plan.choices)
    assert all(("lora_rank" in s) == lora and (s["empty_windows"] < 1) == (windows > 3) for s in starts if s["epochs"])


@pytest.mark.parametrize("seconds", [10, 160, 4000])
@pytest.mark.parametrize(
    ("overrides", "example"),
    [
        ({"learning_rate": {"low": 1e-3, "high": 1e-2}}, {"learning_rate": 1e-3}),
        ({"epochs": 7, "max_length": 256}, {"epochs": 7, "max_length": 256}),
        ({"verifier": "shared"}, {"verifier": "shared"}),
    ],
)
def test_what_the_user_sets_holds_in_every_trial_that_it_applies_to(overrides, example, seconds):
    plan = make_auto_plan([ON_A_CORE], Means(SHORT, seconds, 1, must_train=demands_training(overrides)), False)
    found = written(plan, overrides=overrides, example=example)
    trained = [found.settings(point) for point in found.starts.values() if point.settings["epochs"]]
    assert found.starts and all(example.items() <= start.items() for start in trained)


def test_the_language_and_the_length_decide_what_is_offered(shared):
    def offered(name):
        questions = read_file(shared / name).questions
        profile = profile_of(questions, dict.fromkeys(("train", "dev", "test"), len(questions)))
        return {(checkpoint.multilingual, checkpoint.long_context) for checkpoint in suited_to(profile)[0]}

    assert offered("domains/policy.train.json") == {(False, False)}
    assert offered("domains/covid-papers.json") == {(False, False), (False, True)}
    assert offered("languages/xquad.de.json") == offered("languages/xquad.zh.json") == {(True, False)}


def timed(**more):
    scores = {"f1_auc": 40.0, "best_f1": 50.0, "total": 120}
    return Report("done", times={"training": 1.0}, began=0.1, done=0.2, closing=3.0, scores=scores, **more)


def test_a_checkpoint_that_does_not_fit_in_memory_is_tried_again_with_lora():
    survey, jobs = Survey([LARGE, TINY, BASE], [], SHORT, {}, lambda: 1e6), []
    for report in (timed(), Report("refused", error="404"), Report("out_of_memory"), timed(memory=0.5)):
        jobs.append(survey.next_job(workers=4))
        assert survey.next_job(workers=4) is None
        survey.hear(jobs[-1], report)
    assert [job.settings.get("lora_rank") for job in jobs] == [None, None, None, 16] and survey.next_job(4) is None
    assert [(each.checkpoint, each.needs_lora) for each in survey.measured] == [(TINY, False), (LARGE, True)]

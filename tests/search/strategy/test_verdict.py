"""The intervals hold a known truth, and the sentences claim no more than the intervals."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.verdicts import WORLDS, DrawnSearch, model_coverage, recipe_claims, told_apart
from search.results.sentences import verdict_lines
from search.store.winner import read_verdict
from search.strategy.intervals import Interval, difference_interval, score_interval, student
from search.strategy.ranking import reruns_of
from search.strategy.trials import Result, Trial
from search.strategy.verdict import Earnings, Evidence, Lead, Verdict, judge


def drawn(seeds=1, spread=0.2):
    return DrawnSearch(np.random.default_rng(0), 4000, 50, seeds, spread)


def said(verdict):
    return "\n".join(verdict_lines(verdict))


def test_students_t_matches_its_table():
    assert [student(n) for n in (1, 2, 4, 30, 1e6)] == pytest.approx([12.706, 4.303, 2.776, 2.042, 1.96], abs=1e-3)


@pytest.mark.parametrize("size", [(50, 3), (500, 10), (3000, 30)])
def test_intervals_hold_the_truth_and_are_not_needlessly_wide(size):
    cases = [model_coverage(world, *size, uneven=True, draws=200) for world in WORLDS.values()]
    for found in zip(*cases, strict=True):
        assert np.mean([case.share for case in found]) >= 0.93
        assert size[1] == 3 or max(case.over_ideal for case in found) < 1.6


def test_equal_recipes_are_seldom_told_apart_even_in_extensions_and_unequal_ones_are():
    noisy = recipe_claims(2000, 100, seeds=2, seed_spread=3.0, draws=150)
    assert noisy.extended <= 0.06 and noisy.covered >= 0.93
    assert told_apart(drawn(seeds=3).extend([50.0, 70.0]))


def test_the_unit_is_the_article():
    values = np.repeat([0.0, 1.0] * 50, 25)
    assert score_interval(values, np.arange(2500) // 25).high - 50 == pytest.approx(9.8, abs=0.3)
    assert score_interval(values, np.arange(2500)).high - 50 == pytest.approx(1.96, abs=0.05)


def test_four_questions_prove_nothing():
    assert not difference_interval(np.array([1.0, 1, 0, 0]), np.zeros(4), np.array([0, 1, 0, 1])).excludes_zero
    assert score_interval(np.ones(4), np.arange(4)).low < 50


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.integers(0, 5)), min_size=1, max_size=30))
def test_any_interval_has_width_holds_its_value_and_mirrors(rows):
    a, b, groups = map(np.array, zip(*rows, strict=True))
    lead, mirrored = difference_interval(a, b, groups), difference_interval(b, a, groups)
    assert -100 <= lead.low <= lead.value <= lead.high <= 100 and lead.high - lead.low > 1
    assert (lead.low, lead.high) == pytest.approx((-mirrored.high, -mirrored.low))


def test_an_extension_reruns_its_new_leaders():
    search = drawn(seeds=2)
    search.extend([40.0, 45.0])
    verdict = search.extend([60.0, 70.0])
    assert verdict.seeds == 2 and len(reruns_of(search.trials[verdict.winner], search.trials)) == 1
    assert Verdict.from_dict(verdict.as_dict()) == verdict


def test_sentences_follow_their_intervals():
    verdict = drawn().extend([50.0, 70.0])
    assert "may be its seed" in said(verdict) and "told apart" not in said(verdict)
    assert "the worse one" in said(replace(verdict, over_runner_up=Lead(-5, -8, -2, 0, None)))
    behind = said(replace(verdict, over_runner_up=Lead(-5, -8, -2, 0, None, Interval(-5, -9, -1))))
    assert "the winner's is worse" in behind and "can be told apart" not in behind
    unsure = said(replace(verdict, over_alternative=Interval(8, -0.5, 16.5)))
    assert "cannot tell from chance" in unsure and "no better" not in unsure
    assert "is worse than that" in said(replace(verdict, over_alternative=Interval(-8, -12, -4)))
    assert "Training gained nothing" in said(replace(verdict, over_alternative=Interval(-1, -3, 1)))
    assert "no settings were compared" in said(drawn().extend([50.0]))


def test_the_best_free_alternative_is_picked_on_dev():
    def finalist(number, dev, **settings):
        settings = {"model": "transformer", "encoder": "tuned", "epochs": 0} | settings
        return Trial(number, settings=settings, state="completed", results=[Result(1.0, dev, dev)])

    trials = [finalist(0, 60, epochs=1), finalist(1, 40), finalist(2, 50, encoder="other")]
    level = {number: np.full(100, score) for number, score in enumerate([0.6, 0.3, 0.5])}
    test = Earnings(np.arange(100), np.zeros(100), np.full(100, 0.45), level)
    evidence = Evidence(test, level[0], {"exact": 0, "total": 100}, passage_on_dev=35.0)
    verdict = judge(trials, evidence, "f1", "", 0, None)
    assert [(a.kind, a.trial) for a in verdict.alternatives] == [
        ("checkpoint", 1),
        ("passage", None),
        ("nothing", None),
    ]
    assert verdict.over_alternative.value == pytest.approx(30) and "the untouched tuned" in said(verdict)
    trials[0].results = [Result(1.0, 45, 45)]
    assert "It is other untrained" in said(judge(trials, evidence, "f1", "", 0, None))


def test_a_verdict_of_format_1_is_still_put_in_words():
    saved = drawn(seeds=2).extend([50.0, 70.0]).as_dict()
    old = {field.name: saved[field.name] for field in fields(Verdict)[:18]}
    old["test"]["abstain_f1"] = 0
    del old["over_runner_up"]["recipes"]
    assert "Answering nothing scores 0.0. The winner gains" in said(Verdict.from_dict(old))


def test_a_real_verdict_names_what_was_never_tried_and_counts_the_models_tested(toy):
    run = toy({"hidden_size": [4, 6], "learning_rate": 0.01}).run(trials=1)
    first = read_verdict(run.study.folder)
    assert f"Never tried: hidden_size={10 - first.params['hidden_size']}." in said(first)
    assert "extended" not in said(first) and first.caveats.scoring_rule is None
    for _ in range(2):  # The second time it only writes its results again.
        later = said(read_verdict(run.resume(trials=2).study.folder))
        assert "2 models have now been scored on the test questions, 1 before" in later and "Never" not in later

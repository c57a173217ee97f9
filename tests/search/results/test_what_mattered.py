"""Planted effects are found in simulated searches, and absent ones are not."""

import random

import pytest

from benchmarks.what_mattered import WORLDS, analysed, rates, simulate
from search.results.analysis import scores_by_rung
from search.results.charts import effect_chart
from search.results.findings import effect_lines, misleading_start
from search.strategy.trials import Result, Trial


@pytest.mark.parametrize(
    ("world", "trials", "searches"), [("choice", 12, 10), ("peak", 30, 4), ("late", 100, 1), ("product", 300, 1)]
)
def test_planted_effects_are_found_and_absent_ones_are_not(world, trials, searches):
    found, claimed = rates(WORLDS[world], trials, searches)
    assert found >= 0.9 and claimed <= 0.07


def test_the_good_range_holds_the_peak_and_the_axis_is_written_in_full():
    trials = simulate(WORLDS["peak"], 40, seed=0)
    found = analysed(trials)
    dropout = found["dropout"]
    assert 0.04 < dropout.good[0] < 0.12 < dropout.good[-1] < 0.2 and dropout.open_side is None
    assert effect_lines(dropout, "it")[0].startswith(f"Good from {dropout.good[0]} to {dropout.good[-1]}; worse at")
    axis = effect_chart(found["adam.learning_rate"], scores_by_rung(trials), None)["layout"]["xaxis"]
    assert axis["ticktext"] == ["0.001", "0.003", "0.01", "0.03"]


def trial_at(number, dropout, size, *results):
    params = {"optimizer": "adam", "learning_rate": 0.01, "dropout": dropout, "hidden_size": size}
    return Trial(number, params, state="completed", results=[Result(at, score, score) for at, score in results])


def test_late_scores_overrule_early_ones():
    trials = [trial_at(n, n / 100, 16, (1 / 3, 20 + n + n % 2), (1.0, 80 - n + n % 2)) for n in range(30)]
    dropout = analysed(trials)["dropout"]
    assert dropout.good[0] == 0 and dropout.good[-1] < 0.1 and dropout.open_side is None
    assert "Later scores contradict those at 33%" in " ".join(effect_lines(dropout, "it"))
    assert "trial 29 led at 33%" in misleading_start(scores_by_rung(trials), trials[0])


def test_a_setting_that_only_goes_along_with_another_gets_no_credit():
    rng = random.Random(0)
    sizes = [(16, 48)[n + rng.gauss(0, 8) > 30] for n in range(60)]
    found = analysed([trial_at(n, n / 200, sizes[n], (1.0, 20 + n + rng.gauss(0, 2))) for n in range(60)])
    assert found["dropout"].matters and not found["hidden_size"].matters
    assert "No trial was scored with 32." in effect_lines(found["hidden_size"], "it")


def test_untrained_trials_are_only_at_the_top_and_supporting_ones_nowhere():
    trained, untrained, rerun = (trial_at(n, 0.1, 16, (0.5, 10), (1.0, 20)) for n in range(3))
    untrained.settings, rerun.role = {"epochs": 0}, "rerun"
    diverged = Trial(3, state="diverged")
    assert scores_by_rung([trained, untrained, rerun, diverged]) == {0.5: {0: 10, 3: 0}, 1.0: {0: 20, 1: 20}}

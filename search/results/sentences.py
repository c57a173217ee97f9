"""Trials and verdicts in words, shared by the terminal and the report."""

import shlex
from collections.abc import Mapping
from typing import Any

from search.strategy.durations import show_duration
from search.strategy.intervals import Interval
from search.strategy.objective import RUNG_SCORE, Objective
from search.strategy.trials import Trial
from search.strategy.verdict import Lead, Verdict


def value_text(value: Any) -> str:
    """A setting as it would be typed. Drawn values are already rounded, so every digit is shown."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def params_text(params: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value_text(value)}" for key, value in params.items())


def trial_text(trial: Trial) -> str:
    """What sets a trial apart: its searched settings, or its role."""
    if trial.role == "rerun":
        return f"trial {trial.rerun_of} again, with seed {trial.settings.get('seed')}"
    return "the span model that others start from" if trial.role == "span_model" else params_text(trial.params)


def trial_line(trial: Trial, objective: Objective) -> str:
    names = (RUNG_SCORE, objective.deciding_score) if trial.results else ()
    scores = " ".join(f"{name}={trial.last.scores[name]:.1f}" for name in names)
    return f"trial {trial.number} {trial.state} at {trial.done:.0%}: {trial.error or scores} ({trial_text(trial)})"


def verdict_lines(verdict: Verdict) -> list[str]:
    lines = [f"Winner: trial {verdict.winner}  {params_text(verdict.params)}".rstrip(), *_test_lines(verdict)]
    if start := verdict.over_start:
        lines.append(f"Gain over the starting recipe {start.name}: {_interval(start, '+')}.")
    elif verdict.start_name:
        lines.append(f"The winner is the starting recipe {verdict.start_name}.")
    if second := verdict.over_runner_up:
        apart = _told_apart(second, verdict.seeds)
        lines.append(f"Lead over the runner-up, trial {second.trial}: {_interval(second, '+')}. {apart}")
    trials = f"{verdict.trials} {'trial' if verdict.trials == 1 else 'trials'}"
    saved = f" Stopping weak trials early saved about {show_duration(verdict.saved)}." if verdict.saved else ""
    lines.append(
        f"{trials} took {show_duration(verdict.elapsed)}, and {show_duration(verdict.compute)} of workers' time.{saved}"
    )
    return lines


def _test_lines(verdict: Verdict) -> list[str]:
    test, objective = verdict.test, Objective(verdict.metric)
    lines = [
        f"Test F1 {_interval(verdict.test_f1)}, exact match {test['exact']:.1f}, "
        f"on {test['total']:,} questions that were kept out of training and of every choice."
    ]
    if verdict.test_metric:
        lines.append(
            f"In {objective.label}, which picked it and is used below, it scores {_interval(verdict.test_metric)}."
        )
    gain = f"The winner gains {_interval(verdict.over_abstaining, '+')}."
    if verdict.over_abstaining.low <= 0:
        gain = (
            "The winner is no better than that: it needs more data or more training. "
            f"Made to answer, it scores {test['span_f1']:.1f} F1 on the answerable questions."
        )
    return [*lines, f"Answering nothing scores {test[objective.floor_score]:.1f}. {gain}"]


def _told_apart(lead: Lead, seeds: int) -> str:
    if lead.low <= 0 <= lead.high:
        return "They cannot be told apart."
    if seeds > 1:
        return f"They can be told apart, over {seeds} seeds each."
    return "These two models can be told apart, though another seed might change that."


def _interval(interval: Interval, sign: str = "") -> str:
    return f"{interval.value:{sign}.1f} (95% interval {interval.low:{sign}.1f} to {interval.high:{sign}.1f})"


def retrain_command(folder: str, threads: int, metric: str) -> str:
    """The command that trains a search's winner again, to the same result on the same kind of CPU."""
    command = ["qasearch", "train", f"{folder}/best/recipe.yaml"]
    for split in ("train", "dev", "test"):
        command += [f"--{split}", f"{folder}/data/{split}.json"]
    if metric != "f1":
        command += ["--metric", metric]
    return shlex.join([*command, "--threads", str(threads), "--out", "retrained"])


def next_commands(folder: str, verdict: Verdict) -> list[str]:
    local = "winner" if "://" in folder else f"{folder}/best"
    commands = [["qasearch", "fetch", folder, "--out", local]] if "://" in folder else []
    trust = ["--trust-code"] if verdict.own_code else []
    commands.append(["qasearch", "predict", f"{local}/model", *trust, "--question", "...", "--context", "..."])
    commands.append(["tensorboard", "--logdir", folder])
    if not verdict.exhausted:
        commands.append(["qasearch", "resume", folder, "--trials", str(2 * verdict.trials)])
    return [shlex.join(command) for command in commands]

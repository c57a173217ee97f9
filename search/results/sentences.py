"""Trials and verdicts in words, shared by the terminal and the report."""

import shlex
from collections.abc import Mapping
from typing import Any

from search.strategy.plan import show_duration
from search.strategy.trials import RUNG_SCORE, Trial


def value_text(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)


def params_text(params: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value_text(value)}" for key, value in params.items())


def role_text(trial: Trial) -> str:
    rerun = f"trial {trial.rerun_of} again, with seed {trial.settings.get('seed')}"
    return {"search": "", "rerun": rerun, "span_model": "the span model that others start from"}[trial.role]


def trial_line(trial: Trial) -> str:
    scores = " ".join(f"{name}={trial.metrics[name]:.1f}" for name in (RUNG_SCORE, "best_f1") if trial.metrics)
    what = role_text(trial) or params_text(trial.params)
    return f"trial {trial.number} {trial.state} at {trial.done:.0%}: {trial.error or scores} ({what})"


def verdict_lines(verdict: Mapping[str, Any]) -> list[str]:
    def interval(estimate: Mapping[str, float], sign: str = "") -> str:
        value, low, high = (f"{estimate[part]:{sign}.1f}" for part in ("value", "low", "high"))
        return f"{value} (95% interval {low} to {high})"

    test, gain = verdict["test"], verdict["over_abstaining"]
    lines = [
        f"Winner: trial {verdict['winner']}  {params_text(verdict['params'])}".rstrip(),
        f"Test F1 {interval(verdict['test_f1'])}, exact match {test['exact']:.1f}, "
        f"on {test['total']:,} held-out questions that chose nothing.",
        f"Answering nothing scores {test['abstain_f1']:.1f}. "
        + (
            f"The winner gains {interval(gain, '+')}."
            if gain["low"] > 0
            else "The winner is no better than that: it needs more data or more training. "
            f"Made to answer, it scores {test['span_f1']:.1f} F1 on the answerable questions."
        ),
    ]
    if start := verdict["over_start"]:
        lines.append(f"Gain over the starting recipe {start['name']}: {interval(start, '+')}.")
    elif verdict["start_name"]:
        lines.append(f"The winner is the starting recipe {verdict['start_name']}.")
    if second := verdict["over_runner_up"]:
        if second["low"] <= 0 <= second["high"]:
            apart = "They cannot be told apart."
        elif verdict["seeds"] > 1:
            apart = f"They can be told apart, over {verdict['seeds']} seeds each."
        else:
            apart = "These two models can be told apart, though another seed might change that."
        lines.append(f"Lead over the runner-up, trial {second['trial']}: {interval(second, '+')}. {apart}")
    lines.append(
        f"{verdict['trials']} trials took {show_duration(verdict['elapsed'])}, and {show_duration(verdict['compute'])} "
        f"of worker time; stopping early saved about {show_duration(verdict['saved'])}."
    )
    return lines


def retrain_command(folder: str, threads: int) -> str:
    """The command that trains a search's winner again, to the same result on the same kind of CPU."""
    data = [part for split in ("train", "dev", "test") for part in (f"--{split}", f"{folder}/data/{split}.json")]
    return shlex.join(
        [
            "qasearch",
            "train",
            f"{folder}/best/recipe.yaml",
            *data,
            "--threads",
            str(threads),
            "--out",
            "retrained",
        ]
    )


def next_commands(folder: str, verdict: Mapping[str, Any]) -> list[str]:
    local = "winner" if "://" in folder else f"{folder}/best"
    trust = ["--trust-code"] if verdict["own_code"] else []
    commands = [
        ["qasearch", "predict", f"{local}/model", *trust, "--question", "...", "--context", "..."],
        ["tensorboard", "--logdir", folder],
    ]
    if not verdict["exhausted"]:
        commands.append(["qasearch", "resume", folder, "--trials", str(2 * verdict["trials"])])
    fetch = [["qasearch", "fetch", folder, "--out", local]] if "://" in folder else []
    return [shlex.join(command) for command in fetch + commands]

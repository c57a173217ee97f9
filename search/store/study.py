"""The Optuna study: the only record of a search's state.

It is a journal file. Each change to a trial takes effect with one appended line, so a crash at any
moment leaves the trial as it was before the change or as it is after.
"""

import json
import os
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.trial import FrozenTrial, TrialState

from search.store.run_folder import STUDY, RunFolder
from search.strategy.trials import RUNG_SCORE, Trial

NAME = "qasearch"
_FIXED = ("params", "settings", "role", "rerun_of", "needs", "start_name")
_ENDS = {
    "completed": TrialState.COMPLETE,
    "stopped": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,  # with the worst score, so that a sampler keeps away
    "failed": TrialState.FAIL,
}


class _Journal(BaseJournalBackend):
    """Optuna's file format. The run's lease stands in for its lock, and a torn last line is dropped."""

    def __init__(self, path: Path) -> None:
        content = path.read_bytes() if path.exists() else b""
        self.path, self.size = path, content.rfind(b"\n") + 1
        self.unread: list[dict[str, Any]] = [json.loads(line) for line in content[: self.size].splitlines()]
        self.count = len(self.unread)

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        self.unread = self.unread[len(self.unread) - (self.count - log_number_from) :]
        return self.unread

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log, separators=(",", ":")) + "\n" for log in logs]
        with self.path.open("ab") as file:
            file.truncate(self.size)
            file.write("".join(lines).encode())
            file.flush()
            os.fsync(file.fileno())
            self.size = file.tell()
        self.unread += map(json.loads, lines)
        self.count += len(logs)


class Study:
    """Opening one writes nothing, so anyone may read a search while it runs."""

    def __init__(self, folder: RunFolder) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.folder = folder
        self.storage = JournalStorage(_Journal(folder.storage.pull(STUDY)))
        self.exists = bool(self.storage.get_all_studies())
        self.facts: dict[str, Any] = dict(self.storage.get_study_user_attrs(0)) if self.exists else {}
        self.trials = [_read(trial) for trial in self.storage.get_all_trials(0, False)] if self.exists else []

    def begin(self) -> None:
        """Create the study, or finish telling Optuna what a crash cut short."""
        if not self.exists:
            self.storage.create_new_study([optuna.study.StudyDirection.MAXIMIZE], NAME)
            self.exists = True
        for trial in self.trials:
            self._close(trial)

    def note(self, **facts: Any) -> None:
        """Record facts about the whole search."""
        for key, value in facts.items():
            if self.facts.get(key) != value:
                self.storage.set_study_user_attr(0, key, value)
                self.facts[key] = value
        self.folder.storage.push(STUDY)

    def add(self, trial: Trial, params: dict[str, Any], distributions: dict[str, BaseDistribution]) -> None:
        attributes = {key: getattr(trial, key) for key in _FIXED} | {"progress": _progress(trial)}
        frozen = optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs=attributes
        )
        frozen.datetime_start = datetime.now()
        self.storage.create_new_trial(0, frozen)
        self.trials.append(trial)
        self.folder.storage.push(STUDY)

    def save(self, *trials: Trial) -> None:
        for trial in trials:
            recorded = self.storage.get_trial(trial.number).user_attrs["progress"]["rungs"]
            for rung, result in list(enumerate(trial.results))[recorded:]:
                self.storage.set_trial_user_attr(trial.number, f"rung {rung}", result)
                self.storage.set_trial_intermediate_value(
                    trial.number, round(100 * result["share"]), result[RUNG_SCORE]
                )
            self.storage.set_trial_user_attr(trial.number, "progress", _progress(trial))  # This line commits.
            self._close(trial)
        if trials:
            self.folder.storage.push(STUDY)

    def _close(self, trial: Trial) -> None:
        if trial.state in _ENDS and self.storage.get_trial(trial.number).state == TrialState.RUNNING:
            value = 0.0 if trial.state == "diverged" else trial.metrics.get(RUNG_SCORE)
            values = None if value is None or trial.state == "failed" else [value]
            self.storage.set_trial_state_values(trial.number, _ENDS[trial.state], values)

    def as_optuna(self) -> optuna.Study:
        """A copy in memory, so that nothing done to it can touch the search."""
        storage = optuna.storages.InMemoryStorage()
        optuna.copy_study(from_study_name=NAME, from_storage=self.storage, to_storage=storage)
        return optuna.load_study(study_name=NAME, storage=storage)


def _progress(trial: Trial) -> dict[str, Any]:
    changing = {key: value for key, value in asdict(trial).items() if key not in (*_FIXED, "number", "results")}
    return changing | {"rungs": len(trial.results)}


def _read(frozen: FrozenTrial) -> Trial:
    saved = frozen.user_attrs
    progress = dict(saved["progress"])
    results = [saved[f"rung {rung}"] for rung in range(progress.pop("rungs"))]
    return Trial(frozen.number, **{key: saved[key] for key in _FIXED}, **progress, results=results)

"""Ray Tune's own callbacks, such as those for MLflow and W&B, as callbacks of a search.

Tune itself would show them a run for each job. Here they see one for each of our trials.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search.engine.callbacks import Callback, SearchInfo
from search.engine.jobs import Report
from search.results.tensorboard import run_name
from search.strategy.trials import Settings, Trial
from search.strategy.verdict import Verdict

FOLDER = "tune"  # in a run folder on a disk: where Tune's loggers put their files


def is_tune_callback(callback: object) -> bool:
    """Judged by name, since importing Tune this early would make it read its environment too soon."""
    return any(kind.__module__ == "ray.tune.callback" for kind in type(callback).__mro__)


@dataclass(eq=False)
class _Run:
    """What Tune's loggers read of a Tune trial."""

    name: str
    trial_id: str
    config: Settings
    evaluated_params: Settings
    experiment_dir_name: str
    local_experiment_path: str
    status: str = "RUNNING"
    checkpoint: None = None
    last_result: dict[str, Any] | None = None
    reports: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def local_path(self) -> str:
        return str(Path(self.local_experiment_path, self.name))

    path = local_path

    def init_local_path(self) -> None:
        Path(self.local_path).mkdir(parents=True, exist_ok=True)

    def get_ray_actor_ip(self) -> None:
        """A trial of ours moves between workers."""


class TuneCallback(Callback):
    def __init__(self, callback: Any) -> None:
        self.callback, self.name = callback, type(callback).__name__
        self.runs: dict[int, _Run] = {}

    def on_search_start(self, search: SearchInfo) -> None:
        self.search, self.scratch = search, tempfile.TemporaryDirectory(prefix="qasearch-")
        self.folder = Path(self.scratch.name if "://" in search.folder else search.folder, FOLDER)
        self.callback.setup(stop=None, num_samples=None, total_num_samples=None)

    def on_trial_start(self, trial: Trial) -> None:
        self._run(trial)

    def on_report(self, trial: Trial, report: Report) -> None:
        run = self._run(trial)
        run.reports += 1
        where = {"training_iteration": run.reports, "timesteps_total": report.questions_seen}
        run.last_result = report.curves | report.scores | where | {"percent_done": 100 * trial.done}
        self._send("on_trial_result", run, result=run.last_result)

    def on_trial_end(self, trial: Trial) -> None:
        if run := self.runs.get(trial.number):
            run.status = "ERROR" if trial.bad else "TERMINATED"
            self._send("on_trial_error" if trial.bad else "on_trial_complete", run)

    def on_search_end(self, verdict: Verdict | None) -> None:
        self.callback.on_experiment_end(trials=list(self.runs.values()))

    def _run(self, trial: Trial) -> _Run:
        """A trial that an earlier driver began gets its run when it is first heard of."""
        if trial.number not in self.runs:
            search, experiment = self.search, self.search.folder.rpartition("/")[2]
            key = f"{search.id[:8]}_{trial.number:05}"
            run = _Run(run_name(trial), key, dict(trial.settings), dict(trial.params), experiment, str(self.folder))
            self.runs[trial.number] = run
            run.init_local_path()
            self._send("on_trial_start", run)
        return self.runs[trial.number]

    def _send(self, event: str, run: _Run, **more: Any) -> None:
        getattr(self.callback, event)(iteration=run.reports, trials=list(self.runs.values()), trial=run, **more)

"""The search's state machine: it hands out jobs and records what comes back.

Every decision is in the study before its job is handed out, so a new coordinator on the same study
carries on where an old one died.
"""

import logging
import math
import re
import time
from dataclasses import asdict, replace
from statistics import fmean

from qa_models.errors import InputError
from qa_models.files.atomic import write_text
from qa_models.files.yaml_text import dump_yaml
from qa_models.recipes.validation import make_recipe
from search.engine.budgeting import announce, plan_search, preliminary_jobs
from search.engine.jobs import Job, Report
from search.errors import SearchFailed
from search.results.sentences import trial_line
from search.results.tensorboard import Board
from search.results.verdict import compared
from search.space.points import Point, Space
from search.store.run_folder import trial_path
from search.store.study import Study
from search.strategy import asha
from search.strategy.plan import SCORED_PER_TRAINED, Plan
from search.strategy.ranking import outclassed, rank_finalists
from search.strategy.sampler import Sampler
from search.strategy.trials import State, Trial

log = logging.getLogger("qasearch")

ALIKE_FAILURES = 3
MAX_LOSSES = 4
WRAP_UP_SECONDS = 5.0  # to stop Ray and write the report
OVERRUN = 0.02  # of the budget, after which running trials are stopped if there is a finalist


class Coordinator:
    def __init__(self, study: Study, space: Space, started: float) -> None:
        """`started` is the time, on the monotonic clock, at which the budget's clock read zero."""
        self.study, self.space, self.started = study, space, started
        self.folder, self.trials = study.folder, study.trials
        self.manifest, self.options = self.folder.manifest, self.folder.manifest.options
        self.sampler = Sampler(space, self.options.sampler, self.options.seed, self.manifest.earlier)
        self.board = Board(self.folder.storage, space, self.trials)
        self.plan = Plan(**study.facts["plan"]) if "plan" in study.facts else None
        self.workers = 1
        self.active: list[Job] = []
        self._timings: list[Trial] = []
        self._discarded: set[int] = set()
        if self.plan:
            self.waiting = [self._job(trial) for trial in self.trials if trial.state == "running"]
            self._sweep()
        else:
            self.waiting = preliminary_jobs(space, self.options)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def left(self) -> asha.Left:
        most = min(self.options.trials or math.inf, len(self.space.grid or ()) or math.inf)
        closing = [trial.closing for trial in self.trials if trial.closing and trial.role == "search"]
        dev = min(self.manifest.sizes["dev"], self.space.samples[0].settings.get("max_dev_questions") or math.inf)
        testing = fmean(closing or [0]) * self.manifest.sizes["test"] / dev * math.ceil(2 / self.workers)
        return asha.Left(
            workers=self.workers,
            trials=most - sum(trial.role == "search" for trial in self.trials),
            seconds=(self.options.budget or math.inf) - self.elapsed - testing - WRAP_UP_SECONDS,
            cost=self.study.facts.get("cost", 0.0),
        )

    def peek(self) -> Job | None:
        """The next job to run, deciding on one if none is ready. None with nothing active is the end."""
        while not (ready := next(filter(self._unblocked, self.waiting), None)):
            if len(self.waiting) >= self.workers or not self._decide():
                return None
        return ready

    def start(self, job: Job) -> None:
        self.waiting.remove(job)
        self.active.append(job)

    def _unblocked(self, job: Job) -> bool:
        return job.span_model is None or self.trials[job.span_model].state == "completed"

    def _decide(self) -> bool:
        if self.plan is None:
            if self.options.budget and self.active:
                return False
            seconds = (self.options.budget or math.inf) - self.elapsed
            self.plan, cost = plan_search(self.space, self.manifest, self._timings, self.workers, seconds)
            log.info(announce(self.plan, self.left().trials, cost, self.workers, seconds))
            self.study.note(cost=cost, plan=asdict(self.plan))
        match asha.decide(self.trials, self.plan, self.left()):
            case asha.Start():
                name, point = self.sampler.propose([trial for trial in self.trials if trial.role == "search"])
                self._add(Trial(0, point.params, self.space.settings(point), start_name=name), point)
            case asha.Promote(trial):
                trial.state, trial.target = "running", trial.target + 1
                self.study.save(trial)
                self.waiting.append(replace(self._job(trial), paused_at=self.plan.rungs[trial.target - 1]))
            case asha.Rerun(trial):
                seed = trial.settings["seed"] + 1 + sum(t.rerun_of == trial.number for t in self.trials)
                settings = trial.settings | {"seed": seed % 2**32}
                self._add(Trial(0, trial.params, settings, "rerun", trial.number, target=self.plan.top))
            case None if not self.active:
                return self._close()
            case None:
                return False
        return True

    def _add(self, trial: Trial, point: Point | None = None) -> None:
        assert self.plan
        if first := make_recipe(trial.settings, "trial").prerequisite():
            settings = first.settings()
            # In a list of recipes every model is kept, so one of them may serve as the span model.
            usable = (t for t in self.trials if t.role == "span_model" or self.space.listed)
            trial.needs = next((t.number for t in usable if t.settings == settings), None)
            if trial.needs is None:
                trial.needs = len(self.trials)
                self._add(Trial(0, {}, settings, "span_model", target=self.plan.top))
        trial.number, chosen = len(self.trials), point.chosen if point else {}
        recipe = trial_path(trial.number, "recipe.yaml")
        write_text(self.folder.storage.local / recipe, dump_yaml(trial.settings))
        self.folder.storage.push(recipe)
        distributions = {dimension.name: self.sampler.distributions[dimension] for dimension in chosen}
        self.study.add(trial, {dimension.name: value for dimension, value in chosen.items()}, distributions)
        self.board.start(trial)
        self.waiting.append(self._job(trial))
        self._fail_orphans()

    def _job(self, trial: Trial) -> Job:
        assert self.plan
        share, scored = self.plan.rungs[trial.target], self.plan.scored[trial.target]
        return Job("train", trial.settings, trial.number, share, scored, trial.needs, trial.out_of_memory)

    def _close(self) -> bool:
        """Stop what is still paused, and queue the test scores that the verdict needs."""
        self._end([trial for trial in self.trials if trial.state == "paused"], "stopped")
        untested = [trial for trial in compared(self.trials) if f"test {trial.number}" not in self.study.facts]
        self.waiting += [Job("test", t.settings, t.number, out_of_memory=t.out_of_memory) for t in untested]
        return bool(untested)

    def hear(self, job: Job, report: Report) -> bool:
        """Take in a worker's report, and say whether its job should go on."""
        if report.outcome in ("input", "storage"):
            if report.outcome == "input":
                raise InputError(report.error)
            raise SearchFailed(f"the worker {report.node} could not use {self.folder.uri}: {report.error}")
        trial = self.trials[job.trial] if job.trial >= 0 else Trial(-1)
        _account(trial, report)
        if job.kind == "train":
            self.board.log(trial, report)
            job.losses *= not report.saved
        if report.outcome == "progress" and not self._overdue():
            return True
        self.active.remove(job)
        if report.outcome == "out_of_memory" and self._retry_smaller(job, trial):
            return False
        if job.kind == "train":
            self._trained(job, trial, report)
        elif job.kind == "test":
            if report.outcome != "done":
                raise SearchFailed(f"scoring trial {job.trial} on the test questions failed: {report.error}")
            self.study.note(**{f"test {job.trial}": report.scores})
        elif job.kind == "time" and report.outcome == "done":
            self._timings.append(trial)
        return False

    def lose(self, job: Job, cause: str, out_of_memory: bool = False) -> None:
        """The job's worker died. It goes on elsewhere, unless it seems to be what kills workers."""
        job.losses, job.paused_at = job.losses + 1, None
        if out_of_memory or job.losses >= MAX_LOSSES:
            error = cause if out_of_memory else f"its worker died {MAX_LOSSES} times in a row: {cause}"
            self.hear(job, Report("out_of_memory" if out_of_memory else "error", error=error))
            return
        log.warning(f"A worker was lost; {f'trial {job.trial}' if job.trial >= 0 else 'its job'} goes on elsewhere")
        self.active.remove(job)
        self.waiting.insert(0, job)

    def _overdue(self) -> bool:
        budget = self.options.budget
        return bool(budget and self.left().seconds < -OVERRUN * budget and rank_finalists(self.trials))

    def _retry_smaller(self, job: Job, trial: Trial) -> bool:
        job.paused_at = None
        job.out_of_memory += 2 if not job.out_of_memory and job.gpus in (0, 1) else 1  # It was alone already.
        if 2 ** (job.out_of_memory - 1) >= 2 * job.settings["batch_size"] / job.settings["accumulation"]:
            return False
        if job.kind == "train":
            trial.out_of_memory = job.out_of_memory
            self.study.save(trial)
        self.waiting.insert(0, job)
        return True

    def _trained(self, job: Job, trial: Trial, report: Report) -> None:
        assert self.plan
        if report.outcome == "done":
            where = {"share": job.share, "questions_seen": report.questions_seen, "seconds": trial.seconds}
            trial.results.append(report.scores | where | {"elapsed": self.elapsed})
            if job.share < 1:
                trial.state = "paused"
                self.study.save(trial)
            else:
                self._end([trial], "completed")
                self._discard_models()
        else:
            trial.error = report.error or None
            if report.traceback:
                write_text(self.folder.storage.local / trial_path(trial.number, "error.txt"), report.traceback)
                self.folder.storage.push(trial_path(trial.number, "error.txt"))
            states: dict[str, State] = {"progress": "stopped", "diverged": "diverged"}
            self._end([trial], states.get(report.outcome, "failed"))
        log.info(trial_line(trial), extra={"in_table": not trial.bad})
        self._fail_orphans()
        self._end(asha.hopeless(self.trials, self.plan, self.left()), "stopped")
        self._refuse_to_repeat()

    def _end(self, trials: list[Trial], state: State) -> None:
        for trial in trials:
            trial.state = state
        self.study.save(*trials)
        for trial in trials:
            self.board.end(trial)
            self.folder.storage.delete(trial_path(trial.number, "checkpoint.safetensors"))

    def _fail_orphans(self) -> None:
        for job in list(self.waiting):
            if job.span_model is not None and self.trials[job.span_model].state not in (
                "running",
                "completed",
            ):
                self.waiting.remove(job)
                self.trials[job.trial].error = f"its span model was not trained: {self.trials[job.span_model].error}"
                self._end([self.trials[job.trial]], "failed")
                self._refuse_to_repeat()

    def _refuse_to_repeat(self) -> None:
        failed = [trial for trial in self.trials if trial.state == "failed" and trial.role == "search"]
        causes = {re.sub(r"\d+", "", trial.error or "") for trial in failed}
        started = any(trial.done for trial in self.trials if not trial.bad)
        if len(failed) >= ALIKE_FAILURES and len(causes) == 1 and not started:
            raise SearchFailed(f"the first {len(failed)} trials all failed alike: {failed[0].error}")

    def _discard_models(self) -> None:
        """Keep the models that may yet be tested: the finalists', and the starting recipe's."""
        kept = {trial.number for trial in compared(self.trials)} | {trial.rerun_of for trial in self.trials}
        reruns = [trial for trial in self.trials if trial.role == "rerun" and trial.state == "completed"]
        for trial in reruns + ([] if self.space.listed else outclassed(self.trials)):
            if trial.number not in kept | self._discarded and not trial.start_name:
                self._discarded.add(trial.number)
                for name in ("model", "dev_spans.json"):
                    self.folder.storage.delete(trial_path(trial.number, name))

    def _sweep(self) -> None:
        """Finish the tidying that a crash may have cut short."""
        for trial in self.trials:
            if trial.state not in ("running", "paused"):
                self.folder.storage.delete(trial_path(trial.number, "checkpoint.safetensors"))
        self._discard_models()
        self._fail_orphans()


def _account(trial: Trial, report: Report) -> None:
    trial.seconds += report.seconds
    trial.times = {name: trial.times.get(name, 0) + report.times.get(name, 0) for name in trial.times | report.times}
    if report.done > report.began:
        timed = report.began if trial.cost else 0.0
        seconds = report.times["training"] * (1 + SCORED_PER_TRAINED / 3)
        trial.cost = (trial.cost * timed + seconds) / (timed + report.done - report.began)
    trial.done, trial.closing = report.done or trial.done, report.closing or trial.closing
    trial.memory = max(trial.memory or 0, report.memory or 0) or None
    trial.weights = report.weights or trial.weights

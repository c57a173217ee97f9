"""Doing one job. Nothing here knows of Ray, and all that a later job needs is in the run's storage."""

import errno
import gc
import platform
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import torch

from qa_models.data.questions import Questions
from qa_models.data.splits import Splits
from qa_models.errors import Diverged, InputError
from qa_models.files.atomic import remove
from qa_models.prediction.inference import find_candidates
from qa_models.prediction.predictor import load
from qa_models.prediction.saved_model import add_scores
from qa_models.recipes.validation import make_recipe
from qa_models.scoring.measures import UNTUNED_THRESHOLD, Candidate, grade_candidates, model_scores
from qa_models.training.loop import Trainer, prepare
from qa_models.training.standalone import finish
from search.engine.jobs import Job, Report
from search.errors import without_secrets
from search.store.run_folder import SPLITS, RunFolder, trial_path

REPORT_SECONDS = 3.0
TIMING_SECONDS = 3.0
SAMPLES = 8


class _StorageFault(Exception):
    """The run's storage failed, which says nothing about the trial."""


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _out_of_memory(error) or isinstance(error, InputError):
            raise
        raise _StorageFault(error) from error


def _out_of_memory(error: Exception) -> bool:
    words = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(word in str(error) for word in words)
    )


class Worker:
    def __init__(self, uri: str, run_id: str, checkpoint_seconds: float) -> None:
        self.uri, self.run_id, self.checkpoint_seconds = uri, run_id, checkpoint_seconds
        self.opened = False
        self.paused: tuple[tuple[int, float], Trainer] | None = None  # the last trial and rung, in case it is promoted

    def reports(self, job: Job) -> Iterator[Report]:
        """Errors are classified here, where their types are known, and never raised."""
        last = time.perf_counter()
        for report in self._guarded(job):
            report.seconds, report.node = time.perf_counter() - last, platform.node()
            if report.outcome != "progress":
                self._clean_up(job)
            last = time.perf_counter()
            yield report

    def _guarded(self, job: Job) -> Iterator[Report]:
        try:
            self._open()
            torch.set_num_threads(job.threads)
            if self.paused and self.paused[0] != (job.trial, job.paused_at):
                self.paused = None
                self._clean_up(job)
            steps = {"check": self._check, "time": self._time, "train": self._train, "test": self._test}
            with ExitStack() as stack:
                with _storing():
                    stack.enter_context(self.folder.own_code())
                for report in steps[job.kind](job):
                    if report.outcome == "progress":
                        yield report
        except Exception as error:
            report = Report("error", error=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
            if isinstance(error, Diverged | InputError):
                report = Report("diverged" if isinstance(error, Diverged) else "input", error=str(error))
            elif isinstance(error, _StorageFault) or getattr(error, "errno", None) in (
                errno.ENOSPC,
                errno.EDQUOT,
            ):
                report = Report("storage", error=str(error))
            elif _out_of_memory(error):
                report.outcome = "out_of_memory"
            report.error, report.traceback = without_secrets(report.error), without_secrets(report.traceback)
        yield report  # By now a failed job's model has been let go.

    def _open(self) -> None:
        if self.opened:
            return
        try:
            self.folder = RunFolder(self.uri)
            reached = self.folder.manifest.id == self.run_id
        except (InputError, OSError):
            reached = False
        if not reached:
            raise InputError(
                f"the worker {platform.node()} cannot reach {self.uri}; "
                "on a cluster, --out must be s3://... or a folder that every node has mounted"
            )
        with _storing():
            self.splits = Splits(*map(self.folder.questions, SPLITS))
        self.opened = True
        gc.collect()
        gc.freeze()  # The libraries and the data stay for good, so later collections can skip them.

    def _clean_up(self, job: Job) -> None:
        if self.opened:
            self.folder.storage.release("trials")
        gc.collect()
        if job.gpus and torch.cuda.is_available():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def _trainer(self, job: Job) -> Trainer:
        with _storing():
            settings = self.folder.localised(job.settings)
            if job.span_model is not None:
                settings["span_model"] = str(self.folder.storage.pull(trial_path(job.span_model, "model")))
        shrink = 2 ** max(job.out_of_memory - 1, 0)
        return Trainer(make_recipe(settings, f"trial {job.trial}"), self.splits, _device(job), shrink)

    def _check(self, job: Job) -> Iterator[Report]:
        prepare(make_recipe(self.folder.localised(job.settings), "the space"), self.splits)
        yield Report("done")

    def _time(self, job: Job) -> Iterator[Report]:
        trainer = self._trainer(job)
        trainer.train(1)  # The first step pays for setting up kernels.
        report = _stretch(trainer, trainer.total_steps + 1, TIMING_SECONDS)
        _score_sample(trainer, 2 * trainer.recipe.batch_size, report)
        report.outcome = "done"
        yield report

    def _train(self, job: Job) -> Iterator[Report]:
        storage, checkpoint = self.folder.storage, trial_path(job.trial, "checkpoint.safetensors")
        if self.paused:
            trainer, self.paused = self.paused[1], None
        else:
            trainer = self._trainer(job)
            with _storing():
                if storage.pull(checkpoint).exists():
                    trainer.load_checkpoint(storage.local / checkpoint)

        def save() -> float:
            with _storing():
                for leftover in (storage.local / checkpoint).parent.glob(".*"):  # of a writer that was killed
                    remove(leftover)
                trainer.save_checkpoint(storage.local / checkpoint)
                storage.push(checkpoint)
            return time.monotonic()

        until, saved = trainer.step_at(job.share), time.monotonic()
        while True:
            report = _stretch(trainer, until, min(REPORT_SECONDS, self.checkpoint_seconds))
            due = time.monotonic() - saved + report.times["training"] >= self.checkpoint_seconds
            if due and (trainer.step < until or job.share == 1):  # A pause is saved below.
                saved, report.saved = save(), True
            if trainer.step >= until:
                break
            yield report
        if job.share < 1:
            with ThreadPoolExecutor(1) as background:
                saving = background.submit(save)
                if trainer.recipe.weight_average:  # Scoring swaps the weights with their averages.
                    saving.result()
                _score_sample(trainer, job.scored, report)
                saving.result()
            self.paused, report.saved = ((job.trial, job.share), trainer), True
        else:
            self._finish(trainer, job, report)
        report.outcome = "done"
        yield report

    def _finish(self, trainer: Trainer, job: Job, report: Report) -> None:
        began, storage = time.perf_counter(), self.folder.storage
        candidates = trainer.predict(trainer.splits.dev)
        with _storing():
            out = storage.local / trial_path(job.trial)
            report.scores = finish(trainer, candidates, out, self.folder.manifest.data)
            for name in ("model", "metrics.json"):
                storage.push(trial_path(job.trial, name))
            self.folder.write_json(trial_path(job.trial, "dev_spans.json"), candidates)
        report.closing = report.times["final scoring"] = time.perf_counter() - began
        report.scores["questions_per_second"] = len(candidates) / report.closing
        report.samples = _samples(trainer.splits.dev, candidates)

    def _test(self, job: Job) -> Iterator[Report]:
        storage, name = self.folder.storage, trial_path(job.trial, "model")
        with _storing():
            folder = storage.pull(name)
        predictor = load(folder, device=_device(job), trust_code=True)
        candidates = find_candidates(predictor.model, self.splits.test)
        scores = model_scores(grade_candidates(self.splits.test, candidates), predictor.threshold)
        with _storing():
            for file in add_scores(folder, "test", scores):
                storage.push(f"{name}/{file}")
            self.folder.write_json(trial_path(job.trial, "test_spans.json"), candidates)
        yield Report("done", scores=scores | {"threshold": predictor.threshold})


def _device(job: Job) -> str | None:
    return None if job.gpus else "cpu"


def _stretch(trainer: Trainer, until: int, seconds: float) -> Report:
    began, share = time.perf_counter(), trainer.step / trainer.total_steps
    report = Report(began=share, curves=trainer.train(until, seconds))
    report.times["training"] = time.perf_counter() - began
    report.done, report.questions_seen = trainer.step / trainer.total_steps, trainer.questions_seen
    report.weights = sum(weight.numel() for weight in trainer.model.parameters())
    if trainer.device.type == "cuda":
        context = 1 << 30  # what CUDA itself takes in each process
        total = torch.cuda.get_device_properties(trainer.device).total_memory
        report.memory = (torch.cuda.max_memory_reserved(trainer.device) + context) / total
    return report


def _score_sample(trainer: Trainer, size: int | None, report: Report) -> None:
    began, questions = time.perf_counter(), trainer.splits.dev.sample(size)
    candidates = trainer.predict(questions, quick=True)
    report.scores = model_scores(grade_candidates(questions, candidates))
    report.samples = _samples(questions, candidates)
    seconds = report.times["rung scoring"] = time.perf_counter() - began
    slower = 1 if trainer.dtype == torch.float32 else 1.5  # The final scoring is in fp32.
    report.closing = slower * seconds * len(trainer.splits.dev) / len(questions)


def _samples(questions: Questions, candidates: list[Candidate]) -> list[tuple[str, str, str]]:
    pairs = list(zip(questions, candidates, strict=True))[:: max(1, len(questions) // SAMPLES)][:SAMPLES]
    return [
        (
            q.text,
            q.answers[0].text if q.answers else "",
            c.text * (c.no_answer_probability <= UNTUNED_THRESHOLD),
        )
        for q, c in pairs
    ]

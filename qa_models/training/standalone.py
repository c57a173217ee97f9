"""One whole training into a folder: `recipe.yaml`, `metrics.json` and `model/`."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from qa_models.data.splits import Splits
from qa_models.errors import DamagedFile, InputError
from qa_models.files.atomic import write_json, write_text
from qa_models.files.yaml_text import dump_yaml
from qa_models.hardware.devices import threads_are_ours_to_choose
from qa_models.hardware.threads import free_cores, sharing_cores
from qa_models.prediction.saved_model import save_model
from qa_models.recipes.settings import Recipe, WordRecipe
from qa_models.scoring.measures import Candidate, Scores, grade_candidates, model_scores, tuned_threshold
from qa_models.training.loop import Trainer, prepare

log = logging.getLogger("qasearch")

CHECKPOINT_SECONDS = 300.0
REPORT_SECONDS = 10.0
UNFINISHED = "unfinished.json"  # what the training in this folder was started with
CHECKPOINT = "checkpoint.safetensors"
SPAN_MODEL = "span-model"  # the folder of a training that this one starts from
LOCK = ".lock"


def train(recipe: Recipe, splits: Splits, out: Path, data: str, device: str | None = None) -> Scores:
    """Train and return the dev scores. Called again after an interruption, it continues."""
    identity = recipe.settings() | {f"{name} data": part.fingerprint for name, part in splits.named().items()}
    earlier_threads = _check_folder(out, identity)
    ceiling = prepare(recipe, splits)
    log.log(logging.WARNING if ceiling.low else logging.INFO, ceiling.sentence)
    try:
        with FileLock(out / LOCK, timeout=0), _steady_threads(recipe, earlier_threads) as threads:
            write_json(out / UNFINISHED, identity | {"threads": threads})
            try:
                scores = _train(recipe, splits, out, data, device)
            except BaseException:
                _free_if_nothing_is_saved(out)
                raise
            (out / UNFINISHED).unlink()
            (out / CHECKPOINT).unlink(missing_ok=True)
    except Timeout:
        raise InputError(f"{out}: another process is training there") from None
    return scores


@contextmanager
def _steady_threads(recipe: Recipe, earlier: int | None) -> Iterator[int]:
    """One number of threads for the whole training, across interruptions too, since its result depends on it.

    An LSTM wakes its threads for every word, so one that begins on a busy machine takes only the free cores.
    """
    usual = threads = torch.get_num_threads()
    if threads_are_ours_to_choose():
        if earlier:
            threads = earlier
        elif isinstance(recipe, WordRecipe):
            threads = min(usual, free_cores())
    if threads != usual:
        why = "as this training began" if earlier else "since the other cores are busy"
        log.info(f"Using --threads {threads} instead of {usual}, {why}")
        torch.set_num_threads(threads)
    try:
        yield threads
    finally:
        if threads != usual:
            torch.set_num_threads(usual)


def _check_folder(out: Path, identity: dict[str, Any]) -> int | None:
    """It must be new, empty, or hold this same training unfinished. Returns the threads that such a one had."""
    if not (out / UNFINISHED).exists():
        if out.is_file() or any(out.glob("[!.]*")):
            raise InputError(f"{out}: is not empty, and is never overwritten; choose another --out")
        return None
    try:
        earlier = dict(json.loads((out / UNFINISHED).read_bytes()))
    except (ValueError, TypeError):
        raise DamagedFile(
            f"{out / UNFINISHED}: is damaged, so this training cannot go on; choose another --out"
        ) from None
    threads = earlier.pop("threads", None)
    if changed := [key for key in identity | earlier if identity.get(key) != earlier.get(key)]:
        raise InputError(f"{out}: holds an unfinished training with another {changed[0]}; choose another --out")
    return threads


def _free_if_nothing_is_saved(out: Path) -> None:
    """With nothing to continue from, take back our own files, so that another training can use the folder."""
    first = out / SPAN_MODEL
    if any(path.exists() for path in (out / CHECKPOINT, first / CHECKPOINT, first / "metrics.json")):
        return
    (out / UNFINISHED).unlink(missing_ok=True)
    with suppress(OSError):  # It is not there, or someone else has put a file in it.
        (first / LOCK).unlink(missing_ok=True)
        first.rmdir()


def _train(recipe: Recipe, splits: Splits, out: Path, data: str, device: str | None) -> Scores:
    runnable = recipe
    if first := recipe.prerequisite():
        if not (out / SPAN_MODEL / "metrics.json").exists():
            log.info("Training the span model to start from")
            train(first, splits, out / SPAN_MODEL, data, device)
        runnable = recipe.model_copy(update={"span_model": str(out / SPAN_MODEL / "model")})
    trainer, checkpoint = Trainer(runnable, splits, device), out / CHECKPOINT
    if checkpoint.exists():
        try:
            trainer.load_checkpoint(checkpoint)
            log.info(f"Continuing from step {trainer.step:,}")
        except DamagedFile as error:
            log.warning(f"{error}; training again from the start")
    began = saved = time.monotonic()
    first_step = trainer.step
    while trainer.step < trainer.total_steps:
        curves = trainer.train(trainer.total_steps, REPORT_SECONDS)
        left = (time.monotonic() - began) * (trainer.total_steps - trainer.step) / (trainer.step - first_step)
        log.info(
            f"step {trainer.step:,}/{trainer.total_steps:,}  loss {curves['loss/total']:.3f}  "
            f"{curves['train/questions_per_second']:,.0f} questions/s  {left / 60:.1f} min left"
        )
        if time.monotonic() - saved > CHECKPOINT_SECONDS or trainer.step == trainer.total_steps:
            trainer.save_checkpoint(checkpoint)
            saved = time.monotonic()
    write_text(out / "recipe.yaml", dump_yaml(recipe.settings()))
    return finish(trainer, trainer.predict(trainer.splits.dev), out, data)


@sharing_cores()
def finish(trainer: Trainer, candidates: list[Candidate], out: Path, data: str) -> Scores:
    """From a trained model's spans on dev: tune its threshold, and write `model/` and `metrics.json`."""
    graded = grade_candidates(trainer.splits.dev, candidates)
    threshold, scores = tuned_threshold(graded), model_scores(graded)
    with trainer.average.applied():
        save_model(trainer.model, out / "model", threshold, data, {"dev": model_scores(graded, threshold)})
    write_json(out / "metrics.json", scores)
    return scores

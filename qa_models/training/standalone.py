"""One whole training into a folder: `recipe.yaml`, `metrics.json` and `model/`."""

import json
import logging
import time
from pathlib import Path

from filelock import FileLock, Timeout

from qa_models.data.splits import Splits
from qa_models.errors import InputError
from qa_models.files.atomic import remove, write_json, write_text
from qa_models.files.yaml_text import dump_yaml
from qa_models.prediction.saved_model import save_model
from qa_models.recipes.settings import Recipe
from qa_models.scoring.measures import Candidate, Scores, grade_candidates, model_scores, tuned_threshold
from qa_models.training.loop import Trainer, prepare

log = logging.getLogger("qasearch")

CHECKPOINT_SECONDS = 300.0
REPORT_SECONDS = 10.0
UNFINISHED = "unfinished.json"  # what the training in this folder was started with


def train(recipe: Recipe, splits: Splits, out: Path, data: str, device: str | None = None) -> Scores:
    """Train and return the dev scores. Called again after an interruption, it continues."""
    identity = recipe.settings() | {f"{name} data": part.fingerprint for name, part in splits.named().items()}
    if (out / UNFINISHED).exists():
        earlier = json.loads((out / UNFINISHED).read_text("utf-8"))
        if changed := [key for key in identity | earlier if identity.get(key) != earlier.get(key)]:
            raise InputError(f"{out}: holds an unfinished training with another {changed[0]}; choose another --out")
    elif out.is_file() or any(out.glob("[!.]*")):
        raise InputError(f"{out}: is not empty, and is never overwritten; choose another --out")
    prepare(recipe, splits)
    try:
        with FileLock(out / ".lock", timeout=0):
            write_json(out / UNFINISHED, identity)
            try:
                scores = _train(recipe, splits, out, data, device)
            except BaseException:
                if not any(out.rglob("*.safetensors")):  # Nothing to continue from: leave the folder free.
                    remove(out / "span-model")
                    remove(out / UNFINISHED)
                raise
            remove(out / UNFINISHED)
            remove(out / "checkpoint.safetensors")
    except Timeout:
        raise InputError(f"{out}: another process is training there") from None
    return scores


def _train(recipe: Recipe, splits: Splits, out: Path, data: str, device: str | None) -> Scores:
    runnable = recipe
    if first := recipe.prerequisite():
        if not (out / "span-model/metrics.json").exists():
            log.info("Training the span model to start from")
            train(first, splits, out / "span-model", data, device)
        runnable = recipe.model_copy(update={"span_model": str(out / "span-model/model")})
    trainer, checkpoint = Trainer(runnable, splits, device), out / "checkpoint.safetensors"
    if checkpoint.exists():
        trainer.load_checkpoint(checkpoint)
        log.info(f"Continuing from step {trainer.step:,}")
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


def finish(trainer: Trainer, candidates: list[Candidate], out: Path, data: str) -> Scores:
    """From a trained model's spans on dev: tune its threshold, and write `model/` and `metrics.json`."""
    graded = grade_candidates(trainer.splits.dev, candidates)
    threshold, scores = tuned_threshold(graded), model_scores(graded)
    with trainer.average.applied():
        save_model(trainer.model, out / "model", threshold, data, {"dev": model_scores(graded, threshold)})
    write_json(out / "metrics.json", scores)
    return scores

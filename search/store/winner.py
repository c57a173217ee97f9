"""`best/` and `verdict.json`: the winner's files, replaced so that one whole winner always exists.

`best/` is a copy of the files of the trial that the verdict names. That trial keeps its own, so
they stand in while `best/` is being replaced; and `best/` stands in if they have been deleted.
"""

from pathlib import Path

from qa_models.errors import InputError
from search.store.run_folder import BEST, METRICS, MODEL, MODEL_MARK, RECIPE, VERDICT, RunFolder, trial_path
from search.store.study import Study
from search.strategy.verdict import Verdict

PARTS = (RECIPE, METRICS, MODEL)


def read_verdict(folder: RunFolder) -> Verdict | None:
    saved = folder.read_replaceable(VERDICT)
    return None if saved is None else Verdict.from_dict(saved)


def _held_in_best(study: Study) -> int | None:
    """The trial whose files `best/` holds."""
    verdict = read_verdict(study.folder)
    whole = verdict and not study.facts.replacing_best and study.folder.has_model(f"{BEST}/{MODEL}")
    return verdict.winner if verdict and whole else None


def winner_parts(study: Study) -> dict[str, Path]:
    """Local copies of the winner's recipe, scores and model, by name."""
    verdict, storage = read_verdict(study.folder), study.folder.storage
    if verdict is None:
        raise InputError(f"{study.folder.uri}: has no winner yet")
    in_best = _held_in_best(study) is not None
    parts = {name: storage.pull(f"{BEST}/{name}" if in_best else trial_path(verdict.winner, name)) for name in PARTS}
    if not all(path.exists() for path in parts.values()):
        raise InputError(f"{study.folder.uri}: some of the winner's files are gone; `qasearch resume` makes them again")
    return parts


def restore_from_best(study: Study) -> None:
    """Give the winner's trial its files back, if they were deleted to save space."""
    number, storage = _held_in_best(study), study.folder.storage
    if number is None:
        return
    for name in (RECIPE, METRICS):
        if not storage.files(trial_path(number, name)) and storage.files(f"{BEST}/{name}"):
            storage.put(storage.pull(f"{BEST}/{name}"), trial_path(number, name))
    if not study.folder.has_model(trial_path(number, MODEL)):
        storage.replace_folder(storage.pull(f"{BEST}/{MODEL}"), trial_path(number, MODEL), keep=(), last=MODEL_MARK)


def publish(study: Study, verdict: Verdict) -> None:
    """Write `best/`, unless it holds this winner already, and then the verdict. The user's own files stay."""
    if _held_in_best(study) != verdict.winner or _lacks_files(study.folder, verdict.winner):
        study.facts.replacing_best = True
        study.save_facts()
        _copy_to_best(study.folder, verdict.winner)
    study.folder.write_json(VERDICT, verdict.as_dict())
    study.facts.replacing_best = False
    study.save_facts()


def _names_under(folder: RunFolder, path: str) -> set[str]:
    return {file.removeprefix(f"{path}/") for file in folder.storage.files(path)}


def _lacks_files(folder: RunFolder, number: int) -> bool:
    wanted = {RECIPE, METRICS} | {f"{MODEL}/{name}" for name in _names_under(folder, trial_path(number, MODEL))}
    return not wanted <= _names_under(folder, BEST)


def _copy_to_best(folder: RunFolder, number: int) -> None:
    storage, model = folder.storage, f"{BEST}/{MODEL}"
    # Earlier winners keep their models, so whatever we once put in best/model has its namesake in some trial's.
    ours = {name.partition(f"/{MODEL}/")[2] for name in _names_under(folder, "trials")}
    theirs = _names_under(folder, model) - ours
    storage.replace_folder(storage.pull(trial_path(number, MODEL)), model, keep=theirs, last=MODEL_MARK)
    for name in (RECIPE, METRICS):
        if (source := storage.pull(trial_path(number, name))).exists():
            storage.put(source, f"{BEST}/{name}")

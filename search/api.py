"""The verbs. Each imports what it needs when it is called, so that the quick ones stay quick."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError
from search.plan import parse_duration
from search.run_folder import Options, RunFolder

if TYPE_CHECKING:
    import optuna
    import pandas

    from qa_models.data.splits import DataSource
    from qa_models.predictor import Prediction
    from search.study import Study

PathLike = str | Path
Overrides = Mapping[str, Any] | Iterable[str] | None


def run(
    space: PathLike,
    out: PathLike,
    *,
    train: PathLike | None = None,
    dev: PathLike | None = None,
    test: PathLike | None = None,
    dataset: str | None = None,
    trials: int | None = None,
    budget: str | float | None = None,
    set: Overrides = None,
    sampler: str = "tpe",
    seed: int = 0,
    seeds: int | None = None,
    warm_start: PathLike | None = None,
    cluster: PathLike | None = None,
    workers: int | None = None,
    threads: int | None = None,
    gpus_per_trial: float | None = None,
    checkpoint_every: str | float = "5m",
) -> dict[str, Any]:
    """Search a space, and return its `status`. A job that is sent to a cluster returns once it has begun."""
    began = time.monotonic()
    from search import definition
    from search.catalog import parse_overrides
    from search.cluster import launch

    _show_progress()
    seconds = None if budget is None else parse_duration(budget)
    every = parse_duration(checkpoint_every, "checkpoint-every")
    options = Options(trials, seconds, sampler.lower(), seed, seeds, workers, threads, gpus_per_trial, every)
    definition.check_options(options)
    folder = None if launch.is_remote(cluster) else RunFolder(out)
    if folder:
        definition.refuse_used(folder.storage)
    data = _data(train, dev, test, dataset)
    manifest, splits = definition.define_search(space, data, parse_overrides(set), options, warm_start)
    if folder is None:
        return launch.run(str(cluster), out, manifest, splits)
    from search.driver import drive

    def write() -> None:
        definition.refuse_used(folder.storage)
        definition.write_search(folder, manifest, splits, portable=bool(_address(cluster)))

    drive(folder, _address(cluster), write, began, new=True)
    return status(out)


def resume(
    folder: PathLike,
    *,
    trials: int | None = None,
    budget: str | float | None = None,
    cluster: PathLike | None = None,
    workers: int | None = None,
    gpus_per_trial: float | None = None,
) -> dict[str, Any]:
    """Continue or extend a search. `trials` and `budget` are totals, and replace both earlier limits."""
    began = time.monotonic()
    from search import definition
    from search.cluster import launch

    _show_progress()
    seconds = None if budget is None else parse_duration(budget)
    given = {"workers": workers, "gpus_per_trial": gpus_per_trial}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if trials is not None or budget is not None:
        changes |= {"trials": trials, "budget": seconds}
    definition.check_options(Options(**changes))
    if launch.is_remote(cluster):
        definition.refuse_changes(_folder(folder, cluster, "status").manifest)
        return launch.resume(str(cluster), folder, changes)
    from search.driver import drive

    opened = RunFolder(folder)
    definition.refuse_changes(opened.manifest)
    address = _address(cluster)
    drive(opened, address, lambda: definition.update_search(opened, changes, bool(address)), began, new=False)
    return status(folder)


def status(folder: PathLike, *, cluster: PathLike | None = None) -> dict[str, Any]:
    from search.results.status import read_status

    return read_status(read_study(folder, cluster))


def report(folder: PathLike, *, out: PathLike | None = None, cluster: PathLike | None = None) -> Path:
    """Write `report.html` and `trials.csv` in the run folder. A remote report is also copied to `out`."""
    from search.cluster import launch
    from search.results.report import write_report
    from search.storage import copy

    study = read_study(folder, cluster, "report")
    written = write_report(study)
    if out is None and not (study.folder.storage.remote or launch.is_remote(cluster)):
        return written
    target = Path(out or written.name).expanduser()
    copy(written, target)
    return target


def fetch(folder: PathLike, out: PathLike, *, cluster: PathLike | None = None) -> Path:
    """Copy a finished search's winner, with its recipe and scores, to a local folder."""
    from search.run_folder import VERDICT
    from search.storage import copy

    target, opened = Path(out).expanduser(), _folder(folder, cluster, "winner")
    if target.is_file() or any(target.glob("*")):
        raise InputError(f"{out}: is not empty, and is never overwritten; choose another --out")
    if opened.read_json(VERDICT) is None:
        raise InputError(f"{folder}: has no winner yet")
    copy(opened.storage.pull("best"), target.absolute())
    return target


def trials_frame(folder: PathLike, *, cluster: PathLike | None = None) -> "pandas.DataFrame":
    import pandas

    from search.results.status import trial_rows

    return pandas.DataFrame(trial_rows(read_study(folder, cluster)))


def open_study(folder: PathLike, *, cluster: PathLike | None = None) -> "optuna.Study":
    """A copy of the search's study, for Optuna's own API."""
    return read_study(folder, cluster).as_optuna()


def train(
    recipe: PathLike,
    out: PathLike,
    *,
    train: PathLike | None = None,
    dev: PathLike | None = None,
    test: PathLike | None = None,
    dataset: str | None = None,
    set: Overrides = None,
    device: str | None = None,
    threads: int | None = None,
) -> dict[str, float]:
    """Train one recipe, and return its dev scores."""
    from qa_models.data.splits import load_splits
    from search.catalog import data_source, open_document, parse_overrides, recipe_from

    _show_progress()
    if "://" in str(out):
        raise InputError("--out: a single training writes to a local folder")
    document = open_document(recipe, "recipe")
    settings = recipe_from(document, parse_overrides(set))
    data = data_source(document, _data(train, dev, test, dataset))
    splits = load_splits(data, need_test=False)
    from qa_models import hardware, training

    hardware.use_threads(threads)
    return training.train(settings, splits, Path(out).expanduser(), str(data), device)


def predict(
    model: PathLike,
    file: PathLike | None = None,
    *,
    out: PathLike | None = None,
    question: str | None = None,
    context: str | None = None,
    threshold: float | None = None,
    device: str | None = None,
    precision: str = "fp32",
    trust_code: bool = False,
) -> "list[Prediction]":
    """Answer the questions of a file, or one question, and write them to `out` if it is given."""
    from qa_models.data.formats import record_rows
    from qa_models.data.reading import read_file, read_rows

    if file is not None and question is None and context is None:
        reading = read_file(file, labels=False)
    elif file is None and question is not None and context is not None:
        reading = read_rows(record_rows([{"question": question, "context": context}], "input"), "input", False)
    else:
        raise InputError("give either a FILE, or both --question and --context")
    target = _output(out, file)
    from qa_models.predictor import load, write_predictions

    predictor = load(model, device=device, threshold=threshold, precision=precision, trust_code=trust_code)
    predictions = predictor.predict(reading.questions)
    if target:
        write_predictions(predictions, target)
    return predictions


def evaluate(
    gold: PathLike,
    predictions: PathLike | Mapping[str, Any],
    *,
    no_answer_probs: PathLike | Mapping[str, float] | None = None,
) -> dict[str, float | None]:
    from qa_models import evaluation

    return evaluation.evaluate(gold, predictions, no_answer_probs)


def check(file: PathLike, *, write: PathLike | None = None) -> dict[str, Any]:
    """What a search would see in a data file. `write` saves it as clean SQuAD 2.0 JSON."""
    from qa_models.data.reading import read_file
    from qa_models.data.summary import summarise

    target, reading = _output(write, file), read_file(file)
    if target:
        reading.questions.write_squad(target)
    return summarise(reading)


def list_built_in() -> dict[str, dict[str, str]]:
    """The built-in spaces and recipes, each with its description."""
    from qa_models.yaml_files import read_yaml
    from search.built_in import built_in

    return {
        f"{kind}s": {name: read_yaml(path)["description"] for name, path in built_in(kind).items()}
        for kind in ("space", "recipe")
    }


def read_study(folder: PathLike, cluster: PathLike | None = None, purpose: str = "status") -> "Study":
    opened = _folder(folder, cluster, purpose)
    from search.study import Study

    return Study(opened)


def _folder(where: PathLike, cluster: PathLike | None, purpose: str) -> RunFolder:
    from search.cluster import launch

    on_head = launch.is_remote(cluster) and "://" not in str(where)
    folder = launch.download(str(cluster), where, purpose) if on_head else RunFolder(where)
    _ = folder.manifest
    return folder


def _data(train: PathLike | None, dev: PathLike | None, test: PathLike | None, dataset: str | None) -> "DataSource":
    from qa_models.data.splits import DataSource

    paths = [None if path is None else str(path) for path in (train, dev, test)]
    return DataSource(paths[0], paths[1], paths[2], dataset)


def _output(out: PathLike | None, source: PathLike | None) -> Path | None:
    target = None if out is None else Path(out).expanduser()
    if target and target.is_dir():
        raise InputError(f"{out}: is a folder; name a file to write")
    if target and source and target.resolve() == Path(source).expanduser().resolve():
        raise InputError(f"{out}: is the input file, which is never overwritten; choose another name")
    return target


def _address(cluster: PathLike | None) -> str | None:
    address = str(cluster or os.environ.get("RAY_ADDRESS") or "local")
    return None if address == "local" else address


def _show_progress() -> None:
    from search.terminal import show_progress

    show_progress()

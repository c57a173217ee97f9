"""The verbs that run a search."""

import os
import time
from typing import TYPE_CHECKING, Any

from search.api.arguments import Overrides, PathLike, given_data, show_progress
from search.api.results import open_folder, status
from search.store.run_folder import Options, RunFolder
from search.strategy.plan import parse_duration

if TYPE_CHECKING:
    pass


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
    from search.cluster import launch
    from search.space.documents import parse_overrides
    from search.store import definition

    show_progress()
    seconds = None if budget is None else parse_duration(budget)
    every = parse_duration(checkpoint_every, "checkpoint-every")
    options = Options(trials, seconds, sampler.lower(), seed, seeds, workers, threads, gpus_per_trial, every)
    definition.check_options(options)
    folder = None if launch.is_remote(cluster) else RunFolder(out)
    if folder:
        definition.refuse_used(folder.storage)
    data = given_data(train, dev, test, dataset)
    manifest, splits = definition.define_search(space, data, parse_overrides(set), options, warm_start)
    if folder is None:
        return launch.run(str(cluster), out, manifest, splits)
    from search.engine.driver import drive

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
    from search.cluster import launch
    from search.store import definition

    show_progress()
    seconds = None if budget is None else parse_duration(budget)
    given = {"workers": workers, "gpus_per_trial": gpus_per_trial}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if trials is not None or budget is not None:
        changes |= {"trials": trials, "budget": seconds}
    definition.check_options(Options(**changes))
    if launch.is_remote(cluster):
        definition.refuse_changes(open_folder(folder, cluster, "status").manifest)
        return launch.resume(str(cluster), folder, changes)
    from search.engine.driver import drive

    opened = RunFolder(folder)
    definition.refuse_changes(opened.manifest)
    address = _address(cluster)
    drive(opened, address, lambda: definition.update_search(opened, changes, bool(address)), began, new=False)
    return status(folder)


def list_built_in() -> dict[str, dict[str, str]]:
    """The built-in spaces and recipes, each with its description."""
    from qa_models.files.yaml_text import read_yaml
    from search.space.built_in import built_in

    return {
        f"{kind}s": {name: read_yaml(path)["description"] for name, path in built_in(kind).items()}
        for kind in ("space", "recipe")
    }


def _address(cluster: PathLike | None) -> str | None:
    address = str(cluster or os.environ.get("RAY_ADDRESS") or "local")
    return None if address == "local" else address

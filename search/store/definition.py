"""Making a run folder from what the user gave, and noticing later if that has changed."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from qa_models.data.splits import GENERATED, SQUAD, DataSource, Splits, load_splits
from qa_models.errors import InputError, suggestion
from qa_models.features.vectors import vectors_fingerprint
from qa_models.files.cache import path_digest
from qa_models.files.yaml_text import read_yaml
from qa_models.recipes.families import split_import_path
from qa_models.recipes.validation import PATH_SETTINGS
from search.space.built_in import SPACES
from search.space.documents import data_source, open_document
from search.space.points import MAX_GRID, Space, describe_space
from search.store.run_folder import HEARTBEAT, Manifest, Options, RunFolder
from search.store.storage import Storage
from search.store.study import Study
from search.strategy.ranking import overall_order
from search.strategy.sampler import SAMPLERS

DEFAULT_TRIALS = 27
SQUAD_SIZES = {"train": 130_319, "dev": 6078}


def check_options(options: Options) -> None:
    for name in ("trials", "seeds", "workers", "threads"):
        value = getattr(options, name)
        if value is not None and (type(value) is not int or value < 1):
            raise InputError(f"{name}: should be a whole number from 1 up, found {value!r}")
    if options.sampler not in SAMPLERS:
        raise InputError(f"sampler: '{options.sampler}' is unknown; {suggestion(options.sampler, SAMPLERS)}")
    if not 0 <= (options.gpus_per_trial or 0) <= 1:
        raise InputError(f"gpus-per-trial: should be from 0 (use CPUs) to 1, found {options.gpus_per_trial}")


def define_search(
    space_name: str | Path,
    data: DataSource,
    overrides: Mapping[str, Any],
    options: Options,
    warm_start: str | Path | None,
) -> tuple[Manifest, Splits]:
    """Check everything that can be checked without training. Nothing is written."""
    document = open_document(space_name, "space")
    description = describe_space(document, overrides)
    space = Space(description)
    if options.sampler == "grid" and space.grid is None:
        raise InputError(f"sampler: a grid needs a space of at most {MAX_GRID:,} points, with no continuous range")
    if not options.trials and not options.budget:
        whole = len(space.grid or ()) if space.listed or options.sampler == "grid" else 0
        options = replace(options, trials=document.extras.get("trials", whole or DEFAULT_TRIALS))
    check_options(options)
    if space.grid and (options.trials or math.inf) > len(space.grid):
        options = replace(options, trials=len(space.grid))
    _ = space.starts
    sources = _model_inputs(space)
    earlier = _earlier_settings(warm_start) if warm_start else []

    data = data_source(document, data)
    splits = load_splits(data, need_test=True)
    for split, name in data.files.items():
        path = Path(name).expanduser().resolve()
        sources[str(path)] = {"kind": f"{split} data", "digest": path_digest(path)}
    if not document.path.is_relative_to(SPACES):
        sources[str(document.path)] = {"kind": "space", "content": _by_key(document.path)}
    sizes = {split: len(questions) for split, questions in splits.named().items()}
    fingerprints = {split: questions.fingerprint for split, questions in splits.named().items()}
    official = str(data) == SQUAD or SQUAD_SIZES.items() <= sizes.items()
    manifest = Manifest(
        uuid.uuid4().hex, description, options, str(data), sizes, fingerprints, sources, official, earlier
    )
    return manifest, splits


def _model_inputs(space: Space) -> dict[str, dict[str, Any]]:
    """The local model files, vectors and encoders that some trial may use."""
    sources = {}
    for key in PATH_SETTINGS:
        for value in {point.settings.get(key) for point in space.samples} - {None}:
            if key == "word_vectors":
                vectors_fingerprint(str(value))
            path = Path(split_import_path(str(value))[0] if key == "model" else str(value))
            if path.is_absolute():
                sources[str(path)] = {"kind": key, "digest": path_digest(path)}
    return sources


def _earlier_settings(where: str | Path) -> list[dict[str, Any]]:
    folder = RunFolder(where)
    _ = folder.manifest
    return [t.settings | t.params for t in overall_order([t for t in Study(folder).trials if t.role == "search"])]


def _by_key(path: Path) -> dict[str, str]:
    return {key: repr(value) for key, value in read_yaml(path).items() if key != "description"}


def refuse_used(storage: Storage) -> None:
    if set(storage.names()) - {HEARTBEAT}:
        raise InputError(
            f"{storage.uri}: is not empty, and is never overwritten. "
            f"Choose another --out, or continue a search there with `qasearch resume`"
        )


def write_search(folder: RunFolder, manifest: Manifest, splits: Splits, portable: bool) -> None:
    """The manifest goes last, so a folder that has one is whole."""
    version = "generated" if manifest.data == str(DataSource(dataset=GENERATED)) else "v2.0"
    for split, questions in splits.named().items():
        questions.write_squad(folder.storage.local / f"data/{split}.json", version)
    folder.storage.push("data")
    _bring_inputs(folder, manifest, portable)
    folder.save_manifest(manifest)


def update_search(folder: RunFolder, changes: Mapping[str, Any], portable: bool) -> None:
    manifest = replace(folder.manifest, options=replace(folder.manifest.options, **changes))
    _bring_inputs(folder, manifest, portable)
    folder.save_manifest(manifest)


def _bring_inputs(folder: RunFolder, manifest: Manifest, portable: bool) -> None:
    """Copy model code into the folder, and for a cluster the vectors and encoders too."""
    for path, source in manifest.sources.items():
        wanted = source["kind"] == "model" or (portable and source["kind"] in PATH_SETTINGS)
        if wanted and "copy" not in source and Path(path).exists():
            source["copy"] = f"inputs/{source['digest'][:12]}/{Path(path).name}"
            folder.storage.put(Path(path), source["copy"])


def refuse_changes(manifest: Manifest) -> None:
    """A file that is absent, as on a new head, is no change: the folder has what the search needs."""
    for name, source in manifest.sources.items():
        path, change = Path(name), None
        if path.exists() and source["kind"] == "space":
            then, now = source["content"], _by_key(path)
            for key in then | now:
                if then.get(key) != now.get(key):
                    change = f"the space has changed: {key} was {then.get(key)}, and is {now.get(key)}"
        elif path.exists() and path_digest(path) != source["digest"]:
            change = f"the {source['kind']} file has changed"
        if change:
            raise InputError(f"{path}: since the search began, {change}. Undo that, or start a new search")

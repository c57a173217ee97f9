"""The local files that a search was made from: noting them, bringing them along, and noticing changes."""

from pathlib import Path

from qa_models.errors import InputError
from qa_models.features.vectors import vectors_fingerprint
from qa_models.files.cache import path_digest
from qa_models.files.yaml_text import read_yaml
from qa_models.recipes.imports import split_import_path
from qa_models.recipes.validation import PATH_SETTINGS
from search.space.points import Space
from search.store.manifest import Manifest, Options, Source
from search.store.run_folder import RunFolder


def space_source(path: Path) -> Source:
    """A space is compared key by key, so that a new comment or description is no change."""
    return Source("space", content={key: repr(value) for key, value in read_yaml(path).items() if key != "description"})


def local_inputs(space: Space, options: Options) -> dict[str, Source]:
    """The code, vectors and encoders on this machine that the search may use."""
    named = [("callback", name) for name in options.callbacks]
    named += [("sampler", options.sampler), ("scheduler", options.scheduler), ("metric", options.metric)]
    for key in PATH_SETTINGS:
        named += [(key, value) for value in {point.settings.get(key) for point in space.samples} if value]
    sources = {}
    for kind, name in named:
        if kind == "word_vectors":
            vectors_fingerprint(name)  # Refuses a name that is neither a file nor one of GloVe's.
        path = Path(split_import_path(name)[0] if Source(kind).is_code else name)
        if path.is_absolute():
            sources[str(path)] = Source(kind, path_digest(path))
    return sources


def bring_inputs(folder: RunFolder, manifest: Manifest, portable: bool) -> None:
    """Copy code into the folder, and if the search is to be `portable` to a cluster, vectors and encoders too."""
    for name, source in manifest.sources.items():
        path, wanted = Path(source.moved_to or name), source.is_code or (portable and source.kind in PATH_SETTINGS)
        if wanted and source.digest and not source.copy and path.exists():
            source.copy = f"inputs/{source.digest[:12]}/{path.name}"
            folder.storage.put(path, source.copy)


def refuse_changes(manifest: Manifest) -> None:
    """A file that is absent, as on a new head, is no change. Nor is a callback's, which shapes no result."""
    for name, source in manifest.sources.items():
        path = Path(source.moved_to or name)
        if source.kind != "callback" and path.exists() and (change := _change(path, source)):
            raise InputError(f"{path}: since the search began, {change}. Undo that, or start a new search")


def _change(path: Path, source: Source) -> str | None:
    if source.content is None:
        return None if path_digest(path) == source.digest else f"the {source.kind} file has changed"
    then, now = source.content, space_source(path).content or {}
    changed = [key for key in then | now if then.get(key) != now.get(key)]
    return (
        f"the space has changed: {changed[0]} was {then.get(changed[0])}, and is {now.get(changed[0])}"
        if changed
        else None
    )


def find_moved_inputs(folder: RunFolder, manifest: Manifest) -> None:
    """Note where vectors and encoders are, if they moved along with the run folder. Refuse if one is gone."""
    for name, source in manifest.sources.items():
        if source.kind not in PATH_SETTINGS or source.copy or Path(source.moved_to or name).exists():
            continue
        places = (place for place in _likely_places(Path(name), folder) if place.exists())
        found = next((place for place in places if path_digest(place) == source.digest), None)
        if found is None:
            raise InputError(
                f"{name}: is gone, and further training needs it as its {source.kind}. "
                "Put it back, or in the folder that holds the search's folder"
            )
        source.moved_to = str(found)


def _likely_places(old: Path, folder: RunFolder) -> list[Path]:
    """Each tail of the old path, under the working folder and under each folder above the search's."""
    above = [] if folder.storage.remote else folder.storage.local.resolve().parents
    tails = [Path(*old.parts[first:]) for first in range(1, len(old.parts))]
    return [old, *(base / tail for base in [*above, Path.cwd()] for tail in tails)]

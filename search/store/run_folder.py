"""What a run folder holds: the search's definition, its copy of the data, and each trial's files."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError
from qa_models.files.atomic import write_json
from search.store.storage import Storage, open_storage

if TYPE_CHECKING:
    from qa_models.data.questions import Questions
    from qa_models.scoring.measures import Candidate

FORMAT = 1
MANIFEST = "search.json"
STUDY = "study.log"
VERDICT = "verdict.json"
REPORT = "report.html"
HEARTBEAT = "driver.json"
SPLITS = ("train", "dev", "test")


@dataclass
class Options:
    trials: int | None = None
    budget: float | None = None  # seconds
    sampler: str = "tpe"
    seed: int = 0
    seeds: int | None = None
    workers: int | None = None
    threads: int | None = None
    gpus_per_trial: float | None = None
    checkpoint_seconds: float = 300.0


@dataclass
class Manifest:
    id: str
    space: dict[str, Any]
    options: Options
    data: str  # in words
    sizes: dict[str, int]  # questions in each split
    fingerprints: dict[str, str]
    sources: dict[str, dict[str, Any]]  # by path: the local files that the search was made from
    official: bool = False  # whether the data is the papers'
    earlier: list[dict[str, Any]] = field(default_factory=list)  # another search's settings, best first
    format: int = FORMAT


def trial_path(number: int, name: str = "") -> str:
    return f"trials/{number}/{name}".rstrip("/")


class RunFolder:
    def __init__(self, where: str | Path | Storage) -> None:
        self.storage = where if isinstance(where, Storage) else open_storage(where)
        self.uri = self.storage.uri

    @cached_property
    def manifest(self) -> Manifest:
        saved = self.read_json(MANIFEST)
        if saved is None:
            raise InputError(f"{self.uri}: there is no search there")
        if saved["format"] > FORMAT:
            raise InputError(f"{self.uri}: was written by a later qasearch (format {saved['format']}); upgrade")
        return Manifest(**saved | {"options": Options(**saved["options"])})

    def save_manifest(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.write_json(MANIFEST, asdict(manifest))

    def read_json(self, name: str) -> Any:
        path = self.storage.pull(name)
        return json.loads(path.read_bytes()) if path.is_file() else None

    def write_json(self, name: str, value: Any) -> None:
        write_json(self.storage.local / name, value)
        self.storage.push(name)

    def questions(self, split: str) -> "Questions":
        """From the folder's copy, which a machine fetches from object storage only once."""
        from qa_models.data.questions import Questions

        name, fingerprint = f"data/{split}.json", self.manifest.fingerprints[split]
        try:
            questions = Questions.read_written(self._unchanging(name, fingerprint))
        except (FileNotFoundError, ValueError, KeyError):
            questions = None
        if questions is None or questions.fingerprint != fingerprint:
            raise InputError(f"{self.uri}/{name}: has changed since the search began")
        return questions

    def candidates(self, number: int, split: str) -> "list[Candidate]":
        from qa_models.scoring.measures import Candidate

        return [Candidate(*row) for row in self.read_json(trial_path(number, f"{split}_spans.json"))]

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """Meanwhile, model files are imported from the folder's copies, which every machine can reach."""
        from unittest import mock

        from qa_models.recipes.families import copies

        models = {path: source for path, source in self.manifest.sources.items() if source["kind"] == "model"}
        with mock.patch.dict(
            copies, {path: str(self._unchanging(s["copy"], s["digest"])) for path, s in models.items()}
        ):
            yield

    def localised(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`settings` with the vectors and encoders that the search brought along at this machine's paths."""
        copied = {path: source for path, source in self.manifest.sources.items() if "copy" in source}
        return dict(settings) | {
            key: str(self._unchanging(copied[value]["copy"], copied[value]["digest"]))
            for key, value in settings.items()
            if isinstance(value, str) and value in copied
        }

    def _unchanging(self, name: str, digest: str) -> Path:
        from qa_models.files.cache import cached_folder

        if not self.storage.remote:
            return self.storage.local / name
        folder = cached_folder("fetched", [name, digest], lambda into: shutil.move(self.storage.pull(name), into))
        return folder / Path(name).name

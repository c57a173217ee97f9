import time

import pytest

from qa_models.data.splits import DataSource
from search.engine.coordinator import Coordinator
from search.engine.worker import Worker
from search.space.points import Space
from search.store.definition import define_search, write_search
from search.store.run_folder import Options, RunFolder
from search.store.study import Study
from tests.toy_search import write_space


class Inline:
    """A search with the real coordinator, study and worker, but with jobs run in this process."""

    def __init__(self, path):
        self.path, self.jobs, manifest = path, [], RunFolder(path).manifest
        self.worker = Worker(str(path), manifest.id, manifest.options.checkpoint_seconds)
        self.restart()

    @classmethod
    def new(cls, folder, space=None, **options):
        file = write_space(folder, **(space or {}))
        manifest, splits = define_search(file, DataSource(), {}, Options(**options), None)
        write_search(RunFolder(folder / "run"), manifest, splits, portable=False)
        return cls(folder / "run")

    def restart(self):
        folder = RunFolder(self.path)
        self.study = Study(folder)
        self.study.begin()
        self.trials = self.study.trials
        self.coordinator = Coordinator(self.study, Space(folder.manifest.space), time.monotonic())

    def finish(self):
        with self.study.folder.own_code():
            return self._finish()

    def _finish(self):
        while job := self.coordinator.peek():
            self.coordinator.start(job)
            self.jobs.append((job.kind, job.trial, job.share))
            for report in self.worker.reports(job):
                if not self.coordinator.hear(job, report):
                    break
        return self


@pytest.fixture
def inline(tmp_path_factory):
    return lambda space=None, **options: Inline.new(tmp_path_factory.mktemp("search"), space, **options)

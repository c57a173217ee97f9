"""Whatever cuts a search short, every finished result and a whole winner are still there."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import optuna
import pytest

import search
from qa_models.errors import InputError
from search.store.journal import Journal
from search.store.run_folder import HEARTBEAT, MANIFEST, RunFolder
from search.store.storage import Storage, open_storage
from tests.search.inline import InOrder, outcome

WINNERS_FILES = ("recipe.yaml", "model/model.safetensors", "model/vocabulary.json", "model/model.py")


class Snapshots:
    """Copies a run folder just before and just after each storage operation that changes it.

    A copy is what `kill -9` at that moment would have left, so one search gives every interruption of it.
    """

    def __init__(self, uri, monkeypatch, s3):
        self.uri, self.s3, self.taken, attempt = uri, s3, [], Storage.attempt

        def observed(storage, action):
            result = attempt(storage, action)
            self.take()
            return result

        monkeypatch.setattr(Storage, "attempt", observed)
        if s3:  # There, one operation may be many requests.
            upload = type(open_storage(uri))._upload
            monkeypatch.setattr("search.store.storage.ObjectStorage._upload", lambda *a: (upload(*a), self.take()))

    def take(self):
        if threading.current_thread() is not threading.main_thread():
            return
        files = self.read()
        files.pop(HEARTBEAT, None)  # It changes by the clock, and a search must do without it.
        if not self.taken or files != self.taken[-1]:
            self.taken.append(files)

    def read(self):
        if self.s3:
            prefix, stored = self.uri.split("/", 3)[3] + "/", self.s3.stored()
            return {key.removeprefix(prefix): stored[key].value for key in stored if key.startswith(prefix)}
        files = {}
        for folder, _, names in os.walk(self.uri):
            for path in (os.path.join(folder, name) for name in names):
                if ".partial" not in path:
                    with open(path, "rb") as file:
                        files[os.path.relpath(path, self.uri)] = file.read()
        return files

    def restored(self, number):
        """A new folder that holds one of the copies."""
        uri = f"{self.uri}-{number}"
        for name, content in self.taken[number].items():
            if self.s3:
                self.s3.store(f"{uri.split('/', 3)[3]}/{name}", content)
            else:
                Path(uri, name).parent.mkdir(parents=True, exist_ok=True)
                Path(uri, name).write_bytes(content)
        return uri


def winner(uri, into):
    """The bytes of the winner's files, as `fetch` gives them."""
    shutil.rmtree(into, ignore_errors=True)
    search.fetch(uri, into)
    return [(into / name).read_bytes() for name in WINNERS_FILES]


def test_a_search_cut_short_at_each_storage_operation_loses_nothing(toy, out, tmp_path, request):
    on_s3 = out.startswith("s3://")
    run = toy({"learning_rate": [1e-5, 2e-5, 3e-5, 1e-2]}, out)  # The last one wins.
    with pytest.MonkeyPatch.context() as patch:
        snapshots = Snapshots(out, patch, request.getfixturevalue("s3") if on_s3 else None)
        run.run(trials=3, sampler=InOrder())
        first, first_outcome, first_end = winner(out, tmp_path / "winner"), outcome(run.trials), len(snapshots.taken)
        run.resume(trials=4)
    second, second_outcome = winner(out, tmp_path / "winner"), outcome(run.trials)
    assert first != second and len(snapshots.taken) > 40

    results, rng = 0, random.Random(0)
    for number, files in enumerate(snapshots.taken):
        # Every copy is read. On S3, where it is slow, a seeded sample of them is also run to its end.
        run.path = snapshots.restored(number)
        if MANIFEST in files:
            assert results <= (results := sum(len(trial.results) for trial in run.trials))
        if "verdict.json" in files or number >= first_end:
            assert winner(run.path, tmp_path / "winner") in (first, second)
        if on_s3 and rng.random() > 0.08:
            continue
        run.resume() if MANIFEST in files else run.run(trials=3, sampler=InOrder())
        extended = len(run.trials) == 4
        assert outcome(run.trials) == (second_outcome if extended else first_outcome), number
        assert winner(run.path, tmp_path / "winner") == (second if extended else first), number
        assert RunFolder(run.path).has_model("best/model") and run.status["state"] == "finished"


UPLOADING = """
import signal, sys
from search.store.storage import open_storage
signal.signal(signal.SIGTERM, signal.default_int_handler)
storage = open_storage(sys.argv[1])
(storage.local / "study.log").write_bytes(b"x" * 1000)
storage.push("study.log")
while True:
    try:
        print(flush=True)
        while True:
            storage.push("study.log")
    except KeyboardInterrupt:
        print("interrupted", flush=True)
        sys.stdin.readline()
"""


def test_a_signal_during_an_upload_never_leaves_a_short_file(s3):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rng, key = random.Random(0), s3.uri.split("/", 3)[3] + "/study.log"
    with subprocess.Popen([sys.executable, "-c", UPLOADING, s3.uri], **pipes) as writer:
        try:
            for _ in range(30):
                writer.stdout.readline()
                time.sleep(rng.uniform(0.01, 0.05))
                writer.send_signal(signal.SIGTERM)
                assert writer.stdout.readline() == "interrupted\n"
                assert s3.client.head_object(Bucket="bucket", Key=key)["ContentLength"] == 1000
                print(file=writer.stdin, flush=True)
        finally:
            writer.kill()


def test_a_torn_line_in_any_write_to_the_study_loses_and_changes_nothing(toy, monkeypatch):
    expected, run = outcome(toy().run(trials=6).trials), toy().run_until(len, trials=6)
    append, rng, crashes = Journal._append, random.Random(0), 0

    def torn(journal, content):
        if rng.random() < 0.3:
            with journal.path.open("ab") as file:
                file.truncate(journal.size)
                file.write(content[:20])
            raise KeyboardInterrupt
        append(journal, content)

    monkeypatch.setattr(Journal, "_append", torn)
    while run.status["state"] != "finished":
        try:
            run.resume()
        except KeyboardInterrupt:
            crashes += 1
    assert crashes > 10 and outcome(run.trials) == expected
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(run.path / "study.log")))
    states = [trial.state.name for trial in optuna.load_study(study_name=None, storage=storage).trials]
    assert states == [{"completed": "COMPLETE", "stopped": "PRUNED"}[trial.state] for trial in run.trials]


def test_a_disk_that_fills_while_the_data_is_copied_leaves_the_folder_free(toy, monkeypatch):
    run, written = toy(), []

    def fills_up(questions, path, version):
        if written:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(path.parent.mkdir() or path.write_text("{}"))

    with monkeypatch.context() as patch:
        patch.setattr("qa_models.data.questions.Questions.write_squad", fills_up)
        with pytest.raises(search.SearchFailed, match="No space left"):
            run.run(trials=1)
    assert not list(run.path.glob("[!.]*"))
    with pytest.raises(InputError, match="No space left.*Run it again"):
        run.resume()
    assert run.run(trials=1).status["state"] == "finished"

import os
import queue
import subprocess
import sys
import time

import pytest
import torch

from qa_models.hardware import cores, threads
from qa_models.hardware.devices import use_threads
from qa_models.prediction.predictor import Predictor
from qa_models.recipes import families, imports
from qa_models.training import standalone
from qa_models.training.loop import Trainer

V2, V1 = "0::/pod/app\n", "4:memory:/other\n3:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, and the control groups that these files describe."""

    def describe(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(cores, "CGROUPS", tmp_path)
        monkeypatch.setattr(cores, "MEMBERSHIP", tmp_path / "membership")
        monkeypatch.setattr(cores, "allowed_cores", lambda: set(range(16)))

    return describe


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (V2, {}, 16),
        (V2, {"pod/app/cpu.max": "max 100000\n"}, 16),
        (V2, {"cpu.max": "50000 100000\n"}, 1),
        (V2, {"cpu.max": "6400000 100000\n"}, 16),
        (V2, {"pod/app/cpu.max": "800000 100000\n", "pod/cpu.max": "350000 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_usable_cores_heed_the_tightest_quota(membership, files, expected, machine):
    machine(membership, files)
    assert cores.usable_cores() == expected


def test_counting_cores_needs_no_torch():
    program = "import sys, qa_models.hardware.cores as c; print(c.usable_cores() >= 1, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]


def test_a_quota_lowers_only_the_default_threads(machine, two_threads, monkeypatch):
    machine(V2, {"cpu.max": "100000 100000"})
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    use_threads(None)
    assert torch.get_num_threads() == 1
    use_threads(2)
    assert torch.get_num_threads() == 2


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
    return condition()


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP")
def test_threads_spin_only_with_cores_to_spare_and_train_alike_either_way(two_threads, recipe, splits, monkeypatch):
    spare, watch = queue.Queue(), threads._Watch()
    monkeypatch.setattr(threads, "_watch", watch)
    monkeypatch.setattr(threads, "_spare_cores", lambda: iter(spare.get, None))
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    monkeypatch.setattr(threads, "LINGER_SECONDS", 0)
    tiny = recipe(batch_size=2, char_cnn=False)
    before = set(os.listdir("/proc/self/task"))
    with threads.sharing_cores():
        added = set(os.listdir("/proc/self/task")) - before
        assert len(added) > os.cpu_count()
        asleep = Trainer(tiny, splits).train(1)["loss/total"]
        assert watch.sleepers
        for _ in range(threads.CALM_LOOKS):
            spare.put(2)
        assert soon(lambda: len(added.intersection(os.listdir("/proc/self/task"))) == 1)  # the watch itself
        assert Trainer(tiny, splits).train(1)["loss/total"] == asleep
        spare.put(1)
        assert soon(lambda: watch.sleepers)
    spare.put(1)
    assert soon(lambda: not watch.running) and not watch.sleepers


@pytest.mark.parametrize(("spare", "expected"), [(None, 2), (0.2, 1), (1.1, 1), (1.9, 2), (8, 2)])
def test_a_predictor_uses_only_free_cores_and_gives_the_threads_back(
    spare, expected, two_threads, recipe, splits, monkeypatch
):
    watch, used = threads._Watch(), []
    watch.running, watch.spare, watch.sleepers = True, spare, threads._Sleepers()
    monkeypatch.setattr(threads, "_watch", watch)
    model = Trainer(recipe(), splits).model
    model.register_forward_hook(lambda *_: used.append(torch.get_num_threads()))
    Predictor(model, 0.5)("Who?", "Alana")
    watch.sleepers.dismissed.set()
    assert used == [expected] and torch.get_num_threads() == 2


@pytest.mark.parametrize(("given", "expected"), [(None, 1), (2, 2)])
def test_a_training_that_begins_on_a_busy_machine_keeps_its_threads_across_an_interruption(
    given, expected, two_threads, machine, recipe, splits, tmp_path, monkeypatch
):
    def interrupt(*arguments):
        used.append(torch.get_num_threads())
        (tmp_path / "run/checkpoint.safetensors").touch()
        raise KeyboardInterrupt

    used = []
    machine(V2, {})
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(standalone, "_run", interrupt)
    use_threads(given)
    for free in (1, 2):
        monkeypatch.setattr(standalone, "free_cores", lambda free=free: free)
        with pytest.raises(KeyboardInterrupt):
            standalone.train(recipe(), splits, tmp_path / "run", "generated")
    assert used == [expected, expected] and torch.get_num_threads() == 2


def test_copies_of_model_files_apply_only_meanwhile(tmp_path):
    (tmp_path / "copy.py").write_text("from qa_models import WordModel\nclass Mine(WordModel): pass\n")
    with imports.using_copies({"/elsewhere/mine.py": str(tmp_path / "copy.py")}):
        assert families.model_type("/elsewhere/mine.py:Mine").__name__ == "Mine"
    with pytest.raises(families.InputError, match="cannot import"):
        families.model_type("/elsewhere/mine.py:Mine")

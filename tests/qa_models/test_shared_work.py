"""The cache of frozen layers' outputs changes how long a training takes, and nothing else."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_models.files import bounded_cache
from qa_models.files.bounded_cache import BoundedCache
from qa_models.training import shared_work
from qa_models.training.loop import Trainer
from tests.qa_models.test_encoders import made  # noqa: F401


@pytest.fixture(autouse=True)
def any_disk(monkeypatch):
    monkeypatch.setattr(bounded_cache, "LEFT_FREE", 0)


@pytest.fixture
def trained(made, splits, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("QASEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shared_work, "LEAST_WEIGHTS", 0)

    def train(steps=6, **changes):
        trainer = Trainer(made("roberta", {"num_hidden_layers": 3}, **{"frozen_layers": 2} | changes), splits)
        trainer.train(steps)
        return trainer

    return train


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_result_is_the_same_whoever_filled_the_cache(precision, trained, splits, tmp_path, monkeypatch):
    monkeypatch.setenv("QASEARCH_FROZEN_GB", "0")
    without = trained(precision=precision)
    assert not (tmp_path / "cache/frozen").exists()
    monkeypatch.delenv("QASEARCH_FROZEN_GB")
    trained(steps=20, precision=precision, batch_size=5, seed=7, dropout=0.3, lora_rank=2)
    warm = trained(precision=precision)
    assert warm.seconds_shared == 0
    for path in entries(tmp_path / "cache/frozen")[::2]:
        path.write_bytes(path.read_bytes()[:-2] + b"no")
    repaired = trained(precision=precision)
    assert repaired.seconds_shared > 0
    for trainer in (warm, repaired):
        torch.testing.assert_close(trainer.model.state_dict(), without.model.state_dict(), atol=0, rtol=0)
        assert trainer.predict(splits.dev, quick=True) == without.predict(splits.dev, quick=True)


def test_cached_states_are_what_the_layers_compute(trained, monkeypatch):
    cached = trained(steps=3, verifier="shared", optimizer="adadelta", learning_rate=1)
    monkeypatch.setattr(shared_work, "LEAST_WEIGHTS", 10**9)
    plain = trained(steps=3, verifier="shared", optimizer="adadelta", learning_rate=1)
    assert cached.seconds_shared > 0 and plain.seconds_shared == 0
    torch.testing.assert_close(cached.model.state_dict(), plain.model.state_dict(), atol=1e-5, rtol=0)


def test_it_is_filled_as_needed_and_kept_apart_by_depth(trained, tmp_path):
    trained(steps=1)
    assert len(entries(tmp_path / "cache/frozen")) == 16
    trained(steps=1, frozen_layers=1)
    assert len(entries(tmp_path / "cache/frozen")) == 32


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 600), st.integers(0, 120)), max_size=150))
def test_the_cache_keeps_to_its_limit_under_several_writers(puts):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as threads:
        cache = BoundedCache(Path(folder), 100 * bounded_cache.SHELVES)

        def use(number, size):
            key, value = f"{number} {size}".encode(), bytes([number % 256]) * size
            cache.put(key, value)
            assert cache.get(key) in (value, None)

        list(threads.map(lambda put: use(*put), puts))
        for put in puts:  # Writers at the same moment may each add one entry too many, which the next one clears.
            use(*put)
        assert all(sum(path.stat().st_size for path in entries(shelf)) <= 100 for shelf in Path(folder).iterdir())


def test_the_least_recently_used_entry_goes_first(tmp_path, monkeypatch):
    monkeypatch.setattr(bounded_cache, "SHELVES", 1)
    cache = BoundedCache(tmp_path, 250)
    for key in (b"a", b"b"):
        cache.put(key, bytes(100))
    for path in entries(tmp_path):
        os.utime(path, (1, 1))
    cache.get(b"a")
    cache.put(b"c", bytes(100))
    assert [key for key in (b"a", b"b", b"c") if cache.get(key)] == [b"a", b"c"]


def test_a_disk_that_fails_only_makes_it_forget(tmp_path):
    (tmp_path / "file").touch()
    cache = BoundedCache(tmp_path / "file", 10**6)
    assert not cache.put(b"a", b"b") and cache.get(b"a") is None

"""A damaged checkpoint or saved model is named, and a damaged cache entry is built again."""

import errno
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qa_models.errors import DamagedFile, Diverged, InputError, Unavailable
from qa_models.files.cache import cached_folder
from qa_models.prediction.predictor import load
from qa_models.prediction.saved_model import save_model
from qa_models.training import standalone
from qa_models.training.loop import Trainer

V1 = Path(__file__).parents[1] / "formats/v1"
DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "altered": lambda file: flip(file, file.stat().st_size - 2),
}


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 0x11
    file.write_bytes(content)


@pytest.fixture(scope="module")
def paused(recipe, splits, tmp_path_factory):
    trainer, path = Trainer(recipe(), splits), tmp_path_factory.mktemp("paused") / "checkpoint.safetensors"
    trainer.train(2)
    trainer.save_checkpoint(path)
    return path


@pytest.fixture(scope="module")
def fresh(recipe, splits):
    return Trainer(recipe(), splits)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_named(damage, paused, fresh, tmp_path):
    path = Path(shutil.copy(paused, tmp_path))
    DAMAGE[damage](path)
    with pytest.raises(DamagedFile, match=str(path)):
        fresh.load_checkpoint(path)


@given(share=st.floats(0, 1, exclude_max=True))
def test_a_flipped_byte_anywhere_in_a_checkpoint_is_noticed(share, paused, fresh):
    path = Path(shutil.copy(paused, paused.with_name("flipped")))
    flip(path, int(share**3 * path.stat().st_size))  # Half of them fall in the header.
    with pytest.raises(DamagedFile):
        fresh.load_checkpoint(path)
    assert fresh.step == 0


@pytest.mark.parametrize("change", [{"hidden_size": 10}, {"learning_rate": 0.5}, {"encoder": "bert"}], ids=str)
def test_another_trainings_checkpoint_changes_nothing(change, paused, recipe, splits):
    trainer, untouched = (Trainer(recipe(**change), splits) for _ in range(2))
    for path in (paused, V1 / "run/trials/0/checkpoint.safetensors"):
        with pytest.raises(DamagedFile, match="another training"):
            trainer.load_checkpoint(path)
    assert trainer.train(2)["loss/total"] == untouched.train(2)["loss/total"]


def interrupted(recipe, splits, out, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(standalone, "finish", stop)
        standalone.train(recipe, splits, out, "generated")


def test_train_starts_again_from_a_damaged_checkpoint_and_keeps_other_files(
    recipe, splits, tmp_path, monkeypatch, caplog
):
    expected, out = standalone.train(recipe(), splits, tmp_path / "straight", "generated"), tmp_path / "run"
    interrupted(recipe(), splits, out, monkeypatch)
    DAMAGE["cut"](out / "checkpoint.safetensors")
    (out / "model").mkdir()
    (out / "model/NOTES.txt").write_text("mine")
    monkeypatch.setattr(logging.getLogger("qasearch"), "handlers", [caplog.handler])
    assert standalone.train(recipe(), splits, out, "generated") == expected
    assert "training again from the start" in caplog.text and (out / "model/NOTES.txt").read_text() == "mine"


def test_a_failed_training_deletes_only_its_own_files(recipe, splits, tmp_path, monkeypatch):
    def fail(trainer):
        (tmp_path / "span-model/NOTES.txt").write_text("mine")
        raise Diverged

    monkeypatch.setattr(Trainer, "_update", fail)
    with pytest.raises(Diverged):
        standalone.train(recipe(encoder="bert", verifier="shared", start="span_model"), splits, tmp_path, "generated")
    assert [file.name for file in tmp_path.rglob("[!.]*") if file.is_file()] == ["NOTES.txt"]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("settings", [{}, {"encoder": "bert", "verifier": "split"}], ids=str)
def test_a_damaged_saved_model_gives_a_message(damage, settings, recipe, splits, tmp_path):
    save_model(Trainer(recipe(**settings), splits).model, tmp_path / "whole", 0.5, "generated", {})
    for name in {file.name for file in (tmp_path / "whole").iterdir()} - {"README.md"}:
        folder = shutil.copytree(tmp_path / "whole", tmp_path / f"without-{name}")
        DAMAGE[damage](folder / name)
        with pytest.raises(DamagedFile, match=str(folder)):
            load(folder)


@pytest.mark.parametrize("damage", ["missing", "cut"])
@pytest.mark.parametrize(
    "file",
    ["dcn/vectors.safetensors", "dcn/vocabulary.json", "transformer/tokenizer.json", "transformer/extra.safetensors"],
)
def test_so_does_one_of_version_1(file, damage, tmp_path):
    folder = shutil.copytree((V1 / file).parent, tmp_path / "model")
    DAMAGE[damage](folder / Path(file).name)
    with pytest.raises(InputError, match="damaged"):
        load(folder)


@pytest.mark.parametrize("damage", DAMAGE)
def test_every_file_of_the_cache_is_rebuilt_though_this_process_has_used_it(
    damage, recipe, splits, tmp_path, monkeypatch
):
    monkeypatch.setenv("QASEARCH_CACHE", str(tmp_path / "cache"))
    (tmp_path / "vectors.txt").write_text("the 1 2\nwas 3 4\n")
    settings = recipe(word_vectors=str(tmp_path / "vectors.txt"))

    def used():
        trainer = Trainer(settings, splits)
        batch = trainer.model.collate(trainer.features, np.arange(len(trainer.features.windows)))
        return trainer.model.embedding.fixed.clone(), batch.tensors, torch.tensor(trainer.features.spans)

    expected = used()
    files = {file: file.read_bytes() for file in (tmp_path / "cache").glob("*/*/*")}
    assert {"vectors.npy", "vocabulary.json", "windows.npy"} < {file.name for file in files}
    for file, content in files.items():
        DAMAGE[damage](file)
        torch.testing.assert_close(used(), expected, atol=0, rtol=0)
        assert len(file.read_bytes()) == len(content)


def test_an_entry_with_folders_in_it_is_checked_too():
    def build(folder):
        (folder / "encoder").mkdir()
        (folder / "encoder/weights").write_text("whole")

    (cached_folder("fetched", "nested", build) / "encoder/weights").write_text("holes")
    assert (cached_folder("fetched", "nested", build) / "encoder/weights").read_text() == "whole"


@pytest.mark.parametrize("error", [OSError("9 requested and 0 written"), OSError(errno.ENOSPC, "No space")], ids=str)
def test_a_full_cache_disk_is_unavailable_until_there_is_room(error, recipe, splits, tmp_path, monkeypatch):
    def full(*arguments):
        raise error

    monkeypatch.setenv("QASEARCH_CACHE", str(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="QASEARCH_CACHE"):
        patch.setattr(np, "save", full)
        Trainer(recipe(), splits)
    assert Trainer(recipe(), splits).train(1)


def test_a_checkpoint_that_cannot_be_written_is_unavailable(fresh, paused):
    with pytest.raises(Unavailable, match="cannot write"):
        fresh.save_checkpoint(paused / "under-a-file")

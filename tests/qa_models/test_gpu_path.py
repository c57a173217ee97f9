"""What a GPU will run. The meta device takes the same branches, and holds no values, so any read raises."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from qa_models.data.generated import generate
from qa_models.data.splits import Splits
from qa_models.features.batches import training_batches
from qa_models.hardware.devices import SHAPE_MULTIPLE
from qa_models.kernels import graphs
from qa_models.training.loop import Trainer
from qa_models.training.optimization import Gradients
from tests.qa_models.test_models import ARCHITECTURES, name

each_kind = pytest.mark.parametrize("settings", [ARCHITECTURES[n] for n in (6, 13, 14, 15, 17, 19)], ids=name)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Kernels(TorchDispatchMode):
    """Lists every operation with its arguments, as a CUDA graph would fix them."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.calls.append((operation, tree_map_only(torch.Tensor, lambda x: (x.shape, x.device), (args, kwargs))))
        return operation(*args, **kwargs or {})


def epoch(trainer):
    batches = training_batches(trainer.features.lengths, trainer.recipe.batch_size, 0, 0)
    return [trainer.model.collate(trainer.features, rows, SHAPE_MULTIPLE) for rows in batches]


@each_kind
def test_a_pass_reads_nothing_back_and_depends_only_on_its_batchs_shape(settings, recipe, splits):
    trainer, meta, runs = Trainer(recipe(**settings, batch_size=4), splits), torch.device("meta"), []
    batches = epoch(trainer)
    first, second = next((a, b) for a in batches for b in batches if a is not b and a.shape == b.shape)
    trainer.model.to(meta).train()
    Gradients(trainer.model, keep_all=True)
    kept = [weight.grad for weight in trainer.model.parameters()]
    for batch in (first.to(meta), second.to(meta)):
        with Kernels() as kernels:
            trainer.model.losses(batch)["total"].backward()
        runs.append(kernels.calls)
    assert runs[0] == runs[1] and len(runs[0]) > 100
    assert all(weight.grad is grad for weight, grad in zip(trainer.model.parameters(), kept, strict=True))


@pytest.mark.parametrize("settings", [{"batch_size": 64}, {"encoder": "bert", "batch_size": 16}], ids=name)
def test_an_epoch_of_squad_has_few_enough_shapes_to_record(settings, recipe, shared):
    from qa_models.data.reading import read_file

    questions = read_file(shared / "squad/train.json").questions
    shapes = [batch.shape for batch in epoch(Trainer(recipe(**settings), Splits(questions, questions, questions)))]
    assert len(set(shapes)) < min(graphs.MAX_GRAPHS, len(shapes)) / 2


class Rerun:
    """Stands in for CUDA: recording does nothing, and a replay sees only the tensors that were recorded."""

    def __init__(self, device):
        pass

    def warm_up(self, work):
        return work()

    def record(self, work):
        losses = {}
        return lambda: losses.update(work()), losses


def same_training(settings, recipe, device, prepare=lambda trainer: None):
    data = generate(320, 0)
    plain, graphed = (
        Trainer(
            recipe(**settings, cuda_graphs=on, optimizer="adadelta", accumulation=3), Splits(data, data, data), device
        )
        for on in (False, True)
    )
    prepare(graphed)
    losses = [[trainer.train(step)["loss/total"] for step in range(1, 21)] for trainer in (plain, graphed)]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    torch.testing.assert_close(plain.model.state_dict(), graphed.model.state_dict(), atol=1e-4, rtol=0)
    assert max(graphed.graphs.seen[key] for key in graphed.graphs.recorded) > graphs.WARM_UPS + 2


@pytest.mark.parametrize("settings", [{}, {"encoder": "bert", "verifier": "shared"}], ids=str)
def test_each_batch_reaches_its_graph(settings, recipe, monkeypatch):
    def prepare(trainer):
        trainer.graphs, trainer.gradients = graphs.Graphs(trainer.device), Gradients(trainer.model, keep_all=True)

    monkeypatch.setattr(graphs, "Recorder", Rerun)
    same_training(settings, recipe, "cpu", prepare)


@needs_gpu
@each_kind
def test_graphs_train_as_ordinary_passes_do(settings, recipe):
    same_training(settings, recipe, "cuda")


@needs_gpu
@each_kind
def test_an_update_never_waits_for_the_gpu(settings, recipe, splits):
    trainer = Trainer(recipe(**settings, precision="auto"), splits, "cuda")
    trainer.train(2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer._update()["total"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()

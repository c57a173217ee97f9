"""The one trainer.

Data order, dropout and the learning rate are all functions of the seed and the step. A checkpoint
therefore needs only the tensors and the step to continue exactly, and scoring in between changes
nothing.
"""

import json
import math
import random
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from qa_models.data.questions import Questions
from qa_models.data.splits import Splits
from qa_models.errors import Diverged, InputError
from qa_models.features.batches import Batch, training_batches
from qa_models.features.windows import build_features
from qa_models.files.atomic import atomic
from qa_models.hardware.allocation import map_large_tensors
from qa_models.hardware.devices import SHAPE_MULTIPLE, autocast, compute_type, pick_device
from qa_models.kernels.graphs import Graphs
from qa_models.prediction.inference import find_candidates
from qa_models.recipes.families import model_type
from qa_models.recipes.settings import Recipe, WordRecipe
from qa_models.scoring.measures import Candidate
from qa_models.training.optimization import Gradients, WeightAverage, learning_rate, make_optimizer


def sampled(splits: Splits, recipe: Recipe) -> Splits:
    train, dev = splits.train.sample(recipe.max_train_questions), splits.dev.sample(recipe.max_dev_questions)
    return Splits(train, dev, splits.test)


def prepare(recipe: Recipe, splits: Splits) -> None:
    """Fetch and check the tokenizer or the vectors, so that a fault shows before compute is spent."""
    model_type(recipe.model).make_tokenizer(recipe, sampled(splits, recipe))


class Trainer:
    def __init__(self, recipe: Recipe, splits: Splits, device: str | None = None, shrink: int = 1) -> None:
        """`shrink` splits each batch into that many times more micro-batches, to save memory."""
        self.recipe, self.splits, self.device = recipe, sampled(splits, recipe), pick_device(device)
        self.step = self.windows_seen = 0
        if self.device.type == "cpu" and isinstance(recipe, WordRecipe):
            map_large_tensors()
        self._seed(0)
        self.model = model_type(recipe.model).create(recipe, self.splits).to(self.device)
        self.features = build_features(self.splits.train, self.model.tokenizer, recipe, labels=True)
        if not len(self.features.windows):
            raise InputError("none of the training questions has its answer in its context")
        self.steps_per_epoch = math.ceil(len(self.features.windows) / recipe.batch_size)
        self.total_steps = max(1, round(recipe.epochs * self.steps_per_epoch))
        self.micro_batch = math.ceil(recipe.batch_size / (recipe.accumulation * shrink))
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = make_optimizer(weights, recipe)
        self.graphs = Graphs(self.device) if recipe.cuda_graphs and self.device.type == "cuda" else None
        self.gradients = Gradients(self.model, keep_all=bool(self.graphs))
        self.average = WeightAverage(weights, recipe.weight_average)
        self.dtype = compute_type(recipe.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self._clipped = self.model.clipping_groups()
        self._epoch: tuple[int, list[np.ndarray]] = (-1, [])

    @property
    def questions_seen(self) -> int:
        return round(self.windows_seen * len(self.splits.train) / len(self.features.windows))

    def step_at(self, share: float) -> int:
        return min(self.total_steps, max(1, round(share * self.total_steps)))

    def train(self, until: int, seconds: float = math.inf) -> dict[str, float]:
        """Train up to step `until` or for about `seconds`, and return the curves' values over that stretch."""
        self.model.train()
        began, first, seen = time.perf_counter(), self.step, self.questions_seen
        sums: dict[str, Tensor] = {}
        while self.step < until and (self.step == first or time.perf_counter() - began < seconds):
            for name, loss in self._update().items():
                sums[name] = sums.get(name, 0) + loss
        if not sums:
            return {}
        # This is the only read from the device, so that a GPU's queue stays full between calls.
        curves = {f"loss/{name}": float(total) / (self.step - first) for name, total in sums.items()}
        if not math.isfinite(curves["loss/total"]):
            raise Diverged(f"the loss was no longer finite by step {self.step:,} of {self.total_steps:,}")
        return curves | {
            "train/learning_rate": self.optimizer.param_groups[0]["lr"],
            "train/questions_per_second": (self.questions_seen - seen) / (time.perf_counter() - began),
        }

    def _update(self) -> dict[str, Tensor]:
        epoch, index = divmod(self.step, self.steps_per_epoch)
        if self._epoch[0] != epoch:
            recipe = self.recipe
            self._epoch = (
                epoch,
                training_batches(self.features.lengths, recipe.batch_size, recipe.seed, epoch),
            )
        rows = self._epoch[1][index]
        self._seed(1 + self.step)
        terms: dict[str, Tensor] = {}
        for part in np.array_split(rows, math.ceil(len(rows) / self.micro_batch)):
            batch, share = self.model.collate(self.features, part, SHAPE_MULTIPLE), len(part) / len(rows)
            losses = self.graphs.run(self._backward, batch, share) if self.graphs else self._backward(batch, share)
            terms = {name: terms.get(name, 0) + loss * share for name, loss in losses.items()}
        if self.recipe.clip_norm:
            self.scaler.unscale_(self.optimizer)
            for weights in self._clipped:
                torch.nn.utils.clip_grad_norm_(weights, self.recipe.clip_norm, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.recipe, self.step, self.total_steps)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.gradients.clear()
        self.average.update(self.step)
        self.step += 1
        self.windows_seen += len(rows)
        return terms

    def _backward(self, batch: Batch, share: float) -> dict[str, Tensor]:
        with autocast(self.device, self.dtype):
            losses = self.model.losses(batch.to(self.device))
        self.scaler.scale(losses["total"] * share).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def _seed(self, stream: int) -> None:
        seed = int(np.random.SeedSequence([self.recipe.seed, stream, 1]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)

    def predict(self, questions: Questions, quick: bool = False) -> list[Candidate]:
        """With the averaged weights; in fp32, or if `quick` at the training's precision."""
        tokens = 4 * self.micro_batch * self.recipe.max_length  # needs no more memory than training does
        with self.average.applied():
            return find_candidates(self.model, questions, True, self.dtype if quick else torch.float32, tokens)

    def save_checkpoint(self, path: Path) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {f"average/{n}": tensor for n, tensor in enumerate(self.average.averages)}
        for n, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{n}/{name}": tensor for name, tensor in state.items()}
        position = {"step": self.step, "windows_seen": self.windows_seen, "scaler": self.scaler.state_dict()}
        storages: set[int] = set()
        for name, tensor in tensors.items():  # safetensors refuses tied weights that share their memory
            tied = tensor.untyped_storage().data_ptr() in storages
            storages.add(tensor.untyped_storage().data_ptr())
            tensors[name] = tensor.to("cpu", copy=tied).contiguous()
        with atomic(path) as draft:
            save_file(tensors, draft, {"position": json.dumps(position)})

    def load_checkpoint(self, path: Path) -> None:
        weights = {}
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        with safe_open(path, "pt") as file:
            position = json.loads(file.metadata()["position"])
            for key in list(file.keys()):
                part, _, name = key.partition("/")
                if part == "model":
                    weights[name] = file.get_tensor(key)
                elif part == "average":
                    self.average.averages[int(name)].copy_(file.get_tensor(key))
                else:
                    number, _, moment = name.partition("/")
                    moments[int(number)][moment] = file.get_tensor(key).clone()
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(moments)})
        self.scaler.load_state_dict(position["scaler"])
        self.step, self.windows_seen = position["step"], position["windows_seen"]

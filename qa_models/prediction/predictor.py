"""Answering questions with a saved model or a published checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

from qa_models.data.formats import record_rows
from qa_models.data.questions import Questions
from qa_models.data.reading import read_rows
from qa_models.errors import InputError, suggestion
from qa_models.hardware.devices import PRECISIONS, pick_device
from qa_models.models.base import QAModel
from qa_models.prediction.inference import find_candidates
from qa_models.prediction.saved_model import MANIFEST, load_model
from qa_models.recipes.settings import TransformerRecipe
from qa_models.scoring.measures import UNTUNED_THRESHOLD


@dataclass(frozen=True)
class Prediction:
    """`text` is `context[start:end]`, or empty if the model abstains; `best_span` is there either way."""

    id: str
    text: str
    start: int | None
    end: int | None
    score: float  # the probability of `best_span`
    no_answer_probability: float
    best_span: str

    def __bool__(self) -> bool:
        return bool(self.text)

    def __str__(self) -> str:
        return self.text


class Predictor:
    def __init__(self, model: QAModel, threshold: float, precision: str = "fp32") -> None:
        if precision not in PRECISIONS:
            raise InputError(f"precision: '{precision}' is not valid; {suggestion(precision, PRECISIONS)}")
        self.model, self.threshold, self.dtype = model, threshold, PRECISIONS[precision]

    @overload
    def __call__(self, question: str, context: str) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, question: Sequence[str], context: str | Sequence[str]) -> list[Prediction]: ...

    def __call__(self, question: str | Sequence[str], context: str | Sequence[str]) -> Prediction | list[Prediction]:
        """Answer one question, many about one context, or many with a context each."""
        asked = [question] if isinstance(question, str) else list(question)
        contexts = [context] * len(asked) if isinstance(context, str) else list(context)
        if len(asked) != len(contexts):
            raise InputError(f"got {len(asked)} questions and {len(contexts)} contexts")
        if not asked:
            return []
        records = ({"question": q, "context": c} for q, c in zip(asked, contexts, strict=True))
        predictions = self.predict(read_rows(record_rows(records, "input"), "input", labels=False).questions)
        return predictions[0] if isinstance(question, str) else predictions

    def predict(self, questions: Questions) -> list[Prediction]:
        predictions = []
        for question, best in zip(questions, find_candidates(self.model, questions, dtype=self.dtype), strict=True):
            prediction = Prediction(question.id, *best, best_span=best.text)
            if best.no_answer_probability > self.threshold or not best.text:
                prediction = replace(prediction, text="", start=None, end=None)
            predictions.append(prediction)
        return predictions


def load(
    model: str | Path,
    *,
    device: str | None = None,
    threshold: float | None = None,
    precision: str = "fp32",
    trust_code: bool = False,
) -> Predictor:
    """Open a saved model, the folder of a training or a search, or a published checkpoint."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold: should be a probability from 0 to 1, found {threshold}")
    folder = Path(model).expanduser()
    saved = [path for path in (folder, folder / "model", folder / "best/model") if (path / MANIFEST).is_file()]
    if saved:
        network, tuned = load_model(saved[0], trust_code)
    elif (folder / "config.json").is_file() or not (folder.exists() or folder.parent.is_dir() and "/" in str(model)):
        network, tuned = _published(str(folder)), UNTUNED_THRESHOLD
    else:
        raise InputError(f"{model}: there is no saved model there")
    return Predictor(network.to(pick_device(device)), tuned if threshold is None else threshold, precision)


def _published(source: str) -> QAModel:
    from qa_models.models.encoder_model import position_limit
    from qa_models.models.transformer import Transformer

    length = min(TransformerRecipe.model_fields["max_length"].default, position_limit(source))
    model = Transformer(TransformerRecipe(model="transformer", encoder=source, max_length=length), source)
    if model.untrained:
        raise InputError(f"{source}: is not fine-tuned for question answering (it lacks {model.untrained[0]})")
    return model

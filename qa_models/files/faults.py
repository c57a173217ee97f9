"""A disk that fails while tensors are written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from qa_models.errors import Unavailable


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Raise `Unavailable` if the disk fails meanwhile. safetensors reports that as an error of its own."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise Unavailable(f"cannot write {target}: {error}") from error

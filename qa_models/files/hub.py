"""Loading from the Hub or a folder through transformers, quietly."""

from typing import Any

from qa_models.errors import InputError

_fetched: set[tuple[str, str]] = set()


def from_pretrained(auto_class: str, source: str, **options: Any) -> Any:
    import huggingface_hub
    import transformers

    huggingface_hub.logging.set_verbosity_error()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    key = (auto_class, source)
    try:
        # After the first load a process asks the Hub nothing more, so its trials share one revision.
        loaded = getattr(transformers, auto_class).from_pretrained(
            source, local_files_only=key in _fetched, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model '{source}': {str(error).splitlines()[0]}") from None
    _fetched.add(key)
    return loaded

"""Many trainings: space -> Optuna -> ASHA -> Ray Tune -> run folder -> reports.

The functions here are the command line's verbs.
"""

from qa_models.errors import InputError
from search.api import (
    check,
    evaluate,
    fetch,
    list_built_in,
    open_study,
    predict,
    report,
    resume,
    run,
    status,
    train,
    trials_frame,
)
from search.errors import SearchFailed

__all__ = [
    "InputError",
    "SearchFailed",
    "check",
    "evaluate",
    "fetch",
    "list_built_in",
    "open_study",
    "predict",
    "report",
    "resume",
    "run",
    "status",
    "train",
    "trials_frame",
]

"""Many trainings: space -> Optuna -> ASHA -> Ray Tune -> run folder -> reports.

The functions here are the command line's verbs.
"""

from qa_models.errors import InputError
from search.api.models import check, evaluate, predict, train
from search.api.results import fetch, open_study, report, status, trials_frame
from search.api.searching import list_built_in, resume, run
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

"""The verbs that read a search."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError
from search.api.arguments import PathLike
from search.store.run_folder import RunFolder

if TYPE_CHECKING:
    import optuna
    import pandas

    from search.store.study import Study


def status(folder: PathLike, *, cluster: PathLike | None = None) -> dict[str, Any]:
    from search.results.status import read_status

    return read_status(read_study(folder, cluster))


def report(folder: PathLike, *, out: PathLike | None = None, cluster: PathLike | None = None) -> Path:
    """Write `report.html` and `trials.csv` in the run folder. A remote report is also copied to `out`."""
    from search.cluster import launch
    from search.results.report import write_report
    from search.store.storage import copy

    study = read_study(folder, cluster, "report")
    written = write_report(study)
    if out is None and not (study.folder.storage.remote or launch.is_remote(cluster)):
        return written
    target = Path(out or written.name).expanduser()
    copy(written, target)
    return target


def fetch(folder: PathLike, out: PathLike, *, cluster: PathLike | None = None) -> Path:
    """Copy a finished search's winner, with its recipe and scores, to a local folder."""
    from search.store.run_folder import VERDICT
    from search.store.storage import copy

    target, opened = Path(out).expanduser(), open_folder(folder, cluster, "winner")
    if target.is_file() or any(target.glob("*")):
        raise InputError(f"{out}: is not empty, and is never overwritten; choose another --out")
    if opened.read_json(VERDICT) is None:
        raise InputError(f"{folder}: has no winner yet")
    copy(opened.storage.pull("best"), target.absolute())
    return target


def trials_frame(folder: PathLike, *, cluster: PathLike | None = None) -> "pandas.DataFrame":
    import pandas

    from search.results.status import trial_rows

    return pandas.DataFrame(trial_rows(read_study(folder, cluster)))


def open_study(folder: PathLike, *, cluster: PathLike | None = None) -> "optuna.Study":
    """A copy of the search's study, for Optuna's own API."""
    return read_study(folder, cluster).as_optuna()


def read_study(folder: PathLike, cluster: PathLike | None = None, purpose: str = "status") -> "Study":
    opened = open_folder(folder, cluster, purpose)
    from search.store.study import Study

    return Study(opened)


def open_folder(where: PathLike, cluster: PathLike | None, purpose: str) -> RunFolder:
    from search.cluster import launch

    on_head = launch.is_remote(cluster) and "://" not in str(where)
    folder = launch.download(str(cluster), where, purpose) if on_head else RunFolder(where)
    _ = folder.manifest
    return folder

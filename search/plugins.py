"""The parts that a user may bring: a sampler, a scheduler, a metric and callbacks.

Each is a built-in name, an import path (`package.module.Name`, `package.module:Name` or `file.py:Name`),
or in Python the object itself. The run folder keeps a name for each, by which `resume` makes it again.
"""

import inspect
import json
import logging
import sys
import sysconfig
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optuna.samplers import BaseSampler

from qa_models.errors import InputError, suggestion
from qa_models.recipes.imports import import_named, split_import_path
from qa_models.scoring.metrics import BUILT_IN_METRICS, GradedAnswer, Metric, load_metric
from search.engine.callbacks import Callback
from search.store.manifest import Options
from search.strategy.asha import Asha
from search.strategy.objective import Objective
from search.strategy.sampler import BUILT_IN_SAMPLERS
from search.strategy.scheduler import Scheduler

if TYPE_CHECKING:
    import ray.tune

log = logging.getLogger("qasearch")


@dataclass(frozen=True)
class Given:
    """The parts as the caller gave them. None stands for the default, or in `resume` for what the folder names."""

    sampler: str | BaseSampler | None = None
    scheduler: str | Scheduler | None = None
    metric: str | Callable[[GradedAnswer], float] | None = None
    callbacks: "Sequence[str | Callback | ray.tune.Callback]" = ()


@dataclass(frozen=True)
class Parts:
    """The parts, ready for use."""

    sampler: str | BaseSampler
    scheduler: Scheduler
    metric: Metric
    callbacks: list[Callback]


def with_names(options: Options, given: Given) -> Options:
    """`options` with a name for each part. A callback that is an object has none, since it may hold credentials."""
    arguments = {
        kind: _arguments(part)
        for kind, part in (("sampler", given.sampler), ("scheduler", given.scheduler))
        if isinstance(part, BaseSampler | Scheduler)
    }
    return replace(
        options,
        sampler=_name("sampler", given.sampler or options.sampler, BUILT_IN_SAMPLERS),
        scheduler=_name("scheduler", given.scheduler or options.scheduler, ["asha"]),
        metric=_name("metric", given.metric or options.metric, BUILT_IN_METRICS),
        callbacks=[_name("callback", name, []) for name in given.callbacks if isinstance(name, str)],
        arguments=arguments,
    )


def refuse_other_parts(options: Options, given: Given) -> None:
    """`resume` takes objects only, and no other metric than the one that the search's results are in."""
    if any(isinstance(part, str) for part in (given.sampler, given.scheduler, given.metric, *given.callbacks)):
        raise InputError("resume: makes the parts that have names by itself; pass only objects")
    if given.metric and Objective(_import_path(given.metric)).label != Objective(options.metric).label:
        raise InputError(f"metric: this search is judged by '{options.metric}', which cannot be changed")


def make_parts(options: Options, given: Given) -> Parts:
    """The objects that were given, and for the rest those that `options` names."""
    sampler, scheduler = given.sampler, given.scheduler
    if sampler is None or isinstance(sampler, str):
        built_in = options.sampler in BUILT_IN_SAMPLERS
        sampler = options.sampler if built_in else _make("sampler", options.sampler, options)
    if scheduler is None or isinstance(scheduler, str):
        scheduler = Asha() if options.scheduler == "asha" else _make("scheduler", options.scheduler, options)
    if not isinstance(sampler, str | BaseSampler):
        raise InputError(f"sampler: '{options.sampler}' is not an Optuna sampler")
    if not isinstance(scheduler, Scheduler):
        raise InputError(f"scheduler: '{options.scheduler}' is not a subclass of search.Scheduler")
    callbacks = [_make("callback", name, options) for name in options.callbacks]
    callbacks += [callback for callback in given.callbacks if not isinstance(callback, str)]
    return Parts(sampler, scheduler, make_metric(options, given), [_as_callback(callback) for callback in callbacks])


def make_metric(options: Options, given: Given) -> Metric:
    if callable(given.metric):
        return Metric(options.metric, given.metric).checked()
    return _load("metric", options.metric, load_metric).checked()


def _name(kind: str, part: object, built_in: Collection[str]) -> str:
    if inspect.isclass(part):
        raise InputError(f"{kind}: give an instance of {part.__name__}, not the class")
    if not isinstance(part, str):
        return _import_path(part)
    if part.lower() in built_in:
        return part.lower()
    module, name = split_import_path(part)
    if not name:
        module, _, name = part.rpartition(".")
    if not module or name == "py":
        known = f"{suggestion(part, built_in)} (or file.py:Name)" if built_in else "give file.py:Name"
        raise InputError(f"{kind}: '{part}' is unknown; {known}")
    file = Path(module if module.endswith(".py") else f"{module}.py").expanduser()
    if module.endswith(".py") and not file.is_file():
        raise InputError(f"{kind}: there is no file {module}")
    return f"{file.resolve() if file.is_file() else module}:{name}"


def _import_path(part: object) -> str:
    """A lone file of the user's goes by its path, so that the run folder can keep a copy of it."""
    defined: Any = part if inspect.isroutine(part) else type(part)
    module = sys.modules.get(defined.__module__)
    file = Path(getattr(module, "__file__", None) or "")
    libraries = (sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib"))
    lone = file.suffix == ".py" and not getattr(module, "__package__", None) and defined.__module__ != "__main__"
    own = lone and not any(map(file.is_relative_to, libraries))
    return f"{file.resolve() if own else defined.__module__}:{defined.__qualname__}"


def _arguments(part: object) -> dict[str, Any]:
    """The arguments of its constructor that it keeps under their own names, and that JSON can hold."""
    found = {}
    for name in inspect.signature(type(part)).parameters:
        value = getattr(part, name, getattr(part, f"_{name}", None))
        try:
            found[name] = json.loads(json.dumps(value))
        except (TypeError, ValueError):
            continue
    return {name: value for name, value in found.items() if value is not None}


def _make(kind: str, name: str, options: Options) -> Any:
    """Call the class or function that `name` leads to, with the search's seed if it takes one."""
    found = _load(kind, name, lambda path: import_named(path, kind))
    if not callable(found):
        return found
    seed = {"seed": options.seed} if "seed" in inspect.signature(found).parameters else {}
    arguments = seed | options.arguments.get(kind, {})
    try:
        made = found(**arguments)
    except Exception as error:
        remedy = _PASS_AGAIN.format(kind) if kind in options.arguments else "name a function that returns one"
        raise InputError(f"{kind}: cannot make '{name}': {error}; {remedy}") from None
    if kind in options.arguments:
        call = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        log.info(
            f"The {kind} is made as {found.__name__}({call}). If it had other arguments, {_PASS_AGAIN.format(kind)}"
        )
    return made


_PASS_AGAIN = "pass it to search.resume({}=...)"


def _load(kind: str, name: str, load: Callable[[str], Any]) -> Any:
    try:
        return load(name)
    except InputError:
        if name.startswith("__main__:") or "<" in name:  # a script's own, a lambda, or one made inside a function
            raise InputError(f"{kind}: '{name}' cannot be imported; {_PASS_AGAIN.format(kind)}") from None
        raise


def _as_callback(callback: object) -> Callback:
    if isinstance(callback, Callback):
        return callback
    from search.cluster.tune_callbacks import TuneCallback, is_tune_callback

    if not is_tune_callback(callback):
        raise InputError(f"callback: {type(callback).__name__} is neither a search.Callback nor one of Ray Tune's")
    return TuneCallback(callback)

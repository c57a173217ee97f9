"""From records as tools nest them to flat rows, each of one question."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from qa_models.data.columns import NO_HINTS, USUAL_NAMES, Hints, plain_name
from qa_models.errors import InputError

_LEVELS = {"data": "entry", "paragraphs": "paragraph", "qas": "question"}  # SQuAD's nesting
_NOT_INHERITED = {*USUAL_NAMES["id"], "version"}


class Row(NamedTuple):
    place: str  # where it stands in the file
    fields: dict[str, Any]  # under the file's own names
    shares_context: bool = False  # whether the file gives the context once for several questions


def record_rows(records: Iterable[Any], name: str) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        yield from flatten(record, f"{name}, row {number}")


def document_rows(document: Any, name: str, hints: Hints = NO_HINTS, consume: bool = False) -> Iterator[Row]:
    """The rows of a whole JSON document. With `consume` its lists are emptied on the way, to free memory."""
    records = _table_records(document, hints) if isinstance(document, Mapping) else None
    if records is not None:
        return record_rows(records, name)
    return flatten(document, name, consume=consume)


def _table_records(document: Mapping[Any, Any], hints: Hints) -> Iterable[Any] | None:
    """The records of a table that is laid out as pandas' `to_json` and `to_dict` do it; None for anything else."""

    def names_question(names: Iterable[Any]) -> bool:
        return not set(hints.names_for("question")).isdisjoint(map(plain_name, names))

    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        if all(isinstance(cells, list) for cells in document["data"]):
            return (dict(zip(document["columns"], cells, strict=False)) for cells in document["data"])
    elif values and all(isinstance(value, dict) for value in values) and not _level(tuple(document)):
        if names_question(values[0]) or all(str(key).isdigit() for key in document):
            return values
        index = list(values[0])
        # Looking each cell up is slow in a large table, and needless where the columns are in one order.
        columns = [column.values() if list(column) == index else map(column.get, index) for column in values]
        return (dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True))
    elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values) and names_question(document):
        return (dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True))
    return None


@lru_cache(maxsize=1024)
def _level(names: tuple[Any, ...]) -> str | None:
    """The field under which a record with these fields holds further records."""
    spelled = {plain_name(name): name for name in names}
    if "question" in spelled:
        return None
    return next((spelled[level] for level in _LEVELS if level in spelled), None)


def flatten(record: Any, place: str, inherited: dict[str, Any] | None = None, consume: bool = False) -> Iterator[Row]:
    """Rows from any level of nesting: a file, an article, a paragraph, a labelling task or a question."""
    if isinstance(record, list):
        record = {"data": record}
    elif not isinstance(record, dict):
        if not isinstance(record, Mapping):
            raise InputError(f"{place}: expected an object with named fields, found {str(record)[:40]!r}")
        record = dict(record)
    level = _level(tuple(record))
    children = record[level] if level else None
    if hasattr(children, "tolist"):  # pandas holds nested lists as arrays.
        children = children.tolist()  # type: ignore[union-attr]
    if isinstance(children, dict) and level == "data" and not _level(tuple(children)):
        yield Row(place, _label_studio_task(record))
    elif level and isinstance(children, list | dict):
        children = [children] if isinstance(children, dict) else children
        passed, noun = (inherited or {}) | _inheritable(record), _LEVELS[plain_name(level)]
        for index, child in enumerate(children):
            if consume:
                children[index] = None
            yield from flatten(child, f"{place}, {noun} {index + 1}", passed, consume)
    elif inherited:
        yield Row(place, inherited | record, shares_context="context" not in record)
    elif len(record) != 1 or "header" not in record:  # An MRQA file begins with a header.
        yield Row(place, record)


def _inheritable(record: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in record.items()
        if isinstance(value, str | int | float) and plain_name(name) not in _NOT_INHERITED
    }


def _label_studio_task(task: dict[str, Any]) -> dict[str, Any]:
    """A task of the full JSON export, as the flat exports give it. A model's `predictions` are not labels."""
    row = {"id": task.get("id")} | task["data"]
    if "annotations" not in task and "completions" not in task:
        return row
    annotations = _objects(task.get("annotations") or task.get("completions"))
    done = [entry for entry in annotations if not (entry.get("was_cancelled") or entry.get("skipped"))]
    values = _objects([result.get("value") for entry in done for result in _objects(entry.get("result"))])
    spans = [value for value in values if "text" in value or "start" in value]
    # An answer that was imported with the task is what the annotation corrects.
    row = {name: value for name, value in row.items() if plain_name(name) not in ("answer", "answers", "answer_start")}
    return row | {"answer": spans, "annotation_id": done[0].get("id", "done") if done else None, "annotator": None}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

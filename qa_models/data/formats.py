"""Every accepted file format, as one stream of flat rows: a question with its context and labels."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from qa_models.errors import InputError
from qa_models.files.text import open_bytes, open_text

MAX_FILE_BYTES = 2_000_000_000
HEADER_SEARCH_LINES = 50

Row = tuple[str, dict[str, Any]]  # where it stands in the file, and its fields

_SYNONYMS = {
    "passage": "context",
    "paragraph": "context",
    "answer": "answers",
    "answer_text": "answers",
    "answers_text": "answers",
    "answers_answer_start": "answer_start",
    "question_text": "question",
    "question_id": "id",
    "qid": "id",
}
_COLUMNS = {"id", "title", "context", "question", "answers", "answer_start", "is_impossible"}


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    """'Answer Start' and 'answerStart' are both answer_start."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    plain = "_".join(words).lower()
    return _SYNONYMS.get(plain, plain)


def fields(record: Any, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InputError(f"{place}: expected an object with named fields, found {str(record)[:40]!r}")
    named = {field_name(key): value for key, value in record.items()}
    if len(named) < len(record):
        _refuse_repeated(list(map(field_name, record)), place)
    return named


def _refuse_repeated(names: list[str], place: str) -> None:
    if repeated := [name for name in sorted(_COLUMNS) if names.count(name) > 1]:
        raise InputError(f"{place}: more than one field gives the {repeated[0]}; keep one")


def file_rows(path: Path) -> Iterator[Row]:
    with open_bytes(path) as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        yield from _parquet_rows(path)
    elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: is a workbook or an archive; export the sheet as CSV (UTF-8)")
    else:
        with open_text(path, MAX_FILE_BYTES) as text:
            is_json = re.match(r'\s*(\{|\[\s*[\[\]{"])', text.read(4096))
            text.seek(0)
            yield from _json_rows(text, path) if is_json else _sheet_rows(text, path)


def record_rows(records: Iterable[Any], name: str) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        yield from _flatten(record, f"{name}, row {number}", {})


def _flatten(record: Any, place: str, inherited: dict[str, Any]) -> Iterator[Row]:
    """Rows from any level of SQuAD's nesting: a file, an article, a paragraph or a question."""
    if isinstance(record, list):
        record = {"data": record}
    own = fields(record, place)
    for key, noun in (("data", "entry"), ("paragraphs", "paragraph"), ("qas", "question")):
        if key in own and "question" not in own:
            children = own[key]
            if not isinstance(children, list):
                raise InputError(f"{place}: '{key}' should be a list")
            passed = inherited | {name: own[name] for name in ("title", "context") if name in own}
            for index, child in enumerate(children):
                children[index] = None  # Frees the parsed file as it is read.
                yield from _flatten(child, f"{place}, {noun} {index + 1}", passed)
            return
    yield place, inherited | own


def _json_rows(text: IO[str], path: Path) -> Iterator[Row]:
    contexts: dict[str, str] = {}

    def share_context(record: dict[str, Any]) -> dict[str, Any]:
        if isinstance(context := record.get("context"), str):
            record["context"] = contexts.setdefault(context, context)
        return record

    decoder = json.JSONDecoder(object_hook=share_context, strict=False)
    # JSON Lines is often named .json, so the content decides: one whole object, then another.
    first, second = (*islice((line[:1] + line.rstrip()[-1:] for line in text if line.strip()), 2), "")[:2]
    text.seek(0)
    line_number = 1
    try:
        if first == "{}" and second:
            for line_number, line in enumerate(text, 1):
                if line.strip():
                    yield from _flatten(decoder.decode(line.rstrip()), f"{path}, line {line_number}", {})
        else:
            yield from _flatten(decoder.decode(text.read()), str(path), {})
    except json.JSONDecodeError as error:
        cut_off = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it is cut off before its end" if cut_off else error.msg
        place = f"{path}, line {line_number + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to be question data") from None


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path) as stream:
        try:
            file = pq.ParquetFile(stream)
            size = sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))
            if size > MAX_FILE_BYTES:
                raise InputError(f"{path}: is over the limit of {MAX_FILE_BYTES / 1e6:,.0f} MB, uncompressed")
            batches = file.iter_batches(batch_size=1024)
            yield from record_rows(chain.from_iterable(batch.to_pylist() for batch in batches), str(path))
        except pa.ArrowException as error:
            raise InputError(f"{path}: not a readable Parquet file: {error}") from None


def _sheet_rows(text: IO[str], path: Path) -> Iterator[Row]:
    csv.field_size_limit(MAX_FILE_BYTES)
    header_line, delimiter, header = _find_header(text, path)
    names = list(map(field_name, header))
    _refuse_repeated(names, f"{path}, line {header_line}")
    width = max(n for n, name in enumerate(names, 1) if name)
    spaced = all(cell.startswith(" ") for cell in header[1:width])
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            place, line = f"{path}, line {line}", header_line + reader.line_num + 1
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(f"{place}: has more cells than the header; quote text that holds {delimiter!r}")
            row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
            if cells != header and any(row.get(name, "").strip() for name in ("context", "question", "answers")):
                yield place, row
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quotation mark is not closed or not doubled ({error})") from None


def _find_header(text: IO[str], path: Path) -> tuple[int, str, list[str]]:
    """The first line that names a context and a question column. Lines above it are titles."""
    first = None
    for number, line in enumerate(islice(text, HEADER_SEARCH_LINES), 1):
        first = first or line.strip()
        for delimiter in ",;\t|":
            header = next(csv.reader([line[:100_000]], delimiter=delimiter), [])
            if {"context", "question"} <= set(map(field_name, header)):
                return number, delimiter, header
    if not first:
        raise InputError(f"{path}: is empty")
    raise InputError(
        f"{path}: is not JSON or Parquet, and has no header row with 'context' and 'question' columns; "
        f"it begins {first[:60]!r}"
    )

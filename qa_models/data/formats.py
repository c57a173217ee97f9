"""Every accepted file, folder and Python object, as one stream of flat rows."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import IO, Any

from qa_models.data import sheets, tables, workbooks
from qa_models.data.columns import NO_HINTS, Hints
from qa_models.data.records import Row, document_rows, flatten, record_rows
from qa_models.errors import InputError, some
from qa_models.files.text import open_bytes, open_text

MAX_FILE_BYTES = 2_000_000_000

# A file or a folder; or in memory a DataFrame, a datasets.Dataset, a list of dicts or SQuAD's nested dict.
Data = str | os.PathLike[str] | Iterable[Any]

_TABLE_MAGIC = (b"PAR1", b"ARRO", b"\xff\xff\xff\xff")
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def as_path(data: object) -> Path | None:
    """None for data that is in memory."""
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def data_name(data: object) -> str:
    """What messages call it."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else f"the {type(data).__name__}"


def named_splits(data: Any) -> dict[str, Any]:
    """The splits of a DatasetDict, in memory or as `save_to_disk` wrote it. Other data has none."""
    path = as_path(data)
    if path and (path / "dataset_dict.json").is_file():
        return {state.parent.name: state.parent for state in sorted(path.glob("*/state.json"))}
    if isinstance(data, Mapping) and all(hasattr(part, "with_format") for part in data.values()):
        return {str(name): part for name, part in data.items()}
    return {}


class Source:
    """The rows of some data. Once they are read, `encoding` is that of a text file."""

    def __init__(self, data: Data, name: str, hints: Hints = NO_HINTS) -> None:
        self.data, self.name, self.hints = data, name, hints
        self.encoding: str | None = None

    def rows(self) -> Iterator[Row]:
        data = self.data
        if splits := named_splits(data):
            if len(splits) > 1:
                raise InputError(f"{self.name}: holds {len(splits)} splits ({some(splits)}); name one of them")
            (data,) = splits.values()
        if path := as_path(data):
            files = _files_of(path) if path.is_dir() else [path]
            return (row for file in files for row in self._file_rows(file))
        if (records := tables.table_records(data)) is not None:
            return record_rows(records, self.name)
        if isinstance(data, Mapping):
            return document_rows(data, self.name, self.hints)
        if isinstance(data, Iterable) and not isinstance(data, bytes) and not hasattr(data, "read"):
            return record_rows(data, self.name)
        raise InputError(f"expected a path, a DataFrame, a Dataset or a list of dicts, found {type(data).__name__}")

    def _file_rows(self, path: Path) -> Iterator[Row]:
        with open_bytes(path) as stream:
            magic = stream.read(4)
            stream.seek(0)
            if magic in _TABLE_MAGIC:
                yield from record_rows(tables.file_records(stream, magic, path, MAX_FILE_BYTES), str(path))
                return
            if magic in _WORKBOOK_MAGIC:
                yield from workbooks.workbook_rows(stream, path, self.hints, MAX_FILE_BYTES)
                return
        with open_text(path, MAX_FILE_BYTES) as text:
            self.encoding = text.encoding
            if is_json(text):
                yield from _json_rows(text, path, self.hints)
            else:
                yield from sheets.csv_rows(text, path, self.hints, MAX_FILE_BYTES)


def _files_of(folder: Path) -> list[Path]:
    """The shards of one table: those that `save_to_disk` lists, or Parquet files numbered under one name."""
    state = folder / "state.json"
    if state.is_file():
        try:
            return [folder / Path(entry["filename"]).name for entry in json.loads(state.read_bytes())["_data_files"]]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{state}: is not as `save_to_disk` writes it; save the data set again") from None
    files = sorted(folder.glob("[!._]*"))
    stems = {re.split(r"\d", file.name)[0] for file in files}
    if len(stems) == 1 and all(file.suffix == ".parquet" for file in files):
        return files
    raise InputError(f"{folder}: is a folder; name a file in it ({some(file.name for file in files) or 'it is empty'})")


def is_json(text: IO[str]) -> bool:
    """Also if a comment or a code fence comes first, so that the message about it speaks of JSON."""
    start = text.read(4096)
    text.seek(0)
    return re.match(r'\s*(?:(?:#|//|```).*\n\s*)*(\{|\[\s*[\[\]{"])', start) is not None


def is_json_lines(text: IO[str]) -> bool:
    """JSON Lines is often named .json, so the content decides: one whole object, then another."""
    ends = [line[:1] + line[-1:] for line in islice(filter(None, map(str.strip, text)), 2)]
    text.seek(0)
    return len(ends) == 2 and ends[0] == "{}"


def _json_rows(text: IO[str], path: Path, hints: Hints) -> Iterator[Row]:
    contexts: dict[str, str] = {}

    def share_context(record: dict[str, Any]) -> dict[str, Any]:
        if isinstance(context := record.get("context"), str):
            record["context"] = contexts.setdefault(context, context)
        return record

    line_number, name = 1, str(path)
    try:
        if is_json_lines(text):
            decode = json.JSONDecoder(strict=False).decode
            for line_number, line in enumerate(text, 1):
                if not line.isspace():
                    yield from flatten(decode(line.rstrip()), f"{name}, line {line_number}")
        else:
            content = text.read()
            text.close()  # Frees the file's bytes before it is parsed.
            document = json.loads(content, object_hook=share_context, strict=False)
            del content
            yield from document_rows(document, name, hints, consume=True)
    except json.JSONDecodeError as error:
        cut_off = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it is cut off before its end" if cut_off else error.msg
        place = f"{path}, line {line_number + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to be question data") from None

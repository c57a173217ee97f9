"""Records from typed tables: Parquet, Arrow, data frames and `datasets`."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from qa_models.errors import InputError
from qa_models.files.text import check_size

BATCH_ROWS = 512

Record = dict[str, Any]


def file_records(stream: IO[bytes], magic: bytes, path: Path, max_bytes: int) -> Iterator[Record]:
    """The records of a Parquet or an Arrow file that begins with `magic`."""
    import pyarrow as pa

    try:
        if magic == b"PAR1":
            yield from _arrow_records(_parquet_batches(stream, path, max_bytes))
        elif magic == b"ARRO":
            file = pa.ipc.open_file(stream)
            yield from _arrow_records(map(file.get_batch, range(file.num_record_batches)))
        else:
            yield from _arrow_records(pa.ipc.open_stream(stream))
    except pa.ArrowException as error:
        raise InputError(f"{path}: not a readable Parquet or Arrow file: {error}") from None


def _parquet_batches(stream: IO[bytes], path: Path, max_bytes: int) -> Iterator[Any]:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(stream)
    groups = range(metadata.num_row_groups)
    check_size(sum(metadata.row_group(n).total_byte_size for n in groups), max_bytes, path)
    # Read as dictionaries, a context that a thousand rows share is in memory once.
    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=[name for name in texts if "." not in name])
    for n in groups:
        yield from file.read_row_group(n, use_threads=False).to_batches()


def _arrow_records(batches: Iterable[Any]) -> Iterator[Record]:
    for batch in batches:
        names = batch.schema.names
        for values in zip(*map(_values, batch.columns), strict=True):
            yield dict(zip(names, values, strict=True))


def _values(column: Any) -> Iterator[Any]:
    """A column as Python values, made a few at a time."""
    if hasattr(column, "dictionary"):
        distinct = column.dictionary.to_pylist()
        return (None if index is None else distinct[index] for index in _values(column.indices))
    slices = (column.slice(start, BATCH_ROWS) for start in range(0, len(column), BATCH_ROWS))
    return chain.from_iterable(part.to_pylist() for part in slices)


def table_records(table: Any) -> Iterator[Record] | None:
    """The records of a table in memory, or None if it is not one. No library is imported to find that out."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _frame_records(table)
    if hasattr(table, "with_format") and hasattr(table, "iter"):
        parts = table.with_format("arrow").iter(BATCH_ROWS)
        return _arrow_records(batch for part in parts for batch in part.to_batches())
    if hasattr(table, "to_arrow"):
        table = table.to_arrow()
    return _arrow_records(table.to_batches()) if hasattr(table, "to_batches") else None


def _frame_records(frame: Any) -> Iterator[Record]:
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    names = list(map(str, frame.columns))
    for start in range(0, len(frame), BATCH_ROWS):
        for values in frame.iloc[start : start + BATCH_ROWS].to_numpy(object, na_value=None).tolist():
            yield dict(zip(names, values, strict=True))

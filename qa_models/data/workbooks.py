"""Rows from Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from qa_models.data.columns import Hints
from qa_models.data.records import Row
from qa_models.data.sheets import HEADER_SEARCH_LINES, missing_columns, no_header, rows_under
from qa_models.errors import InputError, some
from qa_models.files.text import check_size

Cell = tuple[int, int]  # its row and its column

_RETURN_IN_TEXT = re.compile(rb"\r[^<]*</t>")


def workbook_rows(stream: IO[bytes], path: Path, hints: Hints, max_bytes: int) -> Iterator[Row]:
    """The rows of the one sheet that holds questions."""
    from python_calamine import CalamineError, CalamineWorkbook

    is_excel = True  # Only of Excel's formats can the merged cells be read.
    if zipfile.is_zipfile(stream):
        archive = zipfile.ZipFile(stream)
        check_size(sum(member.file_size for member in archive.infolist()), max_bytes, path)
        is_excel = "mimetype" not in archive.namelist()
        stream = _with_returns_escaped(archive) or stream
    stream.seek(0)
    found, passed_over = {}, []
    try:
        workbook = CalamineWorkbook.from_filelike(stream)
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=is_excel)
            lines = _lines(sheet, sheet.merged_cell_ranges if is_excel else [])
            for _, cells in islice(lines, HEADER_SEARCH_LINES):
                if not missing_columns(cells, hints):
                    found[name] = cells, lines
                    break
                passed_over.append(cells)
    except CalamineError as error:
        raise InputError(f"{path}: is not a workbook that can be read ({error}); an archive must end in .zip") from None
    if not found:
        raise no_header(passed_over, path, hints)
    if len(found) > 1:
        raise InputError(f"{path}: has questions on {len(found)} sheets ({some(found)}); save each as its own file")
    ((name, (header, lines)),) = found.items()
    place = f"{path}, sheet {name}"
    return rows_under(header, ((f"{place}, row {number}", cells) for number, cells in lines), hints, place)


def _with_returns_escaped(archive: zipfile.ZipFile) -> IO[bytes] | None:
    """A copy in which cells keep their carriage returns, or None if they have none.

    openpyxl, and so pandas, writes them bare. An XML parser would drop them, and shift every later offset.
    """
    sheets = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
    if not any(_RETURN_IN_TEXT.search(archive.read(name)) for name in sheets):
        return None
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
        for name in archive.namelist():
            content = archive.read(name)
            if name in sheets:
                content = _RETURN_IN_TEXT.sub(lambda text: text[0].replace(b"\r", b"&#13;"), content)
            rewritten.writestr(name, content)
    return copy


def _lines(sheet: Any, merged: list[tuple[Cell, Cell]]) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells as text. A cell that is merged down several rows stands in each of them."""
    if not sheet.height:
        return
    continued = defaultdict(list)
    for (top, left), (bottom, _) in merged:
        for row in range(top + 1, min(bottom, sheet.end[0]) + 1):
            continued[row].append(left - sheet.start[1])
    above: list[str] = []
    for row, values in enumerate(sheet.iter_rows()):
        cells = [str(value).removesuffix(".0") if isinstance(value, float) else str(value) for value in values]
        for column in continued.get(row, ()):
            if 0 <= column < len(above):
                cells[column] = above[column]
        yield row + 1, cells
        above = cells

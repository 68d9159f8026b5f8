"""Excel's xlsx files, through calamine."""

import re
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from gdeep.data.limits import check_size
from gdeep.data.names import key
from gdeep.data.reading import Options
from gdeep.data.tables.frames import as_text, from_values
from gdeep.data.tables.layout import SEARCHED_ROWS, find_header, names_found
from gdeep.data.tables.numbers import decimal_mark
from gdeep.data.tables.table import Table
from gdeep.data.wording import listed
from gdeep.errors import InputError

_CELL_BYTES = 32
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(path: Path, wanted: Sequence[str], options: Options) -> Table:
    try:
        _check_declared_sizes(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(path, book, wanted, options.sheet)
            rows = sheet.to_python(skip_empty_area=False)
            was_a_choice = options.sheet is None and len(book.sheet_names) > 1
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is empty, damaged, locked with a password, or no xlsx workbook ({error}); "
            "save it again as xlsx or CSV"
        ) from None
    first = next(i for i, row in enumerate(rows) if any(cell != "" for cell in row))
    names, start = find_header(_texts(rows[first : first + SEARCHED_ROWS]), wanted)
    body = rows[first + start :]
    columns = [from_values([row[place] for row in body]) for place in range(len(names))]
    typed = (cell for row in body[:1000] for cell in row if isinstance(cell, str))
    decimal = options.decimal or decimal_mark(typed, separator="")
    table = Table(str(path), names, columns, np.arange(first + start, len(rows)) + 1, decimal)
    if was_a_choice:
        table.notes.append(f"read the sheet {sheet.name!r}; --sheet chooses another")
    return table


def _check_declared_sizes(path: Path) -> None:
    """The parser allocates a sheet's whole rectangle, even for one stray cell far away."""
    remedy = "delete the rows and columns beyond the table, or save it as CSV"
    with zipfile.ZipFile(path) as archive:
        check_size(str(path), sum(part.file_size for part in archive.infolist()), remedy)
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as part:
                if last := _LAST_CELL.search(part.read(4096)):
                    width = reduce(lambda total, letter: total * 26 + letter - 64, last[1], 0)
                    check_size(f"a sheet of {path}", width * int(last[2]) * _CELL_BYTES, remedy)


def _choose_sheet(
    path: Path, book: CalamineWorkbook, wanted: Sequence[str], asked: str | None
) -> CalamineSheet:
    """The first sheet with the most wanted names."""
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if asked is not None:
        names = [name for name in book.sheet_names if key(name) == key(str(asked))]
        if not names:
            raise InputError(f"{path} has no sheet {asked!r}; it has {listed(book.sheet_names)}")
    best, most = None, -1
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        head = _texts(sheet.to_python(nrows=SEARCHED_ROWS))
        is_empty = not any(cell.strip() for row in head for cell in row)
        if not is_empty and (found := names_found(find_header(head, wanted)[0], wanted)) > most:
            best, most = sheet, found
    if best is None:
        raise InputError(f"{path} is empty: it has no sheet with a table")
    return best


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[as_text(cell) for cell in row] for row in rows]

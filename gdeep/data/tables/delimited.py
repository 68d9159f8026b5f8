"""CSV and TSV. The first rows tell the layout; pyarrow then parses the file on all cores."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gdeep.data.limits import check_size
from gdeep.data.names import key
from gdeep.data.reading import Options
from gdeep.data.tables.layout import SEARCHED_ROWS, find_header
from gdeep.data.tables.numbers import MISSING, NO_NUMBER, decimal_mark, in_doubt
from gdeep.data.tables.table import Table
from gdeep.errors import InputError

_SEPARATORS = "\t;|,"  # at a tie the first wins: a comma may also be a decimal mark
_HEAD_CHARACTERS = 2**15
_LONGEST_LINE = 2**24
# As a number, 007 would lose its zeros, and a long code its last digits.
_CODE = re.compile(r"\s*(0\d+|\d{19,})\s*")
_DIGIT = re.compile(r"\d")


def read_delimited(
    path: Path, wanted: Sequence[str], verbatim: Sequence[str], options: Options
) -> Table:
    """The columns named in ``verbatim`` stay text, whatever they hold."""
    check_size(str(path), path.stat().st_size, "split the file")
    try:
        return _read(path, wanted, verbatim, options)
    except UnicodeError:
        raise InputError(
            f"{path} is not {options.encoding} text; save it as CSV UTF-8, or pass its encoding, "
            "such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}; look for a quote left open") from None


def _read(path: Path, wanted: Sequence[str], verbatim: Sequence[str], options: Options) -> Table:
    lines = _first_lines(path, options.encoding)
    separator = max(_SEPARATORS, key=lambda s: _regularity(lines[:SEARCHED_ROWS], s))
    if not _regularity(lines[:SEARCHED_ROWS], separator):
        separator = ";"  # one column, in which a comma belongs to its cell
    reader = csv.reader(lines, delimiter=separator)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    if not any(cell.strip() for row in rows[:SEARCHED_ROWS] for cell in row):
        raise InputError(f"{path} is empty, or begins with {SEARCHED_ROWS} empty rows")
    names, start = find_header(rows, wanted)
    body = [row for row in rows[start:] if any(map(str.strip, row))]
    if not body and len(lines) < SEARCHED_ROWS:
        raise InputError(f"{path} has no rows of data below its header")
    names = _fit_header(path, names, body)

    decimal = options.decimal or decimal_mark(itertools.chain(*body), separator)
    heads = zip(*(row for row in body if len(row) == len(names)), strict=True)
    types = {str(place): _type(cells, decimal) for place, cells in enumerate(heads)}
    kept = {*map(key, verbatim)}
    types |= {str(place): pa.string() for place, name in enumerate(names) if key(name) in kept}
    convert = pa.csv.ConvertOptions(
        column_types={place: kind for place, kind in types.items() if kind is not None},
        null_values=[*MISSING, *map(str.lower, MISSING)],
        true_values=[],
        false_values=[],
        decimal_point=decimal or ".",
    )
    layout = {
        "skip_rows": ends[start - 1] if start else 0,
        "column_names": [str(place) for place in range(len(names))],
        "encoding": options.encoding,
        # Each block costs some time for every column, so wide tables need large ones.
        "block_size": min(max(2**20, 4096 * len(names), 2 * max(map(len, lines))), 2**27),
    }
    columns, numbers = _parse(path, separator, layout, convert, start)
    if any(pa.types.is_binary(column.type) for column in columns):
        raise UnicodeError
    table = Table(str(path), names, columns, numbers, decimal)
    # The parser lets a quote that is never closed take in the rest of the file.
    last = str(table.columns[-1][-1].as_py()).splitlines() if len(numbers) else []
    if len(last) > 1 and all(line.count(separator) >= len(names) - 1 for line in last[1:] if line):
        raise InputError(f"{path}, row {numbers[-1]}: a quote is never closed; close or delete it")
    return table


def _first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    size = 0
    try:
        text = io.TextIOWrapper(pa.input_stream(str(path)), encoding, newline="")
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}; try cp1252 or utf-16") from None
    with text:
        while len(lines) < SEARCHED_ROWS or size < _HEAD_CHARACTERS:
            if not (line := text.readline(_LONGEST_LINE)):
                break
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path} has a line over {_LONGEST_LINE:,} characters long")
            lines.append(line if lines else line.removeprefix("\ufeff"))
            size += len(line)
    return lines or [""]


def _regularity(lines: Sequence[str], separator: str) -> int:
    """How many rows this separator cuts into the same number of cells."""
    rows = csv.reader((line for line in lines if not line.startswith("# ")), delimiter=separator)
    try:
        widths = Counter(len(row) for row in rows if row)
    except csv.Error:  # cut at the wrong places, a cell can grow past the parser's limit
        return 0
    is_one_column = next(iter(widths), 1) == 1 and widths[1] > widths.total() / 2
    return 0 if is_one_column else max((n for width, n in widths.items() if width > 1), default=0)


def _fit_header(path: Path, names: list[str], body: Sequence[Sequence[str]]) -> list[str]:
    """Allow for a separator at the end of the header alone, or of every other row."""
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    rows = (row for row in (names, *body) if row is names or len(row) == width)
    if any(cell.strip() for row in rows for cell in row[min(width, len(names)) :]):
        raise InputError(
            f"{path} has {len(names)} names in its header but {width} cells in most rows; give "
            "each column a name, and put quotes around cells that hold the separator"
        )
    return (names + [""] * width)[:width]


def _type(cells: Sequence[str], decimal: str | None) -> Any:
    """The type for a column that begins with these cells, unless the parser may find it."""
    values = set(cells)
    if any(map(_CODE.fullmatch, values)) or (not decimal and any(map(in_doubt, values))):
        return pa.string()
    words = {value.strip().lower() for value in values} - NO_NUMBER
    if 1 < len(words) < len(cells) / 4 and not any(map(_DIGIT.search, words)):
        return pa.dictionary(pa.int32(), pa.string())  # quicker now than after the parse
    return None


def _parse(
    path: Path, separator: str, layout: dict[str, Any], convert: Any, start: int
) -> tuple[list[Any], Any]:
    """The columns, and each row's number."""

    def parse(threads: bool, **more: Any) -> Any:
        return pa.csv.read_csv(
            str(path),
            pa.csv.ReadOptions(use_threads=threads, **layout),
            pa.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, newlines_in_values=True, **more
            ),
            convert,
        )

    odd = []

    def skip_if_blank(row: Any) -> str:
        odd.append((row.number - layout["skip_rows"] + start, row))
        return "error" if row.text.strip(f"{separator} \t\x1a") else "skip"

    try:
        table = parse(True)
    except pa.ArrowInvalid:
        try:  # only a lone thread knows which row it is at
            table = parse(False, invalid_row_handler=skip_if_blank)
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise UnicodeError from None
            if not odd or "columns, got" not in str(error):
                raise csv.Error("a cell seems to have no end") from error
            number, row = odd[-1]
            raise InputError(
                f"{path}, row {number}: expected {row.expected_columns} cells but got "
                f"{row.actual_columns} in {row.text!r:.60}; mend its separators and quotes, "
                "or delete it"
            ) from None
    numbers = np.arange(start + 1, start + 1 + len(table) + len(odd))
    return table.columns, np.delete(numbers, [n - start - 1 for n, _ in odd]) if odd else numbers

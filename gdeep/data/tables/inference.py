"""Deciding what each column of a table is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdeep.data.reading import Options
from gdeep.data.tables.categories import UNKNOWN, Categories
from gdeep.data.tables.dates import is_time, is_written_date
from gdeep.data.tables.numbers import is_written_number, plain_text
from gdeep.data.tables.table import Cells, Table, is_numeric

# Why a column is left out.
IDENTIFIER, EMPTY = "an identifier", "empty"
_FREE_TEXT, _NAMELESS, _NESTED = "text that rarely repeats", "no name", "not numbers or text"

_SAMPLE_ROWS, _RUN_ROWS = 2000, 100
_FEW_VALUES = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(uu)?id$|^id[\W_]|^(index|row|unnamed: \d+)$)|[a-z]I[dD]$")


def column_type(table: Table, place: int, options: Options) -> str:
    """Returns "number", "date" or "category", or else why the column is left out."""
    name, cells = table.names[place], table.columns[place]
    if not name:
        return _NAMELESS
    if cells.null_count == len(cells):
        return EMPTY
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return _NESTED
    if is_time(cells):
        return "date"
    is_named_id = _ID_NAME.search(name) is not None
    if is_numeric(cells) and not is_named_id:
        return IDENTIFIER if _counts_rows(cells) and len(table.names) > 2 else "number"
    some = sample(cells)
    kind = "category" if is_named_id else content(some)
    if kind != "category":
        return kind
    counts = Categories(some, options.match_case).counts()
    counts.pop(UNKNOWN, None)
    if not counts:
        return EMPTY
    alone = sum(count == 1 for count in counts.values())
    if is_named_id and len(counts) > counts.total() / 3 and (alone or len(counts) > _FEW_VALUES):
        return IDENTIFIER
    if alone == counts.total() > 2 or (alone > max(counts.total() / 2, _FEW_VALUES)):
        return _FREE_TEXT
    return "category"


def sample(cells: Cells) -> Cells:
    """Cells from all over a column."""
    if len(cells) <= 2 * _SAMPLE_ROWS:
        return cells
    starts = np.linspace(0, len(cells) - _RUN_ROWS, _SAMPLE_ROWS // _RUN_ROWS, dtype=int).tolist()
    runs = (cells.slice(start, _RUN_ROWS) for start in starts)
    some = pa.chunked_array([chunk for run in runs for chunk in run.chunks])
    is_mostly_empty = some.null_count > len(some) / 2
    return cells.drop_null()[:_SAMPLE_ROWS] if is_mostly_empty else some


def content(cells: Cells) -> str:
    """Whether cells hold numbers, dates or names. A few slips leave them numbers or dates."""
    if is_numeric(cells):
        return "number"
    if pa.types.is_dictionary(cells.type):
        return "category"
    text = plain_text(cells).drop_null().combine_chunks()
    if not len(text):
        return "category"
    is_number = is_written_number(text)
    if is_number.mean() < 0.5:
        return "date" if is_written_date(text).mean() > 0.5 else "category"
    if pc.any(pc.match_substring_regex(text, r"^0\d+$")).as_py():
        return "category"  # codes, such as postal ones
    words = text.filter(~is_number)
    kinds = len(words.unique())
    is_common = len(words) > max(2, len(text) / 20)
    is_scale = len(text.unique()) <= _FEW_VALUES and len(words) > 2 * kinds  # 1, 2, 3+
    is_code = kinds > _FEW_VALUES and len(words) > len(text) / 5  # 113803, PC 17599
    return "category" if is_common and (is_scale or is_code) else "number"


def _counts_rows(cells: Cells) -> bool:
    """Whether the numbers run 0, 1, 2 or 1, 2, 3, perhaps with a few rows taken out."""
    first, last = cells[0].as_py(), cells[-1].as_py()
    if first not in (0, 1) or cells.null_count or not 10 <= len(cells) <= last + 1:
        return False
    steps = np.diff(np.asarray(cells))
    return bool((steps >= 1).all() and (steps == 1).mean() > 0.9)

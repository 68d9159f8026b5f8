"""Dates as numbers: days since 30 December 1899, as spreadsheets count them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gdeep.data.tables.numbers import plain_text
from gdeep.data.tables.table import Cells, Table, as_mask, is_numeric

_DAYS_BEFORE_1970 = 25569
_SERIALS = 10_000, 80_000  # 1927 to 2119: other numbers in a column of dates are something else
_EARLIEST = -300_000  # "%Y" also takes a year of two digits, as one in antiquity
_CLEAR: tuple[str, ...]
_CLEAR = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%Y")
_CLEAR += ("%d-%b-%y", "%b %d, %Y", "%b %d %Y")
_BY_ORDER = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}
_TIMES = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S%z", " %I:%M:%S %p", " %I:%M %p")
_END_OF_MONTH = r"^([^:]*[^\d:])?(29|3[01])([-/., ]|$)"
_DATE_LIKE = r"^(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d{1,2},? )\d{1,4}"


def is_time(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def is_written_date(text: Cells) -> NDArray[np.bool_]:
    """For each cell of ``plain_text``."""
    return ~np.isnan(_parse(text, (*_CLEAR, *_BY_ORDER["dmy"], *_BY_ORDER["mdy"])))


def days(table: Table, place: int, order: str | None) -> NDArray[np.float64]:
    """A column as days, NaN where unknown. ``order`` is the user's word on 01/02/2024."""
    cells, problem = table.columns[place], "is not a date; write it as 2024-01-31"
    if is_time(cells):
        return _days(cells)
    if is_numeric(cells):
        serials = np.asarray(cells.cast(pa.float64(), safe=False))
        if (bad := (serials < _SERIALS[0]) | (serials > _SERIALS[1])).any():
            raise table.bad_cell(place, int(bad.argmax()), problem)
        return serials
    text = plain_text(cells)
    known = as_mask(text.is_valid())
    readings = [_parse(text, _BY_ORDER[o] + _CLEAR) for o in ([order] if order else _BY_ORDER)]
    whole = [reading for reading in readings if not np.isnan(reading[known]).any()]
    if not whole:
        bad = min((known & np.isnan(reading) for reading in readings), key=np.count_nonzero)
        raise table.bad_cell(place, int(bad.argmax()), problem)
    if (differs := known & (whole[0] != whole[-1])).any():
        problem = "could have the day or the month first; pass --date-order dmy or --date-order mdy"
        raise table.bad_cell(place, int(differs.argmax()), problem)
    return whole[0]


def _days(times: Cells) -> NDArray[np.float64]:
    stamps = times.cast(pa.timestamp("ms", getattr(times.type, "tz", None)), safe=False)
    milliseconds: NDArray[np.float64] = np.asarray(
        stamps.cast(pa.int64()).cast(pa.float64(), safe=False)
    )
    return milliseconds / 86_400_000 + _DAYS_BEFORE_1970


def _parse(text: Cells, formats: tuple[str, ...]) -> NDArray[np.float64]:
    """Each cell by the first format that fits it, or NaN."""
    result = np.full(len(text), np.nan)
    pending = np.flatnonzero(as_mask(pc.match_substring_regex(text, _DATE_LIKE)))
    text = pc.replace_substring_regex(text.take(pending), r"(\d)T(\d)", r"\1 \2")
    text = pc.replace_substring_regex(text, r"(:\d\d)\.\d+", r"\1")
    for layout in (date + time for date in formats for time in _TIMES):
        if not len(pending):
            break
        times = pc.strptime(text, layout, "s", error_is_null=True)
        found = _days(times)
        fits = found > _EARLIEST
        if fits.any() and "%Y" in layout and "%z" not in layout:
            # Older versions of Arrow take 30 February for a day in March.
            is_late = pc.match_substring_regex(text, _END_OF_MONTH)
            fits &= ~as_mask(pc.and_(is_late, pc.less(pc.day(times), 4)))
        result[pending[fits]] = found[fits]
        pending, text = pending[~fits], text.filter(~fits)
    return result

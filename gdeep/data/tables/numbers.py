"""Numbers as people write them: 1,234.5, 1.234,5, 1 234,5, $12 and 12%."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gdeep.data.tables.table import Cells, Table, as_mask, is_numeric

# In any column these mean that the value is unknown.
MISSING: tuple[str, ...]
MISSING = ("", "NA", "N/A", "NaN", "NULL", "?", "<NA>", "NaT", "#N/A", "#DIV/0!", "#VALUE!")
MISSING += ("#REF!", "#NUM!", "#NAME?", "#NULL!")
# Among numbers and dates so do these, which among words may be values.
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}")
NO_NUMBER = {word.lower() for word in (*MISSING, *_DASHES, "None", ".", "n.a.", "\\N")}

_EXPONENT = r"([eE][+-]?\d+)?"
_WRITTEN_WITH = {
    ".": rf"^[+-]?(([1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}}(\.\d*)?)|(\d+\.?\d*|\.\d+){_EXPONENT})$",
    ",": rf"^[+-]?(([1-9]\d{{0,2}}(\.\d{{3}})+(,\d*)?)|(\d+,?\d*|,\d+){_EXPONENT})$",
}
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_SPACED = r"^[+-]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$"  # noqa: RUF001
_CURRENCIES = "$€£¥₹"


def plain_text(cells: Cells) -> Cells:
    """Cells as text without padding or full-width forms; null where the value is unknown."""
    text = pc.utf8_trim(pc.utf8_normalize(cells.cast(pa.string()), "NFKC"), ' \t\r\n\0"')
    unknown = pc.is_in(pc.ascii_lower(text), pa.array(NO_NUMBER))
    return pc.if_else(unknown, None, text)


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that these cells of a file show it to use; None if that stays open."""
    marked = [cell.strip() for cell in cells if "." in cell or "," in cell]
    text = _bare(pa.array(marked, pa.string()))
    point, comma = (as_mask(pc.match_substring_regex(text, _WRITTEN_WITH[m])) for m in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if points or commas:
        return "." if points >= commas else ","
    # Where commas are decimal marks, semicolons separate the cells.
    has_comma = any("," in cell for cell in marked if re.match(_EITHER, cell))
    return "." if separator == "," or (separator != ";" and not has_comma) else None


def in_doubt(cell: str) -> bool:
    return re.match(_EITHER, cell.strip()) is not None


def is_written_number(text: Cells) -> NDArray[np.bool_]:
    """For each cell of ``plain_text``."""
    return as_mask(pc.match_substring_regex(_bare(text), "|".join(_WRITTEN_WITH.values())))


def numbers(table: Table, place: int, decimal: str | None, remedy: str) -> Cells:
    """A column as Arrow numbers, null where unknown. ``decimal`` is the user's word on it."""
    cells = table.columns[place]
    if is_numeric(cells):
        return cells
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.float64())
    written = plain_text(cells)
    text = _bare(written)
    point, comma = (as_mask(pc.match_substring_regex(text, _WRITTEN_WITH[m])) for m in ".,")
    bad = as_mask(text.is_valid()) & ~point & ~comma
    if bad.any():
        raise table.bad_cell(place, int(bad.argmax()), f"is not a number; {remedy}")
    shown = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
    mark = decimal or (None if len(shown) == 2 else shown[0] if shown else table.decimal)
    if mark is None and (doubtful := as_mask(pc.match_substring_regex(text, _EITHER))).any():
        problem = "could have decimals or thousands; pass --decimal . or --decimal ,"
        raise table.bad_cell(place, int(doubtful.argmax()), problem)
    text = pc.if_else(
        comma if mark == "," else comma & ~point,
        pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."),
        pc.replace_substring(text, ",", ""),
    )
    values = text.cast(pa.float64())
    # A spreadsheet holds 12% as 0.12.
    return pc.if_else(pc.ends_with(written, "%"), pc.divide(values, 100.0), values)


def _bare(text: Cells) -> Cells:
    """Without a percent sign, spaces between thousands, or the column's first currency sign."""
    if not pc.any(pc.match_substring_regex(text, r"[^\d.,eE+-]")).as_py():
        return text
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    priced = text.filter(pc.match_substring_regex(text, f"[{_CURRENCIES}]"))
    sign = next(s for s in _CURRENCIES if s in priced[0].as_py()) if len(priced) else "%"
    text = pc.replace_substring_regex(text, f"^([+-]?)[{sign}] ?| ?[{sign}]$", r"\1")
    joined = pc.replace_substring_regex(text, "[ '\N{RIGHT SINGLE QUOTATION MARK}]", "")
    return pc.if_else(pc.match_substring_regex(text, _SPACED), joined, text)

"""From columns to x: numbers and dates first, then a 0 or 1 for each value of each category."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import gmat
from gdeep.data.limits import check_size
from gdeep.data.names import in_order, key
from gdeep.data.reading import Options
from gdeep.data.tables.categories import UNKNOWN, Categories
from gdeep.data.tables.dates import days
from gdeep.data.tables.numbers import numbers
from gdeep.data.tables.table import Cells, Table
from gdeep.data.wording import counted, listed

MOST_VALUES = 100  # of a category column; rarer ones count as new

Column = dict[str, Any]  # an entry of the schema
_MEDIAN_ROWS = 2000
_PIXEL_COLUMNS = 256
_BLOCK_CELLS = 2**17  # fits a core's cache while it turns from columns into rows


def encode(
    table: Table, columns: dict[int, Column], options: Options, match_case: bool, learn: bool
) -> NDArray[Any]:
    """x from ``columns``, by their places. With ``learn`` they gain their fills and values."""
    amounts = {place: c for place, c in columns.items() if c["type"] != "category"}
    named = {place: c for place, c in columns.items() if c["type"] == "category"}
    remedy = "mend or empty the cell, or delete the row if it is not data"
    if learn:
        remedy += "; or name the column in --ignore or --categorical"

    def parse(place: int) -> Cells:
        if columns[place]["type"] == "date":
            return pa.array(days(table, place, options.date_order))
        return numbers(table, place, options.decimal, remedy)

    def group(place: int) -> tuple[Categories, NDArray[np.int64]]:
        column = columns[place]
        cells = Categories(table.columns[place], match_case, column.get("values", ()))
        if learn:
            column["values"] = _common_values(cells)
        return cells, cells.places(column["values"])

    with ThreadPoolExecutor(gmat.usable_cores()) as pool:
        width, marks = len(amounts), []
        for column, (cells, places) in zip(named.values(), pool.map(group, named), strict=True):
            table.notes += _notes_on(column, cells, learn)
            marks.append((width, places))
            width += len(column["values"])
        check_size(f"{table.source} as numbers", len(table) * width * 8, "use a part of it")
        x, gaps = _assemble([*map(parse, amounts)], marks, (len(table), width), pool)
    if learn:
        for i, column in enumerate(amounts.values()):
            column["fill"] = _median(x[:, i])
    if len(gaps):
        _fill(table, amounts, x, gaps)
    return x


def _assemble(
    columns: Sequence[Cells],
    marks: Sequence[tuple[int, NDArray[np.int64]]],
    shape: tuple[int, int],
    pool: ThreadPoolExecutor,
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """x, and where its numbers are not finite, as indices into ``x[:, : len(columns)].flat``.

    ``marks`` has each category's first column in x, and the offset of each row's 1 from there.
    """
    names = [str(i) for i in range(len(columns))]
    numeric = pa.table(columns or [np.zeros(shape[0])], names or ["0"])
    blocks = [b for b in numeric.to_batches(max(4096, _BLOCK_CELLS // shape[1])) if len(b)]
    starts = np.cumsum([0, *map(len, blocks)]).tolist()

    def copy(x: NDArray[Any], block: Any, start: int) -> NDArray[np.intp] | None:
        """Returns None if the numbers do not fit x's dtype."""
        rows = x[start : start + len(block)]
        values = block.to_tensor(null_to_nan=True, row_major=False).to_numpy()[:, : len(columns)]
        if x.dtype == np.uint8:
            with np.errstate(invalid="ignore"):
                values, exact = values.astype(np.uint8), values
            if not np.array_equal(values, exact):
                return None
        rows[:, : len(columns)] = values
        firsts = np.arange(0, rows.size, shape[1])
        for first, places in marks:
            offsets = places[start : start + len(block)]
            rows.reshape(-1)[firsts + first + np.maximum(offsets, 0)] = offsets >= 0
        is_gap = ~np.isfinite(values)
        return (np.flatnonzero(is_gap) if is_gap.any() else firsts[:0]) + start * len(columns)

    x = np.zeros(shape, np.uint8)  # as pixels, they take an eighth of the memory and less time
    may_be_pixels = len(columns) >= _PIXEL_COLUMNS and copy(x, blocks[0], 0) is not None
    for dtype in (np.uint8, np.float64)[not may_be_pixels :]:
        x = np.zeros(shape, dtype)
        gaps = [found for found in pool.map(partial(copy, x), blocks, starts) if found is not None]
        if len(gaps) == len(blocks):
            break
    return x, np.concatenate(gaps)


def _median(values: NDArray[Any]) -> float:
    for some in (values[:: max(1, len(values) // _MEDIAN_ROWS) | 1], values):
        if len(known := np.sort(some[np.isfinite(some)].astype(np.float64))):
            return float(known[(len(known) - 1) // 2] / 2 + known[len(known) // 2] / 2)
    return 0.0


def _fill(table: Table, columns: dict[int, Column], x: NDArray[Any], gaps: NDArray[Any]) -> None:
    rows, places = np.divmod(gaps, len(columns))
    entries = list(columns.items())
    if (infinite := np.isinf(x[rows, places])).any():
        row, i = int(rows[infinite][0]), places[infinite][0]
        raise table.bad_cell(entries[i][0], row, "is not finite; mend or empty the cell")
    x[rows, places] = np.array([column.get("fill", np.nan) for _, column in entries])[places]
    if np.isnan(x[rows[0], places[0]]):
        problem = "is missing, and the model knows no value to fill in; mend the cell"
        raise table.bad_cell(entries[places[0]][0], int(rows[0]), problem)
    counts = np.bincount(places)
    each = [f"{counts[i]:,} in {entries[i][1]['name']!r}" for i in np.flatnonzero(counts)]
    table.notes.append(
        f"filled {counted(len(rows), 'missing value')} with the column's median: "
        + ", ".join(each[:12] + ["..."] * (len(each) > 12))
    )


def _common_values(categories: Categories) -> list[str]:
    counts = categories.counts()
    return in_order(sorted(counts, key=lambda value: (-counts[value], key(value)))[:MOST_VALUES])


def _notes_on(column: Column, cells: Categories, learn: bool) -> Iterator[str]:
    name, counts = column["name"], cells.counts()
    if missing := counts.pop(UNKNOWN, 0):
        yield f"{name!r} has {counted(missing, 'missing value')}, marked as unknown"
    if merged := cells.merged():
        yield f"in {name!r}, read {', '.join(merged[:5])}"
    if others := cells.outside(column["values"]):
        yield (
            f"{name!r} has {counted(others.total(), 'row')} with a {'rare' if learn else 'new'} "
            f"category, read as none of the known ones: {listed(others, 5)}"
        )

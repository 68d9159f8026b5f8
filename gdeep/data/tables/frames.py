"""Tables whose cells have types: Parquet files, data frames, and columns of Python values."""

import math
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gdeep.data.limits import check_size
from gdeep.data.tables.numbers import in_doubt
from gdeep.data.tables.table import Cells, Table
from gdeep.errors import InputError


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        size = max(unpacked, about.num_rows * about.num_columns * 8)
        check_size(str(path), size, "split the file")
        table = file.read()
    names = ["" if n.startswith("__index_level_") else n for n in table.column_names]
    return Table(str(path), names, [*map(_usual, table.columns)], np.arange(len(table)) + 1)


def read_frame(frame: Any) -> Table:
    """A data frame of any library, or a dict of columns or of one row. Its rows count from 0."""
    if hasattr(frame, "items"):
        items = [*frame.items()]
        names, columns = [str(name) for name, _ in items], [_column(cells) for _, cells in items]
    else:
        table = pa.table(frame)
        names, columns = table.column_names, table.columns
    lengths = sorted({len(column) for column in columns})
    if len(lengths) != 1:
        raise InputError(f"the table needs columns of one length but has lengths {lengths}")
    return Table("the table", names, [*map(_usual, columns)], np.arange(lengths[0]))


def _column(values: Any) -> Cells:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        values = [values]  # a dict may be one row
    if getattr(values, "dtype", object) == object:  # noqa: E721
        return from_values(list(values))
    if hasattr(values, "cat"):  # pandas allows categories of any type, such as intervals
        values = values.cat.rename_categories(as_text)
    cells = pa.array(values, from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def from_values(values: Sequence[Any]) -> Cells:
    """Numbers if every value is one or is empty, else text."""
    if all(type(v) in (float, int) or v is None or (type(v) is str and not v) for v in values):
        floats = [None if value in (None, "") else float(value) for value in values]
        return pa.chunked_array([pa.array(floats, pa.float64(), from_pandas=True)])
    return pa.chunked_array([pa.array(map(as_text, values), pa.string(), size=len(values))])


def as_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, numbers.Real) and math.isfinite(value):
        text = str(value).removesuffix(".0")
        return text + "0" * in_doubt(text)  # so that 1.234 cannot be taken for thousands
    return "" if value is None else str(value)


def _usual(cells: Cells) -> Cells:
    """The cells in a type that the rest of this package knows."""
    if isinstance(cells.type, pa.BaseExtensionType):  # such as UUIDs, or pandas's periods
        cells = cells.cast(cells.type.storage_type)
    if pa.types.is_fixed_size_binary(cells.type):
        return cells.cast(pa.binary())
    if pa.types.is_decimal(cells.type) or pa.types.is_float16(cells.type):
        return cells.cast(pa.float64())
    if pa.types.is_duration(cells.type):
        return cells.cast(pa.duration("ms"), safe=False).cast(pa.int64())
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells

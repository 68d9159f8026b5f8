"""A table as x and y: by what its columns hold, or by a model's schema."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gdeep.data.reading import Options, Reading, Schema
from gdeep.data.tables.delimited import read_delimited
from gdeep.data.tables.features import Column, encode
from gdeep.data.tables.frames import read_frame, read_parquet
from gdeep.data.tables.inference import EMPTY, IDENTIFIER, column_type
from gdeep.data.tables.table import Table
from gdeep.data.tables.target import USUAL_NAMES, find_label, read_target
from gdeep.data.wording import listed
from gdeep.errors import InputError

_USED = ("number", "date", "category")


def read_table(source: Any, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    try:
        return _read(source, options, schema, labelled)
    except pa.ArrowException as error:
        name = source if isinstance(source, Path) else "the table"
        raise InputError(f"cannot read {name}: {error}") from None
    finally:
        pa.default_memory_pool().release_unused()  # or Arrow holds it all through the training


def _read(source: Any, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    label = options.label or (schema or {}).get("label")
    wanted = [column["name"] for column in (schema or {}).get("columns", ())]
    wanted += [label] if label else USUAL_NAMES
    identifiers = () if labelled else (schema or {}).get("identifiers", ())
    table = _open(source, wanted, identifiers, options)
    table.trim()
    if not schema:
        return _by_content(table, options)
    reading = _by_schema(table, options, schema, labelled)
    reading.identifiers = {
        name: [*map(_identifier, table.columns[place].to_pylist())]
        for name in identifiers
        for place in table.matches(name)[:1]
    }
    return reading


def _open(source: Any, wanted: Sequence[str], verbatim: Sequence[str], options: Options) -> Table:
    if not isinstance(source, Path):
        return read_frame(source)
    if source.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(source)
    if source.suffix.lower() in (".xlsx", ".xlsm"):
        from gdeep.data.tables.workbook import read_workbook

        return read_workbook(source, wanted, options)
    return read_delimited(source, wanted, verbatim, options)


def _by_content(table: Table, options: Options) -> Reading:
    label = find_label(table, options.label)
    y, classes = read_target(table, label, options, None, options.image_shape is not None)
    types = _types(table, label, options)
    # Stable, so that numbers keep the file's order: they may be pixels.
    used = sorted((p for p in types if types[p] in _USED), key=lambda p: types[p] == "category")
    columns = {table.find(table.names[p]): {"name": table.names[p], "type": types[p]} for p in used}
    left_out = defaultdict(list)
    for place, reason in types.items():
        if reason not in _USED and (table.names[place] or table.columns[place].type != pa.null()):
            left_out[reason].append(table.names[place] or place + 1)
    reasons = "; ".join(f"{listed(names)} ({reason})" for reason, names in left_out.items())
    if not columns:
        cause = f"left out {reasons}" if reasons else "it needs one beside the label"
        raise InputError(f"{table.source} has no column to learn from; {cause}")
    if reasons:
        table.notes.append(f"left out {reasons}; --numeric or --categorical keeps a column")
    x = encode(table, columns, options, options.match_case, learn=True)
    schema = {
        "kind": "table",
        "shape": _shape(table, x.shape[1], options.image_shape),
        "label": table.names[label],
        "classes": classes,
        "columns": list(columns.values()),
        "identifiers": [table.names[p] for p in types if types[p] == IDENTIFIER],
        "match_case": options.match_case,
    }
    return _reading(table, x, y, schema)


def _types(table: Table, label: int, options: Options) -> dict[int, str]:
    """By place, each column's type or why it is left out; but not the label's or ignored ones."""
    named = (*options.ignore, *options.categorical, *options.numeric)
    if absent := [name for name in named if not table.matches(name)]:
        raise table.lacks(absent)
    ignored = {label, *(place for name in options.ignore for place in table.matches(name))}
    given = {table.find(name): "category" for name in options.categorical}
    given |= {table.find(name): "number" for name in options.numeric}
    types = {
        place: given.get(place) or column_type(table, place, options)
        for place in range(len(table.names))
        if place not in ignored
    }
    if options.image_shape:  # a bad cell or an empty column must not shift the pixels
        is_pixel = ("category", EMPTY)
        types |= {p: "number" for p in types if types[p] in is_pixel and table.names[p]}
    return types


def _shape(table: Table, width: int, image_shape: Sequence[int] | None) -> list[int]:
    if image_shape is None:
        return [width]
    shape = [*image_shape, 1][:3]
    if math.prod(shape) != width:
        raise InputError(
            f"pictures of {'x'.join(map(str, shape))} need {math.prod(shape):,} pixel columns but "
            f"{table.source} has {width:,}; mend --image-shape, or --ignore the other columns"
        )
    return shape


def _by_schema(table: Table, options: Options, schema: Schema, labelled: bool) -> Reading:
    label, y = options.label or schema.get("label"), None
    if labelled:
        y, _ = read_target(table, find_label(table, label), options, schema, False)
    if "columns" in schema:
        columns = _match(table, schema["columns"])
    else:
        columns = _in_file_order(table, [label] if label else USUAL_NAMES, schema, options)
    x = encode(table, columns, options, schema.get("match_case", False), learn=False)
    return _reading(table, x, y, schema)


def _identifier(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():  # as a workbook holds whole numbers
        cell = int(cell)
    return "" if cell is None else str(cell).strip()


def _match(table: Table, columns: Sequence[Column]) -> dict[int, Column]:
    # Of a model's "x" and "X", one must not stand in for the other.
    exact = {column["name"] for column in columns} & {*table.names}
    absent = [
        name
        for name in (column["name"] for column in columns)
        if name not in exact and all(table.names[p] in exact for p in table.matches(name))
    ]
    if absent:
        raise table.lacks(absent)
    return {table.find(column["name"]): column for column in columns}


def _in_file_order(
    table: Table, labels: Sequence[str], schema: Schema, options: Options
) -> dict[int, Column]:
    """For a model that was trained on arrays, and so knows no names."""
    skipped = {place for name in (*labels, *options.ignore) for place in table.matches(name)}
    places = [place for place, name in enumerate(table.names) if name and place not in skipped]
    if len(places) != math.prod(schema["shape"]):
        raise InputError(
            f"the model was not trained on a table, and takes {math.prod(schema['shape']):,} "
            f"columns in order, but {table.source} has {len(places):,}; --ignore the others"
        )
    table.notes.append("the model knows no column names, so the columns are taken in order")
    return {place: {"name": table.names[place], "type": "number"} for place in places}


def _reading(table: Table, x: Any, y: Any, schema: Schema) -> Reading:
    x = x.reshape(len(x), *schema["shape"])
    if x.ndim == 4 and x.dtype != np.uint8 and x.min() >= 0 and x.max() <= 255:
        pixels = x.astype(np.uint8)
        x = pixels if np.array_equal(pixels, x) else x
    return Reading(x, y, schema, table.rows, table.notes)

"""The column that a model learns to predict."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gdeep.data.names import in_order, key
from gdeep.data.reading import Options, Schema
from gdeep.data.tables.categories import UNKNOWN, Categories
from gdeep.data.tables.inference import content, sample
from gdeep.data.tables.numbers import numbers
from gdeep.data.tables.table import Table, is_numeric
from gdeep.data.wording import counted, listed
from gdeep.errors import InputError

MOST_CLASSES = 10_000
USUAL_NAMES = ("label", "target", "class", "y")

_FEW_CLASSES = 20
_CLASS_NAMES = ("label", "labels", "class", "category")
_REMEDY = "mend it, or pass --task classification if the labels are classes"


def find_label(table: Table, label: str | None) -> int:
    if label is not None:
        return table.find(label)
    usual = [place for name in USUAL_NAMES for place in table.matches(name)]
    if len(usual) != 1:
        raise InputError(
            f"say which column of {table.source} to predict, with --label; "
            f"its columns are {listed(filter(None, table.names), 30)}"
        )
    return usual[0]


def read_target(
    table: Table, place: int, options: Options, schema: Schema | None, of_pictures: bool
) -> tuple[NDArray[Any], list[str] | None]:
    """y and the names of its classes. Rows without a label are dropped from the table."""
    if schema:
        is_class = schema["classes"] is not None
    elif options.task:
        is_class = options.task == "classification"
    else:
        is_class = _holds_classes(table, place, options, of_pictures)
    if is_class:
        return _classes(table, place, options, schema)
    y = _numbers(table, place, options)
    if np.isinf(y).any():
        raise table.bad_cell(place, int(np.isinf(y).argmax()), "is not finite; mend or empty it")
    return _without(table, place, y, np.isnan(y)), None


def _numbers(table: Table, place: int, options: Options) -> NDArray[np.float64]:
    return np.array(numbers(table, place, options.decimal, _REMEDY).cast(pa.float64(), safe=False))


def _holds_classes(table: Table, place: int, options: Options, of_pictures: bool) -> bool:
    cells, name = table.columns[place], table.names[place]
    is_typed = is_numeric(cells) or pa.types.is_dictionary(cells.type)
    kind = content(cells if is_typed else sample(cells))
    if kind == "date":
        raise InputError(f"the label {name!r} of {table.source} holds dates; give a number of days")
    if kind == "category":
        return True
    y = _numbers(table, place, options)
    y = y[:: max(1, len(y) // 50_000) | 1]
    y = y[np.isfinite(y)]
    values = np.unique(y)
    if not len(values) or (values % 1).any():
        return False
    repeat = len(values) <= max(2, len(y) / 3)
    are_codes = of_pictures or key(name) in _CLASS_NAMES
    is_class = repeat and (len(values) <= _FEW_CLASSES or are_codes)
    if is_class and len(values) > 2 and not are_codes:
        table.notes.append(
            f"the {len(values)} whole numbers in {name!r} are taken as classes; "
            "--task regression takes them as amounts"
        )
    return is_class


def _classes(
    table: Table, place: int, options: Options, schema: Schema | None
) -> tuple[NDArray[Any], list[str]]:
    match_case = schema.get("match_case", False) if schema else options.match_case
    labels = Categories(table.columns[place], match_case, schema["classes"] if schema else ())
    classes = schema["classes"] if schema else _learn_classes(table, place, labels, options)
    y, missing = labels.places(classes), labels.is_missing()
    if (new := (y < 0) & ~missing).any():
        problem = f"is not one of the model's classes, {listed(classes)}; mend or delete the row"
        raise table.bad_cell(place, int(new.argmax()), problem)
    if merged := labels.merged():
        table.notes.append(
            f"in {table.names[place]!r}, read {', '.join(merged[:5])}"
            + ("" if schema else "; --match-case keeps letter cases apart")
        )
    return _without(table, place, y, missing), classes


def _learn_classes(table: Table, place: int, labels: Categories, options: Options) -> list[str]:
    counts, where = labels.counts(), f"the label {table.names[place]!r} of {table.source}"
    counts.pop(UNKNOWN, None)
    if len(counts) < 2:
        raise InputError(f"{where} needs two or more classes but has {listed(counts) or 'none'}")
    rarely_repeats = len(counts) > max(_FEW_CLASSES, counts.total() / 2) and not options.task
    if len(counts) > MOST_CLASSES or rarely_repeats:
        raise InputError(
            f"{where} has {len(counts):,} different values in {counts.total():,} rows, such as "
            f"{listed(counts, 3)}: too many for classes; choose another column, or make it numbers"
        )
    if alone := [name for name, count in counts.items() if count == 1]:
        table.notes.append(f"only one row has the class {listed(alone)}; check the spelling")
    return in_order(list(counts))


def _without(table: Table, place: int, y: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    if missing.all():
        raise InputError(f"the label {table.names[place]!r} of {table.source} is empty in all rows")
    if missing.any():
        rows = table.rows[missing]
        table.notes.append(
            f"left out {counted(len(rows), 'row')} with no label: {listed(rows.tolist(), 5)}"
        )
        table.keep(~missing)
        y = y[~missing]
    return y

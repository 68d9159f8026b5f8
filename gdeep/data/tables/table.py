"""Named columns of cells, whatever file they came from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gdeep.data.names import key, tidy
from gdeep.data.wording import listed
from gdeep.errors import InputError

Cells = Any  # an Arrow array: of numbers, times or text

_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|suma|итого|合计|合計):?"
)


@dataclass
class Table:
    source: str
    names: list[str]
    columns: list[Cells]
    rows: NDArray[Any]  # each row's number, as its owner sees it
    decimal: str | None = "."  # the mark in a number such as 1,234; None if nothing tells
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names = [tidy(name) for name in self.names]
        self.columns = [*map(_without_nanoseconds, self.columns)]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self.names):
            places[key(name)].append(place)
        return dict(places)

    def matches(self, name: str) -> list[int]:
        """The columns of this name: in this letter case, or else in any."""
        alike = self._by_key.get(key(name), [])
        return [place for place in alike if self.names[place] == tidy(name)] or alike

    def find(self, name: str) -> int:
        match self.matches(name):
            case [place]:
                return place
            case []:
                raise self.lacks([name])
            case places:
                raise InputError(
                    f"{self.source} has {len(places)} columns named {name!r} (numbers "
                    f"{listed(place + 1 for place in places)}); rename or delete all but one"
                )

    def lacks(self, names: Sequence[str]) -> InputError:
        return InputError(
            f"{self.source} has no column {listed(names)}; "
            f"its columns are {listed(filter(None, self.names), 30)}"
        )

    def bad_cell(self, place: int, index: int, problem: str) -> InputError:
        value = self.columns[place][index].as_py()
        return InputError(
            f"{self.source}, row {self.rows[index]}, column {self.names[place]!r}: "
            f"{value!r:.60} {problem}"
        )

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        if not wanted.all():
            mask = pa.array(wanted)
            self.columns = [column.filter(mask) for column in self.columns]
            self.rows = self.rows[wanted]

    def trim(self) -> None:
        """Drop the rows that hold no data: empty ones, blank units, and totals at the end."""
        empty = np.ones(len(self), bool)
        for column in sorted(self.columns, key=is_numeric, reverse=True):  # numbers are quickest
            empty &= is_blank(column)
            if not empty.any():
                break
        if not empty.all():
            first_row = int(empty.argmin())
            values = (column[first_row].as_py() for column in self.columns)
            empty[first_row] = {"" if v is None else str(v).strip() for v in values} == {"", "-"}
        self.keep(~empty)
        if not len(self):
            raise InputError(f"{self.source} has no rows of data below its header")
        first = next(column for column in self.columns if not is_blank(column[-1:])[0])
        word = first[-1].as_py()
        is_total = isinstance(word, str) and _TOTAL.fullmatch(key(word)) and len(self) > 2
        if is_total and not pc.any(pc.equal(first[:-1], word)).as_py():
            self.notes.append(f"row {self.rows[-1]} holds totals and is left out")
            self.columns, self.rows = [column[:-1] for column in self.columns], self.rows[:-1]


def _without_nanoseconds(cells: Cells) -> Cells:
    """Python's times have none, so Arrow could give such a cell only through pandas."""
    if pa.types.is_timestamp(cells.type) and cells.type.unit == "ns":
        return cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    if pa.types.is_time64(cells.type):
        return cells.cast(pa.time64("us"), safe=False)
    return cells


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_numeric(cells: Cells) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def is_blank(cells: Cells) -> NDArray[np.bool_]:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_text(cells):
        return as_mask(pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True))
    return as_mask(cells.is_null()) if cells.null_count else np.zeros(len(cells), bool)


def as_mask(flags: Cells) -> NDArray[np.bool_]:
    return np.asarray(flags.fill_null(False), bool)

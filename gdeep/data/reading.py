"""What every reader takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gdeep import checks
from gdeep.data.dataset import Dataset
from gdeep.errors import InputError

# Plain data that says how a source becomes x and y, and is saved with the model:
#   kind         "table", "pictures" or "arrays"
#   shape        of one row of x
#   label        the name of what is predicted
#   classes      their names, or None for a regression
#   columns      of a table, in the order of x: name, type, and "fill" or "values"
#   identifiers  columns of a table that name its rows
#   match_case   whether "a" and "A" are two values
#   digit        whether pictures go through ``read_digit``
Schema = dict[str, Any]

_CHOICES = {
    "task": ("classification", "regression"),
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy"),
}


@dataclass(frozen=True)
class Options:
    """How to read a source. docs/data.md explains each."""

    label: str | None = None
    task: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    match_case: bool = False
    image_shape: Sequence[int] | None = None
    digit: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: str | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {choices} but is {getattr(self, name)!r}")
        for name in ("ignore", "categorical", "numeric"):
            names = getattr(self, name)
            checks.settle(self, **{name: [names] if isinstance(names, str) else [*map(str, names)]})
        if self.label is not None:
            checks.settle(self, label=str(self.label))
        if self.image_shape is not None:
            shape = checks.shape("image_shape", self.image_shape)
            if len(shape) not in (2, 3):
                raise InputError(f"image_shape must be (height, width[, channels]) but is {shape}")
            checks.settle(self, image_shape=shape)


@dataclass
class Reading:
    """A source as arrays, with what its owner should know about how it was read."""

    x: NDArray[Any]
    y: NDArray[Any] | None
    schema: Schema
    places: Sequence[Any] | NDArray[Any]  # each row's number in its file, or each picture's path
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # all that were read
    identifiers: dict[str, list[str]] = field(default_factory=dict)  # by column

    def dataset(self, rows: Any = slice(None)) -> Dataset:
        assert self.y is not None
        return Dataset(self.x[rows], self.y[rows], schema=self.schema)

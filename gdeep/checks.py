"""Checks of settings and data. Each returns what it checked, or raises an ``InputError``."""

import math
import numbers
from typing import Any

import numpy as np

from gdeep.errors import InputError
from gmat.graph.tensor import Array, Shape

LARGEST_SIZE = 2**31 - 1  # kernels index rows with 32 bits


def whole(name: str, value: Any, least: int = 1, most: int = LARGEST_SIZE) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, but is {value!r:.60}")
    if int(value) > most:
        raise InputError(f"{name} must be at most {most} but is {value}")
    return int(value)


def seed(value: Any) -> int:
    return whole("seed", value, 0, 2**64 - 1)


def number(
    name: str,
    value: Any,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and above < value < below and least <= value <= most):
        limits = {"at least": least, "above": above, "below": below, "at most": most}
        wanted = "".join(f", {word} {x:g}" for word, x in limits.items() if math.isfinite(x))
        raise InputError(f"{name} must be a finite number{wanted}, but is {value!r:.60}")
    return float(value)


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """One whole number for both height and width, or one for each."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    height, width = value if is_pair else (value, value)
    return whole(name, height, least), whole(name, width, least)


def shape(name: str, value: Any) -> Shape:
    sizes = value if isinstance(value, tuple | list) else (value,)
    checked = tuple(whole(f"each size in {name}", size) for size in sizes)
    if not checked or math.prod(checked) > LARGEST_SIZE:
        raise InputError(f"{name} must have an axis and under 2**31 numbers but is {value!r:.60}")
    return checked


def settle(settings: Any, **values: Any) -> None:
    """Put checked values into a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(settings, name, value)


def rows(name: str, values: Any) -> Array:
    """``values`` as an array of rows of numbers. One on disk or on a device stays there."""
    if type(values) is np.ndarray and values.ndim and values.dtype.kind in "biuf":
        return values  # the usual case, which one row's prediction cannot wait long for
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; fill them or drop their rows")
    has_numbers = isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype != object
    if not has_numbers or hasattr(values, "iloc"):
        try:
            values = np.asarray(values)
            if values.dtype == object:  # as from a table whose columns differ in type
                values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers but holds {values.dtype}")
    if not values.shape:
        raise InputError(f"{name} must be an array with one row for each sample but is one number")
    return values


def same_length(x: Array, y: Array) -> None:
    if len(x) != len(y):
        raise InputError(f"x has {len(x)} rows but y has {len(y)}; each row needs one target")


def some_rows(count: int) -> None:
    if not count:
        raise InputError("the data is empty: it has no rows")

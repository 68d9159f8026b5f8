"""Users' arrays on their way to the kernels, which check nothing themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.errors import DivergedError, InputError
from gmat.arrays import KERNEL_DTYPES
from gmat.graph.tensor import Array, Shape


def checked_inputs(x: Any, input_shape: Shape) -> Array:
    x = checks.rows("x", x)
    if x.shape[1:] != input_shape:
        wanted = f"({', '.join(['rows', *map(str, input_shape)])})"
        remedy = "reshape x, or change the model's input_shape"
        if tuple(x.shape) == input_shape:
            remedy = "for one sample, pass x[None]"
        raise InputError(f"the model needs x of shape {wanted} but got {tuple(x.shape)}; {remedy}")
    return x


def readable_dtype(x: Array, fallback: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which the kernels are given ``x``."""
    return dtype if (dtype := x.dtype) in KERNEL_DTYPES else fallback


def _all(good: NDArray[np.bool_]) -> bool:
    return 0 not in good.tobytes()  # NumPy's own takes a fifth as long as one row's prediction


def require_rows(good: NDArray[np.bool_], problem: str, rows: Sequence[int] | NDArray[Any]) -> None:
    """``problem`` has ``{row}`` for the first bad row, which ``rows`` numbers as the user does."""
    if not _all(good):
        raise InputError(problem.format(row=rows[int(np.argmin(good))]))


def require_finite(good: NDArray[np.bool_], name: str, rows: Sequence[int] | NDArray[Any]) -> None:
    problem = "holds NaN, infinity or a number too large for the model's dtype; fill or drop it"
    require_rows(good, f"row {{row}} of {name} {problem}", rows)


def require_finite_output(output: NDArray[Any], rows: Sequence[int] | NDArray[Any]) -> None:
    """The largest of some NaNs would pass for class 0, and so for a result."""
    good = np.isfinite(output)
    if not _all(good):
        row = rows[int(np.argmin(good.reshape(len(output), -1).all(axis=1)))]
        raise DivergedError(
            f"the model's output for row {row} of x is not finite: its weights or that row are "
            "too large, or out of a layer's range; scale the data, or train at a lower rate"
        )

"""`gmat` by itself, on dense arrays."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.jobs import Entry, Timed, checked

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def dot(entry: Entry, rows: int, inner: int, columns: int) -> Timed:
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
    match entry.library:
        case "gdeep":
            import gmat

            return checked(partial(gmat.dot, a, b))
        case "torch":
            import torch

            return checked(partial(torch.mm, torch.tensor(a), torch.tensor(b)))
        case "jax":
            return _jitted(lambda a, b: a @ b, a, b)
    return checked(partial(np.matmul, a, b))


def selu(entry: Entry, count: int) -> Timed:
    x = np.random.default_rng(0).standard_normal(count, np.float32)

    def formula(ops, x):
        return _SELU_SCALE * ops.where(x > 0, x, _SELU_ALPHA * (ops.exp(x) - 1))

    match entry.library:
        case "gdeep":
            import gmat

            return checked(partial(gmat.kernel(lambda x: formula(gmat, x)), x))
        case "torch":
            import torch

            return checked(partial(torch.selu, torch.tensor(x)))
        case "jax":
            import jax.numpy as jnp

            return _jitted(partial(formula, jnp), x)
    return checked(partial(formula, np, x))


def _jitted(function: Callable, *arrays: np.ndarray) -> Timed:
    import jax

    compiled, resident = jax.jit(function), jax.device_put(arrays)
    return checked(lambda: compiled(*resident).block_until_ready())

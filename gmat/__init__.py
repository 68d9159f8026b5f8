"""Arrays and kernels: a plain NumPy reference, tuned CPU kernels, and a CuPy GPU backend."""

from gmat.arrays import asarray, dot, kernel, to_numpy
from gmat.backends import backend
from gmat.errors import BackendError, InputError
from gmat.formula.derivative import grad
from gmat.formula.functions import absolute as abs
from gmat.formula.functions import erf, exp, log, maximum, minimum, sqrt, tanh, where
from gmat.host import share_host, threads, usable_cores

__all__ = [
    "BackendError",
    "InputError",
    "abs",
    "asarray",
    "backend",
    "dot",
    "erf",
    "exp",
    "grad",
    "kernel",
    "log",
    "maximum",
    "minimum",
    "share_host",
    "sqrt",
    "tanh",
    "threads",
    "to_numpy",
    "usable_cores",
    "where",
]

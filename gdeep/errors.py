"""Errors. Each message gives the place, what was expected, what came, and the remedy."""

from gmat.errors import BackendError, GdeepError, InputError

__all__ = [
    "BackendError",
    "DivergedError",
    "GdeepError",
    "GradientError",
    "InputError",
    "Interrupted",
    "ModelFileError",
]


class DivergedError(GdeepError):
    """The loss stopped being finite. The model keeps the weights of the step before."""


class Interrupted(GdeepError):
    """SIGTERM or a time limit ended a fit between two steps. The same call goes on from there."""


class ModelFileError(GdeepError):
    """A model file cannot be read or written."""


class GradientError(GdeepError, AssertionError):
    """A layer's ``backward`` does not match its ``forward``."""

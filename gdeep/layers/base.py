"""What a layer is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.checks import LARGEST_SIZE
from gdeep.errors import InputError
from gmat.graph.tensor import Shape


class Layer:
    """A frozen dataclass of settings, with a shape rule, ``forward`` and ``backward``.

    A layer owns no arrays. Shapes leave out the first axis, the rows. ``params``, ``state`` and
    ``grads`` are tuples, lists or dicts of arrays. A layer of your own gets NumPy arrays on every
    backend, and gets no rows at all when a batch is smaller than the number of ranks.
    """

    def output_shape(self, shape: Shape) -> Shape:
        """Raise ``InputError`` for a shape that the layer cannot take."""
        return shape

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Any, Any]:
        """The first ``params``, which are trained, and ``state``, which is only kept."""
        return (), ()

    def forward(self, params: Any, x: Any, ctx: Any) -> tuple[Any, Any]:
        """The output, and whatever ``backward`` will need.

        ``ctx`` has ``training``, ``state``, ``new_state`` (set it to change the state),
        ``uniform(shape)`` and ``sum_over_ranks(array)``.
        """
        raise InputError(f"{type(self).__name__} needs a method forward(params, x, ctx)")

    def backward(self, params: Any, saved: Any, dy: Any, ctx: Any) -> tuple[Any, Any]:
        """The gradient for the input, and those for ``params``, summed over this rank's rows."""
        raise InputError(f"{type(self).__name__} needs a method backward(params, saved, dy, ctx)")


class BuiltinLayer(Layer):
    """A layer whose ``forward`` and ``backward`` record gmat ops, once for many steps."""

    @property
    def branch(self) -> tuple[Layer, ...]:
        """The layers inside this one. ``ctx.branch`` runs them."""
        return ()


def initial_weights(shape: Shape, rng: np.random.Generator) -> NDArray[Any]:
    """Glorot's uniform weights, for a shape that ends in (inputs, outputs)."""
    if math.prod(shape) > LARGEST_SIZE:
        raise InputError(f"would have weights of shape {shape}, over 2**31 numbers; use fewer")
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return rng.uniform(-limit, limit, shape)


def filled(size: int, value: float) -> NDArray[Any]:
    # This takes no memory until the model's size is known to be sane.
    return np.broadcast_to(value, size)


def image_size(shape: Shape) -> tuple[int, int]:
    if len(shape) != 3:
        raise InputError(
            f"needs images of shape (height, width, channels) but got shape {shape}; "
            "give grey images one channel, and put Flatten() after it"
        )
    return shape[0], shape[1]

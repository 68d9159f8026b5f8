"""Checking a layer's ``backward`` against finite differences of its ``forward``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.errors import GradientError
from gdeep.layers.base import Layer
from gdeep.layers.sequential import Sequential
from gmat import backends
from gmat.graph import ops
from gmat.graph.tensor import Graph

_ROWS = 3
_STEP = 1e-6
_PLACES = 32  # tried in each array, and one random direction through all of it


def check_gradients(
    layer: Layer, input_shape: Sequence[int] | int, *, seed: int = 0, tolerance: float = 1e-5
) -> float:
    """Test ``layer`` in float64, in training mode, on random inputs and disturbed parameters.

    Returns the worst error, relative to the size of the gradient. Above ``tolerance`` it raises
    ``GradientError``, which names the gradient that is wrong.
    """
    tolerance = checks.number("tolerance", tolerance, above=0)
    model = Sequential([layer], input_shape, seed, np.float64)
    with backends.using(backends.Backend()):
        runner = model.runner
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((_ROWS, *model.input_shape))
    dy = rng.standard_normal((_ROWS, *model.output_shape))
    params = model.weights.buffers[0]
    params += 0.1 * rng.standard_normal(params.shape)  # zeros and ones would hide mistakes
    y, dx, grads = np.empty_like(dy), np.empty_like(x), np.empty_like(params)

    def record(graph: Graph) -> None:
        forward = runner.forward(
            graph.stored(x), runner.fixed_batch(graph.stored(x), training=True)
        )
        ops.assign(graph.stored(y), forward.output)
        ops.assign(graph.stored(dx), forward.backward(graph.stored(dy)))
        for slot, grad in forward.whole.grads.items():
            ops.assign(graph.stored(grads).part(slot.offset, slot.shape), grad)

    program = runner.programs.get("check", record)

    def slope(values: NDArray[Any], direction: NDArray[Any]) -> float:
        original, sides = values.copy(), []
        for step in (_STEP, -_STEP):
            values[...] = original + step * direction
            program.run(1)
            sides.append(y.copy())
        values[...] = original
        return float(np.sum((sides[0] - sides[1]) * dy) / (2 * _STEP))

    program.run(1)
    cases = [("dx, the gradient for its input", x.reshape(-1), dx.reshape(-1).copy())]
    for i, slot in enumerate(e.slot for e in model.weights.entries if not e.is_state):
        cases.append(
            (f"the gradient for parameter {i}", params[slot.span], grads[slot.span].copy())
        )
    worst = 0.0
    for name, values, claimed in cases:
        size = len(values)
        directions = [np.arange(size) == place for place in rng.permutation(size)[:_PLACES]]
        directions.append(rng.standard_normal(size) / np.sqrt(size))
        measured = np.array([slope(values, direction) for direction in directions])
        errors = abs(measured - [claimed @ direction for direction in directions])
        error = float(errors.max() / max(abs(measured).max(), 1e-3))
        if not error <= tolerance:
            raise GradientError(
                f"{type(layer).__name__}.backward has {name} wrong: its error against finite "
                f"differences is {error:.2g}, over the tolerance of {tolerance:g}"
            )
        worst = max(worst, error)
    return worst

"""The model. Every method is local to the calling rank."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gdeep import checks
from gdeep.errors import DivergedError, InputError
from gdeep.layers.activations import Sigmoid
from gdeep.layers.augmentation import check_places
from gdeep.layers.base import Layer
from gdeep.layers.description import describe_layer, rebuild_layer
from gdeep.layers.losses import CrossEntropy, Loss
from gdeep.layers.network import Network, walk
from gdeep.layers.normalization import Standardize
from gdeep.layers.runner import Runner, output_node
from gdeep.layers.weights import Weights
from gmat.graph.cache import ProgramCache


class Sequential:
    """Layers, one after another, with their weights. ``seed`` decides the first weights."""

    def __init__(
        self,
        layers: Sequence[Layer],
        input_shape: Sequence[int] | int,
        seed: int = 0,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._build(layers, input_shape, seed, dtype, None)

    def _build(self, layers: Any, input_shape: Any, seed: Any, dtype: Any, arrays: Any) -> None:
        if not isinstance(layers, list | tuple) or not layers:
            raise InputError(f"Sequential needs a list of layers but got {layers!r:.60}")
        is_dtype = isinstance(dtype, str | type | np.dtype)
        if not (is_dtype and dtype in ("float32", "float64", np.float32, np.float64)):
            raise InputError(f"dtype must be float32 or float64 but is {dtype!r:.60}")
        self.input_shape = checks.shape("input_shape", input_shape)
        self.seed = checks.seed(seed)
        self.dtype = np.dtype(dtype)
        self._connect(Network(layers, self.input_shape, self.seed if arrays is None else None))
        self.weights = Weights(self.network, self.dtype, arrays)
        self.frozen: frozenset[int] = frozenset()
        self.metadata: dict[str, Any] = {}  # plain data, which is saved with the model

    def _connect(self, network: Network) -> None:
        for node in walk(network.nodes):
            if isinstance(node.layer, Standardize) and node.number:
                raise InputError(f"{node.name} works on the data as it comes; make it the first")
        check_places(network.nodes)
        self.network = network
        self.layers = tuple(node.layer for node in network.nodes)
        self.output_shape = network.nodes[-1].output_shape

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.network, self.weights)

    def predict(self, x: Any) -> NDArray[Any]:
        """The last layer's output for each row of ``x``, worked out a few rows at a time."""
        return self.runner.predict(x)

    def classify(self, x: Any) -> NDArray[np.intp]:
        """Each row's class: its largest output or, with one output, 1 for yes and 0 for no."""
        output = self.predict(x)
        if self.output_shape != (1,):
            return output.argmax(axis=-1)  # type: ignore[no-any-return]
        is_probability = isinstance(output_node(self.network).layer, Sigmoid)
        return (output[:, 0] > (0.5 if is_probability else 0)).astype(np.intp)

    def jacobian(self, x: Any) -> NDArray[Any]:
        """Each row's outputs by its inputs, of shape ``(rows, *output_shape, *input_shape)``."""
        return self.runner.jacobian(x)

    def value_and_grad(
        self, x: Any, y: Any, loss: Loss | None = None, *, training: bool = False
    ) -> tuple[float, list[NDArray[Any]]]:
        """The mean loss, and its gradient for each array of ``get_weights`` (zero for state).

        With ``training``, dropout is on and batch norm uses the batch. The model never changes.
        """
        return self.runner.value_and_grad(x, y, CrossEntropy() if loss is None else loss, training)

    def get_weights(self) -> list[NDArray[Any]]:
        """Copies of each layer's parameters and then its state, in Keras's layouts."""
        return self.weights.get()

    def set_weights(self, arrays: Sequence[Any]) -> None:
        """Take arrays like those of ``get_weights``. If one is wrong, none is taken."""
        self.weights.set(arrays)

    def freeze(self, indices: Iterable[int]) -> None:
        """Keep just these layers, by their index, out of training. ``freeze([])`` frees all."""
        if not isinstance(indices, Iterable):
            raise InputError(f"freeze needs a list of layers' indices but got {indices!r:.60}")
        count = len(self.layers)
        checked = [checks.whole("a layer's index", i, -count, count - 1) for i in indices]
        self.frozen = frozenset(index % count for index in checked)

    @property
    def needs_statistics(self) -> bool:
        """Whether the model begins with a ``Standardize`` that has not been fitted."""
        return isinstance(self.layers[0], Standardize) and self.layers[0].mean is None

    def set_statistics(self, mean: Any, deviation: Any) -> None:
        """Fit the ``Standardize`` that the model begins with."""
        if not self.needs_statistics:  # a trainer's programs may hold the present ones
            raise InputError("the model must begin with a Standardize that is not yet fitted")
        layers = Standardize(mean, deviation), *self.layers[1:]
        self._connect(Network(layers, self.input_shape, None))
        self.runner.network = self.network
        self.runner.programs = ProgramCache(self.runner.backend)

    def summary(self) -> str:
        """A table of the layers, with their output shapes and numbers of parameters."""
        table = [("layer", "output shape", "parameters"), ("input", str(self.input_shape), "")]
        for node in walk(self.network.nodes):
            count = sum(math.prod(slot.shape) for slot in node.params.slots)
            mark = " frozen" if node.place[0] in self.frozen else ""
            name = f"{'.'.join(map(str, node.place))} {type(node.layer).__name__}{mark}"
            table.append((name, str(node.output_shape), f"{count:,}"))
        table.append(("total", "", f"{self.weights.count:,}"))
        a, b, c = (max(map(len, column)) for column in zip(*table, strict=True))
        return "\n".join(f"{x:<{a}}  {y:<{b}}  {z:>{c}}".rstrip() for x, y, z in table)

    def __repr__(self) -> str:
        return f"Sequential({list(self.layers)}, input_shape={self.input_shape})"

    def describe(self) -> dict[str, Any]:
        """The whole model as plain data and arrays, which the next step may change."""
        state = self._state(self.weights.views())
        # Such a file could not be loaded, and might replace one that can.
        if not all(np.isfinite(array).all() for array in state["weights"]):
            raise DivergedError("the model's weights are not finite; train it at a lower rate")
        return {**state, "layers": [describe_layer(layer) for layer in self.layers]}

    @classmethod
    def from_description(cls, description: Any, layers: Sequence[type[Any]] = ()) -> Self:
        """Undo ``describe``. ``layers`` are the classes of the user's own layers."""
        match description:
            case {
                "layers": list(described),
                "weights": list(),
                "metadata": dict(),
                "frozen": _,
                "seed": _,
                "dtype": _,
                "input_shape": _,
            }:
                model = cls.__new__(cls)
                rebuilt = [rebuild_layer(layer, layers) for layer in described]
                model.__setstate__({**description, "layers": rebuilt})
                return model
        raise InputError(
            "a model needs its layers, weights, metadata, frozen, seed, dtype and input_shape"
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._state(self.get_weights())

    def _state(self, weights: list[NDArray[Any]]) -> dict[str, Any]:
        return {
            "input_shape": self.input_shape,
            "dtype": self.dtype.name,
            "seed": self.seed,
            "layers": self.layers,
            "frozen": sorted(self.frozen),
            "metadata": self.metadata,
            "weights": weights,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._build(*(state[key] for key in ("layers", "input_shape", "seed", "dtype", "weights")))
        self.freeze(state["frozen"])
        self.metadata = state["metadata"]

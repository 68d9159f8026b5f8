"""A model as an ONNX file, with any number of rows."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from gdeep.errors import InputError
from gdeep.layers import activations, basic, convolution, normalization
from gdeep.layers.augmentation import Augment
from gdeep.layers.network import Node, walk
from gdeep.layers.sequential import Sequential
from gdeep.storage.atomic import FilePath, write_atomically
from gdeep.version import __version__
from gmat.formula.traced import trace

__all__ = ["save_onnx", "to_onnx"]

_OPSET, _IR_VERSION = 17, 8  # old enough for the runtimes that people have
_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the graph
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_ARITHMETIC = {
    "negative": "Neg",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    **{name: name.title() for name in ("abs", "exp", "log", "sqrt", "tanh", "erf")},
}
_COMPARISONS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal"}


def save_onnx(model: Sequential, path: FilePath, input_dtype: DTypeLike | None = None) -> None:
    """Write ``to_onnx(model, input_dtype)`` to ``path``, atomically."""
    write_atomically(path, to_onnx(model, input_dtype).SerializeToString())


def to_onnx(model: Sequential, input_dtype: DTypeLike | None = None) -> onnx.ModelProto:
    """A graph from "input" to "output" that does what ``model.predict`` does.

    The input has the model's dtype, or float64 if the model begins with ``Standardize``, unless
    ``input_dtype`` gives another.
    """
    if not isinstance(model, Sequential):
        raise InputError(f"export needs a model first but got a {type(model).__name__}")
    if model.weights.count * model.dtype.itemsize > _LARGEST_FILE:
        raise InputError("an ONNX file holds under 2 GiB, and this model's weights take more")
    is_wide = isinstance(model.layers[0], normalization.Standardize)
    first = np.dtype(np.float64) if is_wide else model.dtype
    given = first if input_dtype is None else np.dtype(input_dtype)
    graph = _Graph(model)
    x = "input" if given == first else graph.cast("input", first)
    y = graph.chain(model.network.nodes, x)
    graph.nodes.append(helper.make_node("Identity", [y], ["output"]))
    ends = [
        [helper.make_tensor_value_info(name, _element_type(dtype), ["rows", *shape])]
        for name, dtype, shape in (
            ("input", given, model.input_shape),
            ("output", model.dtype, model.output_shape),
        )
    ]
    result = helper.make_model(
        helper.make_graph(graph.nodes, "gdeep", ends[0], ends[1], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gdeep",
        producer_version=__version__,
    )
    kept = [name for name in ("schema", "provenance") if name in model.metadata]
    helper.set_model_props(result, {k: json.dumps(model.metadata[k], default=str) for k in kept})
    return result


def _element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class _Graph:
    """Values are the names of ONNX tensors."""

    def __init__(self, model: Sequential) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._dtype = model.dtype
        self._weights: dict[Node, list[NDArray[Any]]] = {n: [] for n in walk(model.network.nodes)}
        for entry, array in zip(model.weights.entries, model.get_weights(), strict=True):
            self._weights[entry.node].append(array)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs that are not names become constants of the model's dtype."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return output

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(np.asarray(value, dtype or self._dtype), name)
        )
        return name

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.op("Cast", x, to=_element_type(dtype))

    def chain(self, nodes: Sequence[Node], x: str) -> str:
        for node in nodes:
            x = self._layer(node, x)
        return x

    def _layer(self, node: Node, x: str) -> str:
        layer, weights = node.layer, self._weights[node]
        match layer:
            case basic.Dense():
                return self.op("Gemm", x, *weights)
            case basic.Dropout() | Augment():
                return x
            case basic.Flatten():
                return self.op("Flatten", x)
            case basic.Rescale():
                return self.op("Add", self.op("Mul", x, layer.scale), layer.offset)
            case basic.Residual():
                return self.op("Add", self.chain(node.branch, x), x)
            case activations.ReLU():
                return self.op("Relu", x)
            case activations.Softmax():
                return self.op("Softmax", x)
            case activations.LogSoftmax():
                return self.op("LogSoftmax", x)
            case (
                activations.Activation()
                | activations.GELU()
                | activations.Sigmoid()
                | activations.Tanh()
            ):
                return self._formula(layer.function, x)
            case convolution.Conv2D():
                return self._convolve(layer, node, x)
            case convolution.MaxPool2D():
                return self._on_images("MaxPool", x, kernel_shape=layer.size, strides=layer.size)
            case convolution.AvgPool2D():
                size = layer.size
                return self._on_images("AveragePool", x, kernel_shape=size, strides=size)
            case convolution.GlobalAvgPool2D():
                return self.op("ReduceMean", x, axes=(1, 2), keepdims=0)
            case normalization.BatchNorm():
                gamma, beta, mean, variance = weights
                scaled = self.op(
                    "Mul", self.op("Sub", x, mean), gamma / np.sqrt(variance + layer.eps)
                )
                return self.op("Add", scaled, beta)
            case normalization.LayerNorm():
                return self.op("LayerNormalization", x, *weights, epsilon=layer.eps)
            case normalization.Standardize():
                if layer.mean is not None:
                    x = self.op("Sub", x, self.constant(layer.mean, np.float64))
                    x = self.op("Div", x, self.constant(layer.deviation, np.float64))
                return self.cast(x, self._dtype)
        raise InputError(
            f"{node.name} has no ONNX form; build the model from gdeep's own layers, "
            "with Activation for a formula"
        )

    def _convolve(self, layer: convolution.Conv2D, node: Node, x: str) -> str:
        window, (filters, bias) = layer.window(node.input_shape), self._weights[node]
        reach = (np.array(window.output) - 1) * window.stride + window.size
        after = np.maximum(reach - window.before - node.input_shape[:2], 0).tolist()
        weights = (self.constant(w, np.float32) for w in (filters.transpose(3, 2, 0, 1), bias))
        pads = [*window.before, *after]
        return self._on_images("Conv", x, *weights, strides=window.stride, pads=pads)

    def _on_images(self, kind: str, x: str, *inputs: str, **attributes: Any) -> str:
        """ONNX has channels first. Runtimes have these operators in float32 alone."""
        is_wide = self._dtype != np.float32
        x = self.op("Transpose", self.cast(x, np.float32) if is_wide else x, perm=_CHANNELS_FIRST)
        y = self.op("Transpose", self.op(kind, x, *inputs, **attributes), perm=_CHANNELS_LAST)
        return self.cast(y, self._dtype) if is_wide else y

    def _formula(self, function: Any, x: str) -> str:
        formula = trace(function, 1)
        y: str = formula.evaluate([x], self._primitive)[0]
        return y if formula.inputs_used else self.op("Expand", y, self.op("Shape", x))

    def _primitive(self, name: str, *arguments: Any) -> str:
        if name == "constant":
            return self.constant(arguments[0])
        if name == "where":
            condition, a, b = arguments
            return self.op("Where", self.op("Equal", condition, 0), b, a)
        if name == "not_equal":
            return self.op("Sub", 1, self._primitive("equal", *arguments))
        if name in _COMPARISONS:
            return self.cast(self.op(_COMPARISONS[name], *arguments), self._dtype)
        if name == "erf" and self._dtype != np.float32:  # as for the operators on images
            return self.cast(self.op("Erf", self.cast(arguments[0], np.float32)), self._dtype)
        return self.op(_ARITHMETIC[name], *arguments)

"""Losses. Each is one formula that gives its gradient too, not yet averaged over the rows."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers import activations
from gdeep.layers.inputs import require_finite, require_rows
from gmat.formula.functions import row_max, row_sum
from gmat.graph import ops
from gmat.graph.tensor import Shape, Tensor

RowNumbers = Sequence[int] | NDArray[Any]


class Terms(NamedTuple):
    """The mean loss is ``sum(loss) / sum(weight)``. All but ``dy`` have one number a row."""

    dy: Tensor
    loss: Tensor
    weight: Tensor
    hits: Tensor  # the share of the row's answers that are right


class Loss:
    # A final layer of these kinds is skipped: the loss does its work, more exactly.
    absorbs: ClassVar[tuple[type[Any], ...]] = ()
    # Anywhere else at the model's end, these would give it a wrong idea of the output.
    misreads: ClassVar[tuple[type[Any], ...]] = ()
    classifies: ClassVar[bool] = True

    def check_output(self, shape: Shape) -> None:
        """Refuse a model whose output has the wrong shape for this loss."""

    def targets(self, y: NDArray[Any], shape: Shape, dtype: Any, rows: RowNumbers) -> NDArray[Any]:
        """Check ``y`` for outputs of ``shape``, and return it with two axes and in ``dtype``."""
        width = math.prod(shape)
        if not self._fits(y.shape[1:], shape):
            raise InputError(
                f"{type(self).__name__} needs {self._wanted(shape)} but got y of shape {y.shape}"
            )
        y = y.reshape(len(y), math.prod(y.shape[1:]))
        flat = _finite(y, dtype, rows) if y.dtype.kind == "f" else np.ascontiguousarray(y, dtype)
        self._check_values(y, width, rows)
        return flat

    def _fits(self, target: Shape, output: Shape) -> bool:
        return target == output or (not target and output == (1,))

    def _wanted(self, shape: Shape) -> str:
        return f"a target of shape {shape}, like the model's output, for each row,"

    def _check_values(self, y: NDArray[Any], width: int, rows: RowNumbers) -> None:
        pass

    def record(self, output: Tensor, target: Tensor) -> Terms:
        """Both tensors have two axes."""
        raise NotImplementedError

    def choices(self, outputs: int) -> tuple[int, int]:
        """How many answers a row has, and from how many classes each is chosen, if any."""
        return outputs, 0

    def answers(self, output: Tensor, target: Tensor) -> list[Tensor]:
        """The model's and the true ones: classes, or for a regression the numbers themselves.

        Both tensors have two axes. An output that is not finite gives an answer that is not.
        """
        return [output, target]


def _finite(y: NDArray[Any], dtype: Any, rows: RowNumbers) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(y, dtype)
    require_finite(np.isfinite(converted).all(axis=1), "y", rows)
    return converted


def _check_smoothing(loss: Any) -> None:
    value = checks.number("label_smoothing", loss.label_smoothing, least=0, most=1)
    checks.settle(loss, label_smoothing=value)


def _weights(name: str, values: Any) -> tuple[float, ...]:
    if isinstance(values, Mapping | numbers.Number):
        kind = type(values).__name__
        raise InputError(f"{name} must be a list with a weight for each class, not a {kind}")
    return tuple(checks.number(name, value, least=0) for value in checks.rows(name, values))


def _first_maximum(x: Any, column: Any) -> Any:
    return -row_max(gmat.where(x == row_max(x), -column, -math.inf))


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """``-log(softmax(output)[label])``, as PyTorch's ``CrossEntropyLoss``.

    Targets are labels from 0, or rows of probabilities. With ``class_weights`` and labels, the
    mean is over the weights of the batch's labels.
    """

    label_smoothing: float = 0.0
    class_weights: Sequence[float] | None = None

    absorbs = (activations.Softmax, activations.LogSoftmax)
    misreads = (activations.Softmax,)

    def __post_init__(self) -> None:
        _check_smoothing(self)
        if self.class_weights is not None:
            checks.settle(self, class_weights=_weights("class_weights", self.class_weights))
            if not any(self.class_weights):
                raise InputError("class_weights needs a weight above 0")

    def check_output(self, shape: Shape) -> None:
        if len(shape) != 1 or shape[0] < 2:
            raise InputError(
                f"CrossEntropy needs one output for each of two or more classes but the model "
                f"gives shape {shape}; for a single output use BinaryCrossEntropy or "
                "MeanSquaredError"
            )
        if self.class_weights is not None and len(self.class_weights) != shape[0]:
            raise InputError(
                f"class_weights needs {shape[0]} numbers but has {len(self.class_weights)}"
            )

    def _fits(self, target: Shape, output: Shape) -> bool:
        return target in ((), (1,), output)

    def _wanted(self, shape: Shape) -> str:
        return f"one label, or {shape[0]} probabilities, for each row,"

    def _check_values(self, y: NDArray[Any], width: int, rows: RowNumbers) -> None:
        if y.shape[1] > 1:
            good = (y >= 0).all(axis=1) & (abs(y.sum(axis=1) - 1) < 1e-2)
            require_rows(good, "row {row} of y must be probabilities that sum to 1", rows)
            return
        labels = y[:, 0]
        good = (labels >= 0) & (labels < width)
        if labels.dtype.kind == "f":
            good &= labels == np.rint(labels)
        if not good.all():
            first = int(good.argmin())
            raise InputError(
                f"row {rows[first]} of y has the label {labels[first]}, but labels must be whole "
                f"numbers in the range 0 to {width - 1}, one for each output"
            )

    def record(self, output: Tensor, target: Tensor) -> Terms:
        classes, has_labels = output.shape[1], target.shape[1] == 1

        def terms(x: Any, y: Any, column: Any, weight: Any = 1) -> tuple[Any, ...]:
            truth = column == y if has_labels else y
            wanted = truth
            if self.label_smoothing:
                wanted = truth * (1 - self.label_smoothing) + self.label_smoothing / classes
            wanted = wanted * weight
            is_plain = has_labels and self.class_weights is None  # then each row's sums are 1
            dy = activations.softmax(x) * (1 if is_plain else row_sum(wanted)) - wanted
            loss = -row_sum(wanted * activations.log_softmax(x))
            row_weight = row_sum(truth * weight) if has_labels and not is_plain else 1
            label = y if has_labels else _first_maximum(y, column)
            return dy, loss, row_weight, _first_maximum(x, column) == label

        graph, weights = output.graph, self.class_weights
        more = [] if weights is None else [graph.constant(weights, output.dtype)]
        return Terms(*ops.apply_many(terms, output, target, ops.column_index(classes), *more))

    def choices(self, outputs: int) -> tuple[int, int]:
        return 1, outputs

    def answers(self, output: Tensor, target: Tensor) -> list[Tensor]:
        column = ops.column_index(output.shape[1])
        guess = ops.apply(lambda x, at: _first_maximum(x, at) + row_sum(x * 0), output, column)
        is_label = target.shape[1] == 1
        return [guess, target if is_label else ops.apply(_first_maximum, target, column)]


@dataclass(frozen=True)
class BinaryCrossEntropy(Loss):
    """``-w * y * log(p) - (1 - y) * log(1 - p)`` with ``p = sigmoid(output)``, over all outputs.

    As PyTorch's ``BCEWithLogitsLoss``: ``positive_weight`` is its ``pos_weight``, one number or one
    for each output. Smoothing moves each target that share of the way to one half.
    """

    label_smoothing: float = 0.0
    positive_weight: float | Sequence[float] = 1.0

    absorbs = (activations.Sigmoid,)
    misreads = (activations.Sigmoid, activations.Softmax, activations.LogSoftmax)

    def __post_init__(self) -> None:
        _check_smoothing(self)
        weights = _weights("positive_weight", np.ravel(self.positive_weight))
        checks.settle(self, positive_weight=weights)

    def check_output(self, shape: Shape) -> None:
        if np.size(self.positive_weight) not in (1, math.prod(shape)):
            raise InputError(f"positive_weight needs one number, or one for each output of {shape}")

    def _check_values(self, y: NDArray[Any], width: int, rows: RowNumbers) -> None:
        good: Any = ((y >= 0) & (y <= 1)).all(axis=1)
        require_rows(good, "row {row} of y is out of BinaryCrossEntropy's range, 0 to 1", rows)

    def record(self, output: Tensor, target: Tensor) -> Terms:
        width = output.shape[1]

        def terms(x: Any, truth: Any, weight: Any) -> tuple[Any, ...]:
            y = truth * (1 - self.label_smoothing) + self.label_smoothing / 2
            yes, no = weight * y, 1 - y
            soft = gmat.log(1 + gmat.exp(-abs(x)))
            loss = yes * (soft + gmat.maximum(-x, 0)) + no * (soft + gmat.maximum(x, 0))
            dy = (yes + no) * activations.sigmoid(x) - yes
            return dy / width, row_sum(loss) / width, 1, row_sum((x > 0) == (truth > 0.5)) / width

        weights = output.graph.constant(np.broadcast_to(self.positive_weight, width), output.dtype)
        return Terms(*ops.apply_many(terms, output, target, weights))

    def choices(self, outputs: int) -> tuple[int, int]:
        return outputs, 2

    def answers(self, output: Tensor, target: Tensor) -> list[Tensor]:
        return ops.apply_many(lambda x, y: ((x > 0) + x * 0, y > 0.5), output, target)


@dataclass(frozen=True)
class MeanSquaredError(Loss):
    """``(output - y) ** 2``, averaged over all outputs, as PyTorch's ``MSELoss``."""

    classifies = False

    def record(self, output: Tensor, target: Tensor) -> Terms:
        width = output.shape[1]

        def terms(x: Any, y: Any) -> tuple[Any, ...]:
            return (x - y) * (2 / width), row_sum((x - y) ** 2) / width, 1, 0

        return Terms(*ops.apply_many(terms, output, target))

"""The same model in PyTorch, in float64, so that each comparison with it is a line of test."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from own_layers import Affine, Centre

import gdeep

torch.set_num_threads(1)
DTYPES = ["float64", "float32"]
_TOLERANCES = {"float64": 1e-9, "float32": 2e-4}
_SIMPLE = {
    gdeep.ReLU: F.relu,
    gdeep.Sigmoid: torch.sigmoid,
    gdeep.Tanh: torch.tanh,
    gdeep.GELU: F.gelu,
    gdeep.Softmax: lambda x: x.softmax(-1),
    gdeep.LogSoftmax: lambda x: x.log_softmax(-1),
    gdeep.Flatten: lambda x: x.flatten(1),
    gdeep.GlobalAvgPool2D: lambda x: x.mean((1, 2)),
}


def tensor(values):
    return torch.tensor(np.asarray(values, np.float64))


def assert_close(found, expected, dtype, scale=None):
    """Within ``dtype``'s tolerance of ``scale``, which is by default the largest expected size."""
    expected = expected.detach().numpy() if torch.is_tensor(expected) else np.asarray(expected)
    assert np.shape(found) == expected.shape
    assert np.isfinite(expected).all()
    scale = scale or max(abs(expected).max(), 1e-3)
    np.testing.assert_allclose(found, expected, rtol=0, atol=_TOLERANCES[str(dtype)] * scale)


def _padding(layer, image):
    """Left, right, top and bottom."""
    sides = []
    for axis in (1, 0):
        size, kernel, stride = image[axis], layer.kernel[axis], layer.stride[axis]
        total = max((math.ceil(size / stride) - 1) * stride + kernel - size, 0)
        if layer.padding != "same":
            total = 0 if layer.padding == "valid" else 2 * layer.padding[axis]
        sides += [total // 2, total - total // 2]
    return sides


class Twin:
    """``activation`` stands in for every ``Activation``."""

    def __init__(self, model, activation=None):
        self.layers, self.activation = model.layers, activation
        self.weights = [tensor(w).requires_grad_() for w in model.get_weights()]

    def __call__(self, x, training=False):
        weights = iter(self.weights)
        for layer in self.layers:
            x = self._layer(layer, x, weights, training)
        return x

    def _layer(self, layer, x, weights, training):
        match layer:
            case gdeep.Dense() | Affine():
                return x @ next(weights) + next(weights)
            case gdeep.Conv2D():
                padded = F.pad(x.movedim(-1, 1), _padding(layer, x.shape[1:3])).contiguous()
                filters = next(weights).permute(3, 2, 0, 1).contiguous()
                return F.conv2d(padded, filters, next(weights), layer.stride).movedim(1, -1)
            case gdeep.MaxPool2D() | gdeep.AvgPool2D():
                pool = F.max_pool2d if isinstance(layer, gdeep.MaxPool2D) else F.avg_pool2d
                return pool(x.movedim(-1, 1).contiguous(), layer.size).movedim(1, -1)
            case gdeep.BatchNorm():
                gamma, beta, mean, variance = (next(weights) for _ in range(4))
                settings = gamma, beta, training, layer.momentum, layer.eps
                flat = x.reshape(-1, x.shape[-1]).contiguous()
                return F.batch_norm(flat, mean.data, variance.data, *settings).reshape(x.shape)
            case gdeep.LayerNorm():
                return F.layer_norm(x, x.shape[-1:], next(weights), next(weights), layer.eps)
            case gdeep.Rescale():
                return x * layer.scale + layer.offset
            case gdeep.Standardize():
                return (x - tensor(layer.mean)) / tensor(layer.deviation)
            case gdeep.Activation():
                return self.activation(x)
            case gdeep.Residual():
                y = x
                for inner in layer.layers:
                    y = self._layer(inner, y, weights, training)
                return x + y
            case gdeep.Dropout() if not (training and layer.rate):
                return x
            case Centre():
                running = next(weights).data
                if training:
                    running.lerp_(x.detach().mean(0), layer.momentum)
                return x - (x.mean(0) if training else running)
        return _SIMPLE[type(layer)](x)

    def loss(self, x, y, loss, training=False):
        output = self(tensor(x), training)
        match loss:
            case gdeep.CrossEntropy():
                weight = None if loss.class_weights is None else tensor(loss.class_weights)
                target = torch.tensor(y).long() if y.ndim == 1 else tensor(y)
                logits = output.log() if self.layers[-1] == gdeep.Softmax() else output
                return F.cross_entropy(logits, target, weight, label_smoothing=loss.label_smoothing)
            case gdeep.BinaryCrossEntropy():
                target = tensor(y).reshape(output.shape)
                target = target + loss.label_smoothing * (0.5 - target)
                logits = output.logit() if self.layers[-1] == gdeep.Sigmoid() else output
                weight = tensor(loss.positive_weight)
                return F.binary_cross_entropy_with_logits(logits, target, pos_weight=weight)
        return F.mse_loss(output, tensor(y).reshape(output.shape))


def disturbed(layers, shape, dtype):
    """A model with no weight left at 0 or 1, where mistakes would hide."""
    model, rng = gdeep.Sequential(layers, shape, 0, dtype), np.random.default_rng(1)
    model.set_weights([w + rng.uniform(-0.2, 0.2, w.shape) for w in model.get_weights()])
    return model


def inputs(model, rows):
    return np.random.default_rng(2).standard_normal((rows, *model.input_shape)).astype(model.dtype)


def targets(model, rows, loss):
    rng = np.random.default_rng(3)
    if isinstance(loss, gdeep.CrossEntropy):
        return rng.integers(model.output_shape[0], size=rows)
    return rng.random((rows, *model.output_shape)).astype(model.dtype)


def agree(layers, shape, dtype, rows=5, loss=None, x=None, y=None, activation=None):
    """The prediction, and the loss and every gradient in training, are PyTorch's."""
    model, loss = disturbed(layers, shape, dtype), loss or gdeep.MeanSquaredError()
    x = inputs(model, rows) if x is None else x
    y = targets(model, len(x), loss) if y is None else y
    twin = Twin(model, activation)
    output = model.predict(x)
    assert output.dtype == dtype
    assert_close(output, twin(tensor(x)), dtype)
    value, grads = model.value_and_grad(x, y, loss, training=True)
    expected = twin.loss(x, y, loss, training=True)
    assert_close(value, expected, dtype)
    expected.backward()
    wanted = [torch.zeros_like(w) if w.grad is None else w.grad for w in twin.weights]
    largest = max(float(w.abs().max()) for w in wanted)
    for found, grad in zip(grads, wanted, strict=True):
        # A bias before a normalization has a gradient of nothing but rounding.
        assert_close(found, grad, dtype, max(float(grad.abs().max()), 0.02 * largest))


def jacobians_agree(layers, shape, dtype, x=None, activation=None):
    model = disturbed(layers, shape, dtype)
    x, twin = inputs(model, 3) if x is None else x, Twin(model, activation)
    jacobian = torch.autograd.functional.jacobian
    expected = [jacobian(lambda row: twin(row[None])[0], row) for row in tensor(x)]
    assert_close(model.jacobian(x), torch.stack(expected), dtype)


def train_alike(model, optimizer, peer, steps=6, rows=7, loss=None, schedule=None, **options):
    """Steps with ``optimizer`` give the losses and weights of steps with ``peer(parameters)``."""
    loss, twin = loss or gdeep.CrossEntropy(), Twin(model)
    trainer, theirs = gdeep.Trainer(model, optimizer, loss=loss, **options), peer(twin.weights)
    scheduler = schedule and schedule(theirs)
    xs, ys = inputs(model, steps * rows), targets(model, steps * rows, loss)
    for x, y in zip(np.split(xs, steps), np.split(ys, steps), strict=True):
        theirs.zero_grad()
        expected = twin.loss(x, y, loss, training=True)
        expected.backward()
        if "clip_norm" in options:
            torch.nn.utils.clip_grad_norm_(twin.weights, options["clip_norm"])
        theirs.step()
        if scheduler:
            scheduler.step()
        assert_close(trainer.step(x, y), expected, model.dtype)
    for found, weight in zip(model.get_weights(), twin.weights, strict=True):
        assert_close(found, weight, model.dtype, 0.1)

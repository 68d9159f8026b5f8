"""Layers as users write them, in plain NumPy, and models that have one of every layer."""

from dataclasses import dataclass

import numpy as np

import gdeep
import gmat


@dataclass(frozen=True)
class Affine(gdeep.Layer):
    """``Dense`` again, with its parameters in a ``form``: "tuple", "list" or "dict"."""

    units: int
    form: str = "tuple"

    def output_shape(self, shape):
        return (self.units,)

    def _pack(self, w, b):
        return {"tuple": (w, b), "list": [w, b], "dict": {"w": w, "b": b}}[self.form]

    def _weights(self, params):
        return (params["w"], params["b"]) if self.form == "dict" else params

    def init(self, shape, rng):
        return self._pack(rng.normal(0, 0.3, (shape[0], self.units)), np.zeros(self.units)), ()

    def forward(self, params, x, ctx):
        w, b = self._weights(params)
        assert type(x) is type(w) is np.ndarray
        return x @ w + b, x

    def backward(self, params, saved, dy, ctx):
        grads = self._pack(saved.T @ dy, dy.sum(axis=0))
        if self.form == "dict":  # keys decide, not their order
            grads = dict(reversed(grads.items()))
        return dy @ self._weights(params)[0].T, grads


class Centre(gdeep.Layer):
    """Takes off the global batch's mean, or a running one. It is no dataclass, and has state."""

    def __init__(self, momentum=0.25):
        self.momentum = momentum

    def init(self, shape, rng):
        return (), {"mean": np.zeros(shape)}

    def _mean(self, values, ctx):
        return ctx.sum_over_ranks(values.sum(axis=0)) / ctx.sum_over_ranks(len(values))

    def forward(self, params, x, ctx):
        running = ctx.state["mean"]
        if not ctx.training:
            return x - running, None
        mean = self._mean(x, ctx)
        ctx.new_state = {"mean": running + self.momentum * (mean - running)}
        return x - mean, None

    def backward(self, params, saved, dy, ctx):
        return dy - self._mean(dy, ctx) if ctx.training else dy, ()


@dataclass(frozen=True)
class Jitter(gdeep.Layer):
    """Random factors in training, and one learnt number with no axes."""

    def init(self, shape, rng):
        return (np.array(1.0),), ()

    def _factors(self, shape, ctx):
        return 0.5 + ctx.uniform(shape) if ctx.training else 1

    def forward(self, params, x, ctx):
        return params[0] * x * self._factors(x.shape, ctx), x

    def backward(self, params, saved, dy, ctx):
        dy = dy * self._factors(dy.shape, ctx)
        return params[0] * dy, (np.sum(dy * saved),)


OWN_LAYERS = [Affine, Centre, Jitter]
IMAGE = (9, 8, 2)


def swish(x):
    return x / (1 + gmat.exp(-x))


def every_layer(dtype="float32", last=None):
    """A model from ``IMAGE`` to three outputs."""
    layers = [
        gdeep.Standardize(),
        gdeep.Rescale(0.5, 0.1),
        gdeep.Augment(shift=0.1, rotate=10),
        gdeep.Conv2D(4, (3, 2), padding="same"),
        gdeep.BatchNorm(),
        gdeep.ReLU(),
        gdeep.MaxPool2D(2),
        gdeep.Residual([gdeep.Conv2D(4, 3, padding=1), gdeep.Tanh()]),
        gdeep.AvgPool2D((2, 1)),
        gdeep.GlobalAvgPool2D(),
        gdeep.Flatten(),
        gdeep.Dense(6),
        gdeep.LayerNorm(),
        gdeep.GELU(),
        gdeep.Dropout(0.25),
        Affine(5, "dict"),
        Centre(),
        Jitter(),
        gdeep.Activation(swish),
        gdeep.Sigmoid(),
        gdeep.Dense(3),
        last or gdeep.Softmax(),
    ]
    return gdeep.Sequential(layers, IMAGE, seed=1, dtype=dtype)


def mlp(dtype="float32", dropout=0.0, seed=0):
    """A model from six inputs to three classes."""
    layers = [gdeep.Dense(17), gdeep.ReLU(), gdeep.Dropout(dropout), gdeep.Dense(3)]
    return gdeep.Sequential([*layers, gdeep.Softmax()], 6, seed, dtype)


def labelled(rows, shape=(6,), seed=0):
    """Random rows, whose label says which of their first three numbers is the largest."""
    x = np.random.default_rng(seed).standard_normal((rows, *shape))
    return gdeep.Dataset(x, x.reshape(rows, -1)[:, :3].argmax(axis=1))


def assert_same_weights(found, expected, tolerance=0.0):
    for a, b in zip(found, expected, strict=True):
        assert np.isfinite(b).all()
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance)

"""A layer in plain NumPy and an activation from a formula: checked, trained, saved and loaded."""

import argparse
from dataclasses import dataclass

import numpy as np

import gdeep
import gmat


@dataclass(frozen=True)
class PReLU(gdeep.Layer):
    """A ReLU whose slope below zero is learnt, one for each unit."""

    first_slope: float = 0.25

    def init(self, shape, rng):
        return {"slope": np.full(shape, self.first_slope)}, {}

    def forward(self, params, x, ctx):
        return np.where(x > 0, x, params["slope"] * x), x

    def backward(self, params, x, dy, ctx):
        dx = np.where(x > 0, dy, params["slope"] * dy)
        return dx, {"slope": (dy * np.minimum(x, 0)).sum(axis=0)}


def swish(x):
    """One function of a number. gdeep compiles it and derives its backward pass."""
    return x * (1 + gmat.tanh(x / 2)) / 2


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--out", default="custom.pkl", help="where the model is saved")
args = parser.parse_args()

with gdeep.plain_errors():
    gdeep.check_writable(args.out)
    gdeep.check_gradients(PReLU(), input_shape=(8,))

    train, test = gdeep.datasets.mnist_sample()
    layers = [gdeep.Rescale(1 / 255), gdeep.Flatten()]
    layers += [gdeep.Dense(128), PReLU(), gdeep.Dense(64), gdeep.Activation(swish)]
    model = gdeep.Sequential([*layers, gdeep.Dense(10), gdeep.Softmax()], input_shape=(28, 28, 1))
    gdeep.Trainer(model, gdeep.Adam(0.003)).fit(train, epochs=args.epochs, validation=test)

    if gdeep.world().rank == 0:
        gdeep.save(model, args.out)
        loaded = gdeep.load(args.out, layers=[PReLU])  # the formula is in the file; a class is not
        accuracy = np.mean(loaded.classify(test.x) == test.y)
        print(f"test accuracy: {accuracy:.4f} (on the built-in sample of 5,000 digits)")

"""Dense networks by hand, in place wherever NumPy allows."""

from collections.abc import Callable

import numpy as np

from benchmarks.runners import Job
from benchmarks.workloads import ADAM_EPS, BETAS, LOSS_ROWS, MOMENTUM


class Runner:
    """Takes every Dense but the last to be followed by ReLU, and by one rate of Dropout or none."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.x = job.scaled_x().reshape(len(job.x), -1)
        (self.rate,) = {layer[1] for layer in job.workload.layers if layer[0] == "Dropout"} or {0}
        self.params = job.workload.initial_weights()
        self.grads = [np.zeros_like(param) for param in self.params]
        self.velocities = [np.zeros_like(param) for param in self.params]
        self.squares = [np.zeros_like(param) for param in self.params]
        self.steps = 0
        self.rng = np.random.Generator(np.random.SFC64(0))  # NumPy's fastest
        self.about = f"NumPy {np.__version__}"

    def epoch(self) -> None:
        for rows in self.job.shuffled_batches(self.rng):
            self.step(self.x.take(rows, axis=0), self.job.y.take(rows))

    def loss(self) -> float:
        y = self.job.y[:LOSS_ROWS]
        _, _, probabilities = self._forward(self.x[:LOSS_ROWS], training=False)
        return float(-np.log(probabilities[np.arange(len(y)), y]).mean())

    def predictor(self) -> Callable:
        def predict(x: np.ndarray) -> np.ndarray:
            x = x.reshape(len(x), -1)
            for weight, bias in zip(self.params[:-2:2], self.params[1:-2:2], strict=True):
                x = x @ weight
                x += bias
                np.maximum(x, 0, out=x)
            return x @ self.params[-2] + self.params[-1]

        return predict

    def _forward(self, x: np.ndarray, training: bool) -> tuple[list, list, np.ndarray]:
        """Returns each Dense's input, each ReLU and dropout as one factor, and the softmax."""
        inputs, gates = [x], []
        for weight, bias in zip(self.params[:-2:2], self.params[1:-2:2], strict=True):
            x = x @ weight
            x += bias
            gate = x > 0
            if training and self.rate:
                gate &= self.rng.random(x.shape, np.float32) >= self.rate
                gate = gate * np.float32(1 / (1 - self.rate))
            x *= gate
            inputs.append(x)
            gates.append(gate)
        x = x @ self.params[-2]
        x += self.params[-1]
        x -= x.max(axis=1, keepdims=True)
        np.exp(x, out=x)
        x /= x.sum(axis=1, keepdims=True)
        return inputs, gates, x

    def step(self, x: np.ndarray, y: np.ndarray) -> None:
        inputs, gates, delta = self._forward(x.reshape(len(x), -1), training=True)
        delta[np.arange(len(y)), y] -= 1
        adam, rate = self.job.workload.optimizer == "adam", self.job.workload.learning_rate
        delta *= (1 if adam else rate) / len(y)  # the rate here saves a pass over the weights
        for layer in reversed(range(len(inputs))):
            np.matmul(inputs[layer].T, delta, out=self.grads[2 * layer])
            delta.sum(axis=0, out=self.grads[2 * layer + 1])
            if layer:
                delta = delta @ self.params[2 * layer].T
                delta *= gates[layer - 1]
        if adam:
            self._adam(rate)
        else:
            self._momentum()

    def _adam(self, rate: float) -> None:
        """The moments are kept without their factors of 1 - beta, which saves two passes."""
        self.steps += 1
        first, second = ((1 - beta) / (1 - beta**self.steps) for beta in BETAS)
        slots = zip(self.params, self.grads, self.velocities, self.squares, strict=True)
        for param, grad, mean, square in slots:
            mean *= BETAS[0]
            mean += grad
            square *= BETAS[1]
            square += np.square(grad, out=grad)
            np.sqrt(square, out=grad)
            grad += ADAM_EPS / second**0.5
            np.divide(mean, grad, out=grad)
            grad *= rate * first / second**0.5
            param -= grad

    def _momentum(self) -> None:
        for param, grad, velocity in zip(self.params, self.grads, self.velocities, strict=True):
            velocity *= MOMENTUM
            velocity += grad
            param -= velocity

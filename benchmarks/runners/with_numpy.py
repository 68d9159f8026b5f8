"""Dense networks by hand, in place wherever NumPy allows."""

import numpy as np

from benchmarks.runners import Job
from benchmarks.workloads import LEARNING_RATE, LOSS_ROWS, MOMENTUM


class Runner:
    """Takes every Dense but the last to be followed by ReLU and one rate of Dropout."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.x = job.scaled_x().reshape(len(job.x), -1)
        (self.rate,) = {layer[1] for layer in job.workload.layers if layer[0] == "Dropout"}
        self.params = job.workload.initial_weights()
        self.grads = [np.zeros_like(param) for param in self.params]
        self.velocities = [np.zeros_like(param) for param in self.params]
        self.rng = np.random.Generator(np.random.SFC64(0))  # NumPy's fastest
        self.about = f"NumPy {np.__version__}"

    def epoch(self) -> None:
        for rows in self.job.shuffled_batches(self.rng):
            self._step(self.x.take(rows, axis=0), self.job.y.take(rows))

    def loss(self) -> float:
        y = self.job.y[:LOSS_ROWS]
        _, _, probabilities = self._forward(self.x[:LOSS_ROWS], training=False)
        return float(-np.log(probabilities[np.arange(len(y)), y]).mean())

    def _forward(self, x: np.ndarray, training: bool) -> tuple[list, list, np.ndarray]:
        """Returns each Dense's input, each ReLU and dropout as one factor, and the softmax."""
        inputs, gates = [x], []
        for weight, bias in zip(self.params[:-2:2], self.params[1:-2:2], strict=True):
            x = x @ weight
            x += bias
            gate = x > 0
            if training:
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

    def _step(self, x: np.ndarray, y: np.ndarray) -> None:
        inputs, gates, delta = self._forward(x, training=True)
        delta[np.arange(len(y)), y] -= 1
        delta *= LEARNING_RATE / len(y)  # the rate goes in here, which saves a pass over weights
        for layer in reversed(range(len(inputs))):
            np.matmul(inputs[layer].T, delta, out=self.grads[2 * layer])
            delta.sum(axis=0, out=self.grads[2 * layer + 1])
            if layer:
                delta = delta @ self.params[2 * layer].T
                delta *= gates[layer - 1]
        for param, grad, velocity in zip(self.params, self.grads, self.velocities, strict=True):
            velocity *= MOMENTUM
            velocity += grad
            param -= velocity

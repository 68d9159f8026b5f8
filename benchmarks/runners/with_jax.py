"""Plain JAX with donated buffers: a `jit` call a step, or the epoch as one `lax.scan`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.runners import Job
from benchmarks.workloads import LEARNING_RATE, LOSS_ROWS, MOMENTUM


class Runner:
    def __init__(
        self, job: Job, scan: bool = False, unroll: int = 1, prng: str = "threefry2x32"
    ) -> None:
        jax.config.update("jax_platforms", job.device)
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        self.job = job
        self.x = jnp.asarray(job.scaled_x())
        self.y = jnp.asarray(job.y.astype(np.int32))
        params = [jnp.asarray(array) for array in job.workload.initial_weights()]
        velocities = [jnp.zeros_like(param) for param in params]
        # Raw key data, because a typed key costs a `jit` call extra time in Python.
        key = jax.random.key_data(jax.random.key(0, impl=prng))
        self.state = (params, velocities, key, jnp.zeros((), jnp.int32))
        self.rng = np.random.default_rng(0)
        self.batches = self._shuffle()

        step = partial(train_step, job.workload.layers, prng)
        steps = len(self.batches)

        def scan_steps(state: tuple, *data: jax.Array) -> tuple:
            def body(state: tuple, _: None) -> tuple:
                return step(state, *data), None

            return lax.scan(body, state, length=steps, unroll=unroll)[0]

        self.advance = jax.jit(scan_steps if scan else step, donate_argnums=0)
        self.calls = 1 if scan else steps
        self.about = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    def epoch(self) -> None:
        batches = jax.device_put(self.batches)
        for _ in range(self.calls):
            self.state = self.advance(self.state, self.x, self.y, batches)
        self.batches = self._shuffle()  # for the next epoch, while the device works
        jax.block_until_ready(self.state)

    def loss(self) -> float:
        # A batch at a time, since XLA has already autotuned those shapes.
        loss = jax.jit(partial(mean_loss, self.job.workload.layers))
        x, y = self.job.scaled_x()[:LOSS_ROWS], self.job.y[:LOSS_ROWS]
        parts = len(x) // self.job.workload.batch_size
        batches = zip(np.split(x, parts), np.split(y, parts), strict=True)
        return float(np.mean([float(loss(self.state[0], *batch, None)) for batch in batches]))

    def _shuffle(self) -> np.ndarray:
        return self.job.shuffled_batches(self.rng).astype(np.int32)


def train_step(
    layers: tuple, prng: str, state: tuple, x: jax.Array, y: jax.Array, batches: jax.Array
) -> tuple:
    params, velocities, key, step = state
    rows = batches[step % len(batches)]
    x, y = (array.at[rows].get(mode="promise_in_bounds") for array in (x, y))
    step_key = jax.random.fold_in(jax.random.wrap_key_data(key, impl=prng), step)
    grads = jax.grad(partial(mean_loss, layers))(params, x, y, step_key)
    velocities = [MOMENTUM * old + grad for old, grad in zip(velocities, grads, strict=True)]
    params = [old - LEARNING_RATE * new for old, new in zip(params, velocities, strict=True)]
    return params, velocities, key, step + 1


def mean_loss(
    layers: tuple, params: list, x: jax.Array, y: jax.Array, key: jax.Array | None
) -> jax.Array:
    """Dropout is off where `key` is None."""
    weights = iter(params)
    for index, layer in enumerate(layers):
        match layer:
            case ("Dense", _):
                x = x @ next(weights) + next(weights)
            case ("Conv2D", _, _, stride, padding):
                layout = ("NHWC", "HWIO", "NHWC")
                x = lax.conv_general_dilated(
                    x, next(weights), (stride, stride), padding.upper(), dimension_numbers=layout
                )
                x += next(weights)
            case ("ReLU",):
                x = jax.nn.relu(x)
            case ("Dropout", rate):
                if key is not None:
                    keep = jax.random.bernoulli(jax.random.fold_in(key, index), 1 - rate, x.shape)
                    x = jnp.where(keep, x * (1 / (1 - rate)), 0)
            case ("MaxPool2D", size):
                x = windows(x, size).max(axis=(2, 4))
            case ("AvgPool2D", size):
                x = windows(x, size).mean(axis=(2, 4))
            case ("Flatten",):
                x = x.reshape(len(x), -1)
            case _:
                raise ValueError(f"no JAX form of {layer}")
    return -(jax.nn.log_softmax(x) * jax.nn.one_hot(y, x.shape[1])).sum() / len(x)


def windows(x: jax.Array, size: int) -> jax.Array:
    """Pooling over these axes is as fast as `lax.reduce_window`, or faster."""
    rows, height, width, channels = x.shape
    return x.reshape(rows, height // size, size, width // size, size, channels)

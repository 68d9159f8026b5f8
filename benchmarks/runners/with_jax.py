"""Plain JAX with donated buffers: a `jit` call a step, or the epoch as one `lax.scan`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.runners import Job
from benchmarks.workloads import ADAM_EPS, BETAS, LOSS_ROWS, MOMENTUM, NORM_EPS, Workload


class Runner:
    def __init__(
        self,
        job: Job,
        scan: bool = False,
        unroll: int = 1,
        prng: str = "threefry2x32",
        precision: str = "float32",
    ) -> None:
        jax.config.update("jax_platforms", job.device)
        is_bf16 = precision == "bf16"
        jax.config.update("jax_default_matmul_precision", None if is_bf16 else "highest")  # no TF32
        self.job = job
        self.x = jnp.asarray(job.scaled_x())
        self.y = jnp.asarray(job.y.astype(np.int32))
        params = [jnp.asarray(array) for array in job.workload.initial_weights()]
        count = 2 if job.workload.optimizer == "adam" else 1
        slots = [[jnp.zeros_like(param) for _ in range(count)] for param in params]
        # Raw key data, because a typed key costs a `jit` call extra time in Python.
        key = jax.random.key_data(jax.random.key(0, impl=prng))
        self.state = (params, slots, key, jnp.zeros((), jnp.int32))
        self.rng = np.random.default_rng(0)
        self.batches = self._shuffle()

        operands = jnp.bfloat16 if is_bf16 else jnp.float32
        one_update = partial(update, job.workload, prng, operands)
        step = partial(train_step, one_update)
        self.update = jax.jit(one_update, donate_argnums=0)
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
        size = min(self.job.workload.batch_size, LOSS_ROWS)
        parts = min(len(self.job.x), LOSS_ROWS) // size
        x, y = self.job.scaled_x()[: parts * size], self.job.y[: parts * size]
        batches = zip(np.split(x, parts), np.split(y, parts), strict=True)
        return float(np.mean([float(loss(self.state[0], *batch, None)) for batch in batches]))

    def step(self, x: np.ndarray, y: np.ndarray) -> float:
        self.state, loss = self.update(self.state, x, y)
        return float(loss)

    def predictor(self) -> Callable:
        forward = jax.jit(partial(logits, self.job.workload.layers, key=None))
        return lambda x: np.asarray(forward(self.state[0], x))

    def _shuffle(self) -> np.ndarray:
        return self.job.shuffled_batches(self.rng).astype(np.int32)


def train_step(
    one_update: Callable, state: tuple, x: jax.Array, y: jax.Array, batches: jax.Array
) -> tuple:
    rows = batches[state[-1] % len(batches)]
    x, y = (array.at[rows].get(mode="promise_in_bounds") for array in (x, y))
    return one_update(state, x, y)[0]


def update(
    workload: Workload, prng: str, operands: type, state: tuple, x: jax.Array, y: jax.Array
) -> tuple:
    """Returns the new state and the loss."""
    params, slots, key, step = state
    step_key = jax.random.fold_in(jax.random.wrap_key_data(key, impl=prng), step)
    loss_and_grads = jax.value_and_grad(partial(mean_loss, workload.layers))
    loss, grads = loss_and_grads(params, x, y, step_key, operands)
    rule = partial(adam, step + 1) if workload.optimizer == "adam" else momentum
    moves, slots = zip(*map(rule, grads, slots), strict=True)
    params = [old - workload.learning_rate * move for old, move in zip(params, moves, strict=True)]
    return (params, list(slots), key, step + 1), loss


def momentum(grad: jax.Array, slots: list) -> tuple:
    velocity = MOMENTUM * slots[0] + grad
    return velocity, [velocity]


def adam(count: jax.Array, grad: jax.Array, slots: list) -> tuple:
    mean = BETAS[0] * slots[0] + (1 - BETAS[0]) * grad
    square = BETAS[1] * slots[1] + (1 - BETAS[1]) * grad * grad
    first, second = (1 / (1 - beta**count) for beta in BETAS)
    return mean * first / (jnp.sqrt(square * second) + ADAM_EPS), [mean, square]


def mean_loss(
    layers: tuple,
    params: list,
    x: jax.Array,
    y: jax.Array,
    key: jax.Array | None,
    operands: type = jnp.float32,
) -> jax.Array:
    x = logits(layers, params, x, key, operands)
    return -(jax.nn.log_softmax(x) * jax.nn.one_hot(y, x.shape[1])).sum() / len(x)


def logits(
    layers: tuple, params: list, x: jax.Array, key: jax.Array | None, operands: type = jnp.float32
) -> jax.Array:
    """Dropout is off where `key` is None. BatchNorm is spared its running statistics.

    `operands` is the type of each product's factors. All else is float32.
    """
    weights = iter(params)
    for index, layer in enumerate(layers):
        match layer:
            case ("Dense", _):
                factors = x.astype(operands), next(weights).astype(operands)
                x = jnp.matmul(*factors, preferred_element_type=jnp.float32) + next(weights)
            case ("Conv2D", _, _, stride, padding):
                layout = ("NHWC", "HWIO", "NHWC")
                factors = x.astype(operands), next(weights).astype(operands)
                x = lax.conv_general_dilated(
                    *factors, (stride, stride), padding.upper(), dimension_numbers=layout
                )
                x += next(weights)
            case ("ReLU",):
                x = jax.nn.relu(x)
            case ("GELU",):
                x = jax.nn.gelu(x, approximate=False)
            case ("LayerNorm",):
                x = jax.nn.standardize(x, -1, epsilon=NORM_EPS) * next(weights) + next(weights)
            case ("BatchNorm",):
                gamma, beta, _, _ = (next(weights) for _ in range(4))
                x = jax.nn.standardize(x, tuple(range(x.ndim - 1)), epsilon=NORM_EPS) * gamma + beta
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
    return x


def windows(x: jax.Array, size: int) -> jax.Array:
    """Pooling over these axes is as fast as `lax.reduce_window`, or faster."""
    rows, height, width, channels = x.shape
    return x.reshape(rows, height // size, size, width // size, size, channels)

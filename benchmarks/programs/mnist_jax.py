"""An epoch as one `lax.scan`, less its short last batch, with compiled code cached on disk."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.programs.mnist_recipe import MLP, glorot_weights, rates, read_mnist
from benchmarks.runners.with_jax import logits, mean_loss
from benchmarks.workloads import MOMENTUM


@partial(jax.jit, donate_argnums=0)
def train_epoch(state: tuple, x: jax.Array, y: jax.Array, plan: tuple, epoch: int) -> tuple:
    def step(state: tuple, planned: tuple) -> tuple:
        (params, velocities), (rows, rate, key) = state, planned
        loss_and_grads = jax.value_and_grad(partial(mean_loss, MLP.layers))
        loss, grads = loss_and_grads(params, x[rows] * jnp.float32(1 / 255), y[rows], key)
        velocities = jax.tree.map(lambda old, grad: MOMENTUM * old + grad, velocities, grads)
        return (jax.tree.map(lambda old, v: old - rate * v, params, velocities), velocities), loss

    keys = jax.random.split(jax.random.key(epoch), len(plan[0]))
    state, losses = jax.lax.scan(step, state, (*plan, keys))
    return state, losses.mean()


@jax.jit
def accuracy(params: list, x: jax.Array, y: jax.Array) -> jax.Array:
    def is_right(row: tuple) -> jax.Array:
        pixels = row[0][None] * jnp.float32(1 / 255)
        return logits(MLP.layers, params, pixels, None).argmax() == row[1]

    return jax.lax.map(is_right, (x, y), batch_size=1000).mean()


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_compilation_cache_dir", "jax-cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    x, y, *test = jax.device_put(read_mnist())
    rng = np.random.default_rng(0)
    weights = glorot_weights(rng)
    state = jax.device_put((weights, [np.zeros_like(array) for array in weights]))
    steps = len(x) // MLP.batch_size
    for epoch, epoch_rates in enumerate(rates(steps)):
        batches = rng.permutation(len(x))[: steps * MLP.batch_size].reshape(steps, -1)
        state, loss = train_epoch(state, x, y, (batches, epoch_rates), epoch)
        score = float(accuracy(state[0], *test))
        print(f"loss {float(loss):.4f}, test accuracy: {score:.4f}")
    np.savez("mnist.npz", *state[0])


if __name__ == "__main__":
    main()

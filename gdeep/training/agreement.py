"""What the ranks must have in common, as small values by name, and what identifies data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gdeep.data import fingerprints
from gdeep.data.dataset import Dataset, is_in_memory
from gdeep.distributed import World
from gdeep.layers.normalization import Standardize
from gdeep.layers.sequential import Sequential
from gdeep.training import settings
from gdeep.training.learner import Learner
from gdeep.version import __version__

# Of a larger array on disk the ranks compare a sample, rather than all read all of it.
_MOST_DISK_BYTES = 1 << 30


@contextmanager
def agreed(
    learner: Learner, call: str, more: Callable[[], dict[str, Any]] = dict
) -> Iterator[None]:
    """A collective call, which is refused unless the trainers, and ``more()``, are all alike."""
    world = learner.world
    things = {**of_trainer(learner), **more()} if world.size > 1 else None
    with world.call(call, things), learner.memory_errors():
        yield


def of_trainer(learner: Learner) -> dict[str, Any]:
    shared = {name: value for name, value in learner.settings.items() if name != "piece_size"}
    return {
        "gdeep version": __version__,
        "model": settings.shortened(" ".join(learner.architecture.values()), 400),
        "model weights": of_weights(learner.model),
        "frozen layers": sorted(learner.model.frozen),
        **shared,
        "use of piece_size": learner.recipe.piece_size is not None,
        "steps taken": (learner.steps, learner.epochs, learner.epoch.steps),
    }


def of_weights(model: Sequential) -> str:
    weights, first = fingerprints.of_arrays(model.weights.buffers), model.layers[0]
    is_fitted = isinstance(first, Standardize) and not model.needs_statistics
    return f"{weights} after {settings.describe(first)}" if is_fitted else weights


def of_data(name: str, data: Any) -> dict[str, Any]:
    """It takes anything, as the ranks compare their arguments before they check them."""
    if not isinstance(data, Dataset):
        return {name: None if data is None else type(data).__name__}
    things: dict[str, Any] = {name: "sharded" if data.sharded else "not sharded"}
    things[f"{name} schema"] = data.schema and settings.describe(data.schema)
    if data.sharded:
        return things
    digests = []
    for array in (data.x, data.y):
        blocks = fingerprints.blocks(array)
        if not is_in_memory(array):
            blocks = blocks[:: 1 + fingerprints.nbytes(array) // _MOST_DISK_BYTES]
        digests.append(fingerprints.of_blocks(array, blocks))
    return {**things, f"{name} length": len(data), f"{name} content": _content(data, *digests)}


def identity(data: Dataset, world: World) -> str:
    """Collective: a fingerprint of every byte. Unless sharded, the same at any rank count."""
    mine = slice(None) if data.sharded else slice(world.rank, None, world.size)
    digests = [fingerprints.of_blocks(a, fingerprints.blocks(a)[mine]) for a in (data.x, data.y)]
    if data.sharded and world.size > 1:
        shards = world.allgather((len(data), _content(data, *digests)))
        rows = sum(rows for rows, _ in shards)
        return f"{rows} rows in {world.size} shards, {settings.digest(repr(shards))}"
    x, y = map(sum, zip(*world.allgather(digests), strict=True))
    return f"{len(data)} rows, {_content(data, x, y)}"


def _content(data: Dataset, x: int, y: int) -> str:
    return ", ".join(
        f"{name} {array.dtype}{list(array.shape[1:])} #{fingerprints.text(digest)}"
        for name, array, digest in (("x", data.x, x), ("y", data.y, y))
    )

"""Saving and loading a model."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gdeep.errors import InputError, ModelFileError
from gdeep.storage import container
from gdeep.storage.atomic import FilePath

if TYPE_CHECKING:
    from gdeep.layers.sequential import Sequential

KIND = "model"
VERSION = 1


def save(model: "Sequential", path: FilePath) -> None:
    """Write the architecture and weights of ``model`` to ``path``, atomically."""
    if not hasattr(model, "describe"):
        raise InputError(f"save(model, path) needs a model first but got a {type(model).__name__}")
    container.write(path, KIND, VERSION, model.describe())


def load(path: FilePath, layers: Iterable[type[Any]] = ()) -> "Sequential":
    """Read a model, running no code from the file. ``layers`` are your own layer classes."""
    from gdeep.layers.sequential import Sequential

    description = container.read(path, KIND, VERSION)
    try:
        return Sequential.from_description(description, tuple(layers))
    except InputError as error:
        raise ModelFileError(f"cannot load {path}: {error}") from error

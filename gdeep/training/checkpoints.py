"""A trainer to a file and back. A checkpoint is a model file with one more key, ``training``.

Rank 0 alone touches the file, so the others need not see its file system.
"""

import dataclasses
import json
import math
import os
from typing import Any, NoReturn

import numpy as np

from gdeep.errors import InputError, ModelFileError
from gdeep.layers.normalization import Standardize
from gdeep.storage import container, model_file
from gdeep.storage.atomic import FilePath
from gdeep.training import settings
from gdeep.training.learner import EpochSoFar, Learner

Content = dict[str, Any]
_KEYS = {"settings", "rate", "steps", "epochs", "epoch", "history", "slots", "call"}


def checked_path(path: Any) -> FilePath:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a checkpoint must be a path but is {path!r:.60}")
    return path


def write(learner: Learner, path: FilePath, call: Content | None = None) -> None:
    """Collective. ``call`` is what a ``fit`` needs to know itself again."""
    with learner.world.together():
        if learner.world.rank == 0:
            content = {**learner.model.describe(), "training": _state(learner, call)}
            container.write(path, model_file.KIND, model_file.VERSION, content)


def _state(learner: Learner, call: Content | None) -> Content:
    spans = _parameter_spans(learner)
    slots = map(learner.model.weights.backend.to_numpy, learner.stepper.slots)
    return {
        "settings": _settings(learner),
        "rate": _rate(learner, learner.steps),
        "steps": learner.steps,
        "epochs": learner.epochs,
        "epoch": dataclasses.asdict(learner.epoch),
        # As text, since a file holds only so many separate values.
        "history": json.dumps(learner.history, skipkeys=True, default=_plain),
        "slots": [[slot[span] for span in spans] for slot in slots],
        "call": call,
    }


def _parameter_spans(learner: Learner) -> list[slice]:
    """Of an optimizer's slot. The padding between them is no part of the file."""
    return [entry.slot.span for entry in learner.model.weights.entries if not entry.is_state]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else None


def _settings(learner: Learner) -> Content:
    return {
        **{f"model's {part}": text for part, text in learner.architecture.items()},
        "model's seed": learner.model.seed,
        "optimizer": settings.describe(learner.recipe.optimizer, leave_out="lr"),
        **{name: learner.settings[name] for name in ("loss", "seed", "clip_norm")},
    }


def _rate(learner: Learner, steps: int) -> float:
    """Of the last step taken: a schedule may know no later one."""
    last = max(steps - 1, 0)
    return float(learner.recipe.optimizer.rates(range(last, last + 1))[0])


def read(learner: Learner, path: FilePath, missing_ok: bool = False) -> Content | None:
    """Collective. Refuses a checkpoint of another model, optimizer, loss or seed."""
    world, content = learner.world, None
    with world.together():
        if world.rank == 0 and (not missing_ok or os.path.exists(os.path.expanduser(path))):
            content = container.read(path, model_file.KIND, model_file.VERSION)
            state = content.get("training") if isinstance(content, dict) else None
            if not (isinstance(state, dict) and state.keys() >= _KEYS):
                raise ModelFileError(
                    f"{path} is a model but not a checkpoint; choose another path for the "
                    "checkpoint, or open the model with gdeep.load"
                )
    content = world.broadcast(content)
    if content is not None:
        with world.together():
            _check(learner, path, content)
    return content


def _check(learner: Learner, path: FilePath, content: Content) -> None:
    state, first = content["training"], learner.model.layers[0]
    require_same(path, state["settings"], _settings(learner))
    rate = _rate(learner, state["steps"])
    if not math.isclose(rate, state["rate"], rel_tol=1e-9):
        refuse(path, f"optimizer's learning rate at step {state['steps']}", state["rate"], rate)
    if isinstance(first, Standardize) and first.mean and (saved := _statistics(content)):
        # Another rank count measures them with other rounding.
        tolerance = 1e-9 * np.add(np.abs(saved[0]), saved[1])
        if (abs(np.subtract(saved, [first.mean, first.deviation or ()])) > tolerance).any():
            refuse(path, "model's Standardize", settings.describe(saved), settings.describe(first))


def _statistics(content: Content) -> tuple[Any, Any] | None:
    fields = content["layers"][0]["settings"]
    return None if fields["mean"] is None else (fields["mean"], fields["deviation"])


def require_same(path: FilePath, saved: Content, present: Content) -> None:
    for name in saved | present:
        if saved.get(name) != present.get(name):
            refuse(path, name, saved.get(name), present.get(name))


def refuse(path: FilePath, what: str, saved: Any, present: Any) -> NoReturn:
    raise InputError(
        f"the checkpoint {path} is of another run: its {what} is {saved}, but here it is "
        f"{present}. The file is unchanged; undo the change, or choose another path"
    )


def restore(learner: Learner, content: Content) -> None:
    """``content`` is from ``read``."""
    model, state = learner.model, content["training"]
    model.set_weights(content["weights"])
    model.freeze(content["frozen"])
    model.metadata.update(content["metadata"])
    if model.needs_statistics and (statistics := _statistics(content)):
        model.set_statistics(*statistics)
    for slot, arrays in zip(learner.stepper.slots, state["slots"], strict=True):
        for span, array in zip(_parameter_spans(learner), arrays, strict=True):
            slot[span] = model.weights.backend.asarray(array)
    learner.steps, learner.epochs = state["steps"], state["epochs"]
    learner.epoch = EpochSoFar(**state["epoch"])
    learner.history[:] = json.loads(state["history"])

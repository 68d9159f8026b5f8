"""The checkpoint of one call of ``fit``: whether it is this call's, and when to save it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gdeep.errors import InputError, ModelFileError
from gdeep.storage import atomic, plain_data
from gdeep.training import agreement, checkpoints, settings
from gdeep.training.callbacks import Callback
from gdeep.training.checkpoints import Content
from gdeep.training.learner import Learner

# By default a save is due after a tenth of the time trained so far, within these limits,
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1.0, 60.0
_WORK_FOR_A_SAVE = 100  # but never before this many times as long as the last save took.
_GUESSED_BYTES_A_SECOND = 200e6  # for the first


@dataclass
class Call:
    """Where the trainer stood when the call first began, and whether that has ended."""

    steps: int
    epochs: int
    records: int
    is_stopped: bool = False  # by a callback

    def is_finished(self, learner: Learner, epochs: int) -> bool:
        return self.is_stopped or learner.epochs >= self.epochs + epochs


class Checkpoint:
    """Every method is collective. ``run`` names the data and all else that only ``fit`` knows."""

    def __init__(
        self,
        learner: Learner,
        path: atomic.FilePath,
        seconds: float | None,
        run: Content,
        callbacks: Sequence[Callback],
    ) -> None:
        self.path, self._learner, self._seconds = path, learner, seconds
        self._callbacks = _with_state(callbacks)
        self._run = {**run, "callbacks with state": learner.world.broadcast(list(self._callbacks))}
        self._origin = _origin(learner)
        self._opened = self._saved = time.monotonic()
        arrays = 1 + learner.recipe.optimizer.slots
        self._cost = arrays * learner.model.weights.buffers[0].nbytes / _GUESSED_BYTES_A_SECOND
        self._saved_steps: int | None = None

    def resume(self, call: Call, epochs: int) -> Call:
        """Restore the trainer if the file exists, and return the call as it now stands."""
        learner = self._learner
        content = checkpoints.read(learner, self.path, missing_ok=True)
        with learner.world.together():
            if content is not None:
                call = self._restore(content, call, epochs)
            if learner.world.rank == 0 and not call.is_finished(learner, epochs):
                self._check_savable()
        return call

    def _restore(self, content: Content, call: Call, epochs: int) -> Call:
        state, learner = content["training"], self._learner
        saved = state["call"]
        if saved is None:
            raise InputError(
                f"{self.path} was written by save_checkpoint, not by fit; open it with "
                "trainer.restore, and give fit another path"
            )
        began = Call(**saved["began"])
        # As after catching `Interrupted`: the model is just where the unfinished call left it.
        is_in_place = not saved["is_finished"] and all(
            map(np.array_equal, content["weights"], learner.model.get_weights())
        )
        is_same_start = (began.steps, began.epochs) == (call.steps, call.epochs)
        if not (is_in_place or is_same_start):
            raise InputError(
                f"the checkpoint {self.path} belongs to another call of fit, which began at step "
                f"{began.steps} and not at step {call.steps}; give each call its own path. To "
                "extend that call, run it again with a new model and trainer, and more epochs"
            )
        checkpoints.require_same(self.path, saved["run"], self._run)
        if not is_in_place:
            checkpoints.require_same(self.path, saved["origin"], self._origin)
        begun = state["epochs"] - began.epochs + (state["epoch"]["steps"] > 0)
        if begun > epochs:
            raise InputError(
                f"the checkpoint {self.path} has already reached epoch {begun}, but epochs is "
                f"{epochs}; ask for at least as many, or choose another path"
            )
        for name in self._callbacks.keys() & saved["callbacks"].keys():
            self._callbacks[name].set_state(saved["callbacks"][name])
        checkpoints.restore(learner, content)
        self._origin, self._saved_steps = saved["origin"], learner.steps
        return began

    def _check_savable(self) -> None:
        try:
            plain_data.encode(self._learner.model.describe(), "model")
        except ValueError as error:
            raise ModelFileError(f"cannot write {self.path}: {error}") from None
        atomic.remove_drafts(self.path)
        atomic.check_writable(self.path)

    def is_due(self) -> bool:
        """Local to this rank."""
        seconds = self._seconds
        if seconds is None:
            tenth = (self._saved - self._opened) / 10
            seconds = min(max(tenth, _SHORTEST_SECONDS), _LONGEST_SECONDS)
            seconds = max(seconds, _WORK_FOR_A_SAVE * self._cost)
        return time.monotonic() - self._saved >= seconds

    def save(self, call: Call, is_finished: bool) -> None:
        learner, started = self._learner, time.monotonic()
        described = {
            "began": asdict(call),
            "is_finished": is_finished,
            "run": self._run,
            "origin": self._origin,
            "callbacks": {name: each.get_state() for name, each in self._callbacks.items()},
        }
        try:
            checkpoints.write(learner, self.path, described)
        except ModelFileError as error:
            kept = f"the last good checkpoint, of step {self._saved_steps}, is kept"
            if self._saved_steps is None:
                kept = "there is no earlier checkpoint"
            raise ModelFileError(
                f"step {learner.steps} was not saved, and {kept}: {error}"
            ) from None
        else:
            self._saved_steps = learner.steps
        finally:
            self._saved = time.monotonic()
            self._cost = self._saved - started


def _with_state(callbacks: Sequence[Any]) -> dict[str, Any]:
    """By a name that does not depend on the callbacks without state."""
    found, seen = {}, Counter[str]()
    for callback in callbacks:
        if hasattr(callback, "get_state"):
            seen[kind := type(callback).__name__] += 1
            found[f"{kind} {seen[kind]}"] = callback
    return found


def _origin(learner: Learner) -> Content:
    """The model at first. Earlier training is known by its recipe, as its bits may vary."""
    model, earlier = learner.model, learner.model.metadata.get("provenance")
    if isinstance(earlier, dict):
        recipe = [earlier.get(name) for name in ("data", "settings", "seed")]
        start = f"trained for {earlier.get('steps')} steps ({settings.digest(repr(recipe))})"
    else:
        start = f"untrained weights #{agreement.of_weights(model).split()[0]}"
    return {"model at the start": start, "model's frozen layers": sorted(model.frozen)}

"""Callbacks: what ``fit`` calls, on every rank, after each epoch."""

import math
from collections.abc import Callable
from typing import Any

from gdeep import checks
from gdeep.errors import InputError

Record = dict[str, float]
# Called with the trainer and the epoch's record; ``True`` from any rank stops all of them.
# If it has methods ``begin(trainer)`` and ``end(trainer)``, ``fit`` calls those too. If it has
# ``get_state()`` and ``set_state(state)``, a checkpoint holds that state, which is plain data.
Callback = Callable[[Any, Record], Any]

_LOWER_IS_BETTER = ("loss", "mse", "mae", "error")
_SETTINGS = ("monitor", "patience", "min_delta", "mode", "restore_best")
_STATE = ("best", "best_epoch", "_waited", "_weights", "_provenance")


class EarlyStopping:
    """Stop after ``patience`` epochs in which ``monitor`` did not gain more than ``min_delta``.

    ``monitor`` is any key of the history, one that an earlier callback adds too. ``mode`` is
    "min" or "max"; by default a loss or an error should fall and anything else rise. However the
    fit ends, short of an error, ``restore_best`` puts the best epoch's weights back.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        patience: int = 3,
        *,
        min_delta: float = 0.0,
        mode: str | None = None,
        restore_best: bool = True,
    ) -> None:
        if mode not in (None, "min", "max") or not isinstance(monitor, str):
            raise InputError("EarlyStopping needs a key to monitor, and mode 'min', 'max' or None")
        self.monitor, self.restore_best = monitor, restore_best
        self.patience = checks.whole("patience", patience, least=0)
        self.min_delta = checks.number("min_delta", min_delta, least=0)
        self.mode = mode or ("min" if monitor.endswith(_LOWER_IS_BETTER) else "max")
        self.begin(None)

    def begin(self, trainer: Any) -> None:
        self.best = math.inf if self.mode == "min" else -math.inf
        self.best_epoch: int | None = None
        self._waited = 0
        self._weights: list[Any] | None = None
        self._provenance: Any = None  # of those weights

    def __call__(self, trainer: Any, record: Record) -> bool:
        if self.monitor not in record:
            raise InputError(
                f"EarlyStopping monitors {self.monitor!r} but the history has {list(record)}; "
                "choose one of those, or pass validation data"
            )
        value = record[self.monitor]
        if (self.best - value if self.mode == "min" else value - self.best) > self.min_delta:
            self.best, self.best_epoch, self._waited = value, int(record["epoch"]), 0
            self._weights = trainer.model.get_weights() if self.restore_best else None
            self._provenance = trainer.model.metadata.get("provenance")
            return False
        self._waited += 1
        return self._waited >= self.patience

    def end(self, trainer: Any) -> None:
        if self._weights is not None:
            trainer.model.set_weights(self._weights)
            trainer.model.metadata["provenance"] = self._provenance

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS + _STATE}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in _SETTINGS:
            if state[name] != getattr(self, name):
                raise InputError(
                    f"the checkpoint's EarlyStopping has {name} {state[name]!r}, but here it is "
                    f"{getattr(self, name)!r}; undo the change, or choose another checkpoint path"
                )
        vars(self).update({name: state[name] for name in _STATE})

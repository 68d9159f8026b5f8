"""The progress of `fit`, on stderr."""

import sys
from typing import Self


class Progress:
    def __init__(self, enabled: bool, epochs: int, steps_per_epoch: int) -> None:
        self._enabled = enabled
        self._epochs = epochs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def update(self, epoch: int, step: int, rows: int, loss: float) -> None:
        pass

    def end_epoch(self, epoch: int, record: dict[str, float]) -> None:
        if self._enabled:
            print(f"epoch {epoch}/{self._epochs}", record, file=sys.stderr)

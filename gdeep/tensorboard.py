"""A callback that writes each epoch's numbers for TensorBoard."""

import os
import time
from pathlib import Path
from typing import Any

from gdeep.errors import InputError
from gdeep.training.callbacks import Record
from gdeep.training.trainer import Trainer

try:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter
except ImportError as error:
    raise ImportError(
        "gdeep.tensorboard needs TensorBoard; run: pip install tensorboard"
    ) from error

__all__ = ["TensorBoard"]


class TensorBoard:
    """Writes every number of each epoch's record to ``folder``, on rank 0, by epoch.

    Put it after the callbacks that add numbers of their own.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        name = f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"
        self._path = Path(folder).expanduser() / name

    def begin(self, trainer: Trainer) -> None:
        self._append(trainer, file_version="brain.Event:2")

    def __call__(self, trainer: Trainer, record: Record) -> None:
        values = [
            Summary.Value(tag=name, simple_value=float(value))
            for name, value in record.items()
            if name != "epoch" and hasattr(value, "__float__") and not getattr(value, "ndim", 0)
        ]
        self._append(trainer, step=int(record["epoch"]), summary=Summary(value=values))

    def _append(self, trainer: Trainer, **event: Any) -> None:
        """The file is closed after each event, so nothing is lost however the job ends."""
        with trainer.world.together():
            if trainer.world.rank:
                return
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("ab") as file:
                    data = Event(wall_time=time.time(), **event).SerializeToString()
                    RecordWriter(file).write(data)
            except OSError as error:
                raise InputError(
                    f"cannot write TensorBoard's files in {self._path.parent}: {error.strerror}; "
                    "choose another folder"
                ) from error

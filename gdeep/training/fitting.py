"""One call of ``fit``: epochs of bursts of steps, and what happens between them."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdeep import checks
from gdeep.data.dataset import Dataset
from gdeep.errors import InputError, Interrupted, ModelFileError
from gdeep.storage.atomic import FilePath
from gdeep.training import agreement, checkpoints, evaluation, provenance, schemas, settings
from gdeep.training.batches import Batches, dealer_for
from gdeep.training.callbacks import Callback, Record
from gdeep.training.interrupts import CTRL_C, SAVE, TERMINATE, Interrupts
from gdeep.training.learner import EpochSoFar, Learner
from gdeep.training.progress import Progress
from gdeep.training.resuming import Call, Checkpoint
from gdeep.training.sources import BatchesSource, DatasetSource
from gdeep.training.step import HITS

# Steps run in bursts of about this long, with no Python between them. Between bursts the bar is
# drawn, signals are heard and checkpoints are saved.
_BURST_SECONDS = 0.1
_TIME_LIMIT = "the time limit"


@dataclass
class Request:
    """The arguments of ``fit``, with the batch size and the seed of the shuffles."""

    data: Dataset
    batches: Batches | None
    batch_size: int
    seed: int
    epochs: int
    validation: Dataset | None
    progress: bool
    callbacks: Sequence[Callback]
    checkpoint: FilePath | None
    checkpoint_seconds: float | None
    time_limit: float | None

    def batching(self) -> dict[str, Any]:
        transform = None if self.batches is None else self.batches.transform
        return {
            "batch size": self.batch_size,
            "seed of the shuffles": self.seed,
            "transform": None if transform is None else settings.describe(transform),
        }

    def agreement(self) -> dict[str, Any]:
        return {
            **self.batching(),
            "epochs": settings.describe(self.epochs),
            "use of a checkpoint": self.checkpoint is not None,
            **agreement.of_data("data", self.data),
            **agreement.of_data("validation data", self.validation),
        }

    def check(self) -> None:
        self.epochs = checks.whole("epochs", self.epochs)
        if not isinstance(self.callbacks, list | tuple) or not all(map(callable, self.callbacks)):
            raise InputError("callbacks must be a list of functions of (trainer, record)")
        if self.checkpoint is not None:
            checkpoints.checked_path(self.checkpoint)
        if self.checkpoint_seconds is not None:
            checks.number("checkpoint_seconds", self.checkpoint_seconds, least=0)
            if self.checkpoint is None:
                raise InputError("checkpoint_seconds needs a checkpoint; pass checkpoint=path too")
        if self.time_limit is not None:
            checks.number("time_limit", self.time_limit, least=0)


class Fit:
    """``trainer`` is only passed on to the callbacks."""

    def __init__(
        self, trainer: Any, learner: Learner, request: Request, signals: Interrupts
    ) -> None:
        self._trainer, self._learner, self._request = trainer, learner, request
        self._signals, self._started = signals, time.monotonic()
        self._call = Call(learner.steps, learner.epochs, len(learner.history))
        self._has_stepped = False
        world, data = learner.world, request.data
        with world.together():
            request.check()
            learner.check_layers()
            schemas.check(learner.model, evaluation.require_dataset("data", data))
        self._dealer = dealer_for(data, request.batch_size, request.seed, world)
        with world.together():
            self._source = self._open_source()
        self._held_out = None
        if request.validation is not None:
            self._held_out = evaluation.Evaluator(learner, request.validation, "validation")
            with world.together():
                schemas.check_validation(data, request.validation)
        path = request.checkpoint
        self._checkpoint = None if path is None else self._open_checkpoint(path)
        described = {**learner.settings, "batch_size": request.batch_size}
        if request.batches is not None:
            described["transform"] = request.batching()["transform"]
        self._provenance = provenance.start(learner.model, world, described, data)

    def _open_source(self) -> DatasetSource | BatchesSource:
        learner, request = self._learner, self._request
        if request.batches is None:
            return DatasetSource(learner, request.data, self._dealer)
        return BatchesSource(
            learner, request.batches, self._dealer, learner.epochs + request.epochs
        )

    def _open_checkpoint(self, path: FilePath) -> Checkpoint:
        request, world = self._request, self._learner.world
        run = {
            "data": agreement.identity(request.data, world),
            "validation data": self._held_out and agreement.identity(self._held_out.data, world),
            "data's schema": request.data.schema and settings.describe(request.data.schema),
            **request.batching(),
        }
        return Checkpoint(self._learner, path, request.checkpoint_seconds, run, request.callbacks)

    def run(self) -> list[Record]:
        learner, request, world = self._learner, self._request, self._learner.world
        waiting = world.waiting()
        self._notify("begin")
        if self._checkpoint:
            self._call = self._checkpoint.resume(self._call, request.epochs)
        if not self._is_finished():
            evaluation.standardize(learner, self._source.inputs)
            schemas.adopt(learner.model, request.data)
            is_shown = bool(request.progress) and world.rank == 0
            done = (learner.epochs - self._call.epochs) * self._dealer.steps + learner.epoch.steps
            bar = Progress(is_shown, request.epochs, self._dealer.steps, done)
            with bar, closing(self._source):
                if self._checkpoint and learner.steps > self._call.steps:
                    bar.say(f"resuming from {self._checkpoint.path} after step {learner.steps}")
                while not self._is_finished():
                    self._end_epoch(self._train_epoch(bar), bar)
                self._save(bar)
                if report := world.waiting_report(waiting):
                    bar.say(report)
            if self._checkpoint:
                self._signals.pending.update(*world.allgather(set(self._signals.pending)))
        self._notify("end")
        return learner.history[self._call.records :]

    def _is_finished(self) -> bool:
        return self._call.is_finished(self._learner, self._request.epochs)

    def _train_epoch(self, bar: Progress) -> Record:
        learner, dealer = self._learner, self._dealer
        if (learner.epoch.rows, learner.epoch.batch_size) != (dealer.rows, dealer.batch_size):
            learner.epoch = EpochSoFar(dealer.rows, dealer.batch_size)
        epoch, number = learner.epoch, learner.epochs - self._call.epochs + 1
        while epoch.steps < dealer.steps:
            count = min(self._between_bursts(bar), dealer.steps_alike(epoch.steps))
            started, batch = time.perf_counter(), dealer.batch(epoch.steps)
            with learner.world.together():
                rows = self._source.fetch(learner.epochs, epoch.steps, count)
                factors = learner.factors(count)
            learner.gather_before_steps(None, factors)
            try:
                learner.take_steps(rows, factors, batch, epoch)
            finally:
                self._note_provenance({"loss": epoch.loss})
            self._has_stepped = True
            bar.update(number, epoch.steps, count * batch.rows, epoch.loss)
            if count > 1 or learner.burst == 1:  # a lone short batch says little of the pace
                pace = (time.perf_counter() - started) / count
                learner.burst = max(1, int(_BURST_SECONDS / pace))
        learner.check_weights()  # no loss has yet been worked out from the last update
        learner.epochs += 1
        learner.epoch = EpochSoFar()
        record = {"epoch": learner.epochs, "loss": epoch.loss}
        if learner.recipe.loss.classifies:
            record["accuracy"] = epoch.totals[HITS] / epoch.rows
        return record

    def _end_epoch(self, record: Record, bar: Progress) -> None:
        learner = self._learner
        learner.history.append(record)  # the epoch is done, even if its validation fails
        try:
            if self._held_out:
                scores = self._held_out.evaluate().scores()
                record.update({f"val_{name}": value for name, value in scores.items()})
        finally:
            self._note_provenance(record)  # a callback may save the model
        bar.end_epoch(learner.epochs - self._call.epochs, record)
        stops = False
        for callback in self._request.callbacks:
            answer = callback(self._trainer, record)
            # Not just any true value: `lambda _, record: file.write(...)` gives one.
            stops |= answer is True or answer is np.True_
            self._note_provenance(record)  # it may have added to the record
        self._call.is_stopped = any(learner.world.allgather(stops))

    def _between_bursts(self, bar: Progress) -> int:
        """Save or stop if any rank has cause to, and agree on the most steps for the next burst."""
        learner, limit = self._learner, self._request.time_limit
        causes = set(self._signals.pending)
        self._signals.pending -= causes & {SAVE}
        if self._checkpoint and self._has_stepped and self._checkpoint.is_due():
            causes.add(SAVE)
        # Each call takes a step, so that a run of calls ends however short the limit is.
        if limit is not None and self._has_stepped and time.monotonic() - self._started >= limit:
            causes.add(_TIME_LIMIT)
        steps = min(learner.burst, self._source.most_steps(learner.epoch.steps))
        wishes = learner.world.allgather((steps, causes))
        causes = causes.union(*(theirs for _, theirs in wishes))
        if causes & {TERMINATE, _TIME_LIMIT}:
            self._stop(TERMINATE if TERMINATE in causes else _TIME_LIMIT)
        if causes:
            self._save(bar)
        if CTRL_C in causes:
            raise KeyboardInterrupt
        return min(steps for steps, _ in wishes)

    def _save(self, bar: Progress) -> None:
        """A disk that is full for now must not end the training."""
        try:
            if self._checkpoint:
                self._checkpoint.save(self._call, self._is_finished())
        except ModelFileError as error:
            if self._learner.world.rank == 0:
                bar.warn(str(error))

    def _stop(self, cause: str) -> None:
        stopped = f"stopped by {cause} after step {self._learner.steps}"
        if not self._checkpoint:
            raise Interrupted(f"{stopped}; nothing was saved, as fit has no checkpoint")
        self._checkpoint.save(self._call, is_finished=False)
        raise Interrupted(f"{stopped} and saved to {self._checkpoint.path}; run it again to go on")

    def _note_provenance(self, metrics: Record) -> None:
        learner = self._learner
        if learner.steps > self._call.steps:
            provenance.record(
                learner.model, self._provenance, learner.steps, learner.epochs, metrics
            )

    def _notify(self, event: str) -> None:
        for callback in self._request.callbacks:
            if hasattr(callback, event):
                getattr(callback, event)(self._trainer)

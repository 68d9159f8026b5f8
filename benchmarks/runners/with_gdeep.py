"""gdeep through its public names, with default settings."""

from collections.abc import Callable

import numpy as np

import gdeep
import gmat
from benchmarks.runners import Job
from benchmarks.workloads import LOSS_ROWS, MOMENTUM, Workload
from gdeep.version import __version__


def build(workload: Workload, rescale: bool) -> gdeep.Sequential:
    layers = [gdeep.Rescale(1 / 255)] if rescale else []
    layers += [getattr(gdeep, kind)(*arguments) for kind, *arguments in workload.layers]
    model = gdeep.Sequential(layers, input_shape=workload.input_shape, seed=0)
    model.set_weights(workload.initial_weights())
    return model


class Runner:
    def __init__(self, job: Job, host_data: bool = False, **settings: str) -> None:
        """`settings` are the trainer's."""
        self.model = build(job.workload, rescale=job.x.dtype == np.uint8)
        rate, adam = job.workload.learning_rate, job.workload.optimizer == "adam"
        optimizer = gdeep.Adam(rate) if adam else gdeep.Momentum(rate, momentum=MOMENTUM)
        batch_size = job.workload.batch_size
        self.trainer = gdeep.Trainer(self.model, optimizer, batch_size=batch_size, **settings)
        self.step = self.trainer.step
        self.data = gdeep.Dataset(job.x if host_data else gmat.asarray(job.x), job.y)
        self.first_rows = gdeep.Dataset(job.x[:LOSS_ROWS], job.y[:LOSS_ROWS])
        self.about = f"gdeep {__version__}"

    def epoch(self) -> None:
        # The history holds the epoch's loss, so the device has finished when fit returns.
        self.trainer.fit(self.data, epochs=1, progress=False)

    def predictor(self) -> Callable:
        return self.model.predict

    def loss(self) -> float:
        return float(self.trainer.evaluate(self.first_rows).loss)

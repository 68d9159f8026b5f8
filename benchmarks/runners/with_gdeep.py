"""gdeep through its public names, with default settings."""

import gdeep
import gmat
from benchmarks.runners import Job
from benchmarks.workloads import IMAGE_SHAPE, LEARNING_RATE, LOSS_ROWS, MOMENTUM
from gdeep.version import __version__


class Runner:
    def __init__(self, job: Job, host_data: bool = False) -> None:
        layers = [getattr(gdeep, kind)(*arguments) for kind, *arguments in job.workload.layers]
        model = gdeep.Sequential([gdeep.Rescale(1 / 255), *layers], input_shape=IMAGE_SHAPE, seed=0)
        model.set_weights(job.workload.initial_weights())
        optimizer = gdeep.Momentum(LEARNING_RATE, momentum=MOMENTUM)
        self.trainer = gdeep.Trainer(model, optimizer, batch_size=job.workload.batch_size, seed=0)
        self.data = gdeep.Dataset(job.x if host_data else gmat.asarray(job.x), job.y)
        self.first_rows = gdeep.Dataset(job.x[:LOSS_ROWS], job.y[:LOSS_ROWS])
        self.about = f"gdeep {__version__}"

    def epoch(self) -> None:
        # The history holds the epoch's loss, so the device has finished when fit returns.
        self.trainer.fit(self.data, epochs=1, progress=False)

    def loss(self) -> float:
        return float(self.trainer.evaluate(self.first_rows).loss)

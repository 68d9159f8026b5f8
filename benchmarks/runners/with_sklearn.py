"""`MLPClassifier` in float32, an epoch to each `partial_fit`."""

from collections.abc import Callable

import numpy as np
import sklearn
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

from benchmarks.runners import Job
from benchmarks.workloads import LOSS_ROWS, MOMENTUM


class Runner:
    """Takes every Dense but the last to be followed by ReLU alone."""

    def __init__(self, job: Job) -> None:
        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        workload = job.workload
        self.x, self.y = job.scaled_x().reshape(len(job.x), -1), job.y
        *hidden, classes = (kernel[1] for kernel in workload.kernels().values())
        self.model = MLPClassifier(
            hidden,
            solver="adam" if workload.optimizer == "adam" else "sgd",
            alpha=0,
            batch_size=workload.batch_size,
            learning_rate_init=workload.learning_rate,
            momentum=MOMENTUM,
            nesterovs_momentum=False,
            random_state=np.random.RandomState(0),
        )
        # It has no weights to replace until it has taken a step.
        first = slice(workload.batch_size)
        self.model.partial_fit(self.x[first], self.y[first], classes=np.arange(classes))
        weights = workload.initial_weights()
        self.model.coefs_, self.model.intercepts_ = weights[::2], weights[1::2]
        self.about = f"scikit-learn {sklearn.__version__}"

    def epoch(self) -> None:
        self.model.partial_fit(self.x, self.y)

    def predictor(self) -> Callable:
        self.model.out_activation_ = "identity"  # logits, as from the others
        return lambda x: self.model.predict_proba(x.reshape(len(x), -1))

    def loss(self) -> float:
        probabilities = self.model.predict_proba(self.x[:LOSS_ROWS])
        return float(log_loss(self.y[:LOSS_ROWS], probabilities, labels=self.model.classes_))

"""Time `Classifier` and `MLPClassifier` to the same test accuracy on MNIST.

Run as `python -m benchmarks.sklearn_peer`. Both get the same float32 pixels, from 0 to 1, and their
default settings, which differ only in the learning rate; `--rate 0.001` gives both MLPClassifier's.
For each seed, each gets the fewest epochs that reach the accuracy; that whole `fit` is then
timed, warm, in turn with the other's.
"""

import argparse
import os
import statistics
import time
import warnings
from typing import Any

# These slow OpenBLAS down, and it reads them when it is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import sklearn
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import gdeep
from gdeep.sklearn import Classifier

_MOST_EPOCHS = 30
_SETTLE_SECONDS = 0.5  # for the threads of the other's pool to stop spinning

Data = tuple[Any, Any]


def with_fewest_epochs(estimator: Any, train: Data, test: Data, accuracy: float) -> Any:
    for epochs in range(1, _MOST_EPOCHS + 1):
        if estimator.set_params(max_iter=epochs).fit(*train).score(*test) >= accuracy:
            return estimator
    raise SystemExit(f"{type(estimator).__name__} missed {accuracy} in {_MOST_EPOCHS} epochs")


def seconds_to_fit(estimator: Any, train: Data) -> float:
    time.sleep(_SETTLE_SECONDS)
    start = time.perf_counter()
    estimator.fit(*train)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", type=float, default=0.97)
    parser.add_argument("--hidden", type=int, nargs="+", default=[100], help="each layer's units")
    parser.add_argument("--rate", type=float, help="one constant learning rate for both")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    train, test = (
        (part.x.reshape(len(part), -1).astype(np.float32) / 255, part.y)
        for part in gdeep.datasets.mnist()
    )

    print(f"scikit-learn {sklearn.__version__}, hidden {args.hidden}, to {args.accuracy:.1%}")
    ratios, rate = [], {"learning_rate_init": args.rate} if args.rate else {}
    for seed in range(args.seeds):
        pair = [
            with_fewest_epochs(
                kind(args.hidden, random_state=seed, **rate), train, test, args.accuracy
            )
            for kind in (MLPClassifier, Classifier)
        ]
        rounds = [[seconds_to_fit(each, train) for each in pair] for _ in range(args.repeats)]
        medians = np.median(rounds, axis=0)
        for each, seconds in zip(pair, medians, strict=True):
            print(
                f"seed {seed}  {type(each).__name__:<13}  {each.max_iter:2} epochs  "
                f"accuracy {each.score(*test):.4f}  {seconds:6.2f} s",
                flush=True,
            )
        ratios.append(medians[0] / medians[1])
    spread = f"{min(ratios):.1f}× to {max(ratios):.1f}×"
    print(f"Classifier is {statistics.median(ratios):.1f}× as fast ({spread} over the seeds)")


if __name__ == "__main__":
    with gdeep.plain_errors():
        main()

"""Score `gdeep train`, with no flags, beside scikit-learn's scaled MLP.

Run as `python -m benchmarks.default_recipe`, or name your own tables as FILE.csv:LABEL. Each split
keeps a quarter of the rows for the test. The peer gets gdeep's encoding of the rest, all of it,
and the better of its mean scores with and without early stopping.
"""

import argparse
import contextlib
import io
import json
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gdeep
from gdeep.cli.main import main as command

_BUILT_IN = ("iris", "wine", "breast_cancer", "digits", "diabetes")


def run(*arguments: Any) -> Any:
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        command([*map(str, arguments), "--json"])
    return json.loads(out.getvalue())


def peer(classifies: bool, **settings: Any) -> Any:
    if classifies:
        return make_pipeline(StandardScaler(), MLPClassifier(max_iter=500, **settings))
    network = MLPRegressor(max_iter=500, **settings)
    return make_pipeline(
        StandardScaler(), TransformedTargetRegressor(network, transformer=StandardScaler())
    )


def scores(table: pd.DataFrame, label: str, seed: int, folder: Path) -> tuple[str, list[float]]:
    paths, model = [folder / "train.csv", folder / "test.csv"], folder / "model.pkl"
    for part, path in zip(train_test_split(table, random_state=seed), paths, strict=True):
        part.to_csv(path, index=False)
    classifies = run("train", paths[0], "--label", label, "--out", model)["task"] != "regression"
    metric = "accuracy" if classifies else "r2"
    train, test = (gdeep.datasets.read(path, model=gdeep.load(model)) for path in paths)
    peers = [peer(classifies, random_state=seed, early_stopping=stops) for stops in (False, True)]
    theirs = [each.fit(train.x, train.y).score(test.x, test.y) for each in peers]
    return metric, [run("evaluate", model, paths[1])[metric], *theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=_BUILT_IN)
    parser.add_argument("--splits", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    for name in args.tables:
        if name in _BUILT_IN:
            table, label = getattr(datasets, f"load_{name}")(as_frame=True).frame, "target"
        else:
            path, _, label = name.rpartition(":")
            table = pd.read_csv(path)
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(100, 100 + args.splits)
            metrics, found = zip(
                *(scores(table, label, s, Path(folder)) for s in seeds), strict=True
            )
        ours, *theirs = np.mean(found, axis=0)
        print(f"{name}: {metrics[0]}  gdeep {ours:.3f}  scikit-learn {max(theirs):.3f}", flush=True)


if __name__ == "__main__":
    main()

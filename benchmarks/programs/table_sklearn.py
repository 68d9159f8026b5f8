"""`gdeep train` and `gdeep predict` on a CSV file, with pandas and scikit-learn in float32."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def read(path: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(path)
    labels = table.pop("label")
    return table.to_numpy(np.float32), labels.to_numpy()


def train(args: argparse.Namespace, data: str) -> None:
    # As gdeep does, it scores every epoch, runs them all, and keeps the best. It has no dropout.
    network = MLPClassifier(
        args.hidden,
        batch_size=args.batch_size,
        max_iter=args.epochs,
        early_stopping=True,
        n_iter_no_change=args.epochs,
        validation_fraction=args.validation,
        random_state=0,
    )
    args.out.write_bytes(pickle.dumps(make_pipeline(StandardScaler(), network).fit(*read(data))))


def predict(args: argparse.Namespace, model: str, data: str) -> None:
    pipeline = pickle.loads(Path(model).read_bytes())
    chances = pipeline.predict_proba(read(data)[0])
    answers = {"prediction": pipeline.classes_[chances.argmax(1)], "confidence": chances.max(1)}
    pd.DataFrame(answers).to_csv(args.out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "predict"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--hidden", type=int, nargs="+")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--validation", type=float)
    args = parser.parse_args()
    (train if args.command == "train" else predict)(args, *args.files)

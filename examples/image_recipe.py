"""What the convolutional examples share: their options, data, training and saving."""

import argparse
import math
from pathlib import Path

import gdeep


def options(description, epochs):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", choices=["mnist", "fashion-mnist"], default="mnist")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--batch-size", type=int, default=64, help="over all ranks together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="where the model is saved (default: DATA.pkl)")
    parser.add_argument("--checkpoint", help="a file to save the run in; the same command resumes")
    args = parser.parse_args()
    args.out = args.out or f"{args.data}.pkl"
    if args.checkpoint and Path(args.checkpoint).resolve() == Path(args.out).resolve():
        parser.error("--checkpoint and --out must be different files")
    return args


def _load(name):
    if name == "fashion-mnist":
        return *gdeep.datasets.fashion_mnist(), ""
    try:
        return *gdeep.datasets.mnist(), ""
    except gdeep.datasets.DataUnavailableError as error:
        if gdeep.world().rank == 0:
            print(f"Training on the built-in sample of 5,000 digits: {error}", flush=True)
        return *gdeep.datasets.mnist_sample(), " (on the built-in sample of 5,000 digits)"


def train(args, layers, optimizer, peak_rate, table=False, **settings):
    """Train with a rate that warms up to ``peak_rate`` and then falls, and save the model."""
    gdeep.check_writable(args.out)
    data, test, note = _load(args.data)
    model = gdeep.Sequential(layers, input_shape=(28, 28, 1), seed=args.seed)
    steps = max(1, args.epochs) * math.ceil(len(data) / max(1, args.batch_size))
    rate = gdeep.Warmup(gdeep.Cosine(peak_rate, steps), steps // 10)
    trainer = gdeep.Trainer(
        model, optimizer(rate), batch_size=args.batch_size, seed=args.seed, **settings
    )
    trainer.fit(data, epochs=args.epochs, validation=test, checkpoint=args.checkpoint)
    scores = trainer.evaluate(test)
    if gdeep.world().rank == 0:
        gdeep.save(model, args.out)
        if table:
            print(scores)
        print(f"test accuracy: {scores.accuracy:.4f}{note}")

"""What the convolutional examples share: their options, data, training and saving."""

import argparse
import math

from mlp_mnist import load_mnist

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
    return args


def train(args, layers, optimizer, peak_rate, table=False, **settings):
    """Train with a rate that warms up to ``peak_rate`` and then falls, and save the model."""
    is_first = gdeep.world().rank == 0
    if is_first:
        gdeep.check_writable(args.out, args.checkpoint)
    data, test, note = (
        load_mnist() if args.data == "mnist" else (*gdeep.datasets.fashion_mnist(), "")
    )
    model = gdeep.Sequential(layers, input_shape=(28, 28, 1), seed=args.seed)
    steps = max(1, args.epochs) * math.ceil(len(data) / max(1, args.batch_size))
    rate = gdeep.Warmup(gdeep.Cosine(peak_rate, steps), steps // 10)
    trainer = gdeep.Trainer(
        model, optimizer(rate), batch_size=args.batch_size, seed=args.seed, **settings
    )
    trainer.fit(data, epochs=args.epochs, validation=test, checkpoint=args.checkpoint)
    scores = trainer.evaluate(test)
    if is_first:
        gdeep.save(model, args.out)
        if table:
            print(scores)
        print(f"test accuracy: {scores.accuracy:.4f}{note}")

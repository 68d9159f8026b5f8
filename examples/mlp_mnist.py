"""Train a multilayer perceptron on MNIST, with `python` or with `mpirun -np 4 python`."""

import argparse
import math

import gdeep


def load_mnist():
    """The training and test data, and a note that says when they are only the sample."""
    try:
        return *gdeep.datasets.mnist(), ""
    except gdeep.datasets.DataUnavailableError as error:
        sample = "the built-in sample of 5,000 digits"
        if gdeep.world().rank == 0:
            print(f"Training on {sample}: {error}", flush=True)
        return *gdeep.datasets.mnist_sample(), f" (on {sample})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=128, help="over all ranks together")
    parser.add_argument("--hidden", type=int, nargs="+", default=[512, 512], help="layers' units")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="mnist.pkl", help="where the model is saved")
    parser.add_argument("--checkpoint", help="a file to save the run in; the same command resumes")
    args = parser.parse_args()

    is_first = gdeep.world().rank == 0
    if is_first:
        gdeep.check_writable(args.out, args.checkpoint)
    train, test, note = load_mnist()

    layers = [gdeep.Rescale(1 / 255), gdeep.Flatten()]
    for units in args.hidden:
        layers += [gdeep.Dense(units), gdeep.ReLU(), gdeep.Dropout(0.2)]
    layers += [gdeep.Dense(10), gdeep.Softmax()]
    model = gdeep.Sequential(layers, input_shape=(28, 28, 1), seed=args.seed)

    steps = max(1, args.epochs) * math.ceil(len(train) / max(1, args.batch_size))
    peak = 0.15 * min(1, max(1, args.batch_size) / 128)  # small batches need small steps
    lr = gdeep.Warmup(gdeep.Cosine(peak, steps), steps // 10)
    trainer = gdeep.Trainer(model, gdeep.Momentum(lr), batch_size=args.batch_size, seed=args.seed)
    trainer.fit(train, epochs=args.epochs, validation=test, checkpoint=args.checkpoint)

    accuracy = trainer.evaluate(test).accuracy
    if is_first:
        gdeep.save(model, args.out)
        print(f"test accuracy: {accuracy:.4f}{note}")


if __name__ == "__main__":
    with gdeep.plain_errors():
        main()

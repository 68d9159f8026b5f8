"""Name the handwritten digit in each photo, with a model that mlp_mnist.py saved."""

import argparse
import io
import sys

import gdeep
from gdeep.data.pictures import open_picture
from gdeep.storage.atomic import write_atomically

MOST_SHOWN = 20


def draw(results, path):
    """A row for each photo: the photo, what the network saw, and the probabilities."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise gdeep.InputError("--show needs Matplotlib; run: pip install matplotlib") from None

    figure = Figure(figsize=(9, 2.8 * len(results)), layout="constrained")
    rows = figure.subplots(len(results), 3, squeeze=False)
    for (left, middle, right), (photo, digit, probabilities) in zip(rows, results, strict=True):
        left.imshow(open_picture(photo, 400))
        left.set_title(photo[-32:], parse_math=False)
        middle.imshow(digit[..., 0], cmap="gray")
        middle.set_title("what the network saw")
        left.axis("off")
        middle.axis("off")
        right.bar(range(len(probabilities)), probabilities)
        title = f"{probabilities.argmax()} ({probabilities.max():.1%})"
        right.set(title=title, xticks=range(len(probabilities)), ylim=(0, 1), ylabel="probability")
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_atomically(path, picture.getvalue())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", metavar="PHOTO", help="a picture of one digit")
    parser.add_argument("--model", default="mnist.pkl", metavar="FILE", help="default: %(default)s")
    parser.add_argument("--show", metavar="FILE.png", help=f"draw the first {MOST_SHOWN} there")
    args = parser.parse_args()

    gdeep.check_writable(args.show, inputs=[args.model, *args.photos])
    model = gdeep.load(args.model)
    status, results = 0, []
    for photo in args.photos:
        try:
            digit = gdeep.read_digit(photo)
        except gdeep.InputError as error:  # Report it and go on to the other photos.
            print(f"error: {error}", file=sys.stderr)
            status = 1
            continue
        probabilities = model.predict(digit[None])[0]
        print(f"{photo}: {probabilities.argmax()} (confidence {probabilities.max():.1%})")
        results.append((photo, digit, probabilities))
    if args.show and results:
        draw(results[:MOST_SHOWN], args.show)
    return status


if __name__ == "__main__":
    with gdeep.plain_errors():
        sys.exit(main())

"""Name the handwritten digit in each photo, with a model that mlp_mnist.py saved."""

import argparse
import sys

import gdeep


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", metavar="PHOTO", help="a picture of one digit")
    parser.add_argument("--model", default="mnist.pkl", metavar="FILE", help="default: %(default)s")
    args = parser.parse_args()

    model = gdeep.load(args.model)
    status = 0
    for photo in args.photos:
        try:
            digit = gdeep.read_digit(photo)
        except gdeep.InputError as error:  # Report it and go on to the other photos.
            print(f"error: {error}", file=sys.stderr)
            status = 1
            continue
        probabilities = model.predict(digit[None])[0]
        print(f"{photo}: {probabilities.argmax()} (confidence {probabilities.max():.1%})")
    return status


if __name__ == "__main__":
    with gdeep.plain_errors():
        sys.exit(main())

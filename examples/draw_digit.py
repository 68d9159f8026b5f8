"""Draw a 5 in blue pen on unevenly lit paper, as a picture to try predict_jpeg.py on."""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def draw_five() -> Image.Image:
    light = np.linspace(1.0, 0.7, 640)[:, None] * np.linspace(1.0, 0.85, 480)[:, None, None]
    grain = np.random.default_rng(0).normal(0, 3, (480, 640, 1))
    page = Image.fromarray((light * (235, 230, 215) + grain).astype(np.uint8))

    angles = np.radians(np.linspace(-125, 145, 40))
    bowl = zip(310 + 72 * np.cos(angles), 292 + 66 * np.sin(angles), strict=True)
    stroke = [(400, 118), (284, 130), *bowl]
    ImageDraw.Draw(page).line(stroke, fill=(25, 40, 120), width=9, joint="curve")
    return page.filter(ImageFilter.GaussianBlur(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT.jpg", help="the JPEG to write")
    out = parser.parse_args().out
    try:
        draw_five().save(out, "JPEG", quality=90)
    except OSError as error:
        raise SystemExit(f"error: cannot write {out}: {error.strerror}") from error
    print(f"drew a 5 in {out}")


if __name__ == "__main__":
    main()

"""Turning a picture of one digit into what MNIST would hold."""

import os

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from gdeep.data.ink import find_ink
from gdeep.data.morphology import Levels, bounds, grow, stroke_width
from gdeep.data.pictures import open_picture
from gdeep.errors import InputError

_DECODED_SIDE = 1600  # Enough detail for a close look at a small digit.
_SMALLEST_VIEW, _LARGEST_VIEW = 112, 448

# MNIST fits a digit in a box of 20 pixels, in a field of 28, with strokes about this wide.
_BOX, _FIELD = 20, 28
_THINNEST, _THICKEST = 2.8, 3.5
_FINE = 8  # Strokes are reshaped at this many times MNIST's resolution.


def read_digit(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """Return the digit in a photo, scan or drawing as uint8 ``(28, 28, 1)``, white on black.

    Raises ``InputError`` if the file is not a picture or shows no writing.
    """
    picture = open_picture(path, _DECODED_SIDE)
    # Brightness first, then colour: red on green can be one gray.
    for channel in picture.convert("YCbCr").split():
        if (ink := _look(channel)) is not None:
            return _centre(_fit_to_box(ink))[..., None]
    raise InputError(
        f"{path} looks blank: found no digit in it; "
        "take the picture closer, with one whole digit that stands out from the page"
    )


def _look(gray: Image.Image) -> Levels | None:
    """Find the ink in the whole picture and, if it is small there, again from close by."""
    ink = find_ink(_view(gray))
    if ink is None:
        return None
    rows, columns = bounds(ink > 0)
    extent = max(ink[rows, columns].shape)
    if extent > max(ink.shape) / 4:
        return ink
    box = np.array([columns.start, rows.start, columns.stop, rows.stop])
    box += extent * np.array([-1, -1, 1, 1])
    scale = max(gray.size) / max(ink.shape)
    return find_ink(_view(gray.crop(tuple((box * scale).clip(0, gray.size * 2)))))


def _view(gray: Image.Image) -> Levels:
    side = min(max(*gray.size, _SMALLEST_VIEW), _LARGEST_VIEW)
    smooth = _resize(gray, side).filter(ImageFilter.GaussianBlur(0.6))
    return np.asarray(smooth, np.float32) / np.float32(255)


def _resize(picture: Image.Image, longer_side: float) -> Image.Image:
    width, height = (max(1, round(n * longer_side / max(picture.size))) for n in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def _fit_to_box(ink: Levels) -> NDArray[np.uint8]:
    """Scale the digit to MNIST's box, and bring its strokes to MNIST's width."""
    fine = np.asarray(_resize(Image.fromarray(ink[bounds(ink > 0)]), _BOX * _FINE))
    strokes = np.pad(fine > fine.max() / 2.2, _BOX)
    pen, extent = stroke_width(strokes), max(strokes[bounds(strokes)].shape)
    wanted = np.clip(pen / extent, _THINNEST / _BOX, _THICKEST / _BOX)
    # Widening the strokes widens the digit too.
    radius = round((wanted * extent - pen) / (1 - wanted) / 2)
    radius = max(radius, -int(pen / 5))  # Thin parts must survive thinning.
    strokes = grow(strokes, radius) if radius >= 0 else ~grow(~strokes, -radius)
    shape = Image.fromarray(strokes[bounds(strokes)]).convert("L")
    return np.asarray(_resize(shape, _BOX))


def _centre(digit: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Put the centre of mass at pixel (14, 14), as MNIST does, without cutting anything off."""
    padding = []
    for axis, size in enumerate(digit.shape):
        centre = np.average(np.arange(size), weights=digit.sum(axis=1 - axis))
        before = min(max(round(_FIELD / 2 - centre), 0), _FIELD - size)
        padding.append((before, _FIELD - size - before))
    return np.pad(digit, padding)

"""Pictures as x: one file, a folder of them, or a folder with a subfolder for each class."""

import math
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gmat
from gdeep.data.folders import labelled_files, pictures_in
from gdeep.data.limits import check_size
from gdeep.data.photos import read_digit
from gdeep.data.pictures import open_picture
from gdeep.data.reading import Options, Reading, Schema
from gdeep.data.wording import counted, listed
from gdeep.errors import InputError

_LONGEST_SIDE = 64  # unless the user gives a shape
_DIGIT = [28, 28, 1]
_MEASURED = 32  # pictures, whose sizes decide the shape
_SCREEN_SECONDS, _LOG_SECONDS = 0.3, 10  # before the progress bar shows, and between its updates


def read_pictures(path: Path, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    notes: list[str] = []
    others: list[Path] = []
    y = None
    if labelled:
        files, y, classes = labelled_files(path, schema, others)
    else:
        files = pictures_in(path, others) if path.is_dir() else [path]
        if not files:
            raise InputError(f"the folder {path} has no pictures")
    if others:
        names = listed((str(file.relative_to(path)) for file in others), 3)
        notes.append(f"passed over what is no picture{' of a class' * labelled}: {names}")
    if schema:
        shape, digit = list(schema["shape"]), _takes_digits(schema, options)
        if len(shape) != 3 or shape[2] not in (1, 3):
            raise InputError(f"{path} holds pictures, but the model takes rows of shape {shape}")
    else:
        digit = bool(options.digit)
        shape = _DIGIT if digit else [*(options.image_shape or _usual_size(files)), 3][:3]
        if shape[2] not in (1, 3):
            raise InputError(f"pictures have 1 or 3 channels, but image_shape asks for {shape[2]}")
    if digit and shape != _DIGIT:
        raise InputError(f"--digit needs a model for pictures of {_DIGIT} but this takes {shape}")
    x = _decode_all(files, shape, digit, options.progress)
    if not schema:
        if len(options.image_shape or ()) < 3 and (x == x[..., :1]).all():
            x = x[..., :1].copy()
        schema = {"kind": "pictures", "shape": [*x.shape[1:]], "classes": classes, "digit": digit}
    return Reading(x, y, schema, [str(file) for file in files], notes, files)


def _takes_digits(schema: Schema, options: Options) -> bool | None:
    """None: it is up to each picture, as the model seems to be for MNIST and has seen no photo."""
    if options.digit is not None:
        return options.digit
    if schema["kind"] == "pictures":
        return bool(schema["digit"])
    is_for_mnist = list(schema["shape"]) == _DIGIT and schema["classes"] == list("0123456789")
    return None if is_for_mnist else False


def _usual_size(files: Sequence[Path]) -> tuple[int, int]:
    some = files[:: math.ceil(len(files) / _MEASURED)]
    width, height = np.median([open_picture(file, _LONGEST_SIDE).size for file in some], axis=0)
    scale = min(1, _LONGEST_SIDE / max(width, height))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _decode(file: Path, shape: Sequence[int], digit: bool | None) -> NDArray[Any]:
    if digit:
        return read_digit(file)
    height, width, channels = shape
    picture = open_picture(file, 2 * max(height, width)).convert("L" if channels == 1 else "RGB")
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)
    if digit is None:
        is_like_mnist = picture.size == (width, height) and pixels[:, [0, -1]].mean() < 128
        return pixels if is_like_mnist else read_digit(file)
    return pixels


def _decode_all(
    files: Sequence[Path], shape: Sequence[int], digit: bool | None, progress: bool
) -> NDArray[np.uint8]:
    what = f"{counted(len(files), 'picture')} of {'x'.join(map(str, shape))}"
    check_size(what, len(files) * math.prod(shape), "pass a smaller --image-shape")
    if len(files) == 1:
        return _decode(files[0], shape, digit)[None].copy()
    from tqdm import tqdm

    x = np.empty((len(files), *shape), np.uint8)
    cores = gmat.usable_cores()
    at_once = min(32, math.ceil(len(files) / (8 * cores)))

    def decode(first: int) -> list[InputError]:
        errors = []
        for row in range(first, min(first + at_once, len(files))):
            try:
                x[row] = _decode(files[row], shape, digit)
            except InputError as error:
                errors.append(error)
        return errors

    broken = []
    pause = _SCREEN_SECONDS if sys.stderr and sys.stderr.isatty() else _LOG_SECONDS
    bar = tqdm(
        desc="pictures", total=len(files), delay=pause, mininterval=pause, disable=not progress
    )
    # Each decode sets and restores the warning filters, which threads can leave set.
    with warnings.catch_warnings(), bar, ThreadPoolExecutor(cores) as pool:
        for errors in pool.map(decode, range(0, len(files), at_once)):
            broken += errors
            bar.update(min(at_once, len(files) - bar.n))
    if broken:
        more = "".join(f". Also: {str(error).partition(';')[0]}" for error in broken[1:6])
        raise InputError(f"{broken[0]}{more}" + f" ({len(broken)} in all)" * (len(broken) > 6))
    return x

"""Pictures as x: one file, a folder of them, or a folder with a subfolder for each class."""

import math
import os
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
from gdeep.data.limits import check_size
from gdeep.data.names import in_order, key, tidy
from gdeep.data.photos import read_digit
from gdeep.data.pictures import open_picture
from gdeep.data.reading import Options, Reading, Schema
from gdeep.data.wording import counted, listed
from gdeep.errors import InputError

# HEIC cannot be decoded, but a picture that is passed over in silence is worse than an error.
SUFFIXES: tuple[str, ...]
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp")
SUFFIXES += (".gif", ".ppm", ".pgm", ".pbm", ".heic", ".heif")
LONGEST_SIDE = 64  # unless the user gives a shape

_DIGIT = [28, 28, 1]
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_MEASURED = 32  # pictures, whose sizes decide the shape
_SCREEN_SECONDS, _LOG_SECONDS = 0.3, 10  # before the progress bar shows, and between its updates


def read_pictures(path: Path, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    notes: list[str] = []
    others: list[Path] = []
    y = None
    if labelled:
        files, y, classes = _labelled_files(path, schema, others)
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


def pictures_in(folder: Path, others: list[Path]) -> list[Path]:
    """Those at any depth, in order. Other files that are not hidden are added to ``others``."""
    found: list[Path] = []
    for entry in _entries(folder):
        if not entry.is_dir():
            (found if entry.suffix.lower() in SUFFIXES else others).append(entry)
        elif not folder.resolve().is_relative_to(entry.resolve()):  # a link that leads back up
            found += pictures_in(entry, others)
    return found


def _entries(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder))
    return [folder / n for n in names if not n.startswith(".") and n.lower() not in _CLUTTER]


def _labelled_files(
    folder: Path, schema: Schema | None, others: list[Path]
) -> tuple[list[Path], NDArray[np.int64], list[str]]:
    found: dict[str, list[Path]] = {}
    for entry in _entries(folder) if folder.is_dir() else ():
        if files := pictures_in(entry, others) if entry.is_dir() else []:
            found.setdefault(tidy(entry.name), []).extend(files)
        else:
            others.append(entry)
    if not schema and found and {*map(key, found)} <= _SPLITS:
        raise InputError(f"{folder} holds {listed(found)}, not classes; give one of those folders")
    if len(found) < (1 if schema else 2):
        raise InputError(
            f"{folder} needs a subfolder of pictures for each of two or more classes "
            f"but has {listed(found) or 'none'}"
        )
    classes = schema["classes"] if schema else in_order(list(found))
    if classes is None:
        raise InputError(f"{folder} holds classes, but the model predicts a number")
    index = {key(name): i for i, name in enumerate(classes)}
    index |= {name: i for i, name in enumerate(classes)}
    if new := [name for name in found if name not in index and key(name) not in index]:
        raise InputError(
            f"{folder} has the subfolder {listed(new)}, but the model's classes are "
            f"{listed(classes)}; rename it or move it away"
        )
    labels = [index[name if name in index else key(name)] for name in found]
    y = np.repeat(np.array(labels, np.int64), [len(files) for files in found.values()])
    return [file for files in found.values() for file in files], y, classes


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
    width, height = np.median([open_picture(file, LONGEST_SIDE).size for file in some], axis=0)
    scale = min(1, LONGEST_SIDE / max(width, height))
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

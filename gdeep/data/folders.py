"""Finding the pictures in a folder, and their classes. Nothing here opens one."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gdeep.data.names import in_order, key, tidy
from gdeep.data.reading import Schema
from gdeep.data.wording import listed
from gdeep.errors import InputError

# HEIC cannot be decoded, but a picture that is passed over in silence is worse than an error.
SUFFIXES: tuple[str, ...]
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp")
SUFFIXES += (".gif", ".ppm", ".pgm", ".pbm", ".heic", ".heif")

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def pictures_in(folder: Path, others: list[Path], above: tuple[Path, ...] = ()) -> list[Path]:
    """Those at any depth, in order. Other files that are not hidden are added to ``others``."""
    found: list[Path] = []
    above += (folder.resolve(),)
    for entry in _entries(folder):
        if not entry.is_dir():
            (found if entry.suffix.lower() in SUFFIXES else others).append(entry)
        elif not any(each.is_relative_to(entry.resolve()) for each in above):  # a link leads back
            found += pictures_in(entry, others, above)
    return found


def _entries(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder))
    return [folder / n for n in names if not n.startswith(".") and n.lower() not in _CLUTTER]


def labelled_files(
    folder: Path, schema: Schema | None, others: list[Path]
) -> tuple[list[Path], NDArray[np.int64], list[str]]:
    """The pictures, their labels, and the classes' names."""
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

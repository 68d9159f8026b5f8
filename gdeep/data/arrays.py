"""Arrays as x and y: from .npz and .npy files, and from IDX files."""

import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.data.idx import read_idx
from gdeep.data.limits import check_size
from gdeep.data.reading import Options, Reading, Schema
from gdeep.data.wording import listed
from gdeep.errors import InputError

IDX_NAME = re.compile(r"(ubyte|[.-]idx\d?)(\.gz)?$", re.IGNORECASE)

_X_NAMES = ("x", "images", "data", "features", "inputs", "x_train", "train_images", "arr_0")
_Y_NAMES = ("y", "labels", "label", "target", "targets", "y_train", "train_labels", "arr_1")


def read_arrays(path: Path, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    files, notes, labels = [path], list[str](), None
    try:
        if path.suffix.lower() == ".npz":
            x, labels = _read_npz(path, options.label, labelled, notes)
        else:
            x = _read_one(path)
            if labelled:
                files.append(_labels_beside(path, options.label))
                labels = _read_one(files[1])
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}; save plain arrays with NumPy") from None
    x = shaped(str(path), x, schema["shape"] if schema else options.image_shape)
    reading = Reading(x, None, schema or {}, np.arange(len(x)), notes, files)
    if labels is not None:
        _add_labels(reading, str(files[-1]), labels, options)
    return reading


def shaped(source: str, x: Any, shape: Sequence[int] | None) -> NDArray[Any]:
    """``x`` with rows of ``shape``. Grey pictures gain their one channel."""
    rows: NDArray[Any] = checks.rows(source, x)
    checks.some_rows(len(rows))
    own = rows.shape[1:]
    wanted = tuple(shape or own or (1,))
    if len(wanted) == 2 and (shape is None or len(own) != 2):
        wanted = (*wanted, 1)
    # Other axes in another order would fit too, and be scrambled.
    sizes = [[size for size in each if size > 1] for each in (own, wanted)]
    if math.prod(own) != math.prod(wanted) or (min(map(len, sizes)) > 1 and sizes[0] != sizes[1]):
        raise InputError(f"expected rows of shape {wanted} but {source} has rows of shape {own}")
    return rows.reshape(len(rows), *wanted)


def _read_one(path: Path) -> NDArray[Any]:
    if path.suffix.lower() != ".npy":
        return read_idx(path)
    with path.open("rb") as file:
        return _read_npy(file, str(path))


def _read_npy(file: IO[bytes], name: str) -> NDArray[Any]:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    check_size(name, math.prod(shape) * dtype.itemsize, "pass a memory map to gdeep.Dataset")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _read_npz(
    path: Path, label: str | None, labelled: bool, notes: list[str]
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    with zipfile.ZipFile(path) as archive:
        parts = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        y_names = [name for name in ([label.lower()] if label else _Y_NAMES) if name in parts]
        others = [name for name in parts if name not in y_names]
        x_names = others if len(others) == 1 else [name for name in _X_NAMES if name in others]
        if not x_names or (labelled and not y_names):
            raise InputError(
                f"{path} needs arrays named x and {label or 'y'} but has {listed(parts)}; "
                "name them so, or name the labels with --label"
            )
        chosen = x_names[:1] + y_names[:labelled]
        if len(parts) > 2:
            notes.append(f"of the {len(parts)} arrays in {path.name}, read {listed(chosen)}")
        arrays = []
        for name in chosen:
            with archive.open(parts[name]) as file:
                arrays.append(_read_npy(file, f"{name} of {path}"))
    return arrays[0], arrays[1] if labelled else None


def _labels_beside(path: Path, label: str | None) -> Path:
    named = path.with_name(re.sub(r"idx\d", "idx1", path.name.replace("images", "labels")))
    labels = Path(label).expanduser() if label else named
    if labels == path or not labels.is_file():
        raise InputError(f"found no file of labels for {path}; give its path with --label")
    return labels


def _add_labels(reading: Reading, source: str, labels: NDArray[Any], options: Options) -> None:
    from gdeep.data.tables.frames import read_frame
    from gdeep.data.tables.target import read_target

    x = reading.x
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf":
        is_one_hot = np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
        labels = labels.argmax(axis=1) if is_one_hot else labels
    if labels.shape not in ((len(x),), (len(x), 1)):
        raise InputError(
            f"{source} needs one label for each of {len(x):,} rows but has shape {labels.shape}"
        )
    table = read_frame({"y": labels.reshape(-1).astype(labels.dtype.newbyteorder("="))})
    table.source, table.notes = source, reading.notes
    reading.y, classes = read_target(table, 0, options, reading.schema or None, x.ndim == 4)
    if len(table) < len(x):
        reading.x, reading.places = x[table.rows], table.rows
    reading.schema = reading.schema or {
        "kind": "arrays",
        "shape": list(x.shape[1:]),
        "classes": classes,
        "match_case": options.match_case,
    }

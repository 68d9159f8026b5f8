"""Reading a user's own data. A reader is imported when it is needed, so gdeep starts quickly."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from gdeep.data.dataset import Dataset
from gdeep.data.reading import Options, Reading, Schema
from gdeep.errors import InputError
from gdeep.layers.activations import LogSoftmax, Sigmoid, Softmax
from gdeep.layers.runner import output_node
from gdeep.layers.sequential import Sequential

_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pdf", ".zip", ".pkl", ".h5")


def read(
    source: Any, label: str | None = None, *, model: Sequential | None = None, **options: Any
) -> Dataset:
    """A table, a data frame, a file of arrays, or a folder with a subfolder of pictures per class.

    ``label`` names the column to predict. With ``model``, the source is read as that model's
    training data was. What was filled in or left out is logged as a warning. ``options`` are those
    of ``Options``.
    """
    schema = None if model is None else schema_of(model)
    reading = read_source(source, Options(label, **options), schema)
    log_notes(reading)
    return reading.dataset()


def log_notes(reading: Reading) -> None:
    for note in reading.notes:
        logging.getLogger("gdeep.data").warning(note)


def schema_of(model: Sequential) -> Schema:
    """The model's own, or for one that was trained on plain arrays, what its layers tell."""
    if not isinstance(model, Sequential):
        raise InputError(f"expected a model, as from gdeep.load, but got a {type(model).__name__}")
    if schema := model.metadata.get("schema"):
        return dict(schema)
    ends_in_classes = isinstance(output_node(model.network).layer, Softmax | LogSoftmax | Sigmoid)
    loss = str(model.metadata.get("provenance", {}).get("settings", {}).get("loss", ""))
    classifies = "CrossEntropy" in loss if loss else ends_in_classes or model.output_shape != (1,)
    classes = [str(i) for i in range(max(2, model.output_shape[-1]))] if classifies else None
    return {"kind": "arrays", "shape": list(model.input_shape), "classes": classes}


def read_source(
    source: Any, options: Options, schema: Schema | None, labelled: bool = True
) -> Reading:
    """Without a ``schema``, one is made. A source that is not ``labelled`` needs one."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            return _read_path(path, options, schema, labelled)
        except OSError as error:
            place, cause = error.filename or path, error.strerror or error
            raise InputError(f"cannot read {place}: {cause}; check the path") from None
    if hasattr(source, "items") or hasattr(source, "__arrow_c_stream__"):
        return _read_table(source, options, schema, labelled)
    if isinstance(source, np.ndarray) and schema and not labelled:
        from gdeep.data.arrays import shaped

        x = shaped("x", source, schema["shape"])
        return Reading(x, None, schema, np.arange(len(x)))
    raise InputError(
        f"expected a path or a data frame but got a {type(source).__name__}; "
        "for arrays, use gdeep.Dataset(x, y)"
    )


def _read_path(path: Path, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    from gdeep.data import arrays, folders

    suffix = path.suffix.lower()
    path.stat()  # a missing file is named as such, whatever its kind
    if path.is_dir() or suffix in folders.SUFFIXES:
        from gdeep.data.picture_reader import read_pictures

        return read_pictures(path, options, schema, labelled)
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice; give a file")
    if suffix in (".npz", ".npy") or arrays.IDX_NAME.search(path.name):
        return arrays.read_arrays(path, options, schema, labelled)
    if suffix in _UNREAD:
        raise InputError(f"cannot read {path}: {suffix} is not read; give CSV, xlsx or Parquet")
    reading = _read_table(path, options, schema, labelled)
    reading.files.append(path)
    return reading


def _read_table(source: Any, options: Options, schema: Schema | None, labelled: bool) -> Reading:
    from gdeep.data.tables.reader import read_table

    return read_table(source, options, schema, labelled)

"""Your own data, through ``read`` and ``predict``, and public datasets.

Each public one is ``(train, test)``, with x uint8 (N, 28, 28, 1) and y int64 (N,).
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.data.dataset import Dataset
from gdeep.data.idx import read_idx
from gdeep.data.prediction import Prediction, predict
from gdeep.data.sources import read
from gdeep.errors import InputError

__all__ = [
    "DataUnavailableError",
    "Prediction",
    "fashion_mnist",
    "mnist",
    "mnist_sample",
    "predict",
    "read",
]


class DataUnavailableError(InputError):
    """A dataset is not on this machine and cannot be downloaded."""


@dataclass(frozen=True)
class _Source:
    title: str
    folder: str
    mirrors: tuple[str, ...]
    checksums: tuple[str, ...]  # Of the downloads, in the order of _FILES.


_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_MNIST = _Source(
    "MNIST",
    "mnist",
    (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    (
        "sha256:440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "sha256:3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
)
_FASHION_MNIST = _Source(
    "Fashion-MNIST",
    "fashion-mnist",
    (
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    ),
    (
        "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "md5:25c81989df183df01b3e8a0aad5dffbe",
        "md5:bef4ecab320f06d8554ea6380940ec79",
        "md5:bb300cfdad3c16e7a12a480ee83cd310",
    ),
)


def mnist() -> tuple[Dataset, Dataset]:
    """60,000 and 10,000 handwritten digits (LeCun, Cortes and Burges), downloaded once."""
    return _load(_MNIST)


def fashion_mnist() -> tuple[Dataset, Dataset]:
    """60,000 and 10,000 pictures of clothes (Zalando Research), downloaded once."""
    return _load(_FASHION_MNIST)


def mnist_sample() -> tuple[Dataset, Dataset]:
    """4,000 and 1,000 MNIST digits that ship with gdeep; ``mnist_sample.md`` credits them."""
    with np.load(Path(__file__).with_name("mnist_sample.npz")) as arrays:
        return (
            _dataset(arrays["train_images"], arrays["train_labels"]),
            _dataset(arrays["test_images"], arrays["test_labels"]),
        )


def _dataset(images: NDArray[Any], labels: NDArray[Any]) -> Dataset:
    return Dataset(images.reshape(*images.shape, 1), labels.astype(np.int64))


def _load(source: _Source) -> tuple[Dataset, Dataset]:
    folder = _data_folder() / source.folder
    paths = [_locate(folder, name) for name in _FILES]
    missing = {
        path.name: checksum
        for path, checksum in zip(paths, source.checksums, strict=True)
        if not os.path.isfile(path)
    }
    if missing:
        _download(source, folder, missing)
    return _read_pair(*paths[:2]), _read_pair(*paths[2:])


def _data_folder() -> Path:
    if folder := os.environ.get("GDEEP_DATA"):
        return Path(folder).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("gdeep", appauthor=False)


def _locate(folder: Path, name: str) -> Path:
    """The file under any name that unpacking gives it, or else where its download will go."""
    for spelling in (name, name.replace("-idx", ".idx")):
        if os.path.isfile(folder / spelling):
            return folder / spelling
    return folder / f"{name}.gz"


def _download(source: _Source, folder: Path, checksums: dict[str, str]) -> None:
    def unavailable(cause: str) -> DataUnavailableError:
        return DataUnavailableError(
            f"{source.title} is not in {folder} and {cause}; put {', '.join(checksums)} "
            f"(from {source.mirrors[0]}) there, or set GDEEP_DATA to the folder that holds "
            f"{source.folder}/"
        )

    if os.environ.get("GDEEP_OFFLINE", "") not in ("", "0"):
        raise unavailable("GDEEP_OFFLINE forbids downloads")
    from gdeep.data.download import download

    try:
        download(folder, checksums, source.mirrors)
    except OSError as error:
        raise unavailable(f"the download failed ({error})") from error


def _read_pair(images_path: Path, labels_path: Path) -> Dataset:
    images, labels = read_idx(images_path), read_idx(labels_path)
    if images.dtype != np.uint8 or images.shape[1:] != (28, 28):
        raise InputError(
            f"{images_path} should hold uint8 pictures of shape (N, 28, 28) but holds "
            f"{images.dtype} {images.shape}; replace or delete the file"
        )
    if labels.dtype.kind == "f" or labels.shape != images.shape[:1]:
        raise InputError(
            f"{labels_path} should hold {len(images)} whole labels, one for each picture of "
            f"{images_path.name}, but holds {labels.dtype} {labels.shape}; replace or delete both"
        )
    return _dataset(images, labels)

"""The IDX format of MNIST: a type, the sizes, then big-endian numbers; gzipped or not."""

import gzip
import io
import math
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.data.limits import MAX_BYTES
from gdeep.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2**18


def read_idx(path: Path) -> NDArray[Any]:
    """Return the array in an IDX file, writable and in this machine's byte order."""
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the name proves nothing.
            compressed = file.peek().startswith(_GZIP_MAGIC)
            return _parse(gzip.GzipFile(fileobj=file) if compressed else file)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}; replace or delete the file") from error


def _parse(stream: io.BufferedIOBase) -> NDArray[Any]:
    magic = bytes(_read_exactly(stream, 4))
    if magic[:2] != b"\0\0" or magic[2] not in _TYPES:
        raise ValueError(f"it is not an IDX file: it begins with {magic!r}")
    dtype = np.dtype(_TYPES[magic[2]])
    shape = struct.unpack(f">{magic[3]}I", _read_exactly(stream, 4 * magic[3]))
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_BYTES:
        raise ValueError(f"its shape {shape} is over the limit of {MAX_BYTES // 2**30} GiB")
    array = np.frombuffer(_read_exactly(stream, size), dtype).reshape(shape)
    if stream.read(1):  # Reading to the end also makes gzip check its CRC.
        raise ValueError(f"it holds more data than its shape {shape} declares")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _read_exactly(stream: io.BufferedIOBase, size: int) -> bytearray:
    """Read in chunks, so that the data is held once and a false size allocates nothing."""
    data = bytearray()
    while len(data) < size:
        chunk = stream.read(min(_CHUNK_BYTES, size - len(data)))
        if not chunk:
            raise ValueError(f"it is cut short: expected {size:,} bytes but got {len(data):,}")
        data += chunk
    return data

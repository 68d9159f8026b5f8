"""The file around any content: one pickle of plain data, with a kind, a version and a checksum.

The pickle is ``{"format": "gdeep KIND", "version": N, "content": ..., "checksum": DIGEST}``. The
digest is the SHA-256 of every byte before it, so it is checked before the content is parsed.
"""

import hashlib
import io
import pickle
import pickletools
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gdeep.errors import ModelFileError
from gdeep.storage import plain_data
from gdeep.storage.atomic import FilePath, replacing, start_syncing

MAX_OPCODES = 1_000_000  # About one a value; an array of any size takes a dozen.

_HEADER_BYTES = 128
_BLOCK_BYTES = 2**20
_DIGEST_BYTES = 32
_ENDING = pickle.SETITEMS + pickle.STOP
_DIGEST = slice(-_DIGEST_BYTES - len(_ENDING), -len(_ENDING))
_RESTORE = "copy it again or restore a backup"

# Nothing here imports, calls or refers back, so a file cannot run code or grow as it loads.
_PLAIN_OPCODES = frozenset(
    {"PROTO", "FRAME", "MARK", "STOP", "NONE", "NEWTRUE", "NEWFALSE"}
    | {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"}
    | {"SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINBYTES", "BINBYTES", "BINBYTES8"}
    | {"EMPTY_LIST", "APPEND", "APPENDS", "EMPTY_DICT", "SETITEM", "SETITEMS"}
)


def write(path: FilePath, kind: str, version: int, content: Any) -> None:
    """Write ``content`` atomically, as a file of this ``kind`` and format ``version``."""
    try:
        body = _body(f"gdeep {kind}", version, plain_data.encode(content, kind))
    except ValueError as error:
        raise ModelFileError(f"cannot write {path}: {error}") from error
    digest = hashlib.sha256()
    with replacing(path) as file:
        for piece in body:
            for start in range(0, len(piece), _BLOCK_BYTES):
                # A copy, so that the digest fits the file even if another thread trains on.
                block = bytes(piece[start : start + _BLOCK_BYTES])
                file.write(block)
                if len(piece) >= _BLOCK_BYTES:
                    start_syncing(file)  # The disk takes about as long as the hash.
                digest.update(block)
        file.write(digest.digest() + _ENDING)


def _body(name: str, version: int, content: Any) -> list[memoryview]:
    """The file up to its digest: pieces of bytes, and between them large arrays' own memory."""
    pieces: list[Any] = []
    # Protocol 5 takes buffers without a copy, and writes them as protocol 4 writes bytes.
    pickler = pickle.Pickler(SimpleNamespace(write=pieces.append), protocol=5)
    pickler.fast = True  # No back-references.
    blank = bytes(_DIGEST_BYTES)
    pickler.dump({"format": name, "version": version, "content": content, "checksum": blank})
    pieces[0] = pickle.PROTO + bytes([4]) + pieces[0][2:]
    if sum(len(piece) for piece in pieces if isinstance(piece, bytes)) > MAX_OPCODES:
        _check_opcodes(b"".join(pieces))  # Never write what could not be read back.
    tail = b""
    while not tail.endswith(blank + _ENDING):
        tail = pieces.pop() + tail
    return [memoryview(piece) for piece in (*pieces, tail[: _DIGEST.start])]


def read(path: FilePath, kind: str, version: int) -> Any:
    """Return the content of a file of this ``kind``, whose format is ``version`` or older."""
    try:
        with Path(path).expanduser().open("rb") as file:
            header = file.read(_HEADER_BYTES)
            _check_header(path, header, kind, version)  # A large foreign file is never read.
            data = _whole(file, header)
    except OSError as error:
        raise ModelFileError(
            f"cannot read {path}: {error.strerror or error}; give the path of a saved {kind}"
        ) from error
    digest = hashlib.sha256(memoryview(data)[: _DIGEST.start]).digest()
    if data[_DIGEST] != digest or not data.endswith(_ENDING):
        if b"checksum" not in data[: _DIGEST.start - 2]:  # Two bytes lie between key and digest.
            raise _cut_short(path, len(data))
        raise ModelFileError(
            f"{path} is damaged or was altered: its checksum does not match; {_RESTORE}"
        )
    try:
        _check_opcodes(data)
        content = pickle.loads(data)["content"]
        del data  # The arrays can then reuse its memory.
        return plain_data.decode(content)
    except Exception as error:  # The pickle module documents no narrower class for bad input.
        raise ModelFileError(f"{path} is not a valid gdeep {kind} file: {error}") from error


def _whole(file: io.BufferedReader, header: bytes) -> bytes:
    if not file.seekable():  # a pipe
        return header + file.read()
    unbuffered = io.FileIO(file.fileno(), closefd=False)  # Each join would copy the weights.
    unbuffered.seek(0)
    return unbuffered.readall()


def _cut_short(path: FilePath, size: int) -> ModelFileError:
    return ModelFileError(
        f"{path} is cut short (truncated): it ends after {size:,} bytes, "
        f"without a whole checksum; {_RESTORE}"
    )


def _check_header(path: FilePath, header: bytes, kind: str, version: int) -> None:
    if not header:
        raise ModelFileError(f"{path} is empty; save the {kind} again or restore a backup")
    values: list[Any] = []
    with suppress(ValueError):  # The header ends in the middle of the pickle.
        for opcode, value, _ in pickletools.genops(header):
            if value is not None and opcode.name not in ("PROTO", "FRAME"):
                values.append(value)
    match values:
        case ["format", str(name), "version", int(found), *_] if name.startswith("gdeep "):
            if name != f"gdeep {kind}":
                raise ModelFileError(f"{path} is a {name!r} file, not a gdeep {kind} file")
            if found > version:
                raise ModelFileError(
                    f"{path} has format version {found}, newer than the {version} "
                    "that this gdeep reads; upgrade gdeep"
                )
        case _ if len(header) < _HEADER_BYTES and _is_unfinished_pickle(header):
            raise _cut_short(path, len(header))
        case _:
            raise ModelFileError(
                f"{path} is not a gdeep {kind} file, or its start is damaged: it begins with "
                f"{header[:24]!r}; give the path of a {kind} that gdeep saved"
            )


def _is_unfinished_pickle(data: bytes) -> bool:
    return data.startswith(pickle.PROTO) and not data.endswith(pickle.STOP)


def _check_opcodes(data: bytes) -> None:
    for count, (opcode, value, position) in enumerate(pickletools.genops(data)):
        if opcode.name not in _PLAIN_OPCODES:
            raise ValueError(f"byte {position} holds {opcode.name}, which is not plain data")
        if opcode.name == "LONG1" and abs(value or 0) >= plain_data.INTEGER_LIMIT:
            raise ValueError(f"byte {position} holds an integer of more than 64 bits")
        if count >= MAX_OPCODES:
            raise ValueError(f"it has over {MAX_OPCODES:,} values; keep long lists in arrays")

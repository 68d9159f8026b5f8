"""Writing a file so that its path always holds the whole old file or the whole new one."""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gdeep.errors import InputError, ModelFileError

FilePath = str | os.PathLike[str]


def check_writable(
    path: FilePath | None, *others: FilePath | None, inputs: Iterable[FilePath] = ()
) -> None:
    """Raise ``ModelFileError`` now if writing these files would fail later. Changes nothing.

    None is passed over. Two paths to one file, or to one of ``inputs``, are an ``InputError``.
    """
    paths = [each for each in (path, *others) if each is not None]
    by_identity = {_identity(each): each for each in paths}
    if len(by_identity) < len(paths):
        names = ", ".join(map(str, paths))
        raise InputError(f"two of the outputs {names} are one file; give each its own")
    if any(os.path.exists(_target(each)) for each in paths):
        for source in inputs:
            if output := by_identity.get(_identity(source)):
                raise InputError(
                    f"{output} would overwrite the input {source}; choose another path"
                )
    for each in paths:
        with _draft_beside(each) as (draft, _), _synced(draft) as file:
            file.write(b"\0")  # An empty file would fit on a full disk.


def remove_drafts(path: FilePath) -> None:
    """Remove what writers of ``path`` left when they were killed. None may be writing it now."""
    target = _target(path)
    with suppress(OSError):
        for draft in target.parent.glob(_draft_name(target, "*")):
            draft.unlink()


def write_atomically(path: FilePath, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that durably takes the place of ``path`` if the block ends well.

    Of several writers at once, one wins whole.
    """
    with _draft_beside(path) as (draft, target):
        with _synced(draft) as file:
            yield file
        with suppress(OSError):  # There is no old file, or the file system has no modes.
            shutil.copymode(target, draft)
        draft.replace(target)
    # The rename survives a power cut once the folder is synced. Windows and some network file
    # systems cannot sync a folder, and the file is whole either way.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def start_syncing(file: BinaryIO) -> None:
    """Let the disk begin on what ``file`` holds so far, while the caller works on."""
    file.flush()
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):  # It is only advice.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _identity(path: FilePath) -> object:
    """The same for every name of a file, through hard and symbolic links."""
    try:
        status = _target(path).stat()
    except OSError:
        return os.path.normcase(_target(path))
    return status.st_dev, status.st_ino


def _target(path: FilePath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # Write through a symbolic link.


def _draft_name(target: Path, mark: str) -> str:
    return f".gdeep-{zlib.crc32(os.fsencode(target.name)):08x}-{mark}.tmp"


@contextmanager
def _draft_beside(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """Yield a fresh name in the target's folder, and the target; remove the draft afterwards."""
    target = _target(path)
    draft = target.parent / _draft_name(target, os.urandom(8).hex())
    try:
        if obstacle := _obstacle(path, target):
            raise ModelFileError(f"cannot write {path}: {obstacle}")
        yield draft, target
    except OSError as error:
        raise ModelFileError(
            f"cannot write {path}: {error.strerror or error}; "
            "any earlier file is unchanged; mend that or choose another path"
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _obstacle(path: FilePath, target: Path) -> str | None:
    """Say why ``target`` must not be replaced; a rename alone would replace almost anything."""
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        return "it names a folder; add a file name"
    if not target.parent.is_dir():
        return f"there is no folder {target.parent}; create it or choose another path"
    if target.exists() and not target.is_file():
        return "it is not a regular file; choose another path"
    if target.exists() and not os.access(target, os.W_OK):
        return "the file is write-protected; choose another path"
    return None

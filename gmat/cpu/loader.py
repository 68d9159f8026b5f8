"""Kernels as machine code: compiled by Numba once, then loaded from a cache without Numba.

Numba's own cache misses edits to helpers in other files, refuses generated functions, needs a
writable folder, and costs a second and 100 MB at each start. So object files are kept here, named
by everything that they depend on.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import TypeVar

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from gmat.cpu import target

_DIGEST_BYTES = 32
_T = TypeVar("_T")


def immortal(thing: _T) -> _T:
    """Never free ``thing``: a worker thread may still be using it while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


_addresses: dict[Hashable, int] = {}
_engine = immortal(llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine()))
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a half-done compilation
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


def kernel_address(name: str, *options: Hashable) -> int:
    """The address of the kernel that ``kernels.<name>.build(*options)`` defines."""
    key = name, *options
    if key not in _addresses:
        with _lock:
            if key not in _addresses:
                _addresses[key] = _load(name, options)
    return _addresses[key]


@functools.cache
def _build_digest() -> bytes:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(repr((llvmlite.__version__, target.TRIPLE)).encode())
    digest.update(f"{target.CPU} {target.FEATURES}".encode())
    for source in sorted([*package.glob("cpu/**/*.py"), *package.glob("formula/*.py")]):
        digest.update(source.read_bytes())
    digest.update((package / "noise.py").read_bytes())
    return digest.digest()


def _load(name: str, options: tuple[Hashable, ...]) -> int:
    symbol = f"{name}_{hashlib.sha256(_build_digest() + repr(options).encode()).hexdigest()[:32]}"
    folder = Path(os.environ.get("GMAT_CACHE") or platformdirs.user_cache_dir("gmat"))
    path = folder / f"{symbol}.o"
    code = _read(path)
    if code is None:
        from filelock import FileLock

        with contextlib.ExitStack() as stack:
            # Ranks that start together let one compile. With no lock or no cache, each does.
            with contextlib.suppress(OSError, NotImplementedError):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=60))
            code = _read(path) or _compile(name, options, symbol, path)
    _engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine.finalize_object()
    return int(_engine.get_function_address(symbol))


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    code, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None


def _compile(name: str, options: tuple[Hashable, ...], symbol: str, path: Path) -> bytes:
    if name == "team":  # every program starts with this one
        print("gmat: compiling kernels for this processor (once)", file=sys.stderr, flush=True)
    from gmat.cpu.kernels.compiler import object_code

    code, stands_alone = object_code(name, options, symbol)
    if not stands_alone:  # some release of Numba may leave a call to its run time in
        return code
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(code + hashlib.sha256(code).digest())
        Path(file.name).chmod(0o644)
        Path(file.name).replace(path)
    return code

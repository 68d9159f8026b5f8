"""Which backend runs: ``GMAT_BACKEND``, or else the one that the build chose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gmat.errors import BackendError
from gmat.reference.backend import Backend

__all__ = ["Backend", "active", "backend", "create", "using"]

_active: list[Backend] = []


def backend() -> str:
    """The backend's name: ``"cpu"``, ``"cuda"`` or ``"numpy"``."""
    if _active:
        return _active[-1].name
    built = Path(__file__).with_name("default_backend.txt")
    name = os.environ.get("GMAT_BACKEND") or (built.read_text() if built.exists() else "cpu")
    if name.strip().lower() not in ("cpu", "cuda", "numpy"):
        raise BackendError(f"GMAT_BACKEND must be cpu, cuda or numpy but is {name!r}")
    return name.strip().lower()


def create(name: str) -> Backend:
    if name == "cpu":
        from gmat.cpu.backend import CpuBackend

        return CpuBackend()
    if name == "cuda":
        from gmat.cuda import start

        return start()
    return Backend()


def active() -> Backend:
    """The backend, started on first use, when the process knows its share of the host."""
    if not _active:
        _active.append(create(backend()))
    return _active[-1]


@contextmanager
def using(other: Backend) -> Iterator[None]:
    """Run a block on another backend, to compare the two. A model stays on its first backend."""
    _active.append(other)
    try:
        yield
    finally:
        _active.pop()

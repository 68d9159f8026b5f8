"""How the benchmarks start a Python process, and what it took."""

import os
import resource
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def python_command(ranks: int) -> list[str]:
    """`MPIRUN` holds the launcher and its flags where plain `mpirun` will not do."""
    if ranks == 1:
        return [sys.executable]
    return [*shlex.split(os.environ.get("MPIRUN", "mpirun")), "-np", str(ranks), sys.executable]


def environment(**changes: str) -> dict[str, str]:
    # These two make OpenBLAS use slower kernels than the processor allows.
    handicaps = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    kept = {name: value for name, value in os.environ.items() if name not in handicaps}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**kept, "PYTHONPATH": path, **changes}


def peak_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6

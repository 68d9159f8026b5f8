"""This process's share of its host: how many cores, and which rank on the host it is."""

import functools
import math
import os
from dataclasses import dataclass
from pathlib import Path

from gmat.errors import InputError


@dataclass
class _Share:
    rank: int = 0
    cores: int | None = None


_share = _Share()


def share_host(rank: int, cores: int | None = None) -> None:
    """Say that this is process ``rank`` of several on the host, and may use ``cores`` cores."""
    _share.rank, _share.cores = rank, cores
    threads.cache_clear()


def rank_on_host() -> int:
    return _share.rank


def usable_cores() -> int:
    """The cores in this process's affinity mask, or its container's quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota() or 1 << 30)


def _quota() -> int | None:
    root = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = (int(word) for f in files for word in (root / f).read_text().split())
        except (OSError, ValueError):  # another cgroup version, or "max"
            continue
        return math.ceil(quota / period) if quota > 0 else None
    return None


@functools.cache
def threads() -> int:
    """How many threads the kernels use: this process's cores, capped by ``OMP_NUM_THREADS``."""
    cores = _share.cores or usable_cores()
    # OpenMP allows a list, one count for each level of nesting.
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if not wanted:
        return cores
    if not wanted.isdecimal():
        raise InputError(f"OMP_NUM_THREADS must be a whole number but is {wanted!r}")
    return min(int(wanted), cores) or cores

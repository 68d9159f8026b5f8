"""Collectives, alone and on real ranks."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from launch import mpirun

from gdeep.distributed import World, polling, world
from gdeep.distributed.cores import fair_share
from gdeep.errors import InputError

# Each rank can make every rank's numbers, so each checks the sum for itself.
SUMS = """
import hashlib, numpy as np
from gdeep.distributed import world
w, digest = world(), hashlib.sha256()
full = w.size << 18  # float32 numbers that fill the shared window exactly
for dtype in (np.float32, np.float64, np.int64):
    for count in (0, 1, 7, 4097, 20_011, 670_001, full, full + 1):
        parts = [
            (np.random.default_rng([rank, count]).random(count) * 100).astype(dtype)
            for rank in range(w.size)
        ]
        mine = parts[w.rank].copy()
        w.allreduce_in_place(mine)
        expected = np.sum(parts, axis=0, dtype=np.float64)
        assert np.allclose(mine, expected, 1e-6 if dtype is np.float32 else 1e-14, 0), count
        digest.update(mine)
# Back to back, so that a fast rank starts a sum while a slow one still reads the last.
for step in range(100):
    mine = np.full((100, 200), step + w.rank, np.float32)
    w.allreduce_in_place(mine)
    assert (mine == w.size * step + sum(range(w.size))).all()
digests = set(w.allgather(digest.hexdigest()))
assert len(digests) == 1
if w.rank == 0:
    print(*digests, "window" if w._transport._ring else "plain")
"""


def output_of(ranks, script, **options):
    job = mpirun(ranks, script, **options)
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout


@pytest.mark.parametrize("ranks", [2, 5])
def test_sums_are_right_and_the_same_on_all_ranks(ranks):
    assert output_of(ranks, SUMS).split()[1] == "window"


def test_sums_have_the_same_bits_in_every_run():
    assert output_of(3, SUMS) == output_of(3, SUMS)


def test_sums_in_pieces_where_one_rank_finds_shared_memory_short():
    setup = """
import shutil, types
from gdeep.distributed import transport, world
transport.MAX_COUNT = 100_003
if world().rank == 1:
    shutil.disk_usage = lambda folder: types.SimpleNamespace(free=1 << 20)
sizes = [250_000, 0, 120_000]
blobs = [bytes(range(rank, rank + 100)) * (size // 100) for rank, size in enumerate(sizes)]
assert world().allgather(blobs[world().rank]) == blobs
"""
    assert output_of(3, setup + SUMS).split()[1] == "plain"


def test_objects_numbers_and_subcommunicators():
    script = """
import numpy as np
from mpi4py import MPI
from gdeep.distributed import World, world
w = world()
assert w is world() and (w.rank, w.size) == (MPI.COMM_WORLD.rank, 3)
assert w.allreduce(2**60 + w.rank) == 3 * 2**60 + 3
assert w.allreduce(0.5 if w.rank else 0) == 1.0
assert w.allreduce(np.float32(1.5)) == 4.5
pixels = np.full((2, 4), 200, np.uint8)[:, ::2]
assert w.allreduce(pixels).tolist() == [[600, 600]] * 2 and pixels.max() == 200
assert w.broadcast({"from": w.rank}, root=2) == {"from": 2}
assert w.allgather("x" * w.rank) == ["", "x", "xx"]
huge = np.full(10_000, 3e38, np.float32)
w.allreduce_in_place(huge)
assert np.isinf(huge).all()

anything = MPI.COMM_WORLD.irecv()  # the user's own messages are left alone
part = World(MPI.COMM_WORLD.Split(w.rank % 2))
assert part.allreduce(np.full(50_000, w.rank + 1.0))[-1] == (2 if w.rank % 2 else 4)
assert World(MPI.COMM_SELF).allreduce(3) == 3
try:
    with part.together():
        if w.rank == 2:
            part.broadcast(1, root=9)
except ValueError as error:
    named = str(error)
assert w.rank == 1 or named.startswith("rank 2: "), named  # as the launcher numbers it
MPI.COMM_WORLD.send("mine", (w.rank + 1) % 3)
assert anything.wait() == "mine"
for _ in range(3000):  # more than MPICH has communicators
    World(MPI.COMM_WORLD)
MPI.Finalize()
"""
    output_of(3, script)


def test_together_raises_on_every_rank():
    script = """
import json
from gdeep.distributed import world
from gdeep.errors import DivergedError, GdeepError, InputError
w, seen = world(), []

def attempt(outer, inner=None):
    class Local(DivergedError):
        def __init__(self, a, b):
            super().__init__(f"{a} {b}")
    try:
        with w.together():
            if w.rank in outer:
                raise InputError("bad rows")
            if inner:
                with w.together():
                    if w.rank in inner:
                        raise Local("not", "finite")
        seen.append("fine")
    except GdeepError as error:
        seen.append(f"{type(error).__name__} {error}")

attempt([]); attempt([2]); attempt([0, 1, 2]); attempt([], [1]); attempt([1], [7]); attempt([])
everyone = w.allgather(seen)
if w.rank == 0:
    print(json.dumps(everyone))
"""
    expected = [
        "fine",
        "InputError rank 2: bad rows",
        "InputError bad rows",
        "DivergedError rank 1: not finite",
        "InputError rank 1: bad rows",
        "fine",
    ]
    assert json.loads(output_of(3, script)) == [expected] * 3


def test_without_a_launcher_there_is_no_mpi_and_no_hook():
    script = """
import sys
hook = sys.excepthook
import gdeep.distributed
w = gdeep.distributed.world()
assert (w.rank, w.size, w.allreduce(2), w.broadcast("a"), w.allgather(1)) == (0, 1, 2, "a", [1])
assert "mpi4py" not in sys.modules and sys.excepthook is hook
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_allreduce_alone_returns_a_copy():
    ones = np.ones(3, np.float32)
    total = world().allreduce(ones)
    assert total.dtype == np.float32 and total.tolist() == [1, 1, 1]
    assert not np.shares_memory(total, ones)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: World("all"), "str"),
        (lambda: world().allreduce("text"), "allgather"),
        (lambda: world().allreduce_in_place([1.0]), "list"),
        (lambda: world().allreduce_in_place(np.ones(4, np.uint8)), "uint8"),
        (lambda: world().allreduce_in_place(np.ones(4)[::2]), "strided"),
        (lambda: world().allreduce_in_place(np.frombuffer(bytes(8))), "read-only"),
        (lambda: world().broadcast(1, root=1), "root from 0 to 0"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("masks", "usable", "cores"),
    [
        ([range(12)] * 3, 12, 4),
        ([range(2)] * 4, 2, 1),
        ([range(8), range(8, 16)], 8, 8),  # a socket each
        ([range(8), range(8), range(8, 16)], 8, 4),
        ([range(64)] * 2, 8, 4),  # a container's quota
    ],
)
def test_cores_are_shared_by_affinity(masks, usable, cores):
    masks = [frozenset(mask) for mask in masks]
    assert fair_share(masks[0], masks, usable) == cores


def test_a_rank_naps_only_while_yielding_costs_it_time_slices(monkeypatch):
    now, naps = [0.0], []

    def naps_in_waits(count, yield_seconds):
        def give_way():
            now[0] += yield_seconds

        monkeypatch.setattr(polling, "_yield", give_way)
        naps.clear()
        for _ in range(count):
            polling.poll(iter([False, True]).__next__, tick=None)
        return len(naps)

    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=naps.append)
    monkeypatch.setattr(polling, "time", clock)
    monkeypatch.setattr(polling, "_contention", polling.Contention())
    for _ in range(20):  # an idle host, where one wait in four is for another rank's compute
        assert naps_in_waits(1, 0.009) + naps_in_waits(3, 1e-5) == 0
    assert naps_in_waits(200, 0.003) > 150
    now[0] += 10
    assert naps_in_waits(200, 1e-5) == 0

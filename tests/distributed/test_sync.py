"""Gradients meet on one host and across two, and the ranks then train as one does."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun

import gdeep
import gmat

# Every rank also trains alone, for something to compare with. The model makes three buckets.
TRAINING = """
import hashlib, numpy as np, gdeep
from mpi4py import MPI
rng = np.random.default_rng(0)
data = gdeep.Dataset(rng.random((100, 300)), rng.integers(0, 3, 100))

def trainer(world, units, **settings):
    hidden = [gdeep.Dense(units), gdeep.Tanh(), gdeep.Dropout(0.2)]
    layers = [*hidden * 3, gdeep.Dense(3)]
    model = gdeep.Sequential(layers, input_shape=(300,), seed=0, dtype="float64")
    return gdeep.Trainer(model, gdeep.Momentum(0.02), batch_size=11, world=world, **settings)

def train(world):
    # They take turns at the world's shared memory, which the second outgrows.
    trainers = [trainer(world, 5), trainer(world, 270), trainer(world, 21, clip_norm=0.5)]
    for turn in range(2):
        for t in trainers:
            t.fit(data, progress=False)
        trainers[2].model.freeze([0])
    return np.concatenate([a.ravel() for t in trainers for a in t.model.get_weights()])

def check(world):
    weights = train(world)
    np.testing.assert_allclose(weights, train(gdeep.World(MPI.COMM_SELF)), 0, 1e-9)
    digests = set(world.allgather(hashlib.sha256(weights).hexdigest()))
    assert len(digests) == 1
    return digests.pop()
"""

ACROSS_HOSTS = """
import socket
from gdeep.distributed.buckets import Trial
world = gdeep.world()
assert set(world.allgather(socket.gethostname())) == {"host1", "host2"}
digest = check(world)
assert world._transport._site.courier or world.rank
for is_early in (False, True):
    Trial.wants_early = is_early
    assert hashlib.sha256(train(world)).hexdigest() == digest
"""


def passes(ranks, script):
    job = mpirun(ranks, script, timeout=200)
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return job.stdout


@pytest.mark.parametrize(
    "layout",
    [(2, 1), *(pytest.param(other, marks=pytest.mark.soak) for other in [(1, 1), (3, 3), (1, 9)])],
    ids=str,
)
def test_two_hosts_train_as_one_rank_whenever_the_buckets_leave(layout):
    passes(layout, TRAINING + ACROSS_HOSTS)


@pytest.mark.soak
def test_two_hosts_of_which_one_is_short_of_shared_memory():
    script = """
import shutil, types
if gdeep.world().rank == 3:
    shutil.disk_usage = lambda folder: types.SimpleNamespace(free=0)
check(gdeep.world())
assert gdeep.world()._transport._site is None
"""
    passes((2, 2), TRAINING + script)


@pytest.mark.parametrize("hosts", [3, 5])
def test_the_sum_between_many_hosts(hosts):
    script = """
import numpy as np
from mpi4py import MPI
from gdeep.distributed import courier
comm, courier._MOST_BYTES = MPI.COMM_WORLD, 100_000
sender, sizes = courier.Courier(comm.Dup()), [1, 17, 4096, 70_001]
arrays = [np.arange(size, dtype=np.float32) * (comm.rank + 1) for size in sizes]
for array in arrays:
    sender.send(array, in_background=True)
while not sender.is_done():
    pass
factor = sum(range(comm.size + 1))
assert all((array == factor * np.arange(len(array))).all() for array in arrays)
"""
    passes(hosts, script)


@pytest.mark.parametrize("ranks", [4, pytest.param((1, 3), marks=pytest.mark.soak)], ids=str)
def test_sub_communicators_train_beside_the_script_s_own_messages(ranks):
    script = """
everyone = MPI.COMM_WORLD
half = everyone.Split(everyone.rank % 2)
anything = half.irecv()
world = gdeep.World(half)
if everyone.rank % 2:
    check(world)
else:  # something else, with the script's own collectives in the middle
    sums = []
    callback = lambda *_: sums.append(half.allreduce(1))
    trainer(world, 7).fit(data, epochs=2, progress=False, callbacks=[callback])
    assert sums == [2, 2]
half.send("mine", 1 - half.rank)
assert anything.wait() == "mine"
half.Free()
assert world.allreduce(1) == 2
"""
    passes(ranks, TRAINING + script)


def test_blas_keeps_to_the_rank_s_cores():
    script = """
import gdeep, gmat, threadpoolctl
gdeep.world()
for pool in threadpoolctl.ThreadpoolController().select(user_api="blas").info():
    assert pool["num_threads"] <= max(1, gmat.usable_cores() // 3), pool
"""
    passes(3, script)


def test_the_timeline_and_the_waiting_line_show_the_slow_rank(tmp_path):
    path = tmp_path / "timeline.json"
    path.write_text("an older one")
    script = f"""
import time
world = gdeep.world()
t = trainer(world, 5)
t.fit(data, progress=False)
with world.timeline({str(path)!r}):
    t.fit(data, epochs=2, callbacks=[lambda *_: time.sleep(0.4 * (world.rank == 2))])
"""
    job = mpirun(3, TRAINING + script)
    assert job.returncode == 0, job.stderr
    (line,) = [line for line in (job.stdout + job.stderr).splitlines() if "waiting" in line]
    assert line.endswith("for rank 2")
    events = [e for e in json.loads(path.read_text())["traceEvents"] if e["ph"] == "X"]
    for rank in range(3):
        mine = [e for e in events if e["pid"] == rank + 1]
        (fit,) = [e for e in mine if e["name"] == "fit"]
        inner = [e for e in mine if e["ts"] >= fit["ts"] and e["dur"] and e is not fit]
        assert sum(e["name"] == "allreduce" for e in inner) == 20  # one a step
        assert all(type(e["ts"]) is type(e["dur"]) is int for e in mine)
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(inner))
        assert sum(e["dur"] for e in inner) == fit["dur"]
        if rank == 2:
            assert sum(e["dur"] for e in inner if e["name"] == "compute") >= 800_000


def test_a_timeline_alone(tmp_path):
    world = gdeep.World()
    with pytest.raises(gdeep.InputError, match="cannot write the timeline"):
        world.timeline(tmp_path / "missing" / "timeline.json").__enter__()
    with pytest.raises(ZeroDivisionError), world.timeline(tmp_path / "timeline.json"):
        raise ZeroDivisionError
    assert not any(tmp_path.iterdir())
    with world.timeline(tmp_path / "timeline.json"), world.call("work"):
        pass
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    assert {e["name"] for e in events if e["ph"] == "X"} == {"work", "compute"}


class Root(gdeep.Layer):
    def forward(self, params, x, ctx):
        return np.sqrt(abs(x)), x

    def backward(self, params, x, dy, ctx):
        with np.errstate(all="ignore"):
            return dy * np.sign(x) / (2 * np.sqrt(abs(x))), ()


def refuses_a_gradient_that_is_not_finite(layer, is_bad=True, **settings):
    def trainer():
        model = gdeep.Sequential([gdeep.Dense(4), layer, gdeep.Dense(2)], input_shape=(3,), seed=0)
        return gdeep.Trainer(model, gdeep.Adam(0.1), **settings)

    x, y = np.random.default_rng(0).random((5, 3)), np.arange(5) % 2
    hurt, spared = trainer(), trainer()
    with pytest.raises(gdeep.DivergedError, match="at step 1"):
        hurt.step(x * (not is_bad), y)  # the first layer gives 0, where the root has no slope
    assert hurt.step(x, y) == spared.step(x, y)
    for a, b in zip(hurt.model.get_weights(), spared.model.get_weights(), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("settings", [{}, {"piece_size": 2}], ids=str)
@pytest.mark.parametrize("layer", [Root(), gdeep.Activation(lambda x: gmat.sqrt(gmat.abs(x)))])
def test_a_gradient_that_is_not_finite_commits_nothing(layer, settings):
    refuses_a_gradient_that_is_not_finite(layer, **settings)


@pytest.mark.parametrize("ranks", [3, pytest.param((2, 1), marks=pytest.mark.soak)], ids=str)
def test_one_rank_s_gradient_that_is_not_finite_stops_all(ranks):
    script = f"""
import sys
sys.path += {[str(folder) for folder in Path(__file__).parents[:3]]!r}
from test_sync import *
refuses_a_gradient_that_is_not_finite(Root(), gdeep.world().rank == 1)
"""
    passes(ranks, script)

"""Every way for ranks to fall out, through a real Trainer: the job ends, and says why, once."""

import re
import textwrap

import pytest
from launch import mpirun

PRELUDE = """
import os, signal, sys, time
import numpy as np
import gdeep
rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
odd = rank == 1
rng = np.random.default_rng(0)
x, y = rng.random((60, 5)), rng.integers(0, 3, 60)
data = gdeep.Dataset(x, y)

def trainer(units=3, optimizer=gdeep.SGD(0.1), start=0, **settings):
    model = gdeep.Sequential([gdeep.Dense(units)], input_shape=(5,), seed=start)
    return gdeep.Trainer(model, optimizer, **{"batch_size": 12, **settings})

def fit(t=None, data=data, epochs=3, then=None):
    callbacks = [lambda t, record: then(t)] if then else []
    (t or trainer()).fit(data, epochs=epochs, progress=False, callbacks=callbacks)
"""


def run(script, ranks=3, **env):
    env = {"GMAT_BACKEND": "numpy", **env}  # no kernel matters here, and it starts sooner
    return mpirun(ranks, PRELUDE + textwrap.dedent(script), timeout=100, env=env)


def lines(job, start):
    return [line for line in job.stderr.splitlines() if line.startswith(start)]


def case(name, script, message, soak=True):
    return pytest.param(script, message, id=name, marks=[pytest.mark.soak] * soak)


FAULTS = [
    case("exit", "fit(then=lambda t: odd and sys.exit(0))", "rank 1 exited .* inside fit", False),
    case("exit 3", "fit(then=lambda t: odd and sys.exit(3))", "rank 1 exited .* inside fit"),
    case("return", "t = trainer()\nif not odd: fit(t)", "rank 1 exited .* in fit"),
    case(
        "fewer steps",
        "t = trainer()\nfor _ in range(3 - odd): t.step(x, y)",
        "rank 1 exited .* in step",
    ),
    case(
        "evaluate at the end",
        "t = trainer()\nfit(t)\nif rank == 0: t.evaluate(data)",
        "rank [12] exited while rank 0 was waiting for it in evaluate",
    ),
    case(
        "evaluate between",
        "t = trainer()\nif rank == 0: t.evaluate(data)\nfit(t)",
        "different calls: evaluate on rank 0; fit on ranks 1, 2",
        False,
    ),
    case(
        "evaluate in a callback",
        "fit(then=lambda t: rank == 0 and t.evaluate(data))",
        r"evaluate inside fit on rank 0; \w+ inside fit on ranks 1, 2",
    ),
    case(
        "allreduce",
        "t = trainer()\nt.world.allreduce(np.ones(2)) if odd else t.step(x, y)",
        "step on ranks 0, 2; allreduce of 2 float64 numbers on rank 1",
    ),
    case(
        "sizes",
        "gdeep.world().allreduce(np.ones(50_000 + odd))",
        "50000 float64 numbers on ranks 0, 2; allreduce of 50001",
        False,
    ),
    case("roots", "gdeep.world().broadcast(1, rank % 2)", "from 0 on ranks 0, 2; broadcast from 1"),
    case(
        "caught",
        "try: fit(then=lambda t: odd and 1 / 0)\nexcept Exception: gdeep.world().barrier()",
        "inside fit on ranks 0, 2; barrier, after ZeroDivisionError.* on rank 1",
    ),
]


@pytest.mark.parametrize("ranks", [3, pytest.param((2, 1), marks=pytest.mark.soak)], ids=str)
@pytest.mark.parametrize(("script", "message"), FAULTS)
def test_a_fault_ends_the_job_with_one_message(script, message, ranks):
    job = run(script, ranks)
    assert job.returncode != 0 and "Traceback" not in job.stderr
    (line,) = lines(job, "error: ")
    assert re.search(message, line), line


CRASH = "os.kill(os.getpid(), signal.SIGSEGV)"


@pytest.mark.soak
@pytest.mark.parametrize("ranks", [3, (2, 1), (1, 2)], ids=str)
@pytest.mark.parametrize("death", ["1 / 0", "os.kill(os.getpid(), 9)", "os._exit(0)", CRASH])
def test_a_rank_that_dies_in_fit_is_named(death, ranks):
    job = run(f"fit(then=lambda t: odd and {death})", ranks)
    assert job.returncode != 0
    assert set(re.findall(r"rank (\d)", job.stderr)) == {"1"}, job.stderr


@pytest.mark.soak
def test_an_error_on_every_rank_is_printed_once():
    job = run("fit(then=lambda t: 1 / 0)")
    assert job.returncode != 0 and job.stderr.count("Traceback") == 1


def test_what_differs_is_named_on_every_rank():
    job = run("""
        own, shards = "World(MPI.COMM_SELF)", "sharded=True"
        other_y = y.copy()
        other_y[37] = (y[37] + odd) % 3

        def another_version():
            gdeep.training.agreement.__version__ += "+1" * odd
            fit()

        for thing, remedy, attempt in [
            ("model", own, lambda: fit(trainer(units=3 + odd))),
            ("model weights", own, lambda: fit(trainer(start=int(odd)))),
            ("optimizer", own, lambda: fit(trainer(optimizer=gdeep.SGD(0.1 + odd)))),
            ("loss", own, lambda: fit(trainer(loss=gdeep.CrossEntropy(label_smoothing=odd / 9)))),
            ("seed", own, lambda: fit(trainer(seed=int(odd)))),
            ("seed", own, lambda: trainer(seed=int(odd)).step(x, y)),
            ("batch", own, lambda: fit(trainer(batch_size=12 + odd))),
            ("epochs", own, lambda: fit(epochs=3 + odd)),
            ("data length", shards, lambda: fit(data=gdeep.Dataset(x[odd:], y[odd:]))),
            ("data content", shards, lambda: fit(data=gdeep.Dataset(x, other_y))),
            ("data content", shards, lambda: trainer().evaluate(gdeep.Dataset(x + odd, y))),
            ("gdeep version", "the same", another_version),
        ]:
            try:
                attempt()
            except gdeep.InputError as error:
                assert f" in {thing}" in str(error) and remedy in str(error), error
                assert "on ranks 0, 2" in str(error) and "on rank 1" in str(error), error
            else:
                raise AssertionError(f"a different {thing} went unnoticed")
        with gdeep.world().call("equal", {"a": 1.0 if odd else 1}):  # unlike only as pickles
            pass
    """)
    assert (job.returncode, job.stderr) == (0, "")


STOP = "os.kill(os.getpid(), signal.SIGSTOP)"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        case(
            "in fit", f"fit(then=lambda t: rank or {STOP})", "rank 0 stalled: rank 1 .*fit", False
        ),
        case("two", "fit(then=lambda t: rank and time.sleep(99))", "ranks 1, 2 stalled: rank 0"),
        case("at first", "time.sleep(99 * odd)\nfit()", "rank 1 stalled: rank 0"),
        case(
            "in its own MPI call",
            "from mpi4py import MPI\nfit(then=lambda t: odd and MPI.COMM_WORLD.Barrier())",
            "rank 1 stalled",
        ),
    ],
)
@pytest.mark.parametrize("ranks", [3, pytest.param((2, 1), marks=pytest.mark.soak)], ids=str)
def test_a_stalled_rank_is_named_and_then_ends_the_job(script, message, ranks):
    job = run(script, ranks, GDEEP_TIMEOUT="3")
    assert job.returncode != 0
    (warning,), (error,) = lines(job, "warning: "), lines(job, "error: ")
    assert re.search(message, warning) and re.search(message, error), job.stderr


@pytest.mark.soak
def test_a_rank_that_never_starts_mpi_ends_the_job():
    script = "import os, time\nif '1' in map(os.getenv, ['PMI_RANK', 'PMIX_RANK']): time.sleep(99)"
    job = mpirun(3, script + "\nimport gdeep", env={"GDEEP_TIMEOUT": "3"})
    assert job.returncode != 0
    (error,) = lines(job, "error: ")
    assert "for MPI to start" in error


@pytest.mark.soak
def test_by_default_a_stall_is_named_after_a_minute_and_may_pass():
    job = run("fit(epochs=1, then=lambda t: time.sleep(66 * odd))")
    assert job.returncode == 0
    (line,) = job.stderr.splitlines()
    assert line.startswith("warning: rank 1 stalled: rank 0 has waited 60 s")


@pytest.mark.soak
def test_rank_0_may_work_alone_for_longer_than_the_timeout():
    job = run("fit()\nif rank == 0: time.sleep(8)", GDEEP_TIMEOUT="4")
    assert (job.returncode, job.stderr) == (0, "")


def test_a_bad_timeout_is_named():
    job = run("with gdeep.plain_errors(): fit()", 2, GDEEP_TIMEOUT="1h")
    assert job.returncode != 0
    assert lines(job, "error: ") == [
        "error: GDEEP_TIMEOUT must be a number of seconds, 1 or more, but is '1h'"
    ]

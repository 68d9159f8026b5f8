"""``gdeep.batches``: the same batches in every mode, and workers that never outstay."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from own_layers import assert_same_weights
from resumable import TRAIN, fit, new_trainer, noisy, outcome

import gdeep
from gdeep.data import dealing

MODES = ["inline", "thread", "process"]
NUMBERED = gdeep.Dataset(np.arange(35.0)[:, None], np.arange(35))


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def producer_threads():
    return [thread for thread in threading.enumerate() if thread.name == "gdeep batches"]


def with_pid(x, y):
    return x, np.full(len(y), os.getpid())


def test_each_loop_is_a_new_epoch_with_every_row_once():
    batches = gdeep.batches(NUMBERED, 16)
    first, second = list(batches), list(batches)
    assert [len(x) for x, _ in first] == [16, 16, 3]
    assert len(batches) == 3
    assert all((x[:, 0] == y).all() for x, y in first)
    orders = [np.concatenate([y for _, y in epoch]).tolist() for epoch in (first, second)]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(35))
    assert orders[0] != orders[1]
    assert [y.tolist() for _, y in batches.epoch(1, start=2)] == [orders[1][32:]]


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_the_same_batches(mode):
    reused = np.empty((4, 1))

    def transform(x, y, rng):
        return np.add(x, rng.random(x.shape), out=reused[: len(x)]), y

    def epochs(mode):
        batches = gdeep.batches(NUMBERED, 4, transform=transform, mode=mode, workers=3, seed=7)
        return [np.column_stack(pair) for _ in range(2) for pair in batches]

    found = epochs(mode)
    assert_same_weights(found, epochs("inline"))
    noise = np.concatenate(found) @ [1, -1]
    assert len(set(noise.round(9))) == 70
    assert ((noise >= 0) & (noise < 1)).all()


@pytest.mark.parametrize("mode", MODES)
def test_fit_takes_every_mode_and_resumes(mode, tmp_path):
    fit(plain := new_trainer(seed=3))
    fit(trainer := new_trainer(seed=3, batch_size=99), gdeep.batches(TRAIN, 16, mode=mode))
    assert_same_weights(outcome(trainer)[:-3], outcome(plain)[:-3], 1e-5)

    fit(unbroken := new_trainer(), gdeep.batches(TRAIN, 16, transform=noisy))
    batches = gdeep.batches(TRAIN, 16, transform=noisy, mode=mode)
    for _ in range(2):
        with pytest.raises(gdeep.Interrupted):
            fit(new_trainer(), batches, checkpoint=tmp_path / "run.pkl", time_limit=0)
        assert not producer_threads()
    fit(trainer := new_trainer(), batches, checkpoint=tmp_path / "run.pkl")
    assert_same_weights(outcome(trainer), outcome(unbroken))


def test_a_thread_that_is_an_epoch_ahead_keeps_its_shuffle(monkeypatch):
    shuffles, shuffled = [], dealing.shuffled
    monkeypatch.setattr(dealing, "shuffled", lambda *a: (shuffles.append(a), shuffled(*a))[1])
    trainer = gdeep.Trainer(gdeep.Sequential([gdeep.Dense(35)], 1), gdeep.SGD())
    trainer.fit(gdeep.batches(NUMBERED, 4, mode="thread"), epochs=5, progress=False)
    assert [epoch for _, _, epoch in shuffles] == [0, 1, 2, 3, 4]


def test_standardize_measures_what_the_transform_gives():
    fit(trainer := new_trainer(), gdeep.batches(TRAIN, 16, transform=lambda x, y: (3 * x + 9, y)))
    np.testing.assert_allclose(trainer.model.layers[0].mean, 3 * TRAIN.x.mean(axis=0) + 9)


@pytest.mark.parametrize("mode", MODES)
def test_an_error_reaches_the_caller_with_its_batch(mode):
    def transform(x, y):
        return (x, y) if len(x) == 16 else {}["short"]

    batches = iter(gdeep.batches(NUMBERED, 16, transform=transform, mode=mode))
    assert [len(next(batches)[0]) for _ in range(2)] == [16, 16]
    with pytest.raises(KeyError, match="short"):
        next(batches)
    assert not producer_threads()


@pytest.mark.parametrize("mode", MODES)
def test_an_exhausted_iterator_in_a_transform_does_not_end_the_epoch(mode):
    batches = gdeep.batches(NUMBERED, 16, transform=lambda x, y: next(iter(())), mode=mode)
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(batches)


@pytest.mark.parametrize(
    ("die", "message"),
    [(lambda: os._exit(3), "status 3"), (lambda: signal.raise_signal(signal.SIGKILL), "signal 9")],
)
def test_a_workers_death_reaches_the_caller(die, message):
    batches = gdeep.batches(TRAIN, 16, transform=lambda x, y: die(), mode="process")
    with pytest.raises(gdeep.GdeepError, match=f"a batch worker died .*{message}"):
        fit(new_trainer(), batches)


def test_a_thread_keeps_only_a_few_batches_ahead():
    made = []
    count = lambda x, y: (made.append(y), (x, y))[1]  # noqa: E731
    batches = iter(gdeep.batches(NUMBERED, 1, transform=count, mode="thread"))
    next(batches)
    wait_until(lambda: len(made) >= 5)
    del batches
    assert not producer_threads()
    assert len(made) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_worker_outlives_a_loop_that_is_left_or_a_caller_that_is_killed():
    large = gdeep.Dataset(np.zeros((64, 100_000)), np.zeros(64))
    for _, y in gdeep.batches(large, 1, transform=with_pid, mode="process"):
        assert y[0] != os.getpid()
        assert not is_gone(y[0])
        break
    assert is_gone(y[0])

    script = (
        "import os, time, gdeep\n"
        "def slow(x, y): os.write(1, b'%d\\n' % os.getpid()); time.sleep(60)\n"
        "list(gdeep.batches(gdeep.Dataset([1, 2], [1, 2]), 1, transform=slow, mode='process'))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as caller:
        workers = [int(caller.stdout.readline()) for _ in range(2)]
        caller.kill()
    wait_until(lambda: all(map(is_gone, workers)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "threads"}, "mode must be"),
        ({"workers": 0}, "workers"),
        ({"transform": 3}, "transform must be a function"),
        ({"transform": lambda x, y: x}, r"must return \(x, y\)"),
        ({"transform": lambda x, y: (x[1:], y[1:])}, "keep a batch's 16 rows"),
        ({"transform": lambda x, y: (x[:, 1:], y)}, r"shape \(rows, 6\)"),
        ({"transform": lambda x, y: (np.where(x == TRAIN.x[41], np.nan, x), y)}, "row 41 of x"),
    ],
)
def test_bad_batches(options, message):
    with pytest.raises(gdeep.InputError, match=message):
        fit(new_trainer(), gdeep.batches(TRAIN, 16, **options))

"""The CPU backend's threads, strands and kernel cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gdeep
import gmat
from gmat import backends, host

pytestmark = pytest.mark.skipif(gmat.backend() != "cpu", reason="needs the cpu backend")


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield lambda count: gmat.share_host(0, count)
    gmat.share_host(0)


def trained(layers, shape, rows, dtype):
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, *shape)) * (rng.random((rows, *shape)) < 0.3)
    model = gdeep.Sequential(layers, shape, dtype=dtype)
    trainer = gdeep.Trainer(model, gdeep.Momentum(0.1))
    for _ in range(2):
        trainer.step(x, rng.integers(0, 3, rows))
    return [*model.get_weights(), model.predict(x)]


def convolutional(filters):
    first = [gdeep.Conv2D(filters, 3, padding="same"), gdeep.Tanh(), gdeep.AvgPool2D(2)]
    return [*first, gdeep.Conv2D(40, (3, 2), 2), gdeep.Flatten(), gdeep.Dense(3)]


@pytest.mark.parametrize("threads", [1, 2, 3, 4, 7])
@pytest.mark.parametrize(
    ("layers", "shape", "rows"),
    [
        ([gdeep.Dense(21), gdeep.Tanh(), gdeep.Dropout(0.3), gdeep.Dense(3)], (700,), 1001),
        ([gdeep.Dense(300), gdeep.Tanh(), gdeep.Dropout(0.3), gdeep.Dense(3)], (200,), 131),
        ([gdeep.Dense(1100), gdeep.Tanh(), gdeep.Dense(391), gdeep.Dense(3)], (519,), 19),
        ([gdeep.Conv2D(50, 3), gdeep.Conv2D(60, 3), *convolutional(70)], (17, 12, 40), 23),
        (convolutional(16), (30, 30, 2), 53),
        (convolutional(5), (30, 30, 2), 2),
        ([gdeep.Conv2D(5, 3), gdeep.Conv2D(3, (2, 5), (1, 2)), *convolutional(4)], (20, 29, 1), 25),
    ],
    ids=["light", "heavy", "owned", "many channels", "images", "two images", "few channels"],
)
def test_any_number_of_threads_trains_as_the_reference(layers, shape, rows, threads, cores):
    cores(threads)
    with backends.using(backends.Backend()):
        expected = trained(layers, shape, rows, np.float64)
    first, second = (trained(layers, shape, rows, np.float32) for _ in range(2))
    for a, b, exact in zip(first, second, expected, strict=True):
        np.testing.assert_array_equal(a, b)
        np.testing.assert_allclose(a, exact, atol=2e-5 * max(1, abs(exact).max()))


def test_callers_in_several_threads_get_the_same_bits(cores):
    cores(3)
    a = np.random.default_rng(0).standard_normal((300, 300), np.float32)
    alone = gmat.dot(a, a)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(r, alone) for r in pool.map(gmat.dot, [a] * 100, [a] * 100))


def test_the_callers_denormals_are_left_alone():
    gmat.kernel(lambda x: x + 2)(np.ones(4, np.float32))
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(("setting", "expected"), [("", 6), ("2", 2), ("4,2", 4), ("64", 6)])
def test_omp_num_threads_caps_the_share(setting, expected, cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    cores(6)
    assert gmat.threads() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks")
def test_threads_follow_the_affinity_mask_and_the_quota(monkeypatch):
    mask = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(mask)})
        assert gmat.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, mask)
    monkeypatch.setattr(host, "_quota", lambda: 1)
    assert gmat.usable_cores() == 1


SCRIPT = """
import sys, numpy, gmat
print(gmat.kernel(lambda x: x * {factor})(numpy.ones(3)).sum(), "numba" in sys.modules)
"""


def start(cache, factor=2):
    command = [sys.executable, "-c", SCRIPT.format(factor=factor)]
    env = {**os.environ, "GMAT_CACHE": str(cache)}
    return subprocess.Popen(command, env=env, text=True, stdout=-1, stderr=-1)


def test_processes_share_a_cold_cache_and_a_warm_one_needs_no_compiler(tmp_path):
    outputs = [process.communicate(timeout=120) for process in [start(tmp_path) for _ in range(4)]]
    assert [out.split()[0] for out, _ in outputs] == ["6.0"] * 4
    assert sum("compiling" in err for _, err in outputs) == 1
    assert start(tmp_path, factor=5).communicate() == ("15.0 False\n", "")

    for path in tmp_path.glob("elementwise*.o"):
        path.write_bytes(path.read_bytes()[:100])
    assert start(tmp_path).communicate()[0] == "6.0 True\n"


def test_the_product_is_cached_too():
    script = "import sys, numpy, gmat; a = numpy.ones((300, 300), 'f4'); gmat.dot(a, a)"
    command = [sys.executable, "-c", f"{script}; print('numba' in sys.modules)"]
    assert [subprocess.check_output(command, text=True) for _ in range(2)][1] == "False\n"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder inside a file
    assert start(tmp_path / "file" / "cache").communicate()[0] == "6.0 True\n"

"""Products on the active backend, against NumPy in float64."""

import numpy as np
import pytest

import gmat
from gmat import backends
from gmat.graph import ops
from gmat.graph.cache import ProgramCache

# Around every block size of the CPU kernels and the GPU tiles.
SIZES = [1, 2, 5, 6, 7, 15, 16, 17, 31, 32, 33, 63, 64, 65, 97, 128, 129, 191, 193, 257, 513, 600]


@pytest.fixture(autouse=True, params=["kernels", "default"])
def _with_and_without_the_library(request, monkeypatch):
    if request.param == "kernels":
        monkeypatch.setattr(type(backends.active()), "beats_matmul", lambda *_: True)


def assert_product(result, a, b):
    a, b = a.astype(np.float64), b.astype(np.float64)
    result = gmat.to_numpy(result)
    assert result.shape == (a @ b).shape
    assert np.all(abs(result - a @ b) <= 8 * np.finfo(result.dtype).eps * (abs(a) @ abs(b)))


def random_matrix(rng, shape, density=1.0):
    return rng.standard_normal(shape, np.float32) * (rng.random(shape) < density)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_any_size_order_and_density(orders):
    rng = np.random.default_rng(list(orders.encode()))
    for _ in range(60):
        m, k, n = rng.choice(SIZES, 3)
        # Each row has a density of its own, so that dense tiles and listed rows alternate.
        a = random_matrix(rng, (m, k), rng.choice([0, 0.05, 0.3, 0.6, 1], (m, 1)))
        b = random_matrix(rng, (k, n))
        a, b = (np.asarray(x, order=order) for x, order in zip((a, b), orders, strict=True))
        assert_product(gmat.dot(a, b), a, b)


@pytest.mark.parametrize(
    "shape",
    [
        (9, 50_000, 32),
        (1, 30_001, 6),
        (5000, 9, 32),
        (700, 900, 1100),
        (13, 1024, 2100),
        (900, 300, 11),
    ],
)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_deep_tall_and_large(shape, orders):
    rng = np.random.default_rng(0)
    a, b = random_matrix(rng, shape[:2], 0.7), random_matrix(rng, shape[1:])
    a, b = (np.asarray(x, order=order) for x, order in zip((a, b), orders, strict=True))
    for _ in range(3):  # a GPU launches at first, and then replays
        assert_product(gmat.dot(a, b), a, b)


@pytest.mark.parametrize(
    "shapes",
    [
        ((0, 3), (3, 4)),
        ((3, 0), (0, 4)),
        ((3, 4), (4, 0)),
        ((4,), (4, 3)),
        ((3, 4), (4,)),
        ((4,), (4,)),
    ],
)
def test_empty_factors_and_vectors(shapes):
    rng = np.random.default_rng(0)
    a, b = (random_matrix(rng, shape) for shape in shapes)
    assert_product(gmat.dot(a, b), a, b)


def test_dtypes_and_strided_views():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((20, 30))[::2, ::-1], rng.integers(0, 9, (30, 7))
    assert gmat.dot(a, b).dtype == np.float64
    assert_product(gmat.dot(a, b), a, b)
    assert gmat.dot(a.astype(np.float32), b.astype(np.uint8)).dtype == np.float32
    assert gmat.to_numpy(gmat.dot([[1, 2]], [[3], [4]])).tolist() == [[11]]


def test_arrays_of_the_backend_at_any_offset():
    rng = np.random.default_rng(0)
    flat, b = random_matrix(rng, (8 * 16 + 1,)), random_matrix(rng, (12, 16))
    result = gmat.dot(gmat.asarray(flat)[1:].reshape(8, 16), gmat.asarray(b).T)
    assert_product(result, flat[1:].reshape(8, 16), b.T)


def test_a_nan_among_zeros_is_not_skipped():
    a = np.zeros((12, 40), np.float32)
    a[3, 7] = np.nan
    result = gmat.to_numpy(gmat.dot(a, np.ones((40, 70), np.float32)))
    assert np.isnan(result[3]).all()
    assert not np.delete(result, 3, axis=0).any()


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (np.ones((2, 3)), np.ones((4, 2)), r"\(2, 3\) and \(4, 2\)"),
        (np.ones((2, 2, 2)), np.ones((2, 2)), "shapes"),
        (1.0, np.ones(1), "shapes"),
        (np.ones((2, 2), complex), np.ones((2, 2)), "real numbers"),
        ([[1, 2], [3]], [1, 2], "arrays of numbers"),
    ],
)
def test_bad_factors_are_refused(a, b, message):
    with pytest.raises(gmat.InputError, match=message):
        gmat.dot(a, b)


@pytest.mark.parametrize("columns", [1, 10, 64, 100])
def test_a_map_after_a_product_updates_in_place_at_each_step(columns):
    rng = np.random.default_rng(columns)
    a, b = random_matrix(rng, (50, 150), 0.3), random_matrix(rng, (150, columns))
    bias, rates = random_matrix(rng, (columns,)), rng.random(70, np.float32)
    total = gmat.asarray(np.zeros((50, columns), np.float32))

    def record(graph):
        product = ops.matmul(graph.constant(a, "f4"), graph.constant(b, "f4"))
        kept, rate = graph.stored(total), graph.table((), "f4")
        arguments = product, graph.constant(bias, "f4"), rate, kept
        ops.apply(
            lambda p, bias, rate, t: t + rate * gmat.maximum(p + bias, 0), *arguments, out=kept
        )
        ops.assign(graph.table((columns,), "f4"), ops.column_sums(kept))

    program = ProgramCache(backends.active()).get("test", record)
    sums = np.empty((70, columns), np.float32)
    for _ in range(2):
        total[...] = 0
        program.run(70, rates, sums)
        once = np.maximum(a.astype(float) @ b + bias, 0)
        np.testing.assert_allclose(gmat.to_numpy(total), rates.sum() * once, rtol=1e-5, atol=1e-3)
        np.testing.assert_allclose(sums, rates.cumsum()[:, None] * once.sum(axis=0), rtol=1e-5)

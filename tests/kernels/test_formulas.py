"""`kernel` and `grad`, against NumPy, the standard library and finite differences."""

import math

import numpy as np
import pytest

import gmat
from gmat import backends
from gmat.formula.functions import row_max, row_sum
from gmat.formula.traced import from_steps
from gmat.graph import ops
from gmat.graph.cache import ProgramCache
from gmat.noise import noise_keys, uniform_at

SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-20, -1e-20, 1e30, -1e30, math.inf, -math.inf, math.nan]


def run(function, *arrays):
    return gmat.to_numpy(gmat.kernel(function)(*arrays))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (gmat.exp, np.exp),
        (gmat.log, np.log),
        (gmat.sqrt, np.sqrt),
        (gmat.tanh, np.tanh),
        (gmat.erf, np.vectorize(math.erf)),
    ],
    ids=["exp", "log", "sqrt", "tanh", "erf"],
)
def test_functions_are_right_to_a_few_units_in_the_last_place(function, exact, dtype):
    wide = np.geomspace(1e-30, 1e30, 999)
    x = np.concatenate(
        [np.linspace(-7, 7, 20_001), np.linspace(-80, 95, 999), wide, -wide, SPECIAL]
    )
    x = x.astype(dtype)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(dtype)
    result = run(function, x)
    assert result.dtype == dtype
    limits = np.finfo(dtype)
    np.testing.assert_allclose(result, expected, rtol=12 * limits.eps, atol=limits.tiny)


def test_powers():
    x, y = np.meshgrid([-3, -0.5, 0, 0.5, 1, 2, 7.5], [-3, -2, -0.5, 0, 0.3, 1, 2, 3])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(lambda x, y: x**y, x, y), x**y, rtol=1e-14)
        np.testing.assert_allclose(run(lambda x: x**-3 + 2**x, x), x**-3.0 + 2**x, rtol=1e-14)


def test_comparisons_and_extremes_treat_nan_as_numpy_does():
    x, y = (a.astype(np.float32) for a in np.meshgrid(SPECIAL, SPECIAL))

    def everything(x, y):
        inside = (x > 0) & (y >= 0) | ~(x <= y)
        tests = x < y, x == y, x != y, inside
        return *tests, gmat.maximum(x, y), gmat.minimum(x, y), gmat.where(x > y, abs(x), -y)

    for result, expected in zip(gmat.kernel(everything)(x, y), everything(x, y), strict=True):
        np.testing.assert_array_equal(gmat.to_numpy(result), expected)


@pytest.mark.parametrize("size", [0, 1, 3, 16, 17, 1000, 100_003])
def test_any_length(size):
    x = np.arange(size, dtype=np.float32)
    np.testing.assert_array_equal(run(lambda x: 2 * x + 3, x), 2 * x + 3)


def test_broadcasting_and_dtypes():
    a, b = np.arange(6, dtype=np.float32).reshape(2, 3), np.arange(3, dtype=np.uint8)
    result = run(lambda a, b, c: a * b - c, a, b, 1.5)
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, a * b - 1.5)
    assert run(lambda x: x / 2, 3) == 1.5
    np.testing.assert_array_equal(run(lambda x: 7, a), np.full((2, 3), 7))
    with pytest.raises(gmat.InputError, match="broadcast"):
        run(lambda a, b: a + b, a, np.ones(2))


def test_numpy_scalars_and_ufuncs_are_traced():
    x = np.linspace(-2, 2, 9)

    def function(x):
        return np.float64(2) * np.exp(x) + np.maximum(x, 0) + (np.float64(1) > x)

    np.testing.assert_allclose(run(function, x), function(x))


def test_a_cubic_and_four_derivatives():
    def function(x):
        return x**3 + 35 * x**2 + 152 * x + 15

    for expected in (203, 225, 76, 6, 0):
        assert function(1) == expected
        assert run(function, np.ones(5, np.float32)).tolist() == [expected] * 5
        function = gmat.grad(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: gmat.exp(-x * x) / (2 + gmat.tanh(x)),
        lambda x: gmat.log(1 + abs(x)) - gmat.sqrt(x * x + 1) + gmat.erf(x),
        lambda x: (x * x + 1) ** 0.7 + 2**x + (x * x + 1) ** x,
        lambda x: gmat.maximum(x, x**3) * gmat.minimum(x, 0.5),
        lambda x: gmat.where(x > 0, gmat.sqrt(x), x / 3),  # the side not taken is NaN
    ],
)
def test_derivatives_match_finite_differences(function):
    x, h = np.linspace(-1.93, 1.87, 24), 1e-6
    for _ in range(3):
        with np.errstate(invalid="ignore"):
            measured = (function(x + h) - function(x - h)) / (2 * h)
        function = gmat.grad(function)
        np.testing.assert_allclose(function(x), measured, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(run(function, x), function(x), rtol=1e-10, atol=1e-12)


def test_a_derivative_by_another_argument():
    assert gmat.grad(lambda x, y: x * y**2, 1)(3, 5) == 30


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x: x if x > 0 else 0, "gmat.where"),
        (lambda x: max(x, 0), "gmat.maximum"),
        (math.exp, "gmat.exp"),
        (np.sin, "numpy.sin"),
        (lambda x: np.where(x > 0, x, 0), "gmat.where"),
        (lambda x: x * np.ones(3), "single numbers"),
        (lambda x: None, "single numbers"),
    ],
)
def test_what_cannot_be_traced_names_the_remedy(function, remedy):
    with pytest.raises(gmat.InputError, match=remedy):
        run(function, np.ones(3))
    with pytest.raises(gmat.InputError, match=remedy):
        gmat.grad(function)(1.0)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        "x",
        [("input", 1)],
        [("constant", "1")],
        [("input", 0), ("sin", 0)],
        [("input", 0), ("add", 0, 1)],
    ],
)
def test_stored_steps_are_checked(steps):
    with pytest.raises(gmat.InputError):
        from_steps(steps)


def replay(record, *arrays):
    ProgramCache(backends.active()).get("test", record).run(1, *arrays)


@pytest.mark.parametrize("columns", [1, 10, 16, 33, 1000])
def test_reductions_along_rows(columns):
    x = np.random.default_rng(columns).standard_normal((37, columns), np.float32) - 5
    centred, top = np.empty_like(x), np.empty((37, 1), np.float32)

    def record(graph):
        outputs = [graph.table(array.shape, "f4") for array in (centred, top)]
        function = lambda x: (x - row_sum(x) / columns, row_max(x))  # noqa: E731
        ops.apply_many(function, graph.constant(x, "f4"), out=outputs)

    replay(record, centred, top)
    np.testing.assert_allclose(centred, x - x.mean(axis=1, keepdims=True), atol=1e-5)
    np.testing.assert_array_equal(top[:, 0], x.max(axis=1))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
def test_gathering_converts_and_gives_zeros_for_a_negative_index(dtype):
    source = np.random.default_rng(0).integers(-100, 100, (9, 21)).astype(dtype)
    index, result = np.array([8, -1, 0, 3, 3]), np.empty((5, 21), np.float32)

    def record(graph):
        taken = ops.take(graph.constant(source, dtype), graph.constant(index, "i4"), "f4")
        ops.assign(graph.table(result.shape, "f4"), taken)

    replay(record, result)
    np.testing.assert_array_equal(result, source[index].astype("f4") * (index >= 0)[:, None])


def draw(rows, first_row, step=3, salt=2):
    result = np.empty((rows, 37), np.float32)

    def record(graph):
        noise = ops.uniform(graph.table((3,), "u4"), salt, result.shape)
        ops.apply(lambda u: u, noise, dtype="f4", out=graph.table(result.shape, "f4"))

    replay(record, noise_keys(7, np.array([step]), first_row), result)
    return result


def test_noise_depends_on_position_alone_and_is_the_same_on_every_backend():
    whole = draw(20, 0)
    np.testing.assert_array_equal(draw(7, 13), whole[13:])
    key = noise_keys(7, np.array([3]), 0)[0]
    np.testing.assert_array_equal(whole, uniform_at(np, key, 2, 37, whole.shape))


def test_noise_is_uniform_and_independent():
    draws = np.array([draw(2000, 0, step, salt).ravel() for step in (0, 1) for salt in (0, 1)])
    count = draws.shape[1]
    assert draws.min() >= 0 and draws.max() < 1
    assert abs(np.sort(draws) - np.linspace(0, 1, count)).max() < 2 / math.sqrt(count)
    shifted = [np.roll(draws[0], by) for by in (1, 37)]
    assert abs(np.corrcoef([*draws, *shifted]) - np.eye(6)).max() < 4 / math.sqrt(count)


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_a_step_has_the_same_key_alone_and_among_others(seed):
    alone = [noise_keys(seed, np.array([step]), 5)[0] for step in range(4)]
    np.testing.assert_array_equal(alone, noise_keys(seed, np.arange(4), 5))

"""Each way to work out a convolution, whatever its cost, against PyTorch."""

import numpy as np
import pytest
from torch_twin import DTYPES, agree

import gdeep
from gdeep import Conv2D, Dense, Flatten
from gmat import backends
from gmat.graph.images import convolution


@pytest.fixture
def cheap_maps(monkeypatch):
    monkeypatch.setattr(type(backends.active()), "is_bound_by_arithmetic", True)
    monkeypatch.setattr(convolution, "_MOVE", 0)
    monkeypatch.setattr(convolution, "_GATHER", 0)


def random_convolution(rng, kernel, stride):
    padding = ["same", "valid", (int(rng.integers(4)), int(rng.integers(4)))][rng.integers(3)]
    layer = Conv2D(int(rng.integers(9, 40)), kernel, stride, padding)
    image = (*(int(n) for n in rng.integers(6, 12, 2)), 2)
    return [Conv2D(int(rng.integers(1, 40)), 1), layer, Flatten(), Dense(2)], image


def count_calls(monkeypatch, name):
    calls, function = [], getattr(convolution, name)
    monkeypatch.setattr(convolution, name, lambda *given: calls.append(1) or function(*given))
    return calls


@pytest.mark.usefixtures("cheap_maps")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("kernel", "stride"), [(3, 1), ((3, 1), 1), ((1, 3), (2, 1)), ((3, 5), (1, 2)), (3, (1, 3))]
)
def test_outputs_in_pairs(dtype, kernel, stride, monkeypatch):
    calls, rng = count_calls(monkeypatch, "_in_pairs"), np.random.default_rng(0)
    for rows in (1, 7, 7, 7):
        agree(*random_convolution(rng, kernel, stride), dtype, rows)
    assert len(calls) >= 8


@pytest.mark.usefixtures("cheap_maps")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("kernel", "stride"), [(3, 2), (1, 3), (2, (3, 2)), ((5, 4), (1, 2)), (6, 1)]
)
def test_the_image_gradient_as_a_sum_of_patches(dtype, kernel, stride, monkeypatch):
    monkeypatch.setattr(convolution, "_cheapest", lambda *_: (np.inf, None))
    monkeypatch.setattr(convolution, "_MOST_COPIES", np.inf)
    calls, rng = count_calls(monkeypatch, "_sum_of_patches"), np.random.default_rng(1)
    for rows in (1, 7, 7):
        agree(*random_convolution(rng, kernel, stride), dtype, rows)
    assert len(calls) == 6


@pytest.mark.usefixtures("cheap_maps")
def test_a_blank_stays_exactly_zero_beside_ink():
    """Rounding noise there would switch a ReLU on, and so change the gradient."""
    x = np.zeros((4, 12, 12, 16), np.float32)
    x[:, 5, 6] = np.random.default_rng(0).standard_normal((4, 16))
    y = gdeep.Sequential([Conv2D(32, 3, padding="same")], x.shape[1:]).predict(x)
    assert y[:, 4:7, 5:8].all()
    y[:, 4:7, 5:8] = 0
    assert not y.any()

"""Each layer and loss against PyTorch, from the same weights."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from own_layers import Affine, Centre, swish
from torch_twin import DTYPES, agree, assert_close, jacobians_agree, tensor

import gdeep
import gmat
from gdeep import AvgPool2D, BatchNorm, Conv2D, Dense, Flatten, LayerNorm, MaxPool2D, ReLU

pytestmark = pytest.mark.parametrize("dtype", DTYPES)

# A layer is tested behind one with weights, whose gradient is right only if the layer's dx is.
MIX = Conv2D(3, 1)


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [(1, (1, 1, 1)), (1, (7, 5, 3)), (6, (1, 4, 1)), (37, (131, 67, 19)), (530, (523, 70, 33))],
)
def test_dense(dtype, rows, sizes):
    agree([Dense(sizes[1]), Dense(sizes[2])], sizes[0], dtype, rows)


def test_dense_on_pixels_that_are_mostly_zero(dtype):
    rng = np.random.default_rng(0)
    x = (rng.integers(256, size=(33, 13, 11)) * (rng.random((33, 13, 11)) < 0.15)).astype(np.uint8)
    x[4] = 0
    layers = [gdeep.Rescale(1 / 255), Flatten(), Dense(150), ReLU(), Dense(10), gdeep.Softmax()]
    agree(layers, (13, 11), dtype, x=x, loss=gdeep.CrossEntropy())


@pytest.mark.parametrize(
    "layer",
    [
        ReLU(),
        gdeep.Sigmoid(),
        gdeep.Tanh(),
        gdeep.GELU(),
        gdeep.Softmax(),
        gdeep.LogSoftmax(),
        gdeep.Rescale(-2.5, 0.3),
        BatchNorm(eps=0.01),
        LayerNorm(eps=0.01),
        gdeep.Residual([Dense(4), gdeep.Residual([ReLU()]), Dense(19)]),
        Affine(4, "tuple"),
        Affine(4, "list"),
        Affine(4, "dict"),
        Centre(),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_layer_on_flat_rows(dtype, layer):
    agree([Dense(19), layer, Dense(2)], 7, dtype)


# One number has no variance, so a small eps would only magnify rounding.
@pytest.mark.parametrize("layer", [LayerNorm(eps=0.1), BatchNorm(), gdeep.Softmax()], ids=repr)
def test_layer_of_width_one(dtype, layer):
    agree([Dense(1), layer, Dense(2)], 7, dtype)


@pytest.mark.parametrize(
    "layer", [gdeep.Sigmoid(), gdeep.Tanh(), gdeep.GELU(), gdeep.Softmax()], ids=repr
)
def test_activations_far_from_zero(dtype, layer):
    x = np.array([[-3e4, -200, -89, -20, 0, 20, 89, 200, 3e4]], dtype)
    jacobians_agree([layer], 9, dtype, x)


def selu(x):
    return 1.0507009873554805 * gmat.where(x > 0, x, 1.6732632423543772 * (gmat.exp(x) - 1))


@pytest.mark.parametrize(
    ("formula", "peer"),
    [
        (swish, F.silu),
        (selu, F.selu),
        (lambda x: x, lambda x: x),
        (lambda x: 2, lambda x: x * 0 + 2),
    ],
)
def test_formula_as_activation(dtype, formula, peer):
    agree([Dense(19), gdeep.Activation(formula), Dense(2)], 7, dtype, activation=peer)


@pytest.mark.parametrize(
    ("image", "layer"),
    [
        ((7, 6), Conv2D(5, 3)),
        ((7, 6), Conv2D(33, 3, padding="same")),
        ((7, 6), Conv2D(2, (2, 4), padding="same")),
        ((8, 7), Conv2D(4, 3, stride=2, padding="same")),
        ((9, 8), Conv2D(4, 2, stride=(3, 2))),
        ((7, 7), Conv2D(2, 1, stride=3, padding="same")),
        ((5, 4), Conv2D(1, (5, 4))),
        ((2, 1), Conv2D(2, 5, padding="same")),
        ((4, 5), Conv2D(3, 2, stride=2, padding=(3, 1))),
        ((7, 6), MaxPool2D(2)),
        ((7, 6), AvgPool2D(2)),
        ((3, 3), MaxPool2D(1)),
        ((11, 9), MaxPool2D((5, 4))),
        ((11, 9), AvgPool2D((5, 4))),
        ((5, 3), gdeep.GlobalAvgPool2D()),
        ((5, 3), BatchNorm()),
        ((5, 3), LayerNorm()),
        ((5, 3), gdeep.Residual([Conv2D(3, 3, padding="same"), ReLU()])),
    ],
    ids=repr,
)
@pytest.mark.parametrize("rows", [1, 4])
def test_layer_on_images(dtype, image, layer, rows):
    agree([MIX, layer, Flatten(), Dense(2)], (*image, 2), dtype, rows)


@pytest.mark.parametrize("size", [2, (5, 4)])
def test_a_tie_in_max_pooling_goes_to_the_first(dtype, size):
    x = np.random.default_rng(0).integers(-2, 0, (2, 11, 9, 2)).astype(dtype)
    jacobians_agree([MaxPool2D(size)], (11, 9, 2), dtype, x)


def test_jacobian(dtype):
    first = [gdeep.Standardize([1, -2], [3, 0.5]), Conv2D(3, 2), BatchNorm(), gdeep.Dropout(0.5)]
    jacobians_agree([*first, Flatten(), Affine(4), Centre(), gdeep.Softmax()], (4, 3, 2), dtype)


def test_batch_norm_keeps_a_small_variance_beside_a_large_mean(dtype):
    x = 1024 + np.random.default_rng(0).integers(-8, 8, (16, 3)).astype(dtype) / 16
    model = gdeep.Sequential([BatchNorm(momentum=1)], 3, dtype=dtype)
    gdeep.Trainer(model, gdeep.SGD(0.1), loss=gdeep.MeanSquaredError()).step(x, x * 0)
    assert_close(model.get_weights()[3], tensor(x).var(0), dtype)


WEIGHTS = [0.5, 2, 0, 1, 3]


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        ([Dense(5)], gdeep.CrossEntropy()),
        ([Dense(2), gdeep.Softmax()], gdeep.CrossEntropy()),
        ([Dense(301), gdeep.LogSoftmax()], gdeep.CrossEntropy()),
        ([Dense(5)], gdeep.CrossEntropy(label_smoothing=0.1)),
        ([Dense(5)], gdeep.CrossEntropy(class_weights=WEIGHTS)),
        ([Dense(5)], gdeep.CrossEntropy(0.2, WEIGHTS)),
        ([Dense(1)], gdeep.BinaryCrossEntropy()),
        ([Dense(1), gdeep.Sigmoid()], gdeep.BinaryCrossEntropy(positive_weight=3)),
        ([Dense(5), gdeep.Sigmoid()], gdeep.BinaryCrossEntropy(0.1, WEIGHTS)),
    ],
    ids=repr,
)
def test_loss(dtype, last, loss):
    agree(last, 7, dtype, 23, loss)


@pytest.mark.parametrize("loss", [gdeep.CrossEntropy(), gdeep.CrossEntropy(0.2, WEIGHTS)])
def test_cross_entropy_on_probabilities(dtype, loss):
    agree([Dense(5)], 7, dtype, 9, loss, y=np.random.default_rng(0).dirichlet(np.ones(5), 9))


@pytest.mark.parametrize("loss", [gdeep.MeanSquaredError(), gdeep.BinaryCrossEntropy()])
def test_flat_targets_fit_one_output(dtype, loss):
    agree([Dense(1)], 7, dtype, 5, loss, y=np.array([True, False, False, True, True]))


@pytest.mark.parametrize(
    ("last", "loss", "y", "expected"),
    [
        (gdeep.Softmax(), gdeep.CrossEntropy(), [1], 2e4),
        (gdeep.Sigmoid(), gdeep.BinaryCrossEntropy(), [[0, 1]], 1e4),
    ],
)
def test_loss_is_exact_where_a_probability_rounds_to_zero(dtype, last, loss, y, expected):
    model = gdeep.Sequential([Dense(2), last], 1, dtype=dtype)
    model.set_weights([[[1e4, -1e4]], [0, 0]])
    value, grads = model.value_and_grad([[1.0]], y, loss)
    assert value == expected
    np.testing.assert_array_equal(grads[1], torch.tensor([1, -1]).numpy() * expected / 2e4)


@pytest.mark.parametrize("seed", range(4))
def test_random_architecture(dtype, seed):
    rng = np.random.default_rng(seed)

    def size(least, most):
        return int(rng.integers(least, most + 1))

    def one_of(*layers):
        return layers[rng.integers(len(layers))]

    layers = []
    for _ in range(2):
        layers += [
            Conv2D(size(2, 20), (size(1, 4), size(1, 4)), (size(1, 2), 1), "same"),
            one_of(ReLU(), gdeep.Tanh(), BatchNorm(), gdeep.Residual([ReLU()])),
            one_of(MaxPool2D((1, 2)), AvgPool2D(2), MaxPool2D(2)),
        ]
    layers += [one_of(Flatten(), gdeep.GlobalAvgPool2D()), Dense(size(3, 90))]
    layers += [one_of(ReLU(), LayerNorm(), gdeep.GELU()), Dense(size(2, 12))]
    shape = size(16, 21), size(4, 11), size(1, 4)
    agree(layers, shape, dtype, size(2, 9), gdeep.CrossEntropy())

"""Optimizers, schedules, clipping and pieces against PyTorch, from the same weights."""

from functools import partial

import numpy as np
import pytest
from own_layers import Affine, Centre, labelled
from torch import optim
from torch.optim import lr_scheduler
from torch_twin import DTYPES, Twin, assert_close, disturbed, train_alike

import gdeep
from gdeep import Conv2D, Dense, ReLU

pytestmark = pytest.mark.parametrize("dtype", DTYPES)
MOMENTUM = gdeep.Momentum(0.05), partial(optim.SGD, lr=0.05, momentum=0.9)


def small(dtype):
    return disturbed([Dense(17), ReLU(), Dense(3)], 6, dtype)


@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (gdeep.SGD, optim.SGD, {"lr": 0.1}),
        (gdeep.SGD, optim.SGD, {"lr": 0.1, "weight_decay": 0.1}),
        (gdeep.Momentum, optim.SGD, {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.1}),
        (gdeep.Adam, optim.Adam, {}),
        (gdeep.Adam, optim.Adam, {"lr": 0.02, "betas": (0.7, 0.8), "eps": 0.01, "weight_decay": 1}),
        (gdeep.AdamW, optim.AdamW, {"lr": 0.02}),
        (gdeep.AdaGrad, optim.Adagrad, {}),
        (gdeep.RMSProp, optim.RMSprop, {}),
        (gdeep.RMSProp, optim.RMSprop, {"alpha": 0.8, "eps": 0.01, "weight_decay": 0.1}),
    ],
)
def test_optimizer(dtype, ours, theirs, settings):
    train_alike(small(dtype), ours(**settings), partial(theirs, **settings))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (gdeep.Cosine(0.1, 6, 0.01), lambda o: lr_scheduler.CosineAnnealingLR(o, 6, 0.01)),
        (gdeep.StepDecay(0.1, 2, 0.5), lambda o: lr_scheduler.StepLR(o, 2, 0.5)),
        (gdeep.Warmup(0.1, 4), lambda o: lr_scheduler.LinearLR(o, 0.25, total_iters=3)),
        (lambda step: 0.1 * 0.7**step, lambda o: lr_scheduler.ExponentialLR(o, 0.7)),
    ],
)
def test_schedule(dtype, ours, theirs):
    train_alike(small(dtype), gdeep.SGD(ours), partial(optim.SGD, lr=0.1), schedule=theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"clip_norm": 0.1},
        {"clip_norm": 100},
        {"piece_size": 3},
        {"piece_size": 1, "clip_norm": 0.1},
        {"piece_size": 3, "loss": gdeep.CrossEntropy(0.1, [1, 5, 0.2])},
        {"rows": 1},
    ],
    ids=repr,
)
def test_step_options(dtype, options):
    train_alike(small(dtype), *MOMENTUM, **options)


def test_convolutional_network_with_running_statistics(dtype):
    block = [Conv2D(5, 3), gdeep.BatchNorm(), ReLU(), gdeep.MaxPool2D(2)]
    layers = [*block, Conv2D(4, 2, padding="same"), ReLU(), gdeep.AvgPool2D(2), gdeep.Flatten()]
    train_alike(disturbed([*layers, Dense(3), gdeep.Softmax()], (11, 10, 1), dtype), *MOMENTUM)


def test_own_layers_with_state(dtype):
    layers = [Affine(5, "list"), Centre(), Dense(4), ReLU(), Affine(1, "dict")]
    train_alike(disturbed(layers, 6, dtype), *MOMENTUM, loss=gdeep.MeanSquaredError())


def test_frozen_layers_pass_gradients_and_stay_out_of_the_norm(dtype):
    model = disturbed([Dense(5), Dense(17), ReLU(), Dense(3)], 6, dtype)
    model.freeze([1])

    def peer(weights):
        for weight in weights[2:4]:
            weight.requires_grad_(False)
        return optim.SGD(weights, lr=0.1, weight_decay=0.1)

    train_alike(model, gdeep.SGD(0.1, weight_decay=0.1), peer, clip_norm=0.2)


def test_fit_on_whole_batches(dtype):
    model, data = small(dtype), labelled(20)
    twin = Twin(model)
    theirs = MOMENTUM[1](twin.weights)
    for record in gdeep.Trainer(model, MOMENTUM[0]).fit(data, epochs=5, progress=False):
        theirs.zero_grad()
        loss = twin.loss(data.x, data.y, gdeep.CrossEntropy())
        loss.backward()
        theirs.step()
        assert_close(record["loss"], loss, dtype)
    for found, expected in zip(model.get_weights(), twin.weights, strict=True):
        assert_close(found, expected, dtype)


@pytest.mark.parametrize("loss", [gdeep.CrossEntropy(), gdeep.CrossEntropy(0.1, [1, 5, 0.2])])
def test_evaluate_gives_the_mean_loss(dtype, loss):
    model, data = small(dtype), labelled(301)
    found = gdeep.Trainer(model, gdeep.SGD(0.1), loss=loss).evaluate(data).loss
    assert_close(np.float64(found), Twin(model).loss(data.x, data.y, loss), dtype)

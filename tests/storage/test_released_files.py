"""The files in version_1/ were written by the first release, and must open for ever.

Never write them again. A new format gets a folder of its own.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import gdeep
import gmat

FILES = Path(__file__).with_name("version_1")


@dataclass(frozen=True)
class Gain(gdeep.Layer):
    first: float

    def init(self, shape, rng):
        return {"gain": np.full(shape, self.first)}, {}

    def forward(self, params, x, ctx):
        return x * params["gain"], x

    def backward(self, params, x, dy, ctx):
        return dy * params["gain"], {"gain": (dy * x).sum(axis=0)}


def waves(*shape):
    """Numbers that no change to a random generator can alter."""
    return (np.sin(np.arange(np.prod(shape)) * 1.7) / 2 + 0.1).reshape(shape).astype(np.float32)


def with_waves(model):
    model.set_weights([waves(*w.shape) + (w.ndim == 1) for w in model.get_weights()])
    return model


def every_layer():
    layers = [
        gdeep.Standardize([0.1, 0.2], [0.5, 2.0]),
        *(gdeep.Rescale(2, 0.5), gdeep.Augment(shift=0.1, rotate=5, scale=0.2, flip="both")),
        *(gdeep.Conv2D(3, (3, 2), padding="same"), gdeep.BatchNorm(), gdeep.ReLU()),
        *(gdeep.MaxPool2D(2), gdeep.Conv2D(4, 2, stride=2, padding=1), gdeep.GELU()),
        *(gdeep.AvgPool2D(2), gdeep.GlobalAvgPool2D(), gdeep.Flatten(), gdeep.LayerNorm()),
        gdeep.Residual([gdeep.Dense(4), gdeep.Tanh(), gdeep.Dropout(0.25), Gain(1.5)]),
        gdeep.Activation(lambda x: gmat.where(x > 0, x, gmat.exp(x) - 1)),
        *(gdeep.Sigmoid(), gdeep.Dense(3), gdeep.LogSoftmax(), gdeep.Softmax()),
    ]
    return with_waves(gdeep.Sequential(layers, (8, 8, 2), seed=2**64 - 1))


def train(epochs, **settings):
    layers = [gdeep.Standardize(), gdeep.Dense(5), gdeep.BatchNorm(), gdeep.Dropout(0.2)]
    model = with_waves(gdeep.Sequential([*layers, gdeep.Dense(3)], 4))
    trainer = gdeep.Trainer(model, gdeep.Adam(0.01, eps=1e-3), batch_size=8, seed=3)
    data = gdeep.Dataset(np.arange(120).reshape(30, 4) * 7 % 11, np.arange(30) % 3)
    stopping = gdeep.EarlyStopping(patience=10)
    return trainer.fit(data, epochs=epochs, validation=data, callbacks=[stopping], **settings)


@pytest.fixture(scope="module")
def recorded():
    """What that release computed."""
    return json.loads((FILES / "results.json").read_text())


def test_a_model_with_every_layer(recorded):
    model, built = gdeep.load(FILES / "every_layer.pkl", layers=[Gain]), every_layer()
    assert repr(model) == repr(built)
    assert (model.seed, model.frozen) == (2**64 - 1, {3})
    np.testing.assert_equal(model.get_weights(), built.get_weights())
    np.testing.assert_equal(model.metadata, {"notes": ("ü", b"\0", None, np.arange(3))})
    np.testing.assert_allclose(model.predict(waves(3, 8, 8, 2)), recorded["outputs"], atol=1e-5)


def test_a_model_of_a_table(recorded):
    rows = {"island": ["biscoe", "Dream"], "seen": ["2024-01-09", None], "mass": [None, 3010]}
    prediction = gdeep.datasets.predict(gdeep.load(FILES / "table.pkl"), rows)
    assert prediction.answers == ["Gentoo", "Adelie"]
    np.testing.assert_allclose(prediction.probabilities, recorded["probabilities"], atol=1e-5)


def test_a_checkpoint_from_the_middle_of_an_epoch_resumes(recorded, tmp_path):
    path = shutil.copy(FILES / "checkpoint.pkl", tmp_path)
    assert gdeep.load(path).metadata["provenance"]["steps"] == recorded["steps"]
    history = train(4, checkpoint=path)
    assert history[0]["loss"] == recorded["losses"][0]
    np.testing.assert_allclose([each["loss"] for each in history], recorded["losses"], rtol=1e-4)

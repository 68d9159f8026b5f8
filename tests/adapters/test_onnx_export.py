import json

import numpy as np
import onnx
import pytest
from own_layers import Affine

import gdeep
import gmat
from gdeep.export import save_onnx, to_onnx
from gdeep.layers.base import BuiltinLayer

onnxruntime = pytest.importorskip("onnxruntime")


def every_primitive(x):
    smooth = gmat.log(gmat.sqrt(abs(x) + 1)) + gmat.erf(x) / (2 + gmat.tanh(-x)) - gmat.exp(-x * x)
    steps = (x <= 0.5) + (gmat.maximum(x, 0) == 0) - 2 * (gmat.minimum(x, 0) != 0)
    return gmat.where(x > 0, x**1.5, smooth) + steps  # the first is NaN where it is not taken


def pictures():
    return [
        gdeep.Rescale(0.5, 0.1),
        gdeep.Augment(shift=0.2, flip="both"),
        gdeep.Conv2D(4, (3, 2), stride=(2, 1), padding="same"),
        gdeep.BatchNorm(eps=0.1),
        gdeep.ReLU(),
        gdeep.MaxPool2D((1, 2)),
        gdeep.Residual([gdeep.Conv2D(4, 3, padding=1), gdeep.Residual([gdeep.Tanh()])]),
        gdeep.LayerNorm(eps=0.1),
        gdeep.Conv2D(5, 2, stride=(1, 2)),
        gdeep.AvgPool2D((2, 1)),
        gdeep.Softmax(),
    ]


MODELS = {
    "flattened": [*pictures(), gdeep.Flatten(), gdeep.Dense(3), gdeep.LogSoftmax()],
    "pooled": [gdeep.Standardize([1, 2, 3], [2, 1, 4]), *pictures(), gdeep.GlobalAvgPool2D()],
    "dense": [gdeep.Standardize(), gdeep.Flatten(), gdeep.Dense(9), gdeep.GELU(), gdeep.Tanh()],
    "formula": [gdeep.Activation(every_primitive), gdeep.Dropout(0.5), gdeep.Sigmoid()],
    "constant": [gdeep.Activation(lambda x: 2)],
    "identity": [gdeep.Activation(lambda x: x)],
}


def run(exported, x):
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(["output"], {"input": x})[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MODELS)
def test_onnx_runtime_agrees_at_any_batch_size(name, dtype):
    rng = np.random.default_rng(0)
    model = gdeep.Sequential(MODELS[name], (12, 11, 3), dtype=dtype)
    model.set_weights([w + rng.uniform(0, 0.2, w.shape) for w in model.get_weights()])
    is_wide = isinstance(MODELS[name][0], gdeep.Standardize)
    x = rng.normal(size=(7, 12, 11, 3)).astype("float64" if is_wide else dtype)
    expected, exported = model.predict(x), to_onnx(model)
    for rows in (1, 7):
        found = run(exported, x[:rows])
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected[:rows], rtol=0, atol=1e-5)


def test_the_models_above_have_every_built_in_layer():
    public = [getattr(gdeep, name) for name in gdeep.__all__]
    built_in = {c for c in public if isinstance(c, type) and issubclass(c, BuiltinLayer)}
    layers = [layer for layers in MODELS.values() for layer in layers]
    assert {type(each) for layer in layers for each in (layer, *layer.branch)} == built_in


def test_timestamps_keep_their_seconds():
    model = gdeep.Sequential([gdeep.Standardize([1.7e9], [2])], 1)
    found = run(to_onnx(model), 1.7e9 + np.array([[1.0], [-3.0]]))
    assert found.tolist() == [[0.5], [-1.5]]


def test_the_file_takes_pixels_and_holds_the_class_names(tmp_path):
    model = gdeep.Sequential([gdeep.Rescale(0.5)], 2)
    model.metadata["schema"] = {"classes": ["Zürich", "Oslo"]}
    save_onnx(model, tmp_path / "model.onnx", input_dtype="uint8")
    exported = onnx.load(tmp_path / "model.onnx")
    assert run(exported, np.array([[255, 2]], np.uint8)).tolist() == [[127.5, 1]]
    (entry,) = exported.metadata_props
    assert (entry.key, json.loads(entry.value)) == ("schema", {"classes": ["Zürich", "Oslo"]})


def test_a_layer_in_numpy_is_refused_by_name(tmp_path):
    model = gdeep.Sequential([gdeep.ReLU(), Affine(2, "dict")], 3)
    with pytest.raises(gdeep.InputError, match=r"layer 1 \(Affine\) has no ONNX form"):
        save_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())

"""Everything runs on arrays that refuse to mix with NumPy's, as CuPy's do."""

import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from own_layers import IMAGE, OWN_LAYERS, assert_same_weights, every_layer, labelled

import gdeep
import gmat
from gmat import backends


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array was given to the device")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    return value.hidden if isinstance(value, DeviceArray) else value


def on_device(function):
    def call(*arguments, **options):
        result = function(*unwrap(arguments), **{k: unwrap(v) for k, v in options.items()})
        is_array = isinstance(result, np.ndarray | np.generic)
        return DeviceArray(np.asarray(result)) if is_array else result

    return call


class DeviceArray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, hidden):
        self.hidden = hidden

    def __array__(self, *_, **__):
        raise TypeError("a device array was given to NumPy")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return on_device(getattr(ufunc, method))(*arguments, **options)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "flags"):
            return getattr(self.hidden, name)
        if name in ("reshape", "view", "astype", "copy", "all", "any", "sum"):
            return on_device(getattr(self.hidden, name))
        if name == "T":
            return DeviceArray(self.hidden.T)
        raise AttributeError(name)

    def __len__(self):
        return len(self.hidden)

    def __bool__(self):
        return bool(self.hidden)

    def __getitem__(self, key):
        # CuPy takes a NumPy array as an index too.
        return DeviceArray(self.hidden[key if isinstance(key, np.ndarray) else unwrap(key)])

    def __setitem__(self, key, value):
        self.hidden[unwrap(key)] = unwrap(value)


class DeviceLibrary:
    def __getattr__(self, name):
        return on_device(getattr(np, name))


class Device(backends.Backend):
    xp = DeviceLibrary()

    def __init__(self, has_room=True):
        self.has_room = has_room

    def empty(self, size, dtype):
        garbage = np.full(size * np.dtype(dtype).itemsize, 255, np.uint8)
        return DeviceArray(garbage.view(dtype))

    def asarray(self, values, dtype=None):
        if self.is_device_array(values):
            return DeviceArray(np.asarray(values.hidden, dtype, order="C"))
        return DeviceArray(np.array(values, dtype, order="C"))

    def to_numpy(self, array):
        return array.hidden.copy() if self.is_device_array(array) else np.asarray(array)

    def is_device_array(self, values):
        return isinstance(values, DeviceArray)

    def has_room_for(self, array):
        return self.has_room


def test_the_arrays_do_refuse():
    array = Device().zeros(2, np.float32)
    for mix in (lambda: array + np.ones(2), lambda: np.ones(2) * array, lambda: np.asarray(array)):
        with pytest.raises(TypeError):
            mix()


def whole_job(optimizer, loss, last, options, place, path):
    model, data = every_layer(last=last), labelled(14, IMAGE)
    x = place(data.x)
    y = place(data.y if isinstance(loss, gdeep.CrossEntropy) else np.eye(3)[data.y])
    if "piece_size" in options:
        model.freeze([4, 16])
    trainer = gdeep.Trainer(model, optimizer, loss=loss, batch_size=6, **options)
    train, test = gdeep.Dataset(x, y).split(0.7)
    stopping = gdeep.EarlyStopping()
    trainer.fit(train, epochs=2, validation=test, callbacks=[stopping], progress=False)
    losses = [trainer.step(x, y), trainer.evaluate(test).loss]
    gdeep.save(model, path)
    loaded = gdeep.load(path, OWN_LAYERS)
    outputs = [loaded.predict(x), loaded.classify(x), loaded.jacobian(x)]
    arrays = [*outputs, *loaded.value_and_grad(x, y, loss)[1], *loaded.get_weights()]
    assert all(type(array) is np.ndarray for array in arrays)
    return [losses, *arrays]


@pytest.mark.parametrize("data", ["moved whole", "streamed", "on the device"])
@pytest.mark.parametrize(
    "settings",
    [
        (gdeep.SGD(weight_decay=0.1), gdeep.CrossEntropy(), gdeep.Softmax(), {}),
        (gdeep.Momentum(), gdeep.CrossEntropy(0.1, [1, 2, 3]), gdeep.LogSoftmax(), {}),
        (gdeep.Adam(), gdeep.BinaryCrossEntropy(0.1, 2), gdeep.Sigmoid(), {"clip_norm": 0.1}),
        (gdeep.AdamW(), gdeep.MeanSquaredError(), gdeep.Softmax(), {"piece_size": 4}),
        (gdeep.AdaGrad(), gdeep.MeanSquaredError(), gdeep.LogSoftmax(), {}),
        (gdeep.RMSProp(), gdeep.BinaryCrossEntropy(), gdeep.Flatten(), {}),
    ],
    ids=lambda settings: type(settings[0]).__name__,
)
def test_same_results_as_on_numpy(settings, data, tmp_path):
    with backends.using(backends.Backend()):
        expected = whole_job(*settings, np.asarray, tmp_path / "model.pkl")
    with backends.using(Device(has_room=data != "streamed")):
        place = gmat.asarray if data == "on the device" else np.asarray
        assert_same_weights(whole_job(*settings, place, tmp_path / "model.pkl"), expected)

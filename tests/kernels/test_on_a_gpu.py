"""What only a GPU can show. The rest of the suite runs there too, by `make gpu-check`."""

import numpy as np
import pytest

import gdeep
import gmat
from gmat import backends

pytestmark = pytest.mark.skipif(gmat.backend() != "cuda", reason="needs GMAT_BACKEND=cuda")


def network(*widths):
    layers = [gdeep.Rescale(1 / 255), gdeep.Flatten()]
    for width in widths:
        layers += [gdeep.Dense(width), gdeep.Tanh(), gdeep.Dropout(0.2)]
    return gdeep.Sequential([*layers, gdeep.Dense(10), gdeep.Softmax()], (28, 28, 1))


def trained(backend, widths=(48,), batch_size=24, data=None):
    with backends.using(backends.create(backend)):
        model = network(*widths)
        trainer = gdeep.Trainer(model, gdeep.Momentum(0.01), batch_size=batch_size)
        trainer.fit(data or gdeep.datasets.mnist_sample()[0], epochs=3, progress=False)
        return model


def assert_alike(first, second):
    for a, b in zip(first.get_weights(), second.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)


@pytest.mark.parametrize(("widths", "batch_size"), [((48,), 24), ((1100, 900), 512)])
def test_graphs_and_cublas_train_as_the_reference(widths, batch_size):
    on_gpu, again = (trained("cuda", widths, batch_size) for _ in range(2))
    assert_alike(on_gpu, trained("numpy", widths, batch_size))
    assert all(map(np.array_equal, on_gpu.get_weights(), again.get_weights()))


@pytest.mark.parametrize(("writer", "reader"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_file_predicts_the_same_on_the_other_backend(writer, reader, tmp_path):
    model, x = trained(writer), gdeep.datasets.mnist_sample()[1].x
    gdeep.save(model, tmp_path / "model.pkl")
    with backends.using(backends.create(reader)):
        result = gdeep.load(tmp_path / "model.pkl").predict(x)
    np.testing.assert_allclose(result, model.predict(x), atol=1e-5)


def test_data_on_the_device_on_the_host_or_streamed_trains_alike(monkeypatch):
    data = gdeep.datasets.mnist_sample()[0]
    on_host = trained("cuda")
    assert_alike(on_host, trained("cuda", data=gdeep.Dataset(*map(gmat.asarray, (data.x, data.y)))))
    monkeypatch.setattr(type(backends.active()), "has_room_for", lambda *_: False)
    assert_alike(on_host, trained("cuda"))


def test_running_out_of_memory_names_the_batch_size():
    import cupy

    pool, data = cupy.get_default_memory_pool(), gdeep.datasets.mnist_sample()[0]
    model = network(8, 20_000)
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (200 << 20))
    try:
        with pytest.raises(gdeep.BackendError, match=r"out of memory.*batch size"):
            gdeep.Trainer(model, gdeep.SGD(0.1), batch_size=4000).fit(data, progress=False)
        gdeep.Trainer(model, gdeep.SGD(0.1), batch_size=100).fit(data, progress=False)
    finally:
        pool.set_limit(0)

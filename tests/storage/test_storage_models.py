import tracemalloc

import numpy as np
import pytest
from launch import mpirun

import gdeep
from gdeep.storage import container


@pytest.fixture
def model():
    layers = [gdeep.Rescale(0.5), gdeep.Flatten(), gdeep.Dense(5), gdeep.ReLU(), gdeep.Dense(3)]
    return gdeep.Sequential(layers, input_shape=(2, 3), seed=0)


def test_loaded_model_computes_with_the_saved_weights(model, tmp_path):
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=w.shape).astype(np.float32) for w in model.get_weights()]
    model.set_weights(weights)
    gdeep.save(model, tmp_path / "net.pkl")
    loaded = gdeep.load(tmp_path / "net.pkl")

    for found, saved in zip(loaded.get_weights(), weights, strict=True):
        np.testing.assert_array_equal(found, saved, strict=True)
    x = rng.normal(size=(4, 2, 3))
    hidden = np.maximum(0.5 * x.reshape(4, 6) @ weights[0] + weights[1], 0)
    np.testing.assert_allclose(loaded.predict(x), hidden @ weights[2] + weights[3], atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda description: None,
        lambda description: {},
        lambda description: description | {"weights": description["weights"][:-1]},
        lambda description: description | {"layers": [{"type": "Unknown"}]},
    ],
)
def test_whole_file_with_a_wrong_model_is_refused_by_name(model, tmp_path, change):
    container.write(tmp_path / "net.pkl", "model", 1, change(model.describe()))
    with pytest.raises(gdeep.ModelFileError, match=r"net\.pkl"):
        gdeep.load(tmp_path / "net.pkl")


def test_saving_makes_no_copy_of_the_weights(tmp_path):
    model = gdeep.Sequential([gdeep.Dense(2000)], 2000)
    tracemalloc.start()
    try:
        gdeep.save(model, tmp_path / "net.pkl")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "net.pkl").stat().st_size / 2


def test_swapped_arguments_are_explained(model):
    with pytest.raises(gdeep.InputError, match="needs a model first"):
        gdeep.save("net.pkl", model)


def test_declared_size_allocates_nothing(model, tmp_path):
    description = model.describe()
    settings = description["layers"][2]["settings"]
    (width,) = (name for name, value in settings.items() if value == 5)
    settings[width] = 50_000_000
    container.write(tmp_path / "net.pkl", "model", 1, description)
    tracemalloc.start()
    try:
        with pytest.raises(gdeep.ModelFileError, match=r"net\.pkl"):
            gdeep.load(tmp_path / "net.pkl")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**24


SAVE_ON_EVERY_RANK = """
import numpy as np, gdeep
model = gdeep.Sequential([gdeep.Dense(300)], input_shape=(300,), seed=0)
model.set_weights([np.full_like(w, gdeep.world().rank) for w in model.get_weights()])
for _ in range(10):
    gdeep.check_writable("net.pkl")
    gdeep.save(model, "net.pkl")
    gdeep.load("net.pkl")
"""


def test_ranks_saving_to_one_path_leave_one_whole_file(tmp_path):
    result = mpirun(3, SAVE_ON_EVERY_RANK, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["net.pkl"]
    kernel, bias = gdeep.load(tmp_path / "net.pkl").get_weights()
    assert {*kernel.flat, *bias} in ({0}, {1}, {2})

"""The GPU backend as far as it goes without a GPU. None of this counts as a run on one."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gdeep
import gmat
from gmat import backends
from gmat.cuda import source, tiles
from gmat.graph import rewrite
from gmat.graph.instructions import HostCall, Map


class Collecting(backends.Backend):
    """The reference, noting the kernels that a GPU would have run."""

    def __init__(self):
        self.sources = set()

    def program(self, graph, workspace):
        fused = rewrite.fuse(
            rewrite.prune(graph.instructions), lambda maker, _: source.is_for_cublas(maker)
        )
        for phase in rewrite.phases(fused):
            jobs = [i for i in phase if not isinstance(i, HostCall)]
            jobs = [i for i in jobs if isinstance(i, Map) or i.finish.dtype == np.float32]
            launches = source.launches(jobs, 132, lambda size: graph.scratch((size,), "u4"))
            self.sources.update(launch.source for launch in launches)
        return super().program(graph, workspace)


def assert_compiles(work, architecture="sm_90"):
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    with backends.using(backend := Collecting()):
        work()
    assert backend.sources
    for code in backend.sources:
        program = nvrtc.createProgram(code, "phase.cu", (), ())
        try:
            nvrtc.compileProgram(program, (*source.OPTIONS, f"-arch={architecture}"))
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")


def train(layers, x, y, optimizer, **settings):
    model = gdeep.Sequential(layers, x.shape[1:])
    gdeep.Trainer(model, optimizer, **settings).fit(gdeep.Dataset(x, y), progress=False)
    model.predict(x)


def test_a_convolutional_network_compiles():
    layers = [gdeep.Rescale(0.1), gdeep.Conv2D(4, 3, 1, "same"), gdeep.ReLU(), gdeep.MaxPool2D(2)]
    layers += [gdeep.Conv2D(8, 2), gdeep.BatchNorm(), gdeep.AvgPool2D(2), gdeep.GlobalAvgPool2D()]
    layers += [gdeep.Dropout(0.2), gdeep.Dense(3), gdeep.Softmax()]
    x, y = np.ones((4, 6, 6, 1), np.uint8), np.zeros(4)
    assert_compiles(lambda: train(layers, x, y, gdeep.Momentum(0.1)))


@pytest.mark.parametrize("loss", [gdeep.BinaryCrossEntropy(), gdeep.MeanSquaredError()], ids=repr)
def test_a_table_model_compiles(loss):
    layers = [
        gdeep.Standardize(),
        gdeep.Dense(5),
        gdeep.LayerNorm(),
        gdeep.Residual([gdeep.GELU()]),
    ]
    x, y = np.eye(4), np.zeros((4, 5))
    assert_compiles(lambda: train(layers, x, y, gdeep.AdamW(), loss=loss, clip_norm=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_primitive_compiles(dtype):
    def everything(x):
        y = gmat.exp(x) + gmat.log(x) - gmat.sqrt(x) * gmat.tanh(x) / gmat.erf(-x) + abs(x) ** x
        return gmat.where((x < y) & (x <= 2) | (x == y) | (x != 3), gmat.minimum(x, y), 0)

    assert_compiles(lambda: gmat.kernel(everything)(np.ones(4, dtype)), "sm_75")


@pytest.mark.parametrize("tile", tiles.TILES, ids=str)
def test_every_tile_compiles(tile, monkeypatch):
    monkeypatch.setattr(tiles, "TILES", [tile])
    monkeypatch.setattr(Collecting, "beats_matmul", lambda *_: True)
    a, b = np.ones((5, 8), np.float32), np.ones((8, 5), np.float32)
    assert_compiles(lambda: (gmat.dot(a, b), gmat.dot(b.T, a.T)), "sm_75")


@pytest.mark.skipif(gmat.backend() != "cuda", reason="needs GMAT_BACKEND=cuda")
@pytest.mark.parametrize("tile", tiles.TILES, ids=str)
def test_every_tile_multiplies(tile, monkeypatch):
    monkeypatch.setattr(backends.Backend, "beats_matmul", lambda *_: True)
    rng = np.random.default_rng(0)
    for splits, (m, k, n) in [(1, (132, 300, 68)), (3, (131, 1001, 67))]:
        monkeypatch.setattr(tiles, "choose", lambda *_, splits=splits: (tile, splits))
        a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        with backends.using(backends.create("cuda")):  # with no programs yet
            for order in "CFCF":
                result = gmat.dot(np.asarray(a, order=order), np.asarray(b, order=order))
                np.testing.assert_allclose(gmat.to_numpy(result), a.astype(float) @ b, atol=5e-4)


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("import sys; sys.modules['cupy'] = None", ["needs CuPy", "cuda13", "GMAT_BACKEND=cpu"]),
        ("", ["found no GPU", "nvidia-smi", "GMAT_BACKEND=cpu"]),
    ],
)
def test_there_is_no_silent_fallback(setup, words):
    if not setup:
        pytest.importorskip("cupy")
    script = (
        f"{setup}\nimport gmat\ntry: gmat.dot([1], [1])\nexcept gmat.BackendError as e: print(e)"
    )
    env = {**os.environ, "GMAT_BACKEND": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert all(word in output for word in words)
    assert output.count("\n") == 1

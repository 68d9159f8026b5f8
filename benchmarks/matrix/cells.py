"""The cells of the matrix, who contends in each, and its arithmetic."""

from dataclasses import replace
from math import prod

from benchmarks.contenders import Contender, contenders_for, in_bf16
from benchmarks.jobs import arrays, commands, files, models
from benchmarks.matrix.architectures import describe, draw
from benchmarks.trial import Cell
from benchmarks.workloads import WORKLOADS, Workload, two_hidden

_NAMED = {**WORKLOADS, "mlp-fashion": replace(WORKLOADS["mlp"], data="fashion")}
_LONG = Workload(two_hidden(128), 32, {"cpu": 1875}, optimizer="adam", learning_rate=0.001)
_STEPS_ON_RANKS = {"tiny": 200, "mlp": 80, "cnn": 25}  # fewer, as DDP's are slow
_PRODUCTS = ((64, 64, 64), (1, 784, 512), (128, 784, 512), (333, 1001, 77), (2048, 2048, 2048))
_TRAINING = (models.fit, models.step)
_OTHER_PEERS = {
    arrays.dot: ("numpy", "torch", "jax"),
    arrays.selu: ("numpy", "torch", "jax"),
    files.save: ("numpy", "torch"),
    files.load: ("numpy", "torch"),
    files.read_digit: ("pillow-floor",),
    commands.train: ("sklearn",),
    commands.predict: ("sklearn",),
    commands.mnist: ("torch", "jax"),
}


def cells(seed: int, count: int) -> list[Cell]:
    found = [Cell(f"fit/{name}", models.fit, workload) for name, workload in _NAMED.items()]
    found.append(Cell(f"fit/long-{describe(_LONG)}", models.fit, _LONG, (8,)))
    for index in range(count):
        workload = draw(seed, index)
        found.append(Cell(f"fit/r{index:02}-{describe(workload)}", models.fit, workload))
    usual = {name: WORKLOADS[name] for name in ("tiny", "mlp", "cnn")}
    found += [Cell(f"step/{name}", models.step, workload) for name, workload in usual.items()]
    for job, rows in ((models.evaluate, 10_000), (models.predict, 10_000), (models.predict, 1)):
        found += [
            Cell(f"{job.__name__}/{name}-{rows}", job, usual[name], (rows,)) for name in usual
        ]
    found += [Cell("dot/{}x{}x{}".format(*sizes), arrays.dot, None, sizes) for sizes in _PRODUCTS]
    found += [
        Cell("kernel/selu-1000000", arrays.selu, None, (1_000_000,)),
        Cell("save/mlp", files.save, WORKLOADS["mlp"]),
        Cell("load/mlp", files.load, WORKLOADS["mlp"]),
        Cell("read_digit/4000x3000-jpeg", files.read_digit, None, (4000, 3000)),
        Cell("command/train-10000x20-csv", commands.train, None, (10_000, 20)),
        Cell("command/predict-10000x20-csv", commands.predict, None, (10_000, 20)),
        Cell("command/mnist-to-98", commands.mnist),
    ]
    for ranks in (2, 4):
        for name, steps in _STEPS_ON_RANKS.items():
            workload = replace(WORKLOADS[name], steps={"cpu": steps})
            found.append(Cell(f"ranks/{name}-{ranks}", models.fit, workload, ranks=ranks))
    return found


def contenders(cell: Cell, compiled: bool, bf16: bool) -> list[Contender]:
    """Compiling takes long, so unless `compiled` it is tried on the named `fit` cells alone."""
    if bf16 and cell.job not in _TRAINING:
        return []
    if cell.job in _OTHER_PEERS:
        return [Contender(name, name) for name in ("gdeep", *_OTHER_PEERS[cell.job])]
    if cell.job in _TRAINING:
        found = contenders_for(cell.workload, "cpu", cell.ranks)
    else:
        found = _predictors(cell)
    if not (compiled or cell.name.removeprefix("fit/") in _NAMED):
        found = [each for each in found if not each.options.get("compiled")]
    if cell.job is not models.fit:
        found = [each for each in found if not each.options.get("scan")]
    return in_bf16(found) if bf16 else found


def flops(cell: Cell) -> int | None:
    """Of the products in what is timed, zeros included."""
    if cell.job in _TRAINING:
        return cell.workload.step_flops()
    if cell.job in (models.evaluate, models.predict):
        return cell.settings[0] * sum(cell.workload.layer_flops())
    return 2 * prod(cell.settings) if cell.job is arrays.dot else None


def _predictors(cell: Cell) -> list[Contender]:
    # Dropout does nothing here, so it bars nobody.
    layers = tuple(layer for layer in cell.workload.layers if layer[0] != "Dropout")
    found = contenders_for(replace(cell.workload, layers=layers), "cpu", ranks=1)
    found.append(Contender("onnxruntime", "onnxruntime"))
    if cell.settings == (1,):
        found.append(Contender("onnxruntime-serial", "onnxruntime", {"one_thread": True}))
    return found

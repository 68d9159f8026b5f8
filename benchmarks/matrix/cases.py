"""The cells of the matrix, and who contends in each."""

from dataclasses import dataclass, replace
from fnmatch import fnmatch

from benchmarks.contenders import Contender, contenders_for
from benchmarks.matrix.architectures import describe, draw
from benchmarks.workloads import WORKLOADS, Workload, two_hidden

NAMED = {**WORKLOADS, "mlp-fashion": replace(WORKLOADS["mlp"], data="fashion")}
_LONG = Workload(two_hidden(128), 32, {"cpu": 1875}, optimizer="adam", learning_rate=0.001)
_PRODUCTS = ((64, 64, 64), (1, 784, 512), (128, 784, 512), (333, 1001, 77), (2048, 2048, 2048))


@dataclass(frozen=True)
class Case:
    name: str
    job: str  # the function of `jobs.py`, or "command"
    workload: Workload | None = None
    settings: tuple = ()  # the job's further arguments

    @property
    def is_named(self) -> bool:
        return self.name.removeprefix("fit/") in NAMED

    def contenders(self, compiled: bool) -> list[Contender]:
        if self.job not in ("fit", "step", "evaluate", "predict"):
            return [Contender(name, name) for name in ("gdeep", *self._other_peers())]
        found = contenders_for(self.workload, "cpu", ranks=1)
        if not (compiled or self.is_named):
            found = [each for each in found if not each.options.get("compiled")]
        if self.job != "fit":
            found = [each for each in found if not each.options.get("scan")]
        if self.job in ("evaluate", "predict"):
            found.append(Contender("onnxruntime", "onnxruntime"))
            if self.settings == (1,):
                found.append(Contender("onnxruntime-serial", "onnxruntime", {"one_thread": True}))
        return found

    def _other_peers(self) -> tuple[str, ...]:
        if self.job in ("dot", "selu"):
            return "numpy", "torch", "jax"
        if self.job in ("save", "load"):
            return "numpy", "torch"
        return ("torch", "jax") if self.settings == ("mnist",) else ()


def cases(seed: int, count: int, patterns: list[str]) -> list[Case]:
    """Those whose names match one of the patterns."""
    found = [Case(f"fit/{name}", "fit", workload) for name, workload in NAMED.items()]
    found.append(Case(f"fit/long-{describe(_LONG)}", "fit", _LONG, (8,)))
    for index in range(count):
        workload = draw(seed, index)
        found.append(Case(f"fit/r{index:02}-{describe(workload)}", "fit", workload))
    for name in ("tiny", "mlp", "cnn"):
        workload = WORKLOADS[name]
        found += [
            Case(f"step/{name}", "step", workload),
            Case(f"evaluate/{name}-10000", "evaluate", workload, (10_000,)),
            *(Case(f"predict/{name}-{n}", "predict", workload, (n,)) for n in (1, 10_000)),
        ]
    found += [Case("dot/{}x{}x{}".format(*sizes), "dot", None, sizes) for sizes in _PRODUCTS]
    found.append(Case("kernel/selu-1000000", "selu", None, (1_000_000,)))
    found += [Case(f"{job}/mlp", job, WORKLOADS["mlp"]) for job in ("save", "load")]
    found.append(Case("read_digit/4000x3000-jpeg", "read_digit", None, (4000, 3000)))
    commands = {"train": "train-10000x20-csv", "predict": "predict-10000x20-csv"}
    for command, name in {**commands, "mnist": "mnist-to-98"}.items():
        found.append(Case(f"command/{name}", "command", None, (command,)))
    return [case for case in found if any(fnmatch(case.name, each) for each in patterns)]

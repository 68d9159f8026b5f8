"""Times cells in one process for each library, which is stopped while the others work."""

import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from statistics import median

from benchmarks.contenders import Contender
from benchmarks.inputs import write_pictures
from benchmarks.launch import environment
from benchmarks.matrix.cases import Case
from benchmarks.process import Worker
from gdeep.data import datasets

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # XLA hands products to YNNPACK, which ignores the limit, so Eigen and oneDNN must take them.
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
}
_TIMEOUT_SECONDS = 300
_HOPELESS = 2  # a peer this many times slower than another gets no more rounds


class Arena:
    def __init__(self, folder: Path, rounds: int, avx2: bool) -> None:
        self.folder, self.rounds = folder, rounds
        self.limits = AVX2 if avx2 else {}
        self.workers: dict[str, Worker] = {}

    def peak_gflops(self) -> float:
        command = [sys.executable, "-m", "benchmarks.matrix.peak"]
        return float(subprocess.check_output(command, env=environment(**self.limits)))

    def write_inputs(self, case: Case) -> None:
        """Raises `DataUnavailableError` for data that is absent."""
        if case.settings == ("mnist",):
            datasets.mnist()
            # The peers read the very files that gdeep does.
            folder = datasets._data_folder() / "mnist"
            paths = (str(datasets._locate(folder, name)) for name in datasets._FILES)
            (self.folder / "mnist-files").write_text("\n".join(paths))
        elif case.workload and case.workload.data != "table":
            path = self.folder / f"{case.workload.data}.npz"
            if not path.exists():
                print(f"Data: {write_pictures(case.workload.data, path)}")

    def run(self, case: Case, contenders: list[Contender]) -> dict[str, dict]:
        """Returns each contender's `seconds`, `rounds` and other facts, or its `failure`."""
        workers = {each.name: self._worker(case, each) for each in contenders}
        rounds: dict[str, list[float]] = {name: [] for name in workers}

        def ask(name: str, request: str, /, **details: object) -> object:
            if not workers[name].failure:
                with workers[name].turn(f"{name}'s {request}"):
                    return workers[name].ask(request=request, contender=name, **details)[0]
            return None

        # The compiled go first: a worker clears its compiler only while it holds nobody.
        for each in sorted(contenders, key=lambda each: not each.options.get("compiled")):
            who = {"library": each.library, "options": each.options, "inputs": str(self.folder)}
            ask(each.name, "set-up", **asdict(case), **who)
        running = list(workers)
        for _ in range(self.rounds):
            for name in running:
                if seconds := ask(name, "round"):
                    rounds[name].append(seconds)
            best = {name: min(rounds[name]) for name in running if name != "gdeep" and rounds[name]}
            limit = _HOPELESS * min(best.values(), default=0)
            running = [name for name in running if best.get(name, 0) <= limit]

        results = {}
        for name, worker in workers.items():
            facts = ask(name, "facts")
            if worker.failure:
                last_words = worker.log.read_text(errors="replace").strip().splitlines()[-1:]
                results[name] = {"failure": ": ".join([worker.failure, *last_words])}
            else:
                results[name] = {"seconds": median(rounds[name]), "rounds": rounds[name], **facts}
        return results

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _worker(self, case: Case, contender: Contender) -> Worker:
        # A child's peak memory starts from its parent's, so commands have a small parent.
        key = "command" if case.job == "command" else contender.library
        if key not in self.workers or self.workers[key].failure:
            settings = ({} if key == "command" else contender.tuned_environment()) | self.limits
            log = self.folder / f"{key}.log"
            self.workers[key] = Worker(f"{__package__}.worker", 1, settings, _TIMEOUT_SECONDS, log)
        return self.workers[key]

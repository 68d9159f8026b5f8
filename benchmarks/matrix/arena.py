"""Times cells in one worker for each library, which is stopped while the others work."""

import subprocess
import sys
from pathlib import Path

import platformdirs

from benchmarks.contenders import Contender
from benchmarks.inputs import write_mnist_files, write_pictures
from benchmarks.jobs import commands
from benchmarks.launch import environment
from benchmarks.matrix.architectures import ROUND_SECONDS
from benchmarks.process import Worker
from benchmarks.trial import Cell, Trial

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    # Inductor would take code from its usual cache that was made for wider vectors.
    "TORCHINDUCTOR_CACHE_DIR": str(platformdirs.user_cache_path("gdeep") / "inductor-avx2"),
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

    def write_inputs(self, cell: Cell) -> None:
        """Raises `DataUnavailableError` for data that is absent."""
        data = cell.workload and cell.workload.data
        if cell.job is commands.mnist:
            write_mnist_files(self.folder)
        elif data in ("mnist", "fashion") and not (self.folder / f"{data}.npz").exists():
            print(f"Data: {write_pictures(data, self.folder)}")

    def run(self, cell: Cell, contenders: list[Contender]) -> dict[str, dict]:
        """Returns each contender's `Trial.result`."""
        trials = [Trial(cell, each, self._worker(cell, each)) for each in contenders]
        # The compiled go first: a worker clears its compiler only while it holds nobody.
        for trial in sorted(trials, key=lambda trial: not trial.contender.options.get("compiled")):
            trial.set_up(self.folder)
        ours = [trial for trial in trials if trial.contender.library == "gdeep"]
        peers = [trial for trial in trials if trial.contender.library != "gdeep"]
        for _ in range(self.rounds):
            for trial in ours + peers:
                trial.time_round(0.75 * ROUND_SECONDS)
            peers = [trial for trial in peers if trial.rounds]
            limit = _HOPELESS * min((min(trial.rounds) for trial in peers), default=0)
            peers = [trial for trial in peers if min(trial.rounds) <= limit]
        for trial in trials:
            trial.finish()
        return {trial.contender.name: trial.result for trial in trials}

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _worker(self, cell: Cell, contender: Contender) -> Worker:
        key, settings = f"{contender.library}-{cell.ranks}", contender.tuned_environment()
        if cell.job.__module__ == commands.__name__:
            # A child's peak memory starts from its parent's, so commands have a small parent.
            key, settings = "commands", {}
        if key not in self.workers or self.workers[key].failure:
            log = self.folder / f"{key}.log"
            self.workers[key] = Worker(cell.ranks, settings | self.limits, _TIMEOUT_SECONDS, log)
        return self.workers[key]

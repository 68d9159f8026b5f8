"""One module a library. Each has a class `Runner(job, **options)` with:

- `epoch()`: shuffles, trains one epoch, and returns once the device has finished it;
- `loss()`, called last: the mean cross-entropy of the first `LOSS_ROWS` rows, with dropout off;
- `about`: the library's version and what it runs on.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Job:
    workload: Workload
    x: np.ndarray  # uint8 (rows, 28, 28, 1), a whole number of batches
    y: np.ndarray
    device: str
    rank: int
    ranks: int
    folder: Path  # shared by the ranks of this job alone

    def scaled_x(self) -> np.ndarray:
        """Peers may scale their pixels once, outside the timing."""
        return self.x * np.float32(1 / 255)

    def shuffled_batches(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self.x)).reshape(-1, self.workload.batch_size)

"""One module a library. Each has a class `Runner(job, **options)` with:

- `epoch()`: shuffles, trains one epoch, and returns once the device has finished it;
- `loss()`, called last: the mean cross-entropy of the first `LOSS_ROWS` rows, with dropout off;
- `step(x, y)`: one update from NumPy arrays, as in a user's own loop;
- `predictor()`: a function from NumPy rows to NumPy logits;
- `about`: the library's version and what it runs on.

scikit-learn has no `step`, and ONNX Runtime only predicts.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Job:
    workload: Workload
    x: np.ndarray  # uint8 pixels or a float32 table, a whole number of batches
    y: np.ndarray
    device: str
    rank: int
    ranks: int
    folder: Path  # shared by the ranks of this job alone

    def scaled_x(self) -> np.ndarray:
        """Peers may scale their pixels once, outside the timing."""
        return self.x * np.float32(1 / 255) if self.x.dtype == np.uint8 else self.x

    def shuffled_batches(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self.x)).reshape(-1, self.workload.batch_size)

"""One contender on one workload, in a worker of its own."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.contenders import Contender
from benchmarks.process import Worker


@dataclass
class Cell:
    """A failure or a time-out ends this cell alone, and is kept in `failure`."""

    contender: Contender
    workload: str
    steps: int
    ranks: int
    device: str
    timeout: float
    logs: Path

    about: str = ""
    warm_up_seconds: float = 0.0
    step_seconds: list[float] = field(default_factory=list)
    loss: float = float("nan")

    def __post_init__(self) -> None:
        environment = self.contender.tuned_environment()
        self._worker = Worker("benchmarks.worker", self.ranks, environment, self.timeout, self.log)

    @property
    def failure(self) -> str:
        return self._worker.failure

    @property
    def log(self) -> Path:
        return self.logs / f"{self.workload}-{self.ranks}-{self.contender.name}.log"

    def warm_up(self, data: Path) -> None:
        """Starts the ranks, which build, compile and train one untimed epoch."""
        start = time.monotonic()
        with self._worker.turn("warm-up"):
            self.about = self._worker.ask(
                library=self.contender.library,
                options=self.contender.options,
                workload=self.workload,
                steps=self.steps,
                ranks=self.ranks,
                device=self.device,
                data=str(data),
            )[0]
        self.warm_up_seconds = time.monotonic() - start

    def time_epoch(self, lead_in: bool) -> None:
        if not self.failure:
            with self._worker.turn("timing"):
                if lead_in:
                    self._worker.ask(request="epoch")
                self.step_seconds.append(max(self._worker.ask(request="epoch")) / self.steps)

    def measure_loss(self) -> None:
        if not self.failure:
            with self._worker.turn("the final loss"):
                self.loss = self._worker.ask(request="loss")[0]

    def close(self) -> None:
        self._worker.close()

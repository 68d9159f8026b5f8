"""One contender in one cell, as the driver sees it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.contenders import Contender
from benchmarks.process import Worker
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Cell:
    name: str
    job: Callable  # of `benchmarks.jobs`
    workload: Workload | None = None
    settings: tuple = ()  # the job's further arguments
    ranks: int = 1
    device: str = "cpu"


@dataclass
class Trial:
    """Once its worker has failed, it does nothing."""

    cell: Cell
    contender: Contender
    worker: Worker
    rounds: list[float] = field(default_factory=list)
    result: dict = field(default_factory=dict)

    def set_up(self, inputs: Path) -> None:
        """Builds, compiles and makes one untimed call."""
        cell, start = self.cell, time.monotonic()
        self._ask(
            "set-up",
            job=f"{cell.job.__module__}:{cell.job.__name__}",
            settings=cell.settings,
            workload=cell.workload and asdict(cell.workload),
            inputs=str(inputs),
            library=self.contender.library,
            options=self.contender.options,
            device=cell.device,
            ranks=cell.ranks,
        )
        self.result["set_up_seconds"] = time.monotonic() - start

    def time_round(self, least_seconds: float = 0) -> None:
        # An epoch on a GPU lasts milliseconds, in which waking up would show.
        times = 2 if self.cell.device == "cuda" else 1
        # Ranks must all make the same number of calls.
        least_seconds = least_seconds if self.cell.ranks == 1 else 0
        if seconds := self._ask("round", times, least_seconds=least_seconds):
            self.rounds.append(max(seconds))

    def finish(self) -> None:
        """`result` then has the median `seconds` and the job's facts, or else the `failure`."""
        if facts := self._ask("result"):
            self.result |= {"seconds": median(self.rounds), "rounds": self.rounds, **facts[0]}
        else:
            self.result["failure"] = "\n".join([self.worker.failure, *self.worker.last_words()])

    def _ask(self, request: str, times: int = 1, **details: object) -> list:
        """Returns each rank's last answer."""
        name = self.contender.name
        if not self.worker.failure:
            with self.worker.turn(f"the {request} of {name}"):
                ask = self.worker.ask
                return [ask(request=request, name=name, **details) for _ in range(times)][-1]
        return []

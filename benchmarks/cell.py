"""One contender on one workload, in processes of its own that are stopped between its turns."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.contenders import Contender
from benchmarks.launch import environment, python_command

# Peers allocate in every step, and run much faster where glibc does not hand each block back.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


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
    failure: str = ""

    _deadline: float = 0.0
    _process: psutil.Popen | None = None
    _connections: list[socket.socket] = field(default_factory=list)
    _resources: ExitStack = field(default_factory=ExitStack)

    @property
    def log(self) -> Path:
        return self.logs / f"{self.workload}-{self.ranks}-{self.contender.name}.log"

    def warm_up(self, data: Path) -> None:
        """Starts the ranks, which build, compile and train one untimed epoch."""
        start = time.monotonic()
        with self._turn("warm-up"):
            self._start()
            self.about = self._ask(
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
            with self._turn("timing"):
                if lead_in:
                    self._ask(request="epoch")
                self.step_seconds.append(max(self._ask(request="epoch")) / self.steps)

    def measure_loss(self) -> None:
        if not self.failure:
            with self._turn("the final loss"):
                self.loss = self._ask(request="loss")[0]

    def close(self) -> None:
        processes = self._signal(psutil.Process.resume)
        self._resources.close()  # a worker leaves when its connection closes
        _, stuck = psutil.wait_procs(processes, timeout=5)
        for process in stuck:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process = None

    @contextmanager
    def _turn(self, what: str) -> Iterator[None]:
        self._deadline = time.monotonic() + self.timeout
        self._signal(psutil.Process.resume)
        try:
            yield
        except (OSError, EOFError) as error:
            timed_out = isinstance(error, TimeoutError)
            cause = f"no answer within {self.timeout:g} s" if timed_out else error
            self.failure = f"in {what}: {cause}"
            self.close()
        else:
            # Thread pools and MPI spin while they wait; a stopped process takes nothing.
            self._signal(psutil.Process.suspend)

    def _signal(self, action: Callable[[psutil.Process], None]) -> list[psutil.Process]:
        processes = []
        if self._process is not None:
            with suppress(psutil.NoSuchProcess):
                processes = [self._process, *self._process.children(recursive=True)]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                action(process)
        return processes

    def _start(self) -> None:
        folder = self._resources.enter_context(tempfile.TemporaryDirectory())
        address = str(Path(folder, "socket"))
        tuning = {} if self.contender.library == "gdeep" else KEEP_FREED_MEMORY
        with socket.socket(socket.AF_UNIX) as listener, self.log.open("w") as log:
            listener.bind(address)
            listener.listen()
            listener.settimeout(0.2)
            self._process = psutil.Popen(
                [*python_command(self.ranks), "-m", "benchmarks.worker", address],
                env=environment(**self.contender.environment, **tuning),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            while len(self._connections) < self.ranks:
                self._seconds_left()
                if self._process.poll() is not None:
                    raise EOFError("the process ended")
                with suppress(TimeoutError):
                    self._connections.append(self._resources.enter_context(listener.accept()[0]))

    def _ask(self, **request: object) -> list:
        """Returns each rank's answer."""
        for rank, connection in enumerate(self._connections):
            connection.sendall(json.dumps({**request, "rank": rank}).encode() + b"\n")
        answers = []
        for connection in self._connections:
            connection.settimeout(self._seconds_left())
            with connection.makefile() as stream:
                line = stream.readline()
            if not line:
                raise EOFError("the process ended")
            answers.append(json.loads(line))
        return answers

    def _seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

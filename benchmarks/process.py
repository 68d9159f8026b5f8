"""A worker's ranks, in processes of their own that are stopped between their turns."""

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

from benchmarks.launch import environment, python_command


@dataclass
class Worker:
    """Starts at its first turn. A failure or a time-out ends it, and is kept in `failure`."""

    ranks: int
    environment: dict[str, str]
    timeout: float
    log: Path

    failure: str = ""

    _deadline: float = 0.0
    _process: psutil.Popen | None = None
    _connections: list[socket.socket] = field(default_factory=list)
    _resources: ExitStack = field(default_factory=ExitStack)

    def last_words(self) -> list[str]:
        return self.log.read_text(errors="replace").strip().splitlines()[-4:]

    def close(self) -> None:
        processes = self._signal(psutil.Process.resume)
        self._resources.close()  # a worker leaves when its connection closes
        _, stuck = psutil.wait_procs(processes, timeout=5)
        for process in stuck:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process = None

    @contextmanager
    def turn(self, what: str) -> Iterator[None]:
        self._deadline = time.monotonic() + self.timeout
        self._signal(psutil.Process.resume)
        try:
            if self._process is None:
                self._start()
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
        with socket.socket(socket.AF_UNIX) as listener, self.log.open("w") as log:
            listener.bind(address)
            listener.listen()
            listener.settimeout(0.2)
            self._process = psutil.Popen(
                [*python_command(self.ranks), "-m", "benchmarks.worker", address],
                env=environment(**self.environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # When the shell that started a process group ends, the kernel hangs up on the
                # group's stopped processes. In a group of its own, that waits for this one's end.
                process_group=0,
            )
            while len(self._connections) < self.ranks:
                self._seconds_left()
                if self._process.poll() is not None:
                    raise EOFError("the process ended")
                with suppress(TimeoutError):
                    self._connections.append(self._resources.enter_context(listener.accept()[0]))

    def ask(self, **request: object) -> list:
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

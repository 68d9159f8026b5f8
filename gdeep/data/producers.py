"""Making numbered items ahead of their use, in order: inline, in a thread or in processes.

Each producer is a generator. Its workers start with the first item and end when it is closed.
"""

import contextlib
import os
import pickle
import queue
import signal
import threading
import traceback
import warnings
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from gdeep.errors import GdeepError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
_AHEAD = 4  # items that a thread keeps ready


def inline(make: Callable[[int], T], numbers: range) -> Generator[T, None, None]:
    for number in numbers:  # `map` would take a StopIteration from `make` for the end
        yield make(number)


def in_thread(make: Callable[[int], T], numbers: range) -> Generator[T, None, None]:
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room: queue.SimpleQueue[bool] = queue.SimpleQueue()  # True allows one more item; False ends

    def work() -> None:
        try:
            for number in numbers:
                if not room.get():
                    return
                ready.put((make(number), None))
        except BaseException as error:
            ready.put((None, error))

    for _ in range(_AHEAD):
        room.put(True)
    worker = threading.Thread(target=work, name="gdeep batches", daemon=True)
    worker.start()
    try:
        for _ in numbers:
            item, error = ready.get()
            if error is not None:
                raise error
            room.put(True)
            yield item
    finally:
        with contextlib.suppress(queue.Empty):
            while room.get_nowait():
                pass
        room.put(False)
        if worker is not threading.current_thread():  # where the collector may have closed this
            worker.join()


def in_processes(
    make: Callable[[int], T], numbers: range, workers: int
) -> Generator[T, None, None]:
    """Forked, so that ``make`` need not pickle and the script is not run again.

    The workers take turns. Each one's socket is its bounded queue, and shows the caller's death.
    """
    from multiprocessing import Pipe

    sockets: list[Connection] = []
    children: dict[Connection, int] = {}
    parent = os.getpid()
    try:
        for worker in range(min(workers, len(numbers))):
            ours, theirs = Pipe()
            sockets.append(ours)
            with theirs, warnings.catch_warnings():
                # Python warns of forking beside threads. gmat's own are made for it.
                warnings.simplefilter("ignore", DeprecationWarning)
                children[ours] = os.fork()
                if not children[ours]:
                    _work(make, numbers[worker::workers], theirs, sockets)
        for turn in range(len(numbers)):
            socket = sockets[turn % workers]
            try:
                item, error = socket.recv()
            except (EOFError, OSError):
                raise _death(_end(children.pop(socket))) from None
            if error is not None:
                raise error
            yield item
    finally:
        for socket in sockets:
            socket.close()
        for child in children.values() if os.getpid() == parent else ():
            _end(child)


def _work(
    make: Callable[[int], Any], numbers: range, socket: "Connection", inherited: "list[Connection]"
) -> NoReturn:
    def leave_with_the_caller() -> None:
        socket.poll(None)  # nothing is ever sent this way, so this waits for the other end to close
        os._exit(0)

    status = 1
    try:
        # A terminal or a queue signals every process. The caller decides what happens then.
        for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(ignored, signal.SIG_IGN)
        for other in inherited:
            other.close()
        threading.Thread(target=leave_with_the_caller, daemon=True).start()
        try:
            for number in numbers:
                socket.send((make(number), None))
        except Exception as error:
            socket.send((None, _portable(error)))
        status = 0
    finally:
        os._exit(status)  # the caller's exit handlers, such as MPI's, are not the worker's to run


def _portable(error: Exception) -> Exception:
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = GdeepError(f"a batch worker raised {type(error).__name__}: {error}")
    copy.add_note(f"In a batch worker:\n{trace}")
    return copy


def _end(child: int) -> int:
    """The exit status of a worker, which is killed if it still runs."""
    try:
        os.kill(child, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except (ProcessLookupError, ChildProcessError):  # the program ignores SIGCHLD
        return 1


def _death(status: int) -> GdeepError:
    how = (
        f"from signal {-status} ({signal.strsignal(-status)})"
        if status < 0
        else f"with status {status}"
    )
    return GdeepError(
        f"a batch worker died {how}; if memory ran out, use fewer workers, or else "
        "try mode='inline' to see the fault"
    )

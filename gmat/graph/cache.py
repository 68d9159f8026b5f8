"""Programs that have been recorded, kept so that each shape of work is recorded once."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from gmat import host
from gmat.graph.tensor import Graph
from gmat.reference.backend import Backend
from gmat.reference.program import Program, Workspace

_MOST_PROGRAMS = 16


class ProgramCache(threading.local):
    """Each thread has its own programs and scratch memory, so none needs a lock."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._workspace = Workspace(backend)
        self._programs: dict[Hashable, Program] = {}

    def get(self, key: Hashable, record: Callable[[Graph], Any]) -> Program:
        """The program for ``key``; ``record(graph)`` is called if there is none yet."""
        key = key, host.threads()
        programs = self._programs
        program = programs.pop(key, None)
        if program is None:
            graph = Graph(self.backend)
            record(graph)
            program = self.backend.program(graph, self._workspace)
            if len(programs) >= _MOST_PROGRAMS:
                del programs[next(iter(programs))]  # the one unused for longest
        programs[key] = program
        return program

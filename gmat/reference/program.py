"""A recorded graph with its memory planned, ready to be run again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gmat.graph import rewrite
from gmat.graph.instructions import HostCall, Instruction, Map, Product
from gmat.graph.tensor import Array, Buffer, Graph, Tensor
from gmat.reference.execute import run_map, run_product

if TYPE_CHECKING:
    from gmat.reference.backend import Backend

_ALIGNMENT = 256

Phase = list[Map | Product]
# Called with its program, the first step to run and how many: more than one only if it is the
# sole stage. It does not keep its program, whose memory is thus freed as soon as it is dropped.
Stage = Callable[[Any, int, int], None]


class Workspace:
    """Scratch memory for programs that never run at the same time."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._block: Array = None

    def reserve(self, nbytes: int) -> Array:
        # Older programs keep the block they were given. Doubling bounds the sum of those.
        if self._block is None or self._block.size < nbytes:
            doubled = 0 if self._block is None else min(2 * self._block.size, nbytes + (64 << 20))
            self._block = self._backend.empty(max(nbytes, doubled), np.uint8)
        return self._block


class Program:
    """Runs every instruction by the reference. A backend overrides ``is_tuned`` and ``tuned``."""

    def __init__(self, backend: Backend, graph: Graph, workspace: Workspace) -> None:
        self.backend = backend
        self.ports = graph.ports
        self.instructions = self.rewritten(rewrite.prune(graph.instructions))
        graph.instructions = []  # tensors point at the graph: free it without the collector
        self._scratch = self._plan_scratch(workspace)
        self.arrays: Sequence[Array] = ()  # of the ports, during a run
        self.stages = self._make_stages()

    def rewritten(self, instructions: list[Instruction]) -> list[Instruction]:
        return instructions

    def is_tuned(self, instruction: Map | Product) -> bool:
        return False

    def tuned(self, phases: list[Phase]) -> Stage:
        """A stage that runs phases of instructions for which ``is_tuned`` holds."""
        raise NotImplementedError

    def run(self, steps: int, *arrays: Array) -> None:
        """Run ``steps`` times, with an array for each port in the order that they were made."""
        for port, array in zip(self.ports, arrays, strict=True):
            # The last check before kernels that check nothing.
            size = port.size * steps if port.stepped else port.size
            if array.size != size or array.dtype != port.dtype or not array.flags.c_contiguous:
                raise ValueError(f"port {port.port} needs {size} contiguous {port.dtype} numbers")
        try:
            self.replay(steps, arrays)
        finally:
            self.arrays = ()

    def replay(self, steps: int, arrays: Sequence[Array]) -> None:
        moved = [
            self.backend.asarray(array) if port.stepped else array
            for port, array in zip(self.ports, arrays, strict=True)
        ]
        try:
            self.run_stages(steps, moved)
        finally:  # the steps before a host call that raised have their results too
            for array, copy in zip(arrays, moved, strict=True):
                if copy is not array and array.flags.writeable:
                    array[...] = self.backend.to_numpy(copy)

    def run_stages(self, steps: int, arrays: Sequence[Array]) -> None:
        self.arrays = arrays
        if len(self.stages) == 1:
            self.stages[0](self, 0, steps)
            return
        for step in range(steps):
            for stage in self.stages:
                stage(self, step, 1)

    def memory(self, buffer: Buffer) -> Array:
        if buffer.port is not None:
            return self.arrays[buffer.port]
        return self._scratch[buffer] if buffer.array is None else buffer.array

    def view(self, tensor: Tensor, step: int) -> Array:
        start = tensor.offset + (step * tensor.buffer.size if tensor.buffer.stepped else 0)
        flat = self.memory(tensor.buffer).reshape(-1)
        return flat[start : start + tensor.size].reshape(tensor.shape)

    def call_host(self, call: HostCall, step: int) -> None:
        views = {tensor: self.view(tensor, step) for tensor in call.reads + call.writes}
        arrays = {tensor: self.backend.to_numpy(view) for tensor, view in views.items()}
        call.function([arrays[t] for t in call.reads], [arrays[t] for t in call.writes])
        for tensor in call.writes:
            if arrays[tensor] is not views[tensor]:
                views[tensor][...] = self.backend.asarray(arrays[tensor])

    def _run_plainly(self, first: int, count: int, instruction: Instruction) -> None:
        for step in range(first, first + count):
            if isinstance(instruction, HostCall):
                self.call_host(instruction, step)
            elif isinstance(instruction, Map):
                run_map(self.backend.xp, partial(self.view, step=step), instruction)
            else:
                run_product(self.backend.xp, partial(self.view, step=step), instruction)

    def _plan_scratch(self, workspace: Workspace) -> dict[Buffer, Array]:
        starts: dict[Buffer, int] = {}
        end = 0
        for instruction in self.instructions:
            for tensor in instruction.reads + instruction.writes:
                if tensor.buffer.is_scratch and tensor.buffer not in starts:
                    starts[tensor.buffer] = end
                    # An odd number of units, so that like buffers start in different cache sets.
                    end += (-(-tensor.buffer.nbytes // _ALIGNMENT) | 1) * _ALIGNMENT
        block = workspace.reserve(end + _ALIGNMENT)  # a kernel may read a little past a buffer
        return {b: block[start : start + b.nbytes].view(b.dtype) for b, start in starts.items()}

    def _make_stages(self) -> list[Stage]:
        stages: list[Stage] = []
        pending: list[Phase] = []
        for phase in rewrite.phases(self.instructions):
            tuned = [i for i in phase if not isinstance(i, HostCall) and self.is_tuned(i)]
            plain = [i for i in phase if i not in tuned]
            if tuned:
                pending.append(tuned)
            if plain and pending:
                stages.append(self.tuned(pending))
                pending = []
            stages += [partial(Program._run_plainly, instruction=i) for i in plain]
        return [*stages, self.tuned(pending)] if pending else stages

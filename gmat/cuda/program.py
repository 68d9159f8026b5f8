"""Programs on the GPU. A run queues all its steps, and waits only for host calls and at its end."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import cupy
import cupyx
import numpy as np

from gmat.cuda import native, source
from gmat.cuda.tables import Tables, copy_async, row_bytes
from gmat.graph import rewrite
from gmat.graph.instructions import HostCall, Instruction, Map, Product
from gmat.graph.tensor import Array, Graph, Tensor
from gmat.reference.program import Phase, Program, Stage, Workspace

if TYPE_CHECKING:
    from gmat.cuda.backend import CudaBackend

_MOST_STEPS = 64  # in one graph
_MOST_TABLE_BYTES = 8 << 20
_MOST_GRAPHS = 32


@functools.cache
def _compiled(code: str) -> Any:
    return cupy.RawModule(code=code, options=source.OPTIONS).get_function("phase").kernel


class CudaProgram(Program):
    backend: CudaBackend

    def __init__(self, backend: CudaBackend, graph: Graph, workspace: Workspace) -> None:
        super().__init__(backend, graph, workspace)
        tables = [port for port in self.ports if port.stepped]
        written = {t.buffer for instruction in self.instructions for t in instruction.writes}
        is_one_graph = len(self.stages) == 1 and isinstance(self.stages[0], _Replay)
        fitting = max(1, _MOST_TABLE_BYTES // (row_bytes(tables) or 1))
        self._most_steps = min(_MOST_STEPS, fitting) if is_one_graph else 1
        self._inputs = Tables([port for port in tables if port not in written], self._most_steps)
        self._outputs = Tables([port for port in tables if port in written], self._most_steps)
        self._staged = {p: way.view(p) for way in (self._inputs, self._outputs) for p in way.starts}
        self._pinned: dict[Tensor, Any] = {}

    def rewritten(self, instructions: list[Instruction]) -> list[Instruction]:
        return rewrite.fuse(instructions, lambda maker, _: source.is_for_cublas(maker))

    def is_tuned(self, instruction: Map | Product) -> bool:
        return isinstance(instruction, Map) or instruction.finish.dtype == np.float32

    def tuned(self, phases: list[Phase]) -> Stage:
        return _Replay(self.backend, phases)

    def replay(self, steps: int, arrays: Sequence[Array]) -> None:
        self.backend.device.use()
        on_device = [
            self._staged.get(p, array) for p, array in zip(self.ports, arrays, strict=True)
        ]
        self._inputs.reserve(steps)
        self._outputs.reserve(steps)
        for given, pinned in self._inputs.pairs(steps, arrays):
            pinned[...] = given
        done = 0
        try:
            while done < steps:
                # Powers of two, so that a few graphs serve any number of steps.
                count = 1 << min(steps - done, self._most_steps).bit_length() - 1
                self._inputs.send(done, count)
                self.run_stages(count, on_device)
                self._outputs.receive(done, count)
                done += count
        finally:
            if self._staged:
                cupy.cuda.get_current_stream().synchronize()
            for given, pinned in self._outputs.pairs(done, arrays):
                given[...] = pinned

    def address(self, tensor: Tensor, step: int = 0) -> int:
        buffer = tensor.buffer
        tables = self._inputs if buffer in self._inputs.starts else self._outputs
        offset = tensor.offset * tensor.dtype.itemsize + buffer.stepped * step * tables.stride
        return int(self.memory(buffer).data.ptr + offset)

    def call_host(self, call: HostCall, step: int) -> None:
        # Through pinned memory, which any MPI can send.
        for tensor in call.reads + call.writes:
            if tensor not in self._pinned:
                allocate = cupyx.empty_pinned if tensor.size else np.empty
                self._pinned[tensor] = allocate(tensor.shape, tensor.dtype)
        reads, writes = ([self._pinned[t] for t in way] for way in (call.reads, call.writes))
        for tensor, array in zip(call.reads, reads, strict=True):
            copy_async(array.ctypes.data, self.address(tensor), array.nbytes)
        cupy.cuda.get_current_stream().synchronize()
        call.function(reads, writes)
        for tensor, array in zip(call.writes, writes, strict=True):
            copy_async(self.address(tensor), array.ctypes.data, array.nbytes)


class _Replay:
    """Phases as kernel launches, which become a graph once the same memory comes a second time."""

    def __init__(self, backend: CudaBackend, phases: list[Phase]) -> None:
        def zeros(size: int) -> Tensor:
            return Graph(backend).constant(np.zeros(size, np.uint32), np.uint32)

        self._work: list[Product | source.Launch] = []
        for phase in phases:
            large = [i for i in phase if isinstance(i, Product) and source.is_for_cublas(i)]
            others = [i for i in phase if i not in large]
            self._work += [*source.launches(others, backend.processors, zeros), *large]
        self._graphs: dict[tuple[int, ...], dict[int, Any]] = {}

    def __call__(self, program: CudaProgram, _: int, steps: int) -> None:
        stream = cupy.cuda.get_current_stream()
        addresses = tuple(program.memory(port).data.ptr for port in program.ports)
        graphs = self._graphs.get(addresses)
        if graphs is None:  # this also compiles, and starts cuBLAS, which a capture must not see
            self._launch(program, steps, stream)
            if len(self._graphs) >= _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[addresses] = {}
            return
        if steps not in graphs:
            graphs[steps] = _capture(functools.partial(self._launch, program, steps))
        graphs[steps].launch(stream)

    def _launch(self, program: CudaProgram, steps: int, stream: Any) -> None:
        backend = program.backend
        for step in range(steps):
            for work in self._work:
                if isinstance(work, Product):
                    tensors = *work.left.tensors, *work.right.tensors, *work.writes
                    left, right, out = (program.address(tensor, step) for tensor in tensors)
                    backend.blas.multiply(work, left, right, out, stream)
                    continue
                words = [
                    program.address(w, step) if isinstance(w, Tensor) else w for w in work.words
                ]
                arguments = np.array(words, np.int64)
                native.launch(
                    _compiled(work.source), work.blocks, arguments, stream, backend.overlaps
                )


def _capture(launch: Callable[[Any], None]) -> Any:
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    try:
        launch(stream)
    finally:
        graph = stream.end_capture()
    return graph

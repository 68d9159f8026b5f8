"""The tuned CPU backend: the reference, with fused Numba kernels where they are faster."""

from typing import Any

import numpy as np

from gmat import host
from gmat.cpu import target
from gmat.cpu.layout import MOST_THREADS
from gmat.cpu.partition import partition
from gmat.cpu.pieces import pieces
from gmat.cpu.plan import Plan
from gmat.cpu.strands import Strands
from gmat.cpu.threads import Team
from gmat.graph import rewrite
from gmat.graph.instructions import Instruction, Map, Product
from gmat.graph.tensor import Graph
from gmat.reference.backend import Backend
from gmat.reference.program import Phase, Program, Stage, Workspace


class CpuBackend(Backend):
    name = "cpu"
    piece_bytes = 16 << 20

    def __init__(self) -> None:
        self.team = Team()

    def describe(self) -> dict[str, str]:
        return {"processor": target.CPU, "vector width": f"{8 * target.VECTOR_BYTES} bits"}

    def beats_matmul(self, rows: int, depth: int, columns: int, dtype: np.dtype[Any]) -> bool:
        is_large = rows * depth * columns >= 1 << 24 and min(rows, columns) >= 16
        return is_large and dtype == np.float32

    def program(self, graph: Graph, workspace: Workspace) -> Program:
        return CpuProgram(self, graph, workspace)


class CpuProgram(Program):
    backend: CpuBackend

    def rewritten(self, instructions: list[Instruction]) -> list[Instruction]:
        return rewrite.fuse(instructions)

    def is_tuned(self, instruction: Map | Product) -> bool:
        # Float64 products go to NumPy's BLAS.
        return isinstance(instruction, Map) or instruction.finish.dtype == np.float32

    def tuned(self, phases: list[Phase]) -> Stage:
        threads = min(host.threads(), MOST_THREADS)
        strands = Strands(self.instructions, threads)
        levels = strands.levels([instruction for phase in phases for instruction in phase])
        shared_out = [partition(at.others, threads, pieces(strands, at.strand)) for at in levels]
        return Plan(self, shared_out, self.backend.team)

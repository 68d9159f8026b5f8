"""The tuned CPU backend: the reference, with fused Numba kernels where they are faster."""

from typing import Any

import numpy as np

from gmat import host
from gmat.cpu import target
from gmat.cpu.fusion import is_faster_apart
from gmat.cpu.layout import CHUNK, MOST_THREADS
from gmat.cpu.ownership import Ownership
from gmat.cpu.partition import Block, partition
from gmat.cpu.pieces import pieces
from gmat.cpu.plan import Plan
from gmat.cpu.strands import Level, Strands
from gmat.cpu.threads import Team
from gmat.graph import rewrite
from gmat.graph.instructions import Instruction, Map, Product
from gmat.graph.tensor import Graph
from gmat.reference.backend import Backend
from gmat.reference.program import Phase, Program, Stage, Workspace


class CpuBackend(Backend):
    name = "cpu"
    piece_bytes = 16 << 20
    is_bound_by_arithmetic = True

    def __init__(self) -> None:
        self.team = Team()

    def describe(self) -> dict[str, str]:
        facts = {"processor": target.CPU, "vector width": f"{8 * target.VECTOR_BYTES} bits"}
        return facts | ({"bfloat16": "yes"} if target.HAS_BF16 else {})

    def beats_matmul(self, rows: int, depth: int, columns: int, dtype: np.dtype[Any]) -> bool:
        is_large = depth * columns >= 1 << 17 or rows * depth * columns >= 1 << 24
        return is_large and rows > 1 and columns >= 16 and dtype == np.float32

    def piece_rows(self, row_bytes: int, weight_bytes: int) -> int:
        # Once each panel serves a whole chunk, and Python's share is small, more only takes memory.
        enough = max(CHUNK * host.threads() // 2, (4 << 20) // row_bytes)
        return min(enough, super().piece_rows(row_bytes, weight_bytes))

    def program(self, graph: Graph, workspace: Workspace) -> Program:
        return CpuProgram(self, graph, workspace)


class CpuProgram(Program):
    backend: CpuBackend

    replay = Program.run_stages  # the tables are where the kernels read them already

    def rewritten(self, instructions: list[Instruction]) -> list[Instruction]:
        self._threads = min(host.threads(), MOST_THREADS)
        self._ownership = Ownership(rewrite.fuse(instructions, is_faster_apart), self._threads)
        return self._ownership.program

    def is_tuned(self, instruction: Map | Product) -> bool:
        # Float64 products go to NumPy's BLAS.
        return isinstance(instruction, Map) or instruction.finish.dtype == np.float32

    def tuned(self, phases: list[Phase]) -> Stage:
        strands = Strands(self.instructions, self._threads)
        levels = strands.levels([instruction for phase in phases for instruction in phase])
        return Plan(self, [self._share_out(strands, level) for level in levels], self.backend.team)

    def _share_out(self, strands: Strands, level: Level) -> list[list[Block]]:
        given, free = pieces(strands, level.strand), []
        for instruction in level.others:
            owned = self._ownership.blocks(instruction)
            free += [] if owned else [instruction]
            for thread, block in owned.items():
                given += [[] for _ in range(len(given), thread + 1)]
                given[thread].append(block)
        return partition(free, self._threads, given)

"""The tuned CPU backend: the reference, with fused Numba kernels where they are faster."""

import numpy as np

from gmat.cpu.plan import Plan
from gmat.cpu.threads import Team
from gmat.graph import rewrite
from gmat.graph.instructions import Instruction, Map, Product
from gmat.graph.tensor import Graph
from gmat.reference.backend import Backend
from gmat.reference.program import Phase, Program, Stage, Workspace


class CpuBackend(Backend):
    name = "cpu"
    piece_bytes = 4 << 20

    def __init__(self) -> None:
        self.team = Team()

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
        return Plan(self, phases, self.backend.team)

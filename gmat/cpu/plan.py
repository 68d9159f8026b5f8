"""Phases of instructions as tables of bound kernel calls, which ``kernels.team`` replays."""

from collections.abc import Sequence

import numpy as np

from gmat import host
from gmat.cpu import layout
from gmat.cpu.loader import kernel_address
from gmat.cpu.partition import partition
from gmat.cpu.threads import Team
from gmat.graph.instructions import Map, Matrix, Product
from gmat.graph.signature import Word, signature
from gmat.graph.tensor import Tensor
from gmat.reference.program import Phase, Program


def _sparse_percent(columns: int) -> int:
    """Up to what share of non-zeros walking a list beats the dense tile."""
    return 55 if columns > 32 else 30


def _matrix_words(matrix: Matrix) -> list[Word]:
    tensor, starts = matrix.tensor or 0, matrix.starts or 0
    return [tensor, starts, matrix.columns, matrix.run, matrix.run_stride, matrix.transposed]


class Plan:
    def __init__(self, program: Program, phases: list[Phase], team: Team) -> None:
        self._team = team
        self._tables: list[object] = []  # keeps alive what the kernels have addresses of
        self._patches: list[Word] = []
        threads = min(host.threads(), layout.MOST_THREADS)
        phase_table: list[Word] = []
        self._threads = 1
        for phase in phases:
            bound = {instruction: self._bind(program, instruction) for instruction in phase}
            parts = partition(phase, threads)
            tasks = [(*bound[b.instruction], *b.rows, *b.columns) for part in parts for b in part]
            start = self._table(program, [word for task in tasks for word in task])
            edges = start + 8 * layout.TASK_WORDS * np.cumsum([0, *map(len, parts)])
            phase_table += [len(parts), *edges.tolist(), *[0] * (threads - len(parts))]
            self._threads = max(self._threads, len(parts))
        self._ports = np.zeros(len(program.ports), np.int64)
        self._address = self._table(
            program,
            [
                self._table(program, phase_table),
                len(phases),
                threads + 2,
                self._table(program, self._patches),
                len(self._patches) // layout.PATCH_WORDS,
                self._ports.ctypes.data,
            ],
        )

    def __call__(self, program: Program, first_step: int, steps: int) -> None:
        if first_step == 0:
            self._ports[:] = [program.memory(port).ctypes.data for port in program.ports]
        self._team.run(self._address, self._threads, first_step, steps)

    def _bind(self, program: Program, instruction: Map | Product) -> tuple[int, int]:
        """The addresses of an instruction's kernel and of its words."""
        if isinstance(instruction, Map):
            kind, words = signature(instruction)
            return kernel_address("elementwise", kind), self._table(program, words)
        # Blocks of even depth, in whole vectors.
        blocks = max(1, -(-instruction.depth // layout.DEPTH))
        block_depth = max(1, -(-instruction.depth // (16 * blocks))) * 16
        return kernel_address("product"), self._table(
            program,
            [
                *_matrix_words(instruction.left),
                *_matrix_words(instruction.right),
                instruction.depth,
                block_depth,
                _sparse_percent(instruction.finish.columns),
                *self._bind(program, instruction.finish),
            ],
        )

    def _table(self, program: Program, words: Sequence[Word]) -> int:
        """Store words where a kernel can read them, and return their address."""
        table = np.zeros(len(words), np.int64)
        self._tables.append(table)
        address: int = table.ctypes.data
        for i, word in enumerate(words):
            if not isinstance(word, Tensor):
                table[i] = word
                continue
            buffer, offset = word.buffer, word.offset * word.dtype.itemsize
            if buffer.port is None:
                table[i] = program.memory(buffer).ctypes.data + offset
            else:
                self._patches += [
                    address + 8 * i,
                    buffer.port,
                    offset,
                    buffer.stepped * buffer.nbytes,
                ]
        return address

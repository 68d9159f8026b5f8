"""Phases of blocks as tables of bound kernel calls, which ``kernels.team`` replays."""

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np

from gmat.cpu import layout
from gmat.cpu.blocking import is_rounded, product_words
from gmat.cpu.loader import kernel_address
from gmat.cpu.partition import Block
from gmat.cpu.threads import Team
from gmat.graph.instructions import Map, Product
from gmat.graph.signature import Word, signature
from gmat.graph.tensor import Buffer, Tensor
from gmat.reference.program import Program


class _Tables:
    """Writes words where kernels can read them."""

    def __init__(self, program: Program) -> None:
        self.kept: list[object] = []  # all that the kernels have addresses of
        self.patches: list[Word] = []
        self._program = program
        self._addresses: dict[Buffer, int] = {}
        self._maps: dict[Map, tuple[int, list[Word]]] = {}

    def bind(self, instruction: Map | Product, shifts: Mapping[Buffer, int]) -> tuple[int, int]:
        """The addresses of an instruction's kernel and of its words."""
        if isinstance(instruction, Map):
            if instruction not in self._maps:
                kind, words = signature(instruction)
                self._maps[instruction] = kernel_address("elementwise", kind), words
            kernel, words = self._maps[instruction]
            return kernel, self.write(words, shifts)
        finish = self.bind(instruction.finish, shifts)
        words = product_words(instruction, finish, shifts)
        return kernel_address("product", is_rounded(instruction)), self.write(words, shifts)

    def write(self, words: Sequence[Word], shifts: Mapping[Buffer, int] | None = None) -> int:
        table = np.zeros(len(words), np.int64)
        self.kept.append(table)
        address: int = table.ctypes.data
        for i, word in enumerate(words):
            if not isinstance(word, Tensor):
                table[i] = word
                continue
            buffer = word.buffer
            offset = (word.offset + (shifts or {}).get(buffer, 0)) * word.dtype.itemsize
            if buffer.port is not None:
                self.patches += [
                    address + 8 * i,
                    buffer.port,
                    offset,
                    buffer.stepped * buffer.nbytes,
                ]
                continue
            if buffer not in self._addresses:
                self.kept.append(memory := self._program.memory(buffer))
                self._addresses[buffer] = memory.ctypes.data
            table[i] = self._addresses[buffer] + offset
        return address


class Plan:
    def __init__(self, program: Program, phases: list[list[list[Block]]], team: Team) -> None:
        """Each phase has a list of blocks for each of its threads."""
        self._team = team
        self._threads = max(map(len, phases))
        self._ports = (ctypes.c_int64 * len(program.ports))()
        tables = _Tables(program)
        phase_words: list[Word] = []
        for parts in phases:
            blocks = [block for part in parts for block in part]
            tasks = [(*tables.bind(b.instruction, b.shifts), *b.rows, *b.columns) for b in blocks]
            start = tables.write([word for task in tasks for word in task])
            edges = start + 8 * layout.TASK_WORDS * np.cumsum([0, *map(len, parts)])
            phase_words += [len(parts), *edges.tolist(), *[0] * (self._threads - len(parts))]
        self._address = tables.write(
            [
                *(tables.write(phase_words), len(phases), self._threads + 2),
                *(tables.write(tables.patches), len(tables.patches) // layout.PATCH_WORDS),
                ctypes.addressof(self._ports),
            ]
        )
        self._kept = tables.kept

    def __call__(self, program: Program, first_step: int, steps: int) -> None:
        if first_step == 0:
            self._ports[:] = [*map(id, program.arrays)]
        self._team.run(self._address, self._threads, first_step, steps)

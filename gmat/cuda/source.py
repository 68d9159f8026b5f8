"""From the instructions of a phase to CUDA source. It needs no GPU.

A small step is bound by launches, so one kernel runs a whole phase: each instruction is a job,
which gets a range of the kernel's blocks.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gmat import noise
from gmat.cuda import tiles
from gmat.cuda.map_source import map_class
from gmat.cuda.tiles import THREADS, WARP, blocks_of
from gmat.graph.instructions import Kind, Map, Matrix, Product
from gmat.graph.signature import Signature, Word, signature
from gmat.graph.tensor import Tensor

OPTIONS = ("--std=c++17",)
_SMALLEST_CUBLAS_PRODUCT = 400e6  # multiplications
_MOST_WORDS = 500  # a kernel's arguments may take 4 KB


@dataclass(frozen=True)
class Routine:
    """All that a job's code depends on."""

    call: str  # a template of `maps.cuh` or `product.cuh`, with `{}` for the map's class
    signature: Signature
    width: int
    shared_floats: int = 1


@dataclass(frozen=True)
class Job:
    routine: Routine
    blocks: int
    words: list[Word]


def is_for_cublas(instruction: Map | Product) -> bool:
    """Whether cuBLAS's speed outweighs a pass of its own for what follows the product."""
    if isinstance(instruction, Map):
        return False
    factors, grid = (instruction.left, instruction.right), instruction.finish
    is_plain = all(m.tensor is not None and m.starts is None for m in factors)
    return is_plain and grid.rows * grid.columns * instruction.depth >= _SMALLEST_CUBLAS_PRODUCT


def _width(instruction: Map) -> int:
    """How many neighbouring numbers a thread can move at once."""
    wide = (Kind.ELEMENT, Kind.COLUMN, Kind.GATHERED)
    tensors = [o.tensors[0] for o in instruction.operands if o.kind in wide] + instruction.writes
    is_aligned = not any(n % 4 for n in (instruction.columns, *(t.offset for t in tensors)))
    return 4 if is_aligned and not instruction.formula.reductions else 1


def _map_job(instruction: Map) -> Job:
    kind, words = signature(instruction)
    width = _width(instruction)
    if instruction.formula.reductions:
        call, blocks = "map_rows<{}>", blocks_of(instruction.rows, THREADS // WARP)
    else:
        size = instruction.rows * instruction.columns
        call, blocks = "map_places<{}>", blocks_of(size, THREADS * width)
    return Job(Routine(call, kind, width), blocks, [instruction.rows, *words])


def _factor(matrix: Matrix, along_depth: bool, extent: int, depth: int, own: int) -> str:
    source = "ONES" if matrix.tensor is None else "PLAIN" if matrix.starts is None else "PATCHES"
    offset = matrix.tensor.offset if matrix.tensor else 0
    width = 1 if any(n % 4 for n in (matrix.columns, matrix.alignment, offset)) else 4
    return f"Factor<{source}, {int(along_depth)}, {width}, {extent}, {depth}, {own}>"


def _product_job(instruction: Product, processors: int, zeros: Callable[[int], Tensor]) -> Job:
    left, right, finish = instruction.left, instruction.right, instruction.finish
    tile, splits = tiles.choose(finish.rows, finish.columns, instruction.depth, processors)
    count = blocks_of(finish.rows, tile.rows) * blocks_of(finish.columns, tile.columns)
    arguments = [
        *map(str, tile),
        _factor(left, not left.transposed, tile.rows, tile.depth, tile.own_rows),
        _factor(right, right.transposed, tile.columns, tile.depth, 4),
    ]
    kind, finish_words = signature(finish)
    words: list[Word] = []
    for m in (left, right):
        words += [m.tensor or 0, m.starts or 0, m.rows, m.columns, m.run, m.run_stride]
    split_depth = blocks_of(instruction.depth, splits * tile.depth) * tile.depth
    words += [finish.rows, instruction.depth, splits, split_depth]
    words += (
        [zeros(count * splits * tile.rows * tile.columns), zeros(count)] if splits > 1 else [0, 0]
    )
    call = f"product<{', '.join(arguments)}, {{}}>"
    routine = Routine(call, kind, _width(finish), tile.shared_floats)
    return Job(routine, count * splits, words + finish_words)


@dataclass(frozen=True)
class Launch:
    source: str
    blocks: int
    words: list[Word]


def launches(
    phase: Sequence[Map | Product], processors: int, zeros: Callable[[int], Tensor]
) -> list[Launch]:
    """``zeros(n)`` gives n words of 32 bits that are zero at first and belong to one job."""
    jobs = [
        _map_job(i) if isinstance(i, Map) else _product_job(i, processors, zeros) for i in phase
    ]
    # Blocks start in order, so the longest go first.
    jobs.sort(key=lambda job: -job.routine.shared_floats)
    groups: list[list[Job]] = []
    for job in jobs:
        if not groups or sum(1 + len(j.words) for j in (*groups[-1], job)) > _MOST_WORDS:
            groups.append([])
        groups[-1].append(job)
    return [
        Launch(
            _source(tuple((job.routine, len(job.words)) for job in group)),
            sum(job.blocks for job in group),
            [
                *np.cumsum([job.blocks for job in group]).tolist(),
                *(w for j in group for w in j.words),
            ],
        )
        for group in groups
    ]


@functools.cache
def _preamble() -> str:
    names = "SALT_STRIDE", "FIRST_MULTIPLIER", "SECOND_MULTIPLIER"
    lines = [f"constexpr unsigned {name} = {getattr(noise, name)}u;" for name in names]
    folder = Path(__file__).with_name("kernels")
    return "\n".join(lines + [(folder / name).read_text() for name in ("maps.cuh", "product.cuh")])


@functools.lru_cache(1024)
def _source(jobs: tuple[tuple[Routine, int], ...]) -> str:
    """The words are where each job's blocks end, and then each job's own."""
    routines = list(dict.fromkeys(routine for routine, _ in jobs))
    starts = np.cumsum([len(jobs), *(count for _, count in jobs)])
    return "\n".join(
        [
            _preamble(),
            *(map_class(f"Map{i}", r.signature, r.width) for i, r in enumerate(routines)),
            f"struct Words {{ word at[{starts[-1]}]; }};",
            'extern "C" __global__ void __launch_bounds__(THREADS, 2)',
            "phase(const __grid_constant__ Words words) {",
            f"__shared__ __align__(16) float shared[{max(r.shared_floats for r in routines)}];",
            f"int routine = 0, start = {starts[0]}, block = blockIdx.x;",
            *(
                f"if (blockIdx.x >= words.at[{i - 1}]) routine = {routines.index(routine)}, "
                f"start = {starts[i]}, block = blockIdx.x - words.at[{i - 1}];"
                for i, (routine, _) in enumerate(jobs)
                if i
            ),
            "wait_for_earlier_kernels();",
            *(
                f"if (routine == {i}) "
                f"return {r.call.format(f'Map{i}')}(words.at + start, block, shared);"
                for i, r in enumerate(routines)
            ),
            "}",
        ]
    )

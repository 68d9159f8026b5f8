"""Asking for memory ahead of its use, a little at a time, so that it arrives under the arithmetic.

A product reads and writes short runs that lie far apart, which the processor does not see coming.
"""

from numba import int8

from gmat.cpu import layout
from gmat.cpu.kernels.machine import Pointer, helper, pointer, prefetch, prefetch_to_write
from gmat.cpu.layout import TILE_ROWS

_LINE = 64

# A way through the lines of the next panel, in bytes: the next line, the end of its run, the
# runs' stride and length, and the end of the last.
Trickle = tuple[int, int, int, int, int]
# The table of the arrays that the finishing map writes (see ``layout``), and where rows lie in
# them: the place of the chunk's first, their stride, and their length, which is 0 for no arrays.
Results = tuple[Pointer, int, int, int]


@helper
def trickle_of(matrix: Pointer, block: tuple[int, ...]) -> Trickle:
    """For a block (row, rows, column, columns) of a factor."""
    row, rows, column, columns = block
    if matrix[layout.TRANSPOSED]:
        row, rows, column, columns = column, columns, row, rows
    stride = 4 * matrix[layout.STRIDE]
    start = matrix[layout.ADDRESS] + row * stride + 4 * column
    return start, start + 4 * columns, stride, 4 * columns, start + rows * stride * min(columns, 1)


@helper
def ask_for_line(trickle: Trickle) -> Trickle:
    at, run_end, stride, length, end = trickle
    if at < end:
        prefetch(pointer(at, int8), 0)
        at += _LINE
        if at >= run_end:
            run_end += stride
            at = run_end - length
    return at, run_end, stride, length, end


@helper
def ask_for_results(results: Results, row: int, width: int) -> None:
    """Of the tile after the one at ``row``."""
    arrays, place, stride, columns = results
    for i in range(arrays[0] if columns else 0):
        start, size = pointer(arrays[1 + 2 * i], int8), arrays[2 + 2 * i]
        for r in range(row + TILE_ROWS, row + 2 * TILE_ROWS):
            at = (place + r * stride) * size
            end = at + min(columns, width) * size
            while at < end:
                prefetch_to_write(start, at)
                at += _LINE

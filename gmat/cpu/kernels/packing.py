"""Finding a block of a product's factor, and copying it where the tiles read it faster so."""

from numba import float32, int32

from gmat.cpu.kernels.machine import Pointer, advance, helper, pointer
from gmat.cpu.kernels.vectors import load, load_first, store, transpose_square
from gmat.cpu.layout import ADDRESS, LANES, RUN, RUN_STRIDE, STARTS, STRIDE, TRANSPOSED


@helper
def copy(target: Pointer, source: Pointer, count: int) -> None:
    """Zeros follow, up to the end of the last vector."""
    i = 0
    while i + LANES <= count:
        store(target, i, load(source, i, LANES))
        i += LANES
    if i < count:
        store(target, i, load_first(source, i, count - i, LANES))


@helper
def _copy_patches(target: Pointer, stride: int, matrix: Pointer, block: tuple[int, ...]) -> None:
    row, rows, column, columns = block
    image, starts = pointer(matrix[ADDRESS], float32), pointer(matrix[STARTS], int32)
    run, run_stride = matrix[RUN], matrix[RUN_STRIDE]
    for r in range(rows):
        start, skipped, done = starts[row + r] + column // run * run_stride, column % run, 0
        while done < columns:
            count = min(run - skipped, columns - done)
            copy(advance(target, r * stride + done), advance(image, start + skipped), count)
            start, skipped, done = start + run_stride, 0, done + count


@helper
def pack(target: Pointer, stride: int, matrix: Pointer, block: tuple[int, ...]) -> None:
    """Copy ``block`` (row, rows, column, columns) of a matrix to rows ``stride`` apart.

    Transposed patches are only ever a left factor, which is read in place.
    """
    row, rows, column, columns = block
    source, source_stride = pointer(matrix[ADDRESS], float32), matrix[STRIDE]
    if matrix[TRANSPOSED]:
        source = advance(source, column * source_stride + row)
        for c in range(0, columns, LANES):
            for r in range(0, rows, LANES):
                square = advance(source, c * source_stride + r)
                sizes = source_stride, columns - c, rows - r
                transpose_square(advance(target, r * stride + c), stride, square, sizes)
    elif matrix[STARTS]:
        _copy_patches(target, stride, matrix, block)
    else:
        for r in range(rows):
            start = (row + r) * source_stride + column
            copy(advance(target, r * stride), advance(source, start), columns)

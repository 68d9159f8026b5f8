"""Bringing a block of a product's factor into scratch memory, in the form that the tiles read."""

from numba import float32, int32

from gmat.cpu.kernels.machine import Pointer, advance, helper, pointer
from gmat.cpu.kernels.vectors import list_nonzeros, load, load_first, store, transpose_square
from gmat.cpu.layout import (
    ADDRESS,
    CHUNK,
    LANES,
    LEFT_STRIDE,
    RUN,
    RUN_STRIDE,
    STARTS,
    STRIDE,
    TILE_ROWS,
    TRANSPOSED,
)

DENSE = -1  # in place of a row's count of non-zeros


@helper
def _copy(target: Pointer, source: Pointer, count: int) -> None:
    """Zeros follow, up to the end of the last vector."""
    i = 0
    while i + LANES <= count:
        store(target, i, load(source, i, LANES))
        i += LANES
    if i < count:
        store(target, i, load_first(source, i, count - i, LANES))


@helper
def _copy_patches(
    target: Pointer, stride: int, matrix: Pointer, row: int, rows: int, column: int, columns: int
) -> None:
    image, starts = pointer(matrix[ADDRESS], float32), pointer(matrix[STARTS], int32)
    run, run_stride = matrix[RUN], matrix[RUN_STRIDE]
    skipped = column % run
    first_run = column // run * run_stride
    for r in range(rows):
        start = starts[row + r] + first_run
        done = min(run - skipped, columns)
        _copy(advance(target, r * stride), advance(image, start + skipped), done)
        while done < columns:
            start += run_stride
            _copy(
                advance(target, r * stride + done), advance(image, start), min(run, columns - done)
            )
            done += run


@helper
def pack(
    target: Pointer,
    stride: int,
    matrix: Pointer,
    block: tuple[int, int, int, int],
    spare: Pointer,
) -> None:
    """Copy ``block`` (row, rows, column, columns) of any matrix to rows ``stride`` apart."""
    row, rows, column, columns = block
    source, source_stride = pointer(matrix[ADDRESS], float32), matrix[STRIDE]
    if not matrix[ADDRESS]:
        for r in range(rows):
            for c in range(columns):
                target[r * stride + c] = 1
    elif matrix[TRANSPOSED]:
        source = advance(source, column * source_stride + row)
        if matrix[STARTS]:
            source, source_stride = spare, CHUNK
            _copy_patches(spare, source_stride, matrix, column, columns, row, rows)
        for c in range(0, columns, LANES):
            for r in range(0, rows, LANES):
                square = advance(source, c * source_stride + r)
                sizes = source_stride, columns - c, rows - r
                transpose_square(advance(target, r * stride + c), stride, square, sizes)
    elif matrix[STARTS]:
        _copy_patches(target, stride, matrix, row, rows, column, columns)
    else:
        for r in range(rows):
            start = (row + r) * source_stride + column
            _copy(advance(target, r * stride), advance(source, start), columns)


@helper
def list_sparse_rows(
    left: Pointer,
    rows: int,
    depth: int,
    most: int,
    lists: tuple[Pointer, Pointer, Pointer],
) -> None:
    """List the non-zeros of each row, one row after another, except in tiles that look dense.

    A tile is judged by its first row, which may have ``most`` non-zeros. Rows that do not fill a
    tile are always listed.
    """
    counts, values, places = lists
    end = r = 0
    while r < rows:
        start = end
        for k in range(0, depth, LANES):
            vector = load_first(left, r * LEFT_STRIDE + k, depth - k, LANES)
            end += list_nonzeros(advance(values, end), advance(places, end), vector, k)
        if end - start > most and r % TILE_ROWS == 0 and r + TILE_ROWS <= rows:
            counts[r] = DENSE
            end = start
            r += TILE_ROWS
        else:
            counts[r] = end - start
            r += 1

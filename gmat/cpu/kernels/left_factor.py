"""Surveying a block of a product's left factor: where its numbers lie, and which are not zero.

The number at (r, k) is ``pointer(row_starts[r])[offsets[k]]``, which describes a convolution's
patches too, transposed or not, so they are read in place.

Each tile of rows is then multiplied in one of three ways, which ``counts`` records:

- ``counts[r] >= 0``: row by row, from a list of that many values and their places k;
- ``counts[r] == WHOLE``: as a tile, at every k;
- ``counts[r] < WHOLE``: as a tile, at the ``WHOLE - 1 - counts[r]`` places where any of its rows is
  not zero. The lists then hold their offsets in place of values.
"""

from numba import float32, int32, int64

from gmat.cpu import layout
from gmat.cpu.kernels.machine import Pointer, address_of, helper, pointer, prefetch
from gmat.cpu.kernels.packing import pack
from gmat.cpu.kernels.vectors import count_from, either, load, load_first, store_where_nonzero
from gmat.cpu.layout import LANES, LEFT_STRIDE, TILE_ROWS

WHOLE = -1


@helper
def _locate(matrix: Pointer, scratch: int, block: tuple[int, ...]) -> bool:
    """Fill ``row_starts`` and ``offsets``. Returns whether a row can be read in vectors."""
    row, rows, k, depth = block
    row_starts = pointer(scratch + 4 * layout.ROW_STARTS_AT, int64)
    offsets = pointer(scratch + 4 * layout.OFFSETS_AT, int32)
    copied = pointer(scratch + 4 * layout.LEFT_AT, float32)
    base, stride, is_transposed = (
        matrix[layout.ADDRESS],
        matrix[layout.STRIDE],
        matrix[layout.TRANSPOSED],
    )
    if matrix[layout.STARTS]:
        starts, run = pointer(matrix[layout.STARTS], int32), matrix[layout.RUN]
        first, count = (row, rows) if is_transposed else (k, depth)
        run_start, within = first // run * matrix[layout.RUN_STRIDE], first % run
        for i in range(count):
            if is_transposed:
                row_starts[i] = base + 4 * (run_start + within)
            else:
                offsets[i] = run_start + within
            within += 1
            if within == run:
                run_start, within = run_start + matrix[layout.RUN_STRIDE], 0
        if is_transposed:
            for i in range(depth):
                offsets[i] = starts[k + i]
            return False
        for r in range(rows):
            row_starts[r] = base + 4 * starts[row + r]
        return bool(run % LANES == 0)
    if not base:
        for i in range(depth):
            copied[i] = 1
        base, stride = address_of(copied), 0
    elif is_transposed:
        pack(copied, int64(LEFT_STRIDE), matrix, block)
        base, stride = address_of(copied), LEFT_STRIDE
    else:
        base += 4 * (row * stride + k)
    for r in range(rows):
        row_starts[r] = base + 4 * r * stride
    for i in range(depth):
        offsets[i] = i
    return True


@helper
def survey(matrix: Pointer, scratch: int, block: tuple[int, ...], most: int) -> None:
    """A tile is listed row by row if its first row has no more than ``most`` non-zeros."""
    _, rows, _, depth = block
    is_in_vectors = _locate(matrix, scratch, block)
    counts = pointer(scratch + 4 * layout.COUNTS_AT, int32)
    row_starts = pointer(scratch + 4 * layout.ROW_STARTS_AT, int64)
    offsets = pointer(scratch + 4 * layout.OFFSETS_AT, int32)
    values = pointer(scratch + 4 * layout.VALUES_AT, float32)
    places = pointer(scratch + 4 * layout.PLACES_AT, int32)
    end = r = 0
    while r < rows:
        if not is_in_vectors:
            counts[r] = WHOLE
            for spare in range(rows, r + TILE_ROWS):  # a last, partial tile repeats a row
                row_starts[spare] = row_starts[r]
            r += TILE_ROWS
            continue
        start, row = end, pointer(row_starts[r], float32)
        starts_tile = r % TILE_ROWS == 0 and r + TILE_ROWS <= rows
        for k in range(0, 0 if starts_tile and most < 0 else depth, LANES):
            prefetch(pointer(row_starts[min(r + 12, rows - 1)], float32), offsets[k])
            vector = load_first(row, offsets[k], depth - k, LANES)
            store_where_nonzero(places, end, count_from(k, LANES), vector)
            end += store_where_nonzero(values, end, vector, vector)
        if not starts_tile or end - start <= most:
            # An odd list gets a zero more, which is cheaper than a branch that cannot be guessed.
            values[end], places[end] = 0, places[start]
            end += (end - start) & 1
            counts[r] = end - start
            r += 1
            continue
        is_full = most >= 0 and end - start > depth - depth // 8
        end = start
        for k in range(0, 0 if is_full else depth, LANES):
            seen = load_first(row, offsets[k], depth - k, LANES)
            for other in range(1, TILE_ROWS):
                more = pointer(row_starts[r + other], float32)
                seen = either(seen, load_first(more, offsets[k], depth - k, LANES))
            store_where_nonzero(places, end, count_from(k, LANES), seen)
            end += store_where_nonzero(values, end, load(offsets, k, LANES), seen)
        counts[r] = WHOLE if is_full else WHOLE - 1 - (end - start)
        r += TILE_ROWS

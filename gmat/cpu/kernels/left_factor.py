"""Surveying a block of a product's left factor: where its numbers lie, and which are not zero.

The number at (r, k) is ``pointer(row_starts[r])[k]``, or ``[offsets[k]]`` if the block is
scattered. That describes a convolution's patches, transposed or not, so they are read in place.

Two words of ``masks`` for each row have a bit for each k that must be multiplied. Where
``is_tile[r]``, the rows from r on are multiplied together, by the first one's masks. If not,
they go one by one, and ``row_starts[r]`` leads to all their non-zeros, side by side.
"""

from typing import Any

from numba import float32, int32, int64

from gmat.cpu import layout
from gmat.cpu.kernels.machine import (
    Pointer,
    address_of,
    advance,
    count_bits,
    helper,
    inlined,
    item_size,
    pointer,
    pointer_like,
)
from gmat.cpu.kernels.nonzeros import either, nonzero_lanes, nonzeros_first
from gmat.cpu.kernels.packing import pack
from gmat.cpu.kernels.vectors import load_first, store
from gmat.cpu.layout import LANES, LEFT_STRIDE, TILE_ROWS


@inlined
def _locate_patches(matrix: Pointer, scratch: int, block: tuple[int, ...]) -> None:
    row, rows, k, depth = block
    row_starts = pointer(scratch + layout.ROW_STARTS_AT, int64)
    offsets = pointer(scratch + layout.OFFSETS_AT, int32)
    base, is_transposed = matrix[layout.ADDRESS], matrix[layout.TRANSPOSED]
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
    else:
        for r in range(rows):
            row_starts[r] = base + 4 * starts[row + r]


@inlined
def _locate(matrix: Pointer, copied: Pointer, scratch: int, block: tuple[int, ...]) -> bool:
    """Fill ``row_starts``. Returns whether the block is scattered."""
    row, rows, k, depth = block
    base, stride = matrix[layout.ADDRESS], 4 * matrix[layout.STRIDE]
    if not base:
        for i in range(depth):
            pointer(address_of(copied), float32)[i] = 1
        base, stride = address_of(copied), 0
    elif matrix[layout.IS_PACKED]:
        pack(copied, int64(LEFT_STRIDE), matrix, block)
        base, stride = address_of(copied), item_size(copied) * LEFT_STRIDE
    elif matrix[layout.STARTS]:
        _locate_patches(matrix, scratch, block)
        return True
    else:
        base += row * stride + 4 * k
    for r in range(rows):
        pointer(scratch + layout.ROW_STARTS_AT, int64)[r] = base + r * stride
    return False


def _marker(rows: int) -> Any:
    @helper
    def mark_nonzeros(
        masks: Pointer, row_starts: Pointer, values: Pointer, steps: tuple[Pointer, int]
    ) -> int:
        """Mark and count the places where any row is not zero. A single row's go to ``values``."""
        (offsets, depth), count = steps, 0
        for half in range(2):
            mask = 0
            for k in range(64 * half, min(depth, 64 * half + 64), LANES):
                at = offsets[k] if address_of(offsets) else k
                seen = load_first(pointer_like(row_starts[0], values), at, depth - k, LANES)
                for r in range(1, rows):
                    more = load_first(pointer_like(row_starts[r], values), at, depth - k, LANES)
                    seen = either(seen, more)
                if rows == 1:
                    store(values, count, nonzeros_first(seen))
                mask |= nonzero_lanes(seen) << (k & 63)
                count += count_bits(nonzero_lanes(seen))
            masks[half] = mask
            if rows == 1 and item_size(values) == 2:  # bfloat16 goes in pairs
                values[count] = 0
                count += count & 1
        return count

    return mark_nonzeros


_mark_row, _mark_tile = _marker(1), _marker(TILE_ROWS)


@helper
def survey(words: Pointer, copied: Pointer, scratch: int, block: tuple[int, ...]) -> Pointer:
    """Returns the offsets, or null if the block is not scattered."""
    _, rows, _, depth = block
    matrix = advance(words, layout.LEFT)
    is_scattered = _locate(matrix, copied, scratch, block)
    offsets = pointer(scratch + layout.OFFSETS_AT if is_scattered else 0, int32)
    is_broken = matrix[layout.RUN] % LANES and matrix[layout.RUN] < matrix[layout.STRIDE]
    is_in_vectors = not (is_scattered and (matrix[layout.TRANSPOSED] or is_broken))
    most = TILE_ROWS * depth * words[layout.SPARSE_PERCENT] // 100
    row_starts = pointer(scratch + layout.ROW_STARTS_AT, int64)
    values, steps = pointer_like(scratch + layout.VALUES_AT, copied), (offsets, depth)
    for spare in range(rows, rows + -rows % TILE_ROWS):  # a last, partial tile repeats a row
        row_starts[spare] = row_starts[rows - 1]
    for r in range(0, rows, TILE_ROWS):
        masks, count = pointer(scratch + layout.MASKS_AT + 16 * r, int64), min(TILE_ROWS, rows - r)
        starts = advance(row_starts, r)
        # The first row speaks for the others.
        may_list = is_in_vectors and (most > 0 or count == 1)
        found = _mark_row(masks, starts, values, steps) if may_list else 0
        is_tile = not may_list or (count > 1 and found * count > most)
        pointer(scratch + layout.IS_TILE_AT, int32)[r] = is_tile
        if not is_tile:
            starts[0], values = address_of(values), advance(values, found)
            for i in range(1, count):
                found = _mark_row(advance(masks, 2 * i), advance(starts, i), values, steps)
                values = advance(values, found)
        elif is_in_vectors and found <= depth - depth // 4:
            _mark_tile(masks, starts, values, steps)
        else:
            for half in range(2):
                bits = max(0, depth - 64 * half)
                masks[half] = -1 if bits >= 64 else (1 << bits) - 1
    return offsets

"""The matrix product: the loops that keep each part of it in the right cache.

The left factor is surveyed for zeros a *block* at a time: a *chunk* of rows, and some depth. Each
*panel* of the right factor, over a *span* of columns, is packed for the level-1 cache, and the
block's rows go past it a *group* at a time. At the last depth, the finishing map takes each group's
sums while they are still in that cache. ``gmat.cpu.blocking`` chooses the sizes.
"""

from collections.abc import Callable
from typing import Any

from numba import float32, int16, int64

from gmat.cpu import layout
from gmat.cpu.kernels.left_factor import survey
from gmat.cpu.kernels.lookahead import Trickle, trickle_of
from gmat.cpu.kernels.machine import (
    Pointer,
    address_of,
    advance,
    call_kernel,
    helper,
    inlined,
    item_size,
    pointer,
    pointer_like,
)
from gmat.cpu.kernels.numbers import in_order
from gmat.cpu.kernels.packing import pack, transpose
from gmat.cpu.kernels.tiles import Right, strip_multiplier
from gmat.cpu.kernels.vectors import load, padded, store
from gmat.cpu.layout import CHUNK, CHUNK_UNIT, SPAN, STRIP, TILE_ROWS

Place = tuple[int, int, int, int, int, int]  # row, rows, k, depth, column, columns
Span = tuple[int, int]  # the first column, and the end
Found = tuple[Pointer, Right, Trickle]  # the left factor's offsets, this panel, and the next


@inlined
def _find_panel(right: Pointer, packed: Pointer, place: Place) -> Right:
    _, _, k, depth, column, columns = place
    when = right[layout.IS_PACKED]
    if when == layout.ALWAYS or (when == layout.IF_RAGGED and columns != padded(columns)):
        pack(packed, padded(columns), right, (k, depth, column, columns))
        for i in range(padded(columns) if depth % 2 else 0):  # the last row's partner, in bfloat16
            packed[depth * padded(columns) + i] = 0
        return packed, padded(columns)
    stride = right[layout.STRIDE]
    return pointer_like(right[layout.ADDRESS] + 4 * (k * stride + column), packed), stride


@helper
def _next_panel(words: Pointer, place: Place, span: Span) -> Trickle:
    _, _, k, depth, column, columns = place
    column += columns
    if column == span[1]:
        column, k, depth = span[0], k + depth, min(depth, words[layout.TOTAL_DEPTH] - k - depth)
    columns = min(words[layout.PANEL_WIDTH], span[1] - column) if words[layout.LINES_A_ROW] else 0
    trickle: Trickle = trickle_of(advance(words, layout.RIGHT), (k, depth, column, columns))
    return trickle


@inlined
def _finish(words: Pointer, scratch: int, group: tuple[int, int, int, int], of_pairs: bool) -> None:
    row, rows, column, columns = group
    sums = pointer(scratch + layout.GROUP_AT, float32)
    for r in range(rows if of_pairs else 0):
        for at in range(r * padded(columns), (r + 1) * padded(columns) - 16, 32):
            store(sums, at, in_order(load(sums, at, 32)))
    if words[layout.IS_FLIPPED]:
        flipped = pointer(scratch + layout.FLIPPED_AT, float32)
        transpose(flipped, padded(rows), sums, (padded(columns), rows, columns))
        sums, row, rows, column, columns = flipped, column, columns, row, rows
    finish, its_words = words[layout.FINISH], words[layout.FINISH_WORDS]
    call_kernel(finish, its_words, row, row + rows, column, column + columns, address_of(sums))


@inlined
def _multiply_panel(
    multiply_strip: Any, words: Pointer, scratch: int, place: Place, found: Found, kept: Pointer
) -> None:
    """Add one panel's products to the sums that are ``kept`` or, at the last depth, finish them."""
    row, rows, k, depth, column, columns = place
    offsets, (panel, stride), trickle = found
    is_last, apart = k + depth == words[layout.TOTAL_DEPTH], padded(columns)
    arrays = advance(words, layout.FINISH_ARRAYS)
    whole_row = pointer(words[layout.FINISH_WORDS], int64)[0]
    size = max(1, layout.GROUP_SIZE // (apart * TILE_ROWS)) * TILE_ROWS
    size = rows if words[layout.IS_FLIPPED] else size
    for i in range((rows + size - 1) // size):
        first, count, j = i * size, min(size, rows - i * size), int64(0)
        while j < apart:
            old = advance(kept, first * apart + j)
            new = pointer(scratch + layout.GROUP_AT + 4 * j, float32) if is_last else old
            length = columns - j if is_last and rows > TILE_ROWS else 0
            results = arrays, row * whole_row + column + j, whole_row, length
            trickle, done = multiply_strip(
                apart - j,
                scratch,
                (first, count, offsets),
                (advance(panel, j), stride),
                (old if k else pointer(0, float32), new, apart),
                (trickle, words[layout.LINES_A_ROW], results),
            )
            j += done
        if is_last:
            _finish(words, scratch, (row + first, count, column, columns), item_size(panel) == 2)


def build(is_bfloat16: bool) -> Callable[..., None]:
    number = int16 if is_bfloat16 else float32
    multiply_strip = strip_multiplier(2 * STRIP if is_bfloat16 else STRIP, is_bfloat16)

    @inlined
    def multiply_span(words: Pointer, scratch: int, row: int, rows: int, span: Span) -> None:
        total_depth, width = words[layout.TOTAL_DEPTH], words[layout.PANEL_WIDTH]
        copied = pointer(scratch + layout.LEFT_AT, number)
        packed = pointer(scratch + layout.PANEL_AT, number)
        k = int64(0)
        while k == 0 or k < total_depth:  # a product of no depth is still finished
            depth = min(words[layout.BLOCK_DEPTH], total_depth - k)
            offsets = survey(words, copied, scratch, (row, rows, k, depth))
            column, kept = span[0], pointer(scratch + layout.SUMS_AT, float32)
            while column < span[1]:
                place = row, rows, k, depth, column, min(width, span[1] - column)
                right = _find_panel(advance(words, layout.RIGHT), packed, place)
                found = offsets, right, _next_panel(words, place, span)
                _multiply_panel(multiply_strip, words, scratch, place, found, kept)
                column, kept = column + width, advance(kept, width * (rows + -rows % TILE_ROWS))
            k += words[layout.BLOCK_DEPTH]

    def product(words_at: int, top: int, bottom: int, left: int, right: int, scratch: int) -> None:
        words = pointer(words_at, int64)
        if words[layout.IS_FLIPPED]:
            top, bottom, left, right = left, right, top, bottom
        # Chunks of even size: a small last one would pack every panel for a few rows.
        chunks = (bottom - top + CHUNK - 1) // CHUNK
        chunk = ((bottom - top - 1) // (chunks * CHUNK_UNIT) + 1) * CHUNK_UNIT
        # Only sums that wait for the next depth limit the span.
        is_shallow = words[layout.TOTAL_DEPTH] <= words[layout.BLOCK_DEPTH]
        span = right - left if is_shallow else SPAN * (CHUNK // chunk)
        for i in range((bottom - top + chunk - 1) // chunk):
            row, column = top + i * chunk, left
            while column < right:
                rows, end = min(chunk, bottom - row), min(column + span, right)
                multiply_span(words, scratch, row, rows, (column, end))
                column = end

    return product

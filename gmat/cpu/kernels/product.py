"""The float32 matrix product: register tiles over packed panels, skipping zeros where it pays."""

from collections.abc import Callable
from typing import Any

from numba import float32, int32, int64

from gmat.cpu import layout
from gmat.cpu.kernels.machine import (
    Pointer,
    address_of,
    advance,
    call_kernel,
    helper,
    pointer,
)
from gmat.cpu.kernels.packing import DENSE, list_sparse_rows, pack
from gmat.cpu.kernels.vectors import add, broadcast, load, multiply_add, store, zeros
from gmat.cpu.layout import CHUNK, GROUP, LANES, LEFT_STRIDE, PANEL, SPAN, TILE_ROWS


def _group_multiplier(width: int) -> Any:
    """The kernel for a group of rows times the first ``width`` columns of a panel."""
    # Six rows of a strip, and the strip of the panel, must fit in the registers.
    strip = width if LANES == 16 else 16

    @helper
    def dense_tile(
        left: Pointer, panel: Pointer, stride: int, depth: int, sums: Pointer, out: Pointer
    ) -> None:
        for j in range(0, width, strip):
            s0 = s1 = s2 = s3 = s4 = s5 = zeros(strip)
            if address_of(sums):
                s0, s1 = load(sums, j, strip), load(sums, j + PANEL, strip)
                s2, s3 = load(sums, j + 2 * PANEL, strip), load(sums, j + 3 * PANEL, strip)
                s4, s5 = load(sums, j + 4 * PANEL, strip), load(sums, j + 5 * PANEL, strip)
            for k in range(depth):
                w = load(panel, k * stride + j, strip)
                s0 = multiply_add(broadcast(left, k, strip), w, s0)
                s1 = multiply_add(broadcast(left, k + LEFT_STRIDE, strip), w, s1)
                s2 = multiply_add(broadcast(left, k + 2 * LEFT_STRIDE, strip), w, s2)
                s3 = multiply_add(broadcast(left, k + 3 * LEFT_STRIDE, strip), w, s3)
                s4 = multiply_add(broadcast(left, k + 4 * LEFT_STRIDE, strip), w, s4)
                s5 = multiply_add(broadcast(left, k + 5 * LEFT_STRIDE, strip), w, s5)
            store(out, j, s0)
            store(out, j + PANEL, s1)
            store(out, j + 2 * PANEL, s2)
            store(out, j + 3 * PANEL, s3)
            store(out, j + 4 * PANEL, s4)
            store(out, j + 5 * PANEL, s5)

    # A second chain of sums hides the latency of an addition where the row has few registers.
    two_chains = width <= 4 * LANES

    @helper
    def multiply_group(
        rows: tuple[Pointer, Pointer, int],
        lists: tuple[Pointer, Pointer, int],
        right: tuple[Pointer, int, int],
        sums: Pointer,
        out: Pointer,
    ) -> int:
        """``out = sums + rows @ panel``; null sums are zeros. Returns where the lists go on."""
        left, counts, row_count = rows
        values, places, at = lists
        panel, stride, depth = right
        has_sums = address_of(sums) != 0
        r = 0
        while r < row_count:
            if counts[r] == DENSE:
                start = advance(sums, r * PANEL if has_sums else 0)
                tile = advance(left, r * LEFT_STRIDE)
                dense_tile(tile, panel, stride, depth, start, advance(out, r * PANEL))
                r += TILE_ROWS
                continue
            even = load(sums, r * PANEL, width) if has_sums else zeros(width)
            end = at + counts[r]
            if two_chains:
                odd = zeros(width)
                while at + 1 < end:
                    w = load(panel, places[at] * stride, width)
                    even = multiply_add(broadcast(values, at, width), w, even)
                    w = load(panel, places[at + 1] * stride, width)
                    odd = multiply_add(broadcast(values, at + 1, width), w, odd)
                    at += 2
                even = add(even, odd)
            while at < end:
                w = load(panel, places[at] * stride, width)
                even = multiply_add(broadcast(values, at, width), w, even)
                at += 1
            store(out, r * PANEL, even)
            r += 1
        return at

    return multiply_group


_multiply_16, _multiply_32, _multiply_64 = map(_group_multiplier, (16, 32, PANEL))


@helper
def _multiply_panel(
    words: Pointer, scratch: Pointer, place: tuple[int, int, int, int, int, int], sums: Pointer
) -> None:
    """Add one panel's products to ``sums``, or, at the last depth, finish them."""
    row, rows, column, columns, k, depth = place
    right = advance(words, layout.RIGHT)
    is_plain = not (right[layout.TRANSPOSED] or right[layout.STARTS])
    source_stride = right[layout.STRIDE]
    source = advance(pointer(right[layout.ADDRESS], float32), k * source_stride + column)
    if is_plain and rows < TILE_ROWS and (columns in (16, 32, PANEL)):
        panel, stride = source, source_stride  # too few rows to pay for packing
    else:
        panel, stride = advance(scratch, layout.PANEL_AT), PANEL
        pack(panel, stride, right, (k, depth, column, columns), advance(scratch, layout.PATCHES_AT))

    whole_numbers = pointer(address_of(scratch), int32)
    values, places = advance(scratch, layout.VALUES_AT), advance(whole_numbers, layout.PLACES_AT)
    is_last = k + depth == words[layout.TOTAL_DEPTH]
    tile = advance(scratch, layout.TILE_AT)
    at = 0
    for g in range(0, rows, GROUP):
        count = min(GROUP, rows - g)
        left = advance(scratch, layout.LEFT_AT + g * LEFT_STRIDE)
        group = left, advance(whole_numbers, layout.COUNTS_AT + g), count
        start = advance(sums, g * PANEL) if k else pointer(0, float32)
        out = tile if is_last else advance(sums, g * PANEL)
        if columns > 32:
            at = _multiply_64(group, (values, places, at), (panel, stride, depth), start, out)
        elif columns > 16:
            at = _multiply_32(group, (values, places, at), (panel, stride, depth), start, out)
        else:
            at = _multiply_16(group, (values, places, at), (panel, stride, depth), start, out)
        if is_last:
            finish, its_words = words[layout.FINISH], words[layout.FINISH_WORDS]
            first, end = row + g, row + g + count
            call_kernel(finish, its_words, first, end, column, column + columns, address_of(tile))


def _product(
    words_at: int, first_row: int, end_row: int, first_column: int, end_column: int, scratch_at: int
) -> None:
    words, scratch = pointer(words_at, int64), pointer(scratch_at, float32)
    whole_numbers = pointer(scratch_at, int32)
    left, spare = advance(scratch, layout.LEFT_AT), advance(scratch, layout.PATCHES_AT)
    lists = (
        advance(whole_numbers, layout.COUNTS_AT),
        advance(scratch, layout.VALUES_AT),
        advance(whole_numbers, layout.PLACES_AT),
    )
    total_depth = words[layout.TOTAL_DEPTH]
    for row in range(first_row, end_row, CHUNK):
        rows = min(CHUNK, end_row - row)
        for span in range(first_column, end_column, SPAN):
            k = 0
            while k == 0 or k < total_depth:  # a product of no depth is still finished
                depth = min(words[layout.BLOCK_DEPTH], total_depth - k)
                pack(
                    left,
                    int64(LEFT_STRIDE),
                    advance(words, layout.LEFT),
                    (row, rows, k, depth),
                    spare,
                )
                most = depth * words[layout.SPARSE_PERCENT] // 100
                list_sparse_rows(left, rows, depth, most, lists)
                for column in range(span, min(span + SPAN, end_column), PANEL):
                    place = row, rows, column, min(PANEL, end_column - column), k, depth
                    sums = advance(scratch, layout.SUMS_AT + (column - span) * CHUNK)
                    _multiply_panel(words, scratch, place, sums)
                k += words[layout.BLOCK_DEPTH]


def build() -> Callable[..., None]:
    return _product

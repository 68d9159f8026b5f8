"""The float32 matrix product: register tiles over packed panels, skipping zeros where it pays."""

from collections.abc import Callable
from typing import Any

from numba import float32, int8, int32, int64

from gmat.cpu import layout
from gmat.cpu.kernels.left_factor import WHOLE, survey
from gmat.cpu.kernels.machine import (
    Pointer,
    address_of,
    advance,
    call_kernel,
    helper,
    pointer,
    prefetch_to_write,
)
from gmat.cpu.kernels.packing import pack
from gmat.cpu.kernels.vectors import add, broadcast, load, multiply_add, store, zeros
from gmat.cpu.layout import CHUNK, GROUP, LANES, PANEL, SPAN, TILE_ROWS


@helper
def _look_ahead(ahead: tuple[Pointer, int, int, int], first_row: int, end_row: int) -> None:
    """Ask for these rows of the arrays that the finishing map will need.

    They are short and far apart, so the processor does not see them coming, and often in another
    core's cache. Asked for a few at a time, they arrive under the arithmetic.
    """
    arrays, place, stride, columns = ahead
    for i in range(arrays[0] if columns else 0):
        start, size = pointer(arrays[1 + 2 * i], int8), arrays[2 + 2 * i]
        for r in range(first_row, end_row):
            at = (place + r * stride) * size
            end = at + columns * size
            while at < end:
                prefetch_to_write(start, at)
                at += 64


def _group_multiplier(width: int) -> Any:
    """The kernel for a group of rows times the first ``width`` columns of a panel."""
    # Six rows of a strip, and the strip of the panel, must fit in the registers.
    strip = width if LANES == 16 else 16

    @helper
    def multiply_tile(
        row_starts: Pointer,
        steps: tuple[Pointer, Pointer, int],
        right: tuple[Pointer, int],
        sums: Pointer,
        out: Pointer,
    ) -> None:
        offsets, places, count = steps
        panel, stride = right
        r0, r1 = pointer(row_starts[0], float32), pointer(row_starts[1], float32)
        r2, r3 = pointer(row_starts[2], float32), pointer(row_starts[3], float32)
        r4, r5 = pointer(row_starts[4], float32), pointer(row_starts[5], float32)
        for j in range(0, width, strip):
            s0 = s1 = s2 = s3 = s4 = s5 = zeros(strip)
            if address_of(sums):
                s0, s1 = load(sums, j, strip), load(sums, j + PANEL, strip)
                s2, s3 = load(sums, j + 2 * PANEL, strip), load(sums, j + 3 * PANEL, strip)
                s4, s5 = load(sums, j + 4 * PANEL, strip), load(sums, j + 5 * PANEL, strip)
            for i in range(count):
                w, at = load(panel, places[i] * stride + j, strip), offsets[i]
                s0 = multiply_add(broadcast(r0, at, strip), w, s0)
                s1 = multiply_add(broadcast(r1, at, strip), w, s1)
                s2 = multiply_add(broadcast(r2, at, strip), w, s2)
                s3 = multiply_add(broadcast(r3, at, strip), w, s3)
                s4 = multiply_add(broadcast(r4, at, strip), w, s4)
                s5 = multiply_add(broadcast(r5, at, strip), w, s5)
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
        scratch: int,
        group: tuple[int, int, int],
        right: tuple[Pointer, int, int],
        ahead: tuple[Pointer, int, int, int],
        sums: Pointer,
        out: Pointer,
    ) -> int:
        """``out = sums + rows @ panel``; null sums are zeros. Returns where the lists go on."""
        first, rows, at = group
        panel, stride, depth = right
        counts = pointer(scratch + 4 * (layout.COUNTS_AT + first), int32)
        values = pointer(scratch + 4 * layout.VALUES_AT, float32)
        places = pointer(scratch + 4 * layout.PLACES_AT, int32)
        has_sums = address_of(sums) != 0
        asked = r = int64(0)
        while r < rows:
            if r >= asked:
                asked = r + (TILE_ROWS if counts[r] <= WHOLE else 3)
                _look_ahead(ahead, first + r, first + asked)
            if counts[r] <= WHOLE:
                offsets_at, places_at, count = layout.OFFSETS_AT, layout.COUNTING_AT, depth
                if counts[r] < WHOLE:
                    offsets_at, places_at = layout.VALUES_AT + at, layout.PLACES_AT + at
                    count = WHOLE - 1 - counts[r]
                    at += count
                multiply_tile(
                    pointer(scratch + 4 * layout.ROW_STARTS_AT + 8 * (first + r), int64),
                    (
                        pointer(scratch + 4 * offsets_at, int32),
                        pointer(scratch + 4 * places_at, int32),
                        count,
                    ),
                    (panel, stride),
                    advance(sums, r * PANEL if has_sums else 0),
                    advance(out, r * PANEL),
                )
                r += TILE_ROWS
                continue
            even = load(sums, r * PANEL, width) if has_sums else zeros(width)
            end = at + counts[r]
            odd = zeros(width)
            while at < end:  # lists are of even length
                w = load(panel, places[at] * stride, width)
                even = multiply_add(broadcast(values, at, width), w, even)
                w = load(panel, places[at + 1] * stride, width)
                if two_chains:
                    odd = multiply_add(broadcast(values, at + 1, width), w, odd)
                else:
                    even = multiply_add(broadcast(values, at + 1, width), w, even)
                at += 2
            store(out, r * PANEL, add(even, odd) if two_chains else even)
            r += 1
        return at

    return multiply_group


_multiply_16, _multiply_32, _multiply_64 = map(_group_multiplier, (16, 32, PANEL))


@helper
def _multiply_panel(words: Pointer, scratch: int, place: tuple[int, ...], sums: Pointer) -> None:
    """Add one panel's products to ``sums``, or, at the last depth, finish them."""
    row, rows, column, columns, k, depth = place
    right = advance(words, layout.RIGHT)
    is_plain = not (right[layout.TRANSPOSED] or right[layout.STARTS])
    stride = right[layout.STRIDE]
    panel = advance(pointer(right[layout.ADDRESS], float32), k * stride + column)
    # Packing pays only for many rows, and for a panel that is not compact already.
    is_whole = columns == PANEL or columns == 32 or columns == 16
    if not (is_plain and is_whole and (rows < TILE_ROWS or stride <= PANEL)):
        panel, stride = pointer(scratch + 4 * layout.PANEL_AT, float32), int64(PANEL)
        pack(panel, stride, right, (k, depth, column, columns))

    is_last = k + depth == words[layout.TOTAL_DEPTH]
    tile = pointer(scratch + 4 * layout.TILE_AT, float32)
    whole_row = pointer(words[layout.FINISH_WORDS], int64)[0]
    arrays = advance(words, layout.FINISH_ARRAYS)
    ahead = (
        arrays,
        (row + TILE_ROWS) * whole_row + column,
        whole_row,
        columns if is_last and rows > TILE_ROWS else 0,
    )
    at = int64(0)
    for g in range(0, rows, GROUP):
        count = min(GROUP, rows - g)
        start = advance(sums, g * PANEL) if k else pointer(0, float32)
        out = tile if is_last else advance(sums, g * PANEL)
        if columns > 32:
            at = _multiply_64(scratch, (g, count, at), (panel, stride, depth), ahead, start, out)
        elif columns > 16:
            at = _multiply_32(scratch, (g, count, at), (panel, stride, depth), ahead, start, out)
        else:
            at = _multiply_16(scratch, (g, count, at), (panel, stride, depth), ahead, start, out)
        if is_last:
            finish, its_words = words[layout.FINISH], words[layout.FINISH_WORDS]
            first, end = row + g, row + g + count
            call_kernel(finish, its_words, first, end, column, column + columns, address_of(tile))


def _product(
    words_at: int, first_row: int, end_row: int, first_column: int, end_column: int, scratch: int
) -> None:
    words = pointer(words_at, int64)
    total_depth = words[layout.TOTAL_DEPTH]
    counting = pointer(scratch + 4 * layout.COUNTING_AT, int32)
    for k in range(layout.DEPTH):
        counting[k] = k
    # Chunks of even size: a small last one would pack every panel for a few rows.
    chunks = (end_row - first_row + CHUNK - 1) // CHUNK
    chunk = ((end_row - first_row - 1) // (chunks * layout.CHUNK_UNIT) + 1) * layout.CHUNK_UNIT
    for i in range((end_row - first_row + chunk - 1) // chunk):
        row = first_row + i * chunk
        rows = min(chunk, end_row - row)
        for span in range(first_column, end_column, SPAN):
            k = int64(0)
            while k == 0 or k < total_depth:  # a product of no depth is still finished
                depth = min(words[layout.BLOCK_DEPTH], total_depth - k)
                most = depth * words[layout.SPARSE_PERCENT] // 100
                survey(advance(words, layout.LEFT), scratch, (row, rows, k, depth), most)
                end = min(span + SPAN, end_column)
                for column in range(span, end, PANEL):
                    place = row, rows, column, min(PANEL, end - column), k, depth
                    sums = pointer(
                        scratch + 4 * (layout.SUMS_AT + (column - span) * CHUNK), float32
                    )
                    _multiply_panel(words, scratch, place, sums)
                k += words[layout.BLOCK_DEPTH]


def build() -> Callable[..., None]:
    return _product

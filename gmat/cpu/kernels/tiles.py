"""The inner loops of a product: rows of the left factor times a strip of a panel, in registers.

They walk the bits of a mask, since a list of places would cost a load that the panel needs. In
bfloat16 one instruction multiplies two places, so each turn of a loop takes a pair.
"""

from typing import Any

from numba import int32, int64

from gmat.cpu import layout
from gmat.cpu.kernels.lookahead import Results, Trickle, ask_for_line, ask_for_results
from gmat.cpu.kernels.machine import (
    Pointer,
    address_of,
    advance,
    helper,
    inlined,
    lowest_bit,
    pointer,
    pointer_like,
    without_lowest_bit,
)
from gmat.cpu.kernels.numbers import factor, multiply_add, weights
from gmat.cpu.kernels.vectors import add, load, store, zeros
from gmat.cpu.layout import LANES, STRIP, TILE_ROWS

Group = tuple[int, int, Pointer]  # the first row, the number of rows, and the offsets
Left = tuple[Pointer, Pointer, Pointer]  # row starts, masks and offsets: see ``left_factor``
Right = tuple[Pointer, int]  # the strip, and its stride
Sums = tuple[Pointer, Pointer, int]  # so far (null for zeros), where they go, and their stride
Ahead = tuple[Trickle, int, Results]  # with how many of the trickle's lines a row asks for

_EVEN_BITS = 0x5555_5555_5555_5555


def _tile_multiplier(width: int, in_pairs: bool) -> Any:
    # Six rows of sums, and a row of the panel, must fit in the registers.
    part = min(width, STRIP) if LANES == 16 else 16

    @inlined
    def multiply_tile(left: Left, right: Right, sums: Sums, trickle: Trickle) -> Trickle:
        (row_starts, masks, offsets), (panel, stride), (old, new, apart) = left, right, sums
        r0, r1 = pointer_like(row_starts[0], panel), pointer_like(row_starts[1], panel)
        r2, r3 = pointer_like(row_starts[2], panel), pointer_like(row_starts[3], panel)
        r4, r5 = pointer_like(row_starts[4], panel), pointer_like(row_starts[5], panel)
        for j in range(0, width, part):
            s0 = s1 = s2 = s3 = s4 = s5 = zeros(part)
            if address_of(old):
                s0, s1 = load(old, j, part), load(old, j + apart, part)
                s2, s3 = load(old, j + 2 * apart, part), load(old, j + 3 * apart, part)
                s4, s5 = load(old, j + 4 * apart, part), load(old, j + 5 * apart, part)
            for half in range(2):
                mask = masks[half]
                mask = (mask | mask >> 1) & _EVEN_BITS if in_pairs else mask
                while mask:
                    k, mask = 64 * half + lowest_bit(mask), without_lowest_bit(mask)
                    if width >= STRIP:
                        trickle = ask_for_line(trickle)
                    w = weights(panel, k * stride + j, (k + 1) * stride + j, part)
                    at = offsets[k] if address_of(offsets) else k
                    s0 = multiply_add(factor(r0, at, part), w, s0)
                    s1 = multiply_add(factor(r1, at, part), w, s1)
                    s2 = multiply_add(factor(r2, at, part), w, s2)
                    s3 = multiply_add(factor(r3, at, part), w, s3)
                    s4 = multiply_add(factor(r4, at, part), w, s4)
                    s5 = multiply_add(factor(r5, at, part), w, s5)
            store(new, j, s0)
            store(new, j + apart, s1)
            store(new, j + 2 * apart, s2)
            store(new, j + 3 * apart, s3)
            store(new, j + 4 * apart, s4)
            store(new, j + 5 * apart, s5)
        return trickle

    return multiply_tile


def _row_multiplier(width: int, in_pairs: bool) -> Any:
    @inlined
    def add_next(row: tuple[Pointer, Pointer, int], mask: int, at: int, total: Any) -> Any:
        values, panel, stride = row
        k = partner = lowest_bit(mask)
        mask = without_lowest_bit(mask)
        if in_pairs:  # an odd one out is paired with a zero
            partner, mask = lowest_bit(mask) if mask else k, without_lowest_bit(mask)
        w = weights(panel, k * stride, partner * stride, width)
        return mask, at + 1 + in_pairs, multiply_add(factor(values, at, width), w, total)

    # A second chain of sums hides the latency of an addition where the row has few registers.
    two_chains = width <= 4 * LANES

    @inlined
    def multiply_rows(left: Left, right: Right, sums: Sums, rows: int, ahead: Ahead) -> Trickle:
        (row_starts, masks, _offsets), (panel, stride), (old, new, apart) = left, right, sums
        values, at, trickle = pointer_like(row_starts[0], panel), 0, ahead[0]
        for r in range(rows):
            for _ in range(ahead[1] * width // STRIP):
                trickle = ask_for_line(trickle)
            even = load(old, r * apart, width) if address_of(old) else zeros(width)
            odd = zeros(width)
            for half in range(2):
                mask = masks[2 * r + half]
                row = values, advance(panel, 64 * half * stride), stride
                while mask:
                    mask, at, even = add_next(row, mask, at, even)
                    if two_chains and mask:
                        mask, at, odd = add_next(row, mask, at, odd)
            store(new, r * apart, add(even, odd) if two_chains else even)
        return trickle

    return multiply_rows


def strip_multiplier(width: int, in_pairs: bool) -> Any:
    """The kernel for a group of rows times the widest strip, up to ``width``, that is left over.

    It returns the trickle as it then stands, and the strip's width.
    """
    multiply_tile, multiply_rows = (f(width, in_pairs) for f in (_tile_multiplier, _row_multiplier))

    @helper
    def multiply_strip(scratch: int, group: Group, right: Right, sums: Sums, ahead: Ahead) -> Any:
        (first, rows, offsets), (old, new, apart) = group, sums
        trickle, lines, results = ahead
        for r in range(0, rows, TILE_ROWS):
            ask_for_results(results, first + r, width)
            row_starts = pointer(scratch + layout.ROW_STARTS_AT + 8 * (first + r), int64)
            left = row_starts, pointer(scratch + layout.MASKS_AT + 16 * (first + r), int64), offsets
            own = advance(old, r * apart if address_of(old) else 0), advance(new, r * apart), apart
            if pointer(scratch + layout.IS_TILE_AT, int32)[first + r]:
                trickle = multiply_tile(left, right, own, trickle)
            else:
                count = min(TILE_ROWS, rows - r)
                trickle = multiply_rows(left, right, own, count, (trickle, lines, results))
        return trickle, width

    narrower = strip_multiplier(width // 2, in_pairs) if width > 16 else None

    @inlined
    def multiply_widest(
        left_over: int, scratch: int, group: Group, right: Right, sums: Sums, ahead: Ahead
    ) -> Any:
        if narrower is not None and left_over < width:
            return narrower(left_over, scratch, group, right, sums, ahead)
        return multiply_strip(scratch, group, right, sums, ahead)

    return multiply_widest

"""Copying a block of a product's factor to where the tiles read it faster."""

from typing import Any

from llvmlite import ir
from numba import float32, int32, types
from numba.core import cgutils

from gmat.cpu.kernels.machine import I64, Pointer, advance, helper, pointer, primitive
from gmat.cpu.kernels.numbers import emit_put, put
from gmat.cpu.kernels.vectors import emit_load_first, load, load_first, shuffle, vector_at
from gmat.cpu.layout import ADDRESS, LANES, RUN, RUN_STRIDE, STARTS, STRIDE, TRANSPOSED


@primitive(lambda target, target_stride, source, sizes: types.void)
def _transpose_square(
    builder: Any, _: Any, target: Any, stride: Any, source: Any, sizes: Any
) -> None:
    """Transpose LANES x LANES numbers. ``sizes`` is the source's (stride, rows, columns).

    Rows and columns may be fewer than LANES, and no more of the source is read.
    """
    source_stride, rows, columns = cgutils.unpack_tuple(builder, sizes)
    kind = ir.VectorType(ir.FloatType(), LANES)
    starts = [
        vector_at(builder, kind, source, builder.mul(source_stride, I64(r))) for r in range(LANES)
    ]
    half = LANES // 2
    low = [i // 2 + i % 2 * LANES for i in range(LANES)]

    def finish(vectors: list[Any]) -> None:
        for _ in range(LANES.bit_length() - 1):  # interleaving log2(LANES) times transposes
            vectors = [
                shuffle(builder, vectors[i], vectors[i + half], [lane + shift for lane in low])
                for i in range(half)
                for shift in (0, half)
            ]
        for r, vector in enumerate(vectors):
            emit_put(builder, target, builder.mul(stride, I64(r)), vector)

    is_whole = builder.and_(*(builder.icmp_signed(">=", n, I64(LANES)) for n in (rows, columns)))
    with builder.if_else(is_whole) as (whole, ragged):
        with whole:
            finish([builder.load(at, align=1) for at in starts])
        with ragged:
            counts = [
                builder.select(builder.icmp_signed(">", rows, I64(r)), columns, I64(0))
                for r in range(LANES)
            ]
            finish(
                [emit_load_first(builder, kind, *pair) for pair in zip(starts, counts, strict=True)]
            )


@helper
def _copy(target: Pointer, source: Pointer, count: int) -> None:
    """Zeros follow, up to the end of the last vector."""
    i = 0
    while i + LANES <= count:
        put(target, i, load(source, i, LANES))
        i += LANES
    if i < count:
        put(target, i, load_first(source, i, count - i, LANES))


@helper
def transpose(target: Pointer, stride: int, source: Pointer, sizes: tuple[int, int, int]) -> None:
    """``sizes`` is the source's (stride, rows, columns). Whole squares are written."""
    source_stride, rows, columns = sizes
    for r in range(0, rows, LANES):
        for c in range(0, columns, LANES):
            square, rest = (
                advance(source, r * source_stride + c),
                (source_stride, rows - r, columns - c),
            )
            _transpose_square(advance(target, c * stride + r), stride, square, rest)


@helper
def _copy_patches(target: Pointer, stride: int, matrix: Pointer, block: tuple[int, ...]) -> None:
    row, rows, column, columns = block
    image, starts = pointer(matrix[ADDRESS], float32), pointer(matrix[STARTS], int32)
    run, run_stride = matrix[RUN], matrix[RUN_STRIDE]
    for r in range(rows):
        start, skipped, done = starts[row + r] + column // run * run_stride, column % run, 0
        while done < columns:
            count = min(run - skipped, columns - done)
            _copy(advance(target, r * stride + done), advance(image, start + skipped), count)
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
        transpose(target, stride, source, (source_stride, columns, rows))
    elif matrix[STARTS]:
        _copy_patches(target, stride, matrix, block)
    else:
        for r in range(rows):
            start = (row + r) * source_stride + column
            _copy(advance(target, r * stride), advance(source, start), columns)

"""How the product kernel should go through a product: the words that it is given."""

from collections.abc import Collection

from gmat.cpu import target
from gmat.cpu.layout import (
    ALWAYS,
    DEPTH,
    IF_RAGGED,
    LANES,
    MOST_FLIPPED,
    NEVER,
    STRIP,
    TILE_ROWS,
    WIDEST_PANEL,
)
from gmat.graph import ops
from gmat.graph.instructions import Matrix, Product
from gmat.graph.signature import Word
from gmat.graph.tensor import Buffer, Tensor

_NEAR_BYTES = 2 << 20  # a smaller array is found in a cache, and not worth asking for ahead
_FEW_ROWS = range(4, 4 * TILE_ROWS + 1)  # reading the right factor takes longer than the arithmetic


def is_rounded(product: Product) -> bool:
    """Whether it runs in bfloat16. Transposed patches are read in place, so they cannot."""
    left = product.left
    return product.may_round and target.HAS_BF16 and not (left.transposed and left.starts)


def _is_flipped(product: Product) -> bool:
    """Whether to work out ``(b.T @ a).T`` for ``a.T @ b``: a narrow ``b`` would idle most lanes."""
    left, right = product.left, product.right
    is_plain = left.transposed and not (left.starts or right.starts or right.transposed)
    return is_plain and right.columns <= min(MOST_FLIPPED, left.columns // 2)


def _sparse_percent(columns: int) -> int:
    """Up to what share of non-zeros rows are faster one by one than as a tile."""
    return 0 if columns <= 32 else 45 if columns <= STRIP else 62


def _packs_left(left: Matrix, columns: int) -> bool:
    if left.transposed:
        return left.starts is None
    if columns <= STRIP:  # each number is used too seldom
        return False
    if left.starts is not None and left.run < left.columns:
        return left.run % LANES != 0  # so that its zeros can be found
    # Rows a multiple of 4 KB apart would all fall in the same sets of the caches.
    return left.tensor is not None and left.tensor.size // max(1, left.rows) % 1024 == 0


def _packs_right(right: Matrix, rows: int, width: int, is_far: bool) -> int:
    if right.tensor is None or right.transposed or right.starts is not None:
        return ALWAYS
    if rows < TILE_ROWS:  # each number is read about once; a last vector may read past the end
        buffer, end = right.tensor.buffer, right.tensor.offset + right.tensor.size
        return NEVER if buffer.is_scratch or end + 16 <= buffer.size else IF_RAGGED
    stays_cached = rows <= MOST_FLIPPED and right.columns % STRIP != 0 and not is_far
    return IF_RAGGED if right.columns <= width or stays_cached else ALWAYS


def _matrix_words(matrix: Matrix, is_packed: int) -> list[Word]:
    place = matrix.tensor or 0, matrix.starts or 0, matrix.columns, matrix.run, matrix.run_stride
    return [*place, matrix.transposed, is_packed]


def _panel_shape(depth: int, deepest: int, narrowest: int) -> tuple[int, int]:
    """Blocks of even depth, in whole vectors. A shallow panel is wider, so its runs are longer."""
    blocks = max(1, -(-depth // deepest))
    even = max(1, -(-depth // (16 * blocks))) * 16
    return even, min(narrowest << (DEPTH // even).bit_length() - 1, WIDEST_PANEL)


def product_words(
    product: Product, finish: tuple[int, int], private: Collection[Buffer]
) -> list[Word]:
    """``finish`` is the bound finishing map. ``private`` buffers are in the cache already."""

    def is_far(tensor: Tensor | None) -> bool:
        return bool(tensor and tensor.buffer not in private and 4 * tensor.size > _NEAR_BYTES)

    left, right, is_flipped = product.left, product.right, _is_flipped(product)
    if is_flipped:
        left, right = ops.transposed(right), ops.transposed(left)
    rows, columns, rounds = left.shape[0], right.shape[1], is_rounded(product)
    asks_ahead = is_far(right.tensor) and right.starts is None and rows >= _FEW_ROWS.start
    wants_long_runs = asks_ahead and rows in _FEW_ROWS and not right.transposed
    deepest, narrowest = DEPTH // 2 if wants_long_runs else DEPTH, 2 * STRIP if rounds else STRIP
    depth, width = _panel_shape(product.depth, deepest, narrowest)
    width = STRIP if is_flipped else width
    lines_a_row = 4 * depth // min(rows, 128) + 1 if asks_ahead else 0  # 4 lines make a strip
    results = [] if is_flipped else [tensor for tensor in product.writes if is_far(tensor)]
    return [
        *_matrix_words(left, rounds or _packs_left(left, columns)),
        *_matrix_words(right, rounds or _packs_right(right, rows, width, asks_ahead)),
        *(product.depth, depth, width, _sparse_percent(columns), lines_a_row, is_flipped),
        *finish,
        len(results),
        *(word for tensor in results for word in (tensor, tensor.dtype.itemsize)),
    ]

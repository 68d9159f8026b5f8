"""Sizes and memory layouts that the Python side and the kernels agree on.

Every kernel is called as ``kernel(words, first_row, end_row, first_column, end_column, scratch)``,
where ``words`` points to the int64 arguments of its instruction.
"""

from gmat.cpu.target import VECTOR_BYTES

LANES = VECTOR_BYTES // 4

# A product's blocks, in float32 numbers.
PANEL = 64  # columns of the right factor that are packed together
DEPTH = 128 if LANES == 16 else 96  # rows of a panel: as many as stay in the level-1 cache
TILE_ROWS = 6  # rows of a register tile
GROUP = 24  # rows that are finished together, while their sums are in the level-1 cache
CHUNK_UNIT = 48  # whole groups and whole vectors
CHUNK = 5 * CHUNK_UNIT  # rows of the left factor that one packing of a panel serves
SPAN = 512  # columns that one packing of the left factor serves

# Where each part of a thread's scratch memory begins, in 4-byte numbers.
_GAP = 64  # vector stores may run this far past the end of a part
TILE_AT = 0
PANEL_AT = TILE_AT + GROUP * PANEL
COUNTS_AT = PANEL_AT + DEPTH * PANEL + _GAP
ROW_STARTS_AT = COUNTS_AT + CHUNK  # int64
OFFSETS_AT = ROW_STARTS_AT + 2 * CHUNK
COUNTING_AT = OFFSETS_AT + DEPTH + _GAP
LEFT_AT = COUNTING_AT + DEPTH
LEFT_STRIDE = DEPTH + 16  # not a power of two, so that rows spread over the cache's sets
VALUES_AT = LEFT_AT + CHUNK * LEFT_STRIDE + _GAP
PLACES_AT = VALUES_AT + CHUNK * DEPTH + _GAP
SUMS_AT = PLACES_AT + CHUNK * DEPTH + _GAP
SCRATCH_SIZE = SUMS_AT + CHUNK * SPAN

# The words of a matrix, and of a product. Those end with the number of arrays that its finishing
# map writes, and each one's address and item size.
ADDRESS, STARTS, STRIDE, RUN, RUN_STRIDE, TRANSPOSED = range(6)
LEFT, RIGHT = 0, 6
TOTAL_DEPTH, BLOCK_DEPTH, SPARSE_PERCENT, FINISH, FINISH_WORDS, FINISH_ARRAYS = range(12, 18)

# The words of a plan. A phase is its number of parts, then the address where each part's tasks
# begin, then where the last one's end. A task is a kernel's address and its first five arguments.
# A patch is the address of a word, a port, an offset and a stride: before each step that word is
# set to the port's address + offset + step * stride.
PHASES, PHASE_COUNT, PHASE_WORDS, PATCHES, PATCH_COUNT, PORTS = range(6)
TASK_WORDS = 6
PATCH_WORDS = 4

# The words of a team of threads, a cache line (on any processor) apart unless written together.
LINE = 16
TICKET, CURRENT_PHASE = 0, 1
DONE = LINE
RUNNING, YIELD = 2 * LINE, 2 * LINE + 1
CLAIMS = 3 * LINE
MOST_THREADS = 1023  # a ticket's low bits hold the number of parts

"""Sizes and memory layouts that the Python side and the kernels agree on.

Every kernel is called as ``kernel(words, first_row, end_row, first_column, end_column, scratch)``,
where ``words`` points to the int64 arguments of its instruction.
"""

from gmat.cpu.target import VECTOR_BYTES

LANES = VECTOR_BYTES // 4

# A product's blocks, in 4-byte numbers.
STRIP = 64  # columns that are multiplied together, in registers
DEPTH = 128 if LANES == 16 else 96  # rows of a panel one strip wide that stays in the level-1 cache
WIDEST_PANEL = 4 * STRIP  # a panel of less depth is wider, so that memory is read in longer runs
TILE_ROWS = 6  # rows of a register tile
GROUP_SIZE = TILE_ROWS * WIDEST_PANEL  # sums that are finished together, in the level-1 cache
MOST_FLIPPED = 6 * TILE_ROWS  # columns of a product that is worked out as its transpose
CHUNK_UNIT = 48  # whole tiles and whole vectors
CHUNK = 11 * CHUNK_UNIT  # rows of the left factor that one packing of a panel serves
SPAN = 1024  # columns that one survey of the left factor serves
LEFT_STRIDE = DEPTH + 16  # not a power of two, so that rows spread over the cache's sets

# Where each part of a thread's scratch memory begins, in bytes.
_GAP = 256  # vector stores may run this far past the end of a part
GROUP_AT = 0
PANEL_AT = GROUP_AT + 4 * max(GROUP_SIZE, MOST_FLIPPED * STRIP)
IS_TILE_AT = PANEL_AT + 4 * (DEPTH * STRIP + WIDEST_PANEL) + _GAP
MASKS_AT = IS_TILE_AT + 4 * CHUNK
ROW_STARTS_AT = MASKS_AT + 16 * CHUNK
OFFSETS_AT = ROW_STARTS_AT + 8 * CHUNK
LEFT_AT = OFFSETS_AT + 4 * DEPTH + _GAP
VALUES_AT = LEFT_AT + 4 * CHUNK * LEFT_STRIDE + _GAP
SUMS_AT = VALUES_AT + 4 * CHUNK * DEPTH + _GAP
FLIPPED_AT = SUMS_AT + 4 * CHUNK * SPAN
SCRATCH_BYTES = FLIPPED_AT + 4 * STRIP * (MOST_FLIPPED + 16)

# The words of a matrix, and of a product. Those end with the number of arrays that its finishing
# map writes, and each one's address and item size.
ADDRESS, STARTS, STRIDE, RUN, RUN_STRIDE, TRANSPOSED, IS_PACKED = range(7)
NEVER, ALWAYS, IF_RAGGED = range(3)  # when a factor is packed; ragged is not in whole vectors
LEFT, RIGHT = 0, 7
TOTAL_DEPTH, BLOCK_DEPTH, PANEL_WIDTH, SPARSE_PERCENT, LINES_A_ROW, IS_FLIPPED = range(14, 20)
FINISH, FINISH_WORDS, FINISH_ARRAYS = range(20, 23)

# The words of a plan. A phase is its number of parts, then the address where each part's tasks
# begin, then where the last one's end. A task is a kernel's address and its first five arguments.
# A patch is the address of a word, a port, an offset and a stride: before each step that word is
# set to the address of the port's numbers + offset + step * stride.
PHASES, PHASE_COUNT, PHASE_WORDS, PATCHES, PATCH_COUNT, PORTS = range(6)
TASK_WORDS = 6
PATCH_WORDS = 4
# A port is the `id` of a NumPy array. By NumPy's C interface, the address of the numbers is the
# first word after the object's header. Asking Python for it takes a microsecond an array.
ARRAY_ADDRESS = object.__basicsize__ // 8

# The words of a team of threads, a cache line (on any processor) apart unless written together.
LINE = 16
TICKET, CURRENT_PHASE = 0, 1
DONE = LINE
RUNNING, YIELD = 2 * LINE, 2 * LINE + 1
CLAIMS = 3 * LINE
MOST_THREADS = 1023  # a ticket's low bits hold the number of parts

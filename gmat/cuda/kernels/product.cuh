// The float32 matrix product with a map fused in, for the products that are too small, too thin or
// too scattered for cuBLAS.
//
// A block makes one ROWS x COLUMNS tile. Its threads form teams; each team makes the whole tile
// from its own slice of the depth, so that even a tiny tile keeps 256 threads busy. A very deep
// product is split among blocks too. All sums are taken in a fixed order.

enum Source { PLAIN, PATCHES, ONES };
enum { ADDRESS, STARTS, STORED_ROWS, STORED_COLUMNS, RUN, RUN_STRIDE, MATRIX_WORDS };
enum { LEFT = 0, RIGHT = MATRIX_WORDS, ROWS_WORD = 2 * MATRIX_WORDS, DEPTH_WORD, SPLITS, SPLIT_DEPTH,
       PARTIAL_SUMS, ARRIVALS, FINISH };

// One factor's part of a tile: EXTENT rows or columns by DEPTH, of which a thread multiplies OWN.
// It lies in shared memory as it lies in global memory, so it is never transposed.
template <Source SOURCE, bool ALONG_DEPTH, int WIDTH, int EXTENT, int DEPTH, int OWN> struct Factor {
  static constexpr int HEIGHT = ALONG_DEPTH ? EXTENT : DEPTH, LENGTH = ALONG_DEPTH ? DEPTH : EXTENT;
  static constexpr int STRIDE = LENGTH + 4;  // spreads rows over the banks
  static constexpr int SIZE = HEIGHT * STRIDE, PER_ROW = LENGTH / WIDTH;
  static constexpr int LOADS = (HEIGHT * PER_ROW + THREADS - 1) / THREADS;
  static constexpr bool EVEN = HEIGHT * PER_ROW % THREADS == 0;
  Pack<float, WIDTH> fetched[LOADS];

  INLINE void fetch(const word *matrix, int first, int k) {
    if constexpr (SOURCE == ONES) return;
    const int rows = matrix[STORED_ROWS], columns = matrix[STORED_COLUMNS];
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const unsigned n = threadIdx.x + i * THREADS;
      const int row = (ALONG_DEPTH ? first : k) + n / PER_ROW;
      const int column = (ALONG_DEPTH ? k : first) + n % PER_ROW * WIDTH;
      word place = word(row) * columns + column;
      const bool inside = row < rows && column < columns && (EVEN || n < HEIGHT * PER_ROW);
      if constexpr (SOURCE == PATCHES) {
        const unsigned run = matrix[RUN], stretch = column / run;
        const int within_row = int(stretch) * int(matrix[RUN_STRIDE]) + int(column - stretch * run);
        place = (inside ? pointer<int>(matrix[STARTS])[row] : 0) + within_row;
      }
      fetched[i] = inside ? read<float, WIDTH>(matrix[ADDRESS], place) : fill<float, WIDTH>(0);
    }
  }

  INLINE void deposit(float *shared) const {
    if constexpr (SOURCE == ONES) return;
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const unsigned n = threadIdx.x + i * THREADS;
      if (EVEN || n < HEIGHT * PER_ROW)
        *(Pack<float, WIDTH> *)(shared + n / PER_ROW * STRIDE + n % PER_ROW * WIDTH) = fetched[i];
    }
  }

  // Which of the tile's rows or columns is the i-th of thread t: whichever avoids bank conflicts.
  static INLINE int owned(int t, int i) { return ALONG_DEPTH ? t + i * (EXTENT / OWN) : t * OWN + i; }

  // Four steps of depth, from k on, for each of the thread's own.
  static INLINE void withdraw(const float *shared, int t, int k, float (&values)[OWN][4]) {
#pragma unroll
    for (int i = 0; i < OWN; i++) {
      const int place = ALONG_DEPTH ? owned(t, i) * STRIDE + k : (k + i % 4) * STRIDE + owned(t, i / 4 * 4);
      const auto four = SOURCE == ONES ? fill<float, 4>(1) : *(const Pack<float, 4> *)(shared + place);
#pragma unroll
      for (int j = 0; j < 4; j++) (ALONG_DEPTH ? values[i][j] : values[i / 4 * 4 + j][i % 4]) = four.at[j];
    }
  }
};

template <int N> INLINE void add_to(Pack<float, N> &sum, Pack<float, N> more) {
#pragma unroll
  for (int i = 0; i < N; i++) sum.at[i] += more.at[i];
}

// Whether this block is the last of its tile's to have stored its sums.
INLINE bool arrives_last(unsigned *arrivals, unsigned splits) {
  __threadfence();
  __syncthreads();
  // atomicInc wraps to zero, ready for the next step.
  const bool last = __syncthreads_or(threadIdx.x == 0 && atomicInc(arrivals, splits - 1) == splits - 1);
  __threadfence();
  return last;
}

template <int ROWS, int COLUMNS, int DEPTH, int OWN_ROWS, class Left, class Right, class Map>
INLINE void product(const word *w, int block, float *shared) {
  constexpr int ACROSS = COLUMNS / 4, TEAM = ROWS / OWN_ROWS * ACROSS, TEAMS = THREADS / TEAM;
  constexpr int WIDTH = Map::WIDTH, TILE = ROWS * COLUMNS;
  constexpr int PLACES = (TILE / WIDTH + THREADS - 1) / THREADS;  // that each thread finishes
  static_assert(DEPTH % (4 * TEAMS) == 0, "each team takes four steps of depth at a time");
  typedef Pack<float, WIDTH> Sums;

  const int rows = w[ROWS_WORD], columns = w[FINISH];
  const unsigned splits = w[SPLITS], tiles_across = (columns + COLUMNS - 1) / COLUMNS;
  const unsigned tile = block / splits, split = block % splits;
  const int first_row = tile / tiles_across * ROWS, first_column = tile % tiles_across * COLUMNS;
  const int begin = split * int(w[SPLIT_DEPTH]), end = min(begin + int(w[SPLIT_DEPTH]), int(w[DEPTH_WORD]));
  const int team = threadIdx.x / TEAM, down = threadIdx.x % TEAM / ACROSS, across = threadIdx.x % ACROSS;

  Left left;
  Right right;
  left.fetch(w + LEFT, first_row, begin);
  right.fetch(w + RIGHT, first_column, begin);
  float own[OWN_ROWS][4] = {};
  for (int k = begin; k < end; k += DEPTH) {
    left.deposit(shared);
    right.deposit(shared + Left::SIZE);
    __syncthreads();
    if (k + DEPTH < end) {
      left.fetch(w + LEFT, first_row, k + DEPTH);
      right.fetch(w + RIGHT, first_column, k + DEPTH);
    }
#pragma unroll 4
    for (int round = 0; round < DEPTH / (4 * TEAMS); round++) {
      float a[OWN_ROWS][4], b[4][4];
      Left::withdraw(shared, down, 4 * (round * TEAMS + team), a);
      Right::withdraw(shared + Left::SIZE, across, 4 * (round * TEAMS + team), b);
#pragma unroll
      for (int step = 0; step < 4; step++)
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++)
#pragma unroll
          for (int j = 0; j < 4; j++) own[i][j] += a[i][step] * b[j][step];
    }
    __syncthreads();
  }

  // From here on a thread has places that are neighbours in memory.
  const auto place_of = [](int i) { return int(threadIdx.x + i * THREADS) * WIDTH; };
  const auto row_of = [&](int i) { return first_row + place_of(i) / COLUMNS; };
  const auto column_of = [&](int i) { return first_column + place_of(i) % COLUMNS; };
  const auto exists = [&](int i) { return place_of(i) < TILE && row_of(i) < rows && column_of(i) < columns; };
#pragma unroll
  for (int i = 0; i < OWN_ROWS; i++)
#pragma unroll
    for (int j = 0; j < 4; j++)
      shared[team * TILE + Left::owned(down, i) * COLUMNS + Right::owned(across, j)] = own[i][j];
  typename Map::Inputs inputs[PLACES];
#pragma unroll
  for (int i = 0; i < PLACES; i++)
    inputs[i] = Map::load(w + FINISH, exists(i) ? row_of(i) : 0, exists(i) ? column_of(i) : 0);
  __syncthreads();

  Sums sums[PLACES] = {};
#pragma unroll
  for (int i = 0; i < PLACES; i++) {
    if (!exists(i)) continue;
#pragma unroll 16
    for (int t = 0; t < TEAMS; t++) add_to(sums[i], *(const Sums *)(shared + t * TILE + place_of(i)));
    if (splits > 1) write(w[PARTIAL_SUMS], word(block) * TILE + place_of(i), sums[i]);
  }
  if (splits > 1 && !arrives_last(pointer<unsigned>(w[ARRIVALS]) + tile, splits)) return;
#pragma unroll
  for (int i = 0; i < PLACES; i++) {
    if (!exists(i)) continue;
    if (splits > 1) {
      sums[i] = {};
#pragma unroll 8
      for (unsigned s = 0; s < splits; s++)
        add_to(sums[i], read<float, WIDTH>(w[PARTIAL_SUMS], word(tile * splits + s) * TILE + place_of(i)));
    }
    Map::finish(w + FINISH, row_of(i), column_of(i), inputs[i], sums[i]);
  }
}

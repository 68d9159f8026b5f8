// Running a map. A generated class `Map` has `load`, which fetches the operands of `Map::WIDTH`
// neighbouring places, and `finish`, which computes and stores. They are apart so that a thread can
// have many loads in flight: the compiler may not move a load above a store.

typedef long long word;
constexpr int THREADS = 256;
constexpr int WARP = 32;
#define INLINE __device__ __forceinline__

template <class T, int N> struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack { T at[N]; };

template <class To, int N, class From> INLINE Pack<To, N> convert(Pack<From, N> from) {
  Pack<To, N> to;
#pragma unroll
  for (int i = 0; i < N; i++) to.at[i] = To(from.at[i]);
  return to;
}

template <class T, int N> INLINE Pack<T, N> fill(T value) {
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < N; i++) pack.at[i] = value;
  return pack;
}

template <class T> INLINE T *pointer(word address) {
  T *p = (T *)address;
  __builtin_assume(__isGlobal(p));
  return p;
}

template <class T, int N> INLINE Pack<T, N> read(word address, word index) {
  return *(const Pack<T, N> *)(pointer<T>(address) + index);
}

template <class T, int N> INLINE void write(word address, word index, Pack<T, N> pack) {
  *(Pack<T, N> *)(pointer<T>(address) + index) = pack;
}

template <class T, int N> INLINE Pack<T, N> gather(const word *w, word row, word columns, word column) {
  word source = pointer<int>(w[1])[row];
  return source < 0 ? fill<T, N>(0) : read<T, N>(w[0], source * columns + column);
}

template <int N> INLINE Pack<word, N> count_from(word first) {
  Pack<word, N> pack;
#pragma unroll
  for (int i = 0; i < N; i++) pack.at[i] = first + i;
  return pack;
}

// See gmat.noise.uniform_at. The words are the key's address, the salt and the width.
template <int N> INLINE Pack<float, N> uniform(const word *w, unsigned place) {
  const unsigned *key = pointer<unsigned>(w[0]);
  Pack<float, N> pack;
#pragma unroll
  for (int i = 0; i < N; i++) {
    unsigned z = place + i + key[0] + key[2] * unsigned(w[2]);
    z = (z ^ z >> 16) * FIRST_MULTIPLIER;
    z ^= key[1] + unsigned(w[1]) * SALT_STRIDE;
    z = (z ^ z >> 15) * SECOND_MULTIPLIER;
    pack.at[i] = ((z ^ z >> 16) >> 8) * 0x1p-24f;
  }
  return pack;
}

INLINE float constant(word bits, float) { return __int_as_float(int(bits)); }
INLINE double constant(word bits, double) { return __longlong_as_double(bits); }
template <class T> INLINE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T minimum(T a, T b) { return a < b || a != a ? a : b; }

// A butterfly over the warp, which leaves the result in every lane.
template <class T> INLINE T row_sum(T x) {
  for (int distance = WARP / 2; distance; distance /= 2) x += __shfl_xor_sync(~0u, x, distance);
  return x;
}

template <class T> INLINE T row_max(T x) {
  for (int distance = WARP / 2; distance; distance /= 2) x = maximum(x, __shfl_xor_sync(~0u, x, distance));
  return x;
}

// The words of both are the number of rows, then the map's own.
template <class Map> INLINE void map_places(const word *w, int block, float *) {
  const word place = (word(block) * THREADS + threadIdx.x) * Map::WIDTH, columns = w[1];
  if (place >= w[0] * columns) return;
  const word row = w[0] == 1 ? 0 : place / columns, column = place - row * columns;
  Map::finish(w + 1, row, column, Map::load(w + 1, row, column), {});
}

// A map with reductions: a warp for each row.
template <class Map> INLINE void map_rows(const word *w, int block, float *) {
  const word row = word(block) * (THREADS / WARP) + threadIdx.x / WARP;
  if (row < w[0]) Map::whole_row(w + 1, row, threadIdx.x % WARP);
}

// From Hopper on, a kernel is launched while the one before it still runs, and waits here.
INLINE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

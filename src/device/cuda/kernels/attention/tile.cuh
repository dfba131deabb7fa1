// The tiles of attention, and the two matmuls that all its kernels are made of.
//
// A block keeps OWN rows in shared memory, 16 for each warp, and streams the rows of the other side
// past them, STEP at a time. A warp holds its 16 rows of a result as tensor cores do: element e of
// patch j is in row g + 8 (e / 2) and column 8j + 2t + e % 2, for lane 4g + t. f32 takes no tensor
// cores, which would round it, but keeps their layout.
#ifndef STC_DEVICE_CUDA_KERNELS_ATTENTION_TILE_CUH
#define STC_DEVICE_CUDA_KERNELS_ATTENTION_TILE_CUH

#include "device/cuda/kernels/common/instructions.cuh"
#include "device/cuda/kernels/common/reduce.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {

constexpr int WARP_ROWS = 16;

__device__ __forceinline__ int lane() {
    return threadIdx.x % WARP;
}

// The first of this warp's rows, among the block's.
__device__ __forceinline__ int warp_row() {
    return threadIdx.x / WARP * WARP_ROWS;
}

// One of this lane's two rows, among the warp's.
__device__ __forceinline__ int lane_row(int half) {
    return lane() / 4 + 8 * half;
}

// This lane's part of a warp's (16, COLUMNS).
template <int COLUMNS> struct Patches {
    float at[COLUMNS / 8][4];

    // Calls visit(element, that of `other`, half, column) for each.
    template <class Visit> __device__ __forceinline__ void each_with(Patches &other, Visit visit) {
#pragma unroll
        for (int j = 0; j < COLUMNS / 8; j++)
#pragma unroll
            for (int e = 0; e < 4; e++)
                visit(at[j][e], other.at[j][e], e / 2, 8 * j + lane() % 4 * 2 + e % 2);
    }

    template <class Visit> __device__ __forceinline__ void each(Visit visit) {
        each_with(*this, [&](float &x, float &, int half, int column) { visit(x, half, column); });
    }
};

// How much of a tile is real. The rest is zero.
struct Extent {
    int rows, columns;
    int first_row = 0;
};

// For heads of up to WIDTH elements. The sizes keep a block's tiles within 99 KiB, and its sums in
// registers. For the latter, a block makes only a SLICE of a wide result.
template <class Element, int WIDTH> struct Tiling {
    using T = Element;
    static constexpr int N = WIDEST<T>, ROW_BYTES = WIDTH * sizeof(T);
    static constexpr int WARPS = smaller(4, 1024 / ROW_BYTES), THREADS = WARPS * WARP;
    static constexpr int OWN = WARPS * WARP_ROWS, STEP = larger(16, 8192 / ROW_BYTES);
    static constexpr int SLICE = smaller(WIDTH, 128), SLICES = WIDTH / SLICE;

    // The padding puts 16 bytes from each of 8 rows into different banks.
    struct alignas(16) Row {
        T at[WIDTH + N];
    };

    using Scores = Patches<STEP>;
    using Sums = Patches<SLICE>;

    // The whole block starts to copy a tile from global memory.
    template <int ROWS>
    __device__ __forceinline__ static void fetch(Row (&tile)[ROWS], const T *from, int64_t stride,
                                                 Extent extent) {
        constexpr int VECS = WIDTH / N;
        if (extent.first_row > 0 || extent.rows < ROWS || extent.columns < WIDTH || stride % N ||
            !is_whole<N>(from, N))
            return fetch_edge(tile, from, stride, extent);
        static_assert(THREADS % VECS == 0 || VECS % THREADS == 0);
        static_assert(ROWS * VECS % THREADS == 0);
        int row = threadIdx.x / VECS, column = threadIdx.x % VECS * N;
        from += row * stride + column;
#pragma unroll
        for (int i = 0; i < ROWS * VECS; i += THREADS)
            start_copy(tile[row + i / VECS].at + column + i % VECS * N,
                       from + i / VECS * stride + i % VECS * N);
    }

    // own (16, WIDTH) times the transpose of other (STEP, WIDTH), which has the extent.
    __device__ __forceinline__ static Scores dots(const Row *own, const Row *other, Extent extent) {
        Scores scores = {};
        if constexpr (std::is_same_v<T, float>) {
#pragma unroll 1
            for (int d = 0; d < extent.columns; d += N)
                add_plain_dots(scores, own, other, d, extent.rows);
        } else {
#pragma unroll
            for (int d = 0; d < WIDTH; d += 16) {
                uint32_t a[4], b[4];
                load_matrices(a, own[lane() % 16].at + d + lane() / 16 * 8);
#pragma unroll
                for (int j = 0; j < STEP / 8; j += 2) {
                    const Row &row = other[8 * j + lane() / 16 * 8 + lane() % 8];
                    load_matrices(b, row.at + d + lane() / 8 % 2 * 8);
                    multiply_two(scores.at[j], scores.at[j + 1], a, b);
                }
            }
        }
        return scores;
    }

    // sums += weights (16, STEP) times the slice of other (STEP, WIDTH) from column `first` on.
    __device__ __forceinline__ static void mix(Sums &sums, const Scores &weights, const Row *other,
                                               int first, Extent extent) {
#pragma unroll
        for (int j = 0; j < STEP / 8; j += 2) {
            const float(&low)[4] = weights.at[j], (&high)[4] = weights.at[j + 1];
            if constexpr (std::is_same_v<T, float>) {
                Extent left = {extent.rows - 8 * j, extent.columns - first};
                mix_plainly(sums, low, other + 8 * j, first, left);
                mix_plainly(sums, high, other + 8 * j + 8, first, {left.rows - 8, left.columns});
            } else {
                uint32_t a[4] = {pair<T>(low[0], low[1]), pair<T>(low[2], low[3]),
                                 pair<T>(high[0], high[1]), pair<T>(high[2], high[3])};
#pragma unroll
                for (int n = 0; n < SLICE / 8; n += 2) {
                    uint32_t b[4];
                    load_transposed(b, other[8 * j + lane() % 16].at + first + 8 * n +
                                           lane() / 16 * 8);
                    multiply_two(sums.at[n], sums.at[n + 1], a, b);
                }
            }
        }
    }

    // Stores a warp's slice, with a factor for each of the lane's two rows. `to` is the first of
    // the block's rows, and the extent is the block's too.
    template <class To>
    __device__ __forceinline__ static void write(To *to, int64_t stride, int first, Extent extent,
                                                 const Sums &sums, float upper, float lower) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int row = warp_row() + lane_row(half);
#pragma unroll
            for (int n = 0; n < SLICE / 8; n++) {
                int column = first + 8 * n + lane() % 4 * 2;
                if (row < extent.rows && column < extent.columns)
                    store_each<2>(
                        to + row * stride + column, smaller(2, extent.columns - column),
                        [&](int i) { return sums.at[n][2 * half + i] * (half ? lower : upper); });
            }
        }
    }

    // Calls work(step, stage) while the copies that fetch(step + 1, other stage) started are under
    // way. Whatever was fetched before is there for the first step.
    template <class Fetch, class Work>
    __device__ __forceinline__ static void stream(int steps, Fetch fetch, Work work) {
#pragma unroll 1
        for (int step = -1; step < steps; step++) {
            if (step + 1 < steps)
                fetch(step + 1, (step + 1) & 1);
            if (step >= 0)
                work(step, step & 1);
            finish_copies();
            __syncthreads();
        }
    }

  private:
    // For a tile that is partial, or not aligned.
    template <int ROWS>
    __device__ __forceinline__ static void fetch_edge(Row (&tile)[ROWS], const T *from,
                                                      int64_t stride, Extent extent) {
        constexpr int VECS = WIDTH / N;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < ROWS * VECS; i += THREADS) {
            int row = i / VECS, column = i % VECS * N;
            bool is_real = row >= extent.first_row && row < extent.rows;
            int count = is_real ? smaller(N, extent.columns - column) : 0;
            T *to = tile[row].at + column;
            const T *source = from + (count > 0 ? row * stride + column : 0);
            if (is_whole<N>(source, count)) {
                start_copy(to, source);
                continue;
            }
            *reinterpret_cast<Vec<T> *>(to) = {};
#pragma unroll 1
            for (int e = 0; e < count; e++)
                memcpy(static_cast<void *>(to + e), source + e, sizeof(T));
        }
    }

    __device__ __forceinline__ static void multiply_two(float (&left)[4], float (&right)[4],
                                                        const uint32_t (&a)[4],
                                                        const uint32_t (&b)[4]) {
        if constexpr (std::is_same_v<T, bf16>) {
            multiply_bf16(left, a, b[0], b[1]);
            multiply_bf16(right, a, b[2], b[3]);
        } else {
            multiply_f16(left, a, b[0], b[1]);
            multiply_f16(right, a, b[2], b[3]);
        }
    }

    template <int COUNT>
    __device__ __forceinline__ static Vec<T, COUNT> read(const Row &row, int column) {
        return *reinterpret_cast<const Vec<T, COUNT> *>(row.at + column);
    }

    // The terms of the columns d to d + N.
    __device__ __forceinline__ static void add_plain_dots(Scores &scores, const Row *own,
                                                          const Row *other, int d, int rows) {
        Vec<T> a[2] = {read<N>(own[lane_row(0)], d), read<N>(own[lane_row(1)], d)};
#pragma unroll
        for (int j = 0; j < STEP / 8; j++) {
            if (8 * j >= rows)
                continue;
            const Row *two = other + 8 * j + lane() % 4 * 2;
            Vec<T> b[2] = {read<N>(two[0], d), read<N>(two[1], d)};
#pragma unroll
            for (int i = 0; i < N; i++)
#pragma unroll
                for (int e = 0; e < 4; e++)
                    scores.at[j][e] = fmaf(a[e / 2][i], b[e % 2][i], scores.at[j][e]);
        }
    }

    // The terms of one patch of weights. Each member of a group hands round its two columns.
    __device__ __forceinline__ static void mix_plainly(Sums &sums, const float (&patch)[4],
                                                       const Row *other, int first, Extent extent) {
#pragma unroll 1
        for (int member = 0; member < 4 && 2 * member < extent.rows; member++) {
            float weights[4];
#pragma unroll
            for (int e = 0; e < 4; e++)
                weights[e] = __shfl_sync(ALL_LANES, patch[e], lane() / 4 * 4 + member);
#pragma unroll
            for (int n = 0; n < SLICE / 8; n++) {
                if (8 * n >= extent.columns)
                    continue;
#pragma unroll
                for (int k = 0; k < 2; k++) {
                    auto two = read<2>(other[2 * member + k], first + 8 * n + lane() % 4 * 2);
#pragma unroll
                    for (int e = 0; e < 4; e++)
                        sums.at[n][e] = fmaf(weights[e / 2 * 2 + k], two[e % 2], sums.at[n][e]);
                }
            }
        }
    }
};

} // namespace stc

#endif

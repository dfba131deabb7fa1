// Layer norm and RMS norm.
#include "device/cuda/kernels/common/reduce.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

// One thread's part of a row: HELD vectors in registers, and the rest read again at each pass.
template <int N, int HELD, class Read> struct Row {
    Read read;
    int64_t columns;
    decltype(read(0, 0)) held[HELD];

    __device__ __forceinline__ int64_t column_of(int64_t k) const {
        return (k * blockDim.x + threadIdx.x) * N;
    }

    __device__ __forceinline__ int count_at(int64_t column) const {
        return int(smaller<int64_t>(N, columns - column));
    }

    template <class Visit> __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll
        for (int k = 0; k < HELD; k++)
            if (int64_t column = column_of(k); column < columns)
                visit(held[k], column, count_at(column));
#pragma unroll 1
        for (int64_t column = column_of(HELD); column < columns; column += blockDim.x * N)
            visit(read(column, count_at(column)), column, count_at(column));
    }
};

template <int N, int HELD, class Read>
__device__ __forceinline__ Row<N, HELD, Read> hold(int64_t columns, Read read) {
    Row<N, HELD, Read> row = {read, columns, {}};
#pragma unroll
    for (int k = 0; k < HELD; k++)
        if (int64_t column = row.column_of(k); column < columns)
            row.held[k] = read(column, row.count_at(column));
    return row;
}

struct Statistics {
    float mean, scale;

    __device__ float normalized(float x) const {
        return (x - mean) * scale;
    }
};

__device__ Statistics statistics_of(const stc_cuda_norm &norm, int64_t row) {
    return {norm.statistics[2 * row], norm.statistics[2 * row + 1]};
}

// A block takes a row, and keeps it in registers between its passes.
template <class T> struct Normalize {
    static constexpr int N = WIDEST<T>, HELD = 4, THREADS = 256, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_norm norm;
    T *y;

    template <class Held> __device__ __forceinline__ Statistics measure(const Held &x) const {
        float mean = 0, squares = 0;
        if (norm.centered) {
            x.each([&](const Vec<T> &vec, int64_t, int) {
#pragma unroll
                for (int i = 0; i < N; i++)
                    mean += vec[i];
            });
            mean = across_block(mean, Plus()) / float(norm.columns);
        }
        x.each([&](const Vec<T> &vec, int64_t, int count) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                float deviation = i < count ? vec[i] - mean : 0;
                squares = fmaf(deviation, deviation, squares);
            }
        });
        float variance = across_block(squares, Plus()) / float(norm.columns);
        return {mean, 1 / sqrtf(variance + norm.epsilon)};
    }

    __device__ void operator()() const {
        for (int64_t row = blockIdx.x; row < norm.rows; row += gridDim.x) {
            int64_t start = row * norm.columns;
            auto x = hold<N, HELD>(norm.columns, [&](int64_t column, int count) {
                return load<N>((const T *)norm.x.data + start + column, count);
            });
            Statistics statistics = measure(x);
            if (threadIdx.x == 0) {
                norm.statistics[2 * row] = statistics.mean;
                norm.statistics[2 * row + 1] = statistics.scale;
            }
            x.each([&](const Vec<T> &vec, int64_t column, int count) {
                Vec<T> gain = load<N>((const T *)norm.gain + column, count), bias = {};
                if (norm.bias)
                    bias = load<N>((const T *)norm.bias + column, count);
                store_each<N>(y + start + column, count, [&](int i) {
                    return fmaf(statistics.normalized(vec[i]), gain[i], bias[i]);
                });
            });
        }
    }
};

// With n the normalized x and g = dy * gain:  dx = (g - mean(g) - n * mean(g * n)) / deviation.
//
// A block takes a chunk of rows. First each warp finds the two means of a row. Then each thread
// goes down a few columns, which are still in the cache, and adds up their terms of dgain and dbias
// as it stores dx. Both passes start a batch of loads before they wait for any.
template <class T> struct Gradient {
    struct Terms {
        Statistics statistics;
        float mean, along;
    };

    static constexpr int N = 4, THREADS = 1024, SHARED_BYTES = STC_NORM_CHUNK_ROWS * sizeof(Terms);
    stc_cuda_norm norm;
    stc_cuda_norm_gradients g;

    __device__ __forceinline__ Terms measure(int64_t row) const {
        constexpr int W = WIDEST<T>, BATCH = 2;
        const T *dy = (const T *)g.dy + row * norm.columns;
        const T *x = (const T *)norm.x.data + row * norm.columns;
        Statistics statistics = statistics_of(norm, row);
        float mean = 0, along = 0;
        for (int64_t first = threadIdx.x % WARP * W; first < norm.columns;
             first += BATCH * WARP * W) {
            Vec<T> dys[BATCH] = {}, xs[BATCH] = {}, gains[BATCH] = {};
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                int64_t column = first + k * WARP * W;
                if (int count = int(smaller<int64_t>(W, norm.columns - column)); count > 0) {
                    dys[k] = load<W>(dy + column, count);
                    xs[k] = load<W>(x + column, count);
                    gains[k] = load<W>((const T *)norm.gain + column, count);
                }
            }
#pragma unroll
            for (int i = 0; i < BATCH * W; i++) {
                float scaled = dys[i / W][i % W] * gains[i / W][i % W];
                mean += scaled;
                along = fmaf(scaled, statistics.normalized(xs[i / W][i % W]), along);
            }
        }
        return {statistics, norm.centered ? across_lanes(mean, Plus()) / float(norm.columns) : 0,
                across_lanes(along, Plus()) / float(norm.columns)};
    }

    __device__ __forceinline__ void differentiate(int64_t chunk, int64_t first, int rows,
                                                  int64_t column) const {
        constexpr int BATCH = 8 / sizeof(T);
        int count = int(smaller<int64_t>(N, norm.columns - column));
        Vec<T, N> gain = load<N>((const T *)norm.gain + column, count);
        float dgain[N] = {}, dbias[N] = {};
        for (int top = 0; top < rows; top += BATCH) {
            int64_t at = (first + top) * norm.columns + column;
            Vec<T, N> dy[BATCH] = {}, x[BATCH] = {}, addend[BATCH] = {};
#pragma unroll
            for (int k = 0; k < BATCH && top + k < rows; k++) {
                dy[k] = load<N>((const T *)g.dy + at + k * norm.columns, count);
                x[k] = load<N>((const T *)norm.x.data + at + k * norm.columns, count);
                if (g.addend)
                    addend[k] = load<N>((const T *)g.addend + at + k * norm.columns, count);
            }
#pragma unroll
            for (int k = 0; k < BATCH && top + k < rows; k++) {
                Terms terms = shared<Terms>()[top + k];
                store_each<N>((T *)g.dx + at + k * norm.columns, count, [&](int i) {
                    float n = terms.statistics.normalized(x[k][i]);
                    dgain[i] = fmaf(dy[k][i], n, dgain[i]);
                    dbias[i] += dy[k][i];
                    float dx = fmaf(n, -terms.along, fmaf(dy[k][i], gain[i], -terms.mean)) *
                               terms.statistics.scale;
                    return g.addend ? rounded<T>(dx) + addend[k][i] : dx;
                });
            }
        }
        int64_t at = chunk * norm.columns + column;
        if (g.gain_sums)
            store_each<N>(g.gain_sums + at, count, [&](int i) { return dgain[i]; });
        if (g.bias_sums)
            store_each<N>(g.bias_sums + at, count, [&](int i) { return dbias[i]; });
    }

    __device__ void operator()() const {
        for (int64_t chunk = blockIdx.x; chunk < g.chunks.count; chunk += gridDim.x) {
            int64_t first = stc_chunk_start(g.chunks, chunk);
            int rows = int(stc_chunk_start(g.chunks, chunk + 1) - first);
            for (int row = threadIdx.x / WARP; row < rows; row += blockDim.x / WARP) {
                Terms terms = measure(first + row);
                if (threadIdx.x % WARP == 0)
                    shared<Terms>()[row] = terms;
            }
            __syncthreads();
            for (int64_t column = threadIdx.x * N; column < norm.columns; column += blockDim.x * N)
                differentiate(chunk, first, rows, column);
            __syncthreads();
        }
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_normalize(const stc_cuda_queue *queue, const stc_cuda_norm *norm, void *y) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        using Functor = Normalize<T>;
        launch(queue, Functor{*norm, (T *)y}, norm->rows,
               threads_for<Functor>(stc_divide_up(norm->columns, Functor::HELD * Functor::N)));
    });
}

void stc_cuda_norm_gradient(const stc_cuda_queue *queue, const stc_cuda_norm *norm,
                            const stc_cuda_norm_gradients *gradients) {
    stc_cuda_norm_gradients g = *gradients;
    if (!g.gain_sums) // any chunks will do, and those of one row would leave most warps idle
        g.chunks = stc_cut_into_chunks(1, norm->rows, STC_NORM_CHUNK_ROWS);
    with_type(norm->x.dtype, [&](auto *type) {
        using Functor = Gradient<Pointee<decltype(type)>>;
        launch(queue, Functor{*norm, g}, g.chunks.count,
               threads_for<Functor>(stc_divide_up(norm->columns, Functor::N)));
    });
}

// Layer norm and RMS norm. A block takes a row, and keeps it in registers between its passes.
#include "device/cuda/kernels/sum.cuh"

namespace stc {
namespace {

constexpr int HELD = 4; // packs for each thread

// One thread's part of a row. What does not fit in registers is read again at each pass.
template <int N, class Read> struct Row {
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

template <int N, class Read>
__device__ __forceinline__ Row<N, Read> hold(int64_t columns, Read read) {
    Row<N, Read> row = {read, columns, {}};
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

template <class T> struct Normalize {
    static constexpr int N = WIDEST<T>, THREADS = 256, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_norm norm;
    T *y;

    template <class Held> __device__ __forceinline__ Statistics measure(const Held &x) const {
        float mean = 0, squares = 0;
        if (norm.centered) {
            x.each([&](const Pack<T> &pack, int64_t, int) {
#pragma unroll
                for (int i = 0; i < N; i++)
                    mean += pack[i];
            });
            mean = across_block(mean, Plus()) / float(norm.columns);
        }
        x.each([&](const Pack<T> &pack, int64_t, int count) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                float deviation = i < count ? pack[i] - mean : 0;
                squares = fmaf(deviation, deviation, squares);
            }
        });
        float variance = across_block(squares, Plus()) / float(norm.columns);
        return {mean, 1 / sqrtf(variance + norm.epsilon)};
    }

    __device__ void operator()() const {
        for (int64_t row = blockIdx.x; row < norm.rows; row += gridDim.x) {
            int64_t start = row * norm.columns;
            auto x = hold<N>(norm.columns, [&](int64_t column, int count) {
                return load<N>((const T *)norm.x.data + start + column, count);
            });
            Statistics statistics = measure(x);
            if (threadIdx.x == 0) {
                norm.statistics[2 * row] = statistics.mean;
                norm.statistics[2 * row + 1] = statistics.scale;
            }
            x.each([&](const Pack<T> &pack, int64_t column, int count) {
                Pack<T> gain = load<N>((const T *)norm.gain + column, count), bias = {};
                if (norm.bias)
                    bias = load<N>((const T *)norm.bias + column, count);
                store_each<N>(y + start + column, count, [&](int i) {
                    return fmaf(statistics.normalized(pack[i]), gain[i], bias[i]);
                });
            });
        }
    }
};

// With n the normalized x and g = dy * gain:  dx = (g - mean(g) - n * mean(g * n)) / deviation.
template <class T> struct InputGradient {
    static constexpr int N = WIDEST<T>, THREADS = 256, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_norm norm;
    const T *dy, *addend;
    T *dx;

    struct Packs {
        Pack<T> dy, x, gain;
    };

    __device__ void operator()() const {
        for (int64_t row = blockIdx.x; row < norm.rows; row += gridDim.x) {
            int64_t start = row * norm.columns;
            Statistics statistics = statistics_of(norm, row);
            auto operands = hold<N>(norm.columns, [&](int64_t column, int count) {
                return Packs{load<N>(dy + start + column, count),
                             load<N>((const T *)norm.x.data + start + column, count),
                             load<N>((const T *)norm.gain + column, count)};
            });
            float mean = 0, along = 0;
            operands.each([&](const Packs &packs, int64_t, int) {
#pragma unroll
                for (int i = 0; i < N; i++) {
                    float g = packs.dy[i] * packs.gain[i];
                    mean += g;
                    along = fmaf(g, statistics.normalized(packs.x[i]), along);
                }
            });
            mean = norm.centered ? across_block(mean, Plus()) / float(norm.columns) : 0;
            along = across_block(along, Plus()) / float(norm.columns);
            operands.each([&](const Packs &packs, int64_t column, int count) {
                store_plus<N>(dx, addend, start + column, count, [&](int i) {
                    float g = packs.dy[i] * packs.gain[i] - mean;
                    return fmaf(statistics.normalized(packs.x[i]), -along, g) * statistics.scale;
                });
            });
        }
    }
};

template <class T> struct GainTerms {
    static constexpr int N = WIDEST<T>;
    stc_cuda_norm norm;
    const T *dy;

    __device__ void operator()(Span span, float (&sums)[N]) const {
        Statistics statistics = statistics_of(norm, span.row);
        auto gradients = load<N>(dy + span.at, span.count);
        auto x = load<N>((const T *)norm.x.data + span.at, span.count);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] = fmaf(gradients[i], statistics.normalized(x[i]), sums[i]);
    }
};

template <class Job> void launch_on_rows(const stc_cuda_queue *queue, const Job &job) {
    launch(queue, job, job.norm.rows,
           threads_for<Job>(stc_divide_up(job.norm.columns, HELD * Job::N)));
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_normalize(const stc_cuda_queue *queue, const stc_cuda_norm *norm, void *y) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, Normalize<T>{*norm, (T *)y});
    });
}

void stc_cuda_norm_input_gradient(const stc_cuda_queue *queue, const stc_cuda_norm *norm,
                                  const void *dy, const void *addend, void *dx) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, InputGradient<T>{*norm, (const T *)dy, (const T *)addend, (T *)dx});
    });
}

void stc_cuda_norm_gain_gradient(const stc_cuda_queue *queue, const stc_cuda_norm *norm,
                                 const void *dy, stc_cuda_result dgain, void *workspace) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        sum_columns(queue, norm->rows, norm->columns, GainTerms<T>{*norm, (const T *)dy}, dgain,
                    workspace);
    });
}

// Layer norm and RMS norm. A block takes a row, and keeps it in registers between its passes.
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

    // `visit` gets the number of a held vector after its other arguments.
    template <class Visit> __device__ __forceinline__ void each_held(Visit visit) const {
#pragma unroll
        for (int k = 0; k < HELD; k++)
            if (int64_t column = column_of(k); column < columns)
                visit(held[k], column, count_at(column), k);
    }

    template <class Visit> __device__ __forceinline__ void each_other(Visit visit) const {
#pragma unroll 1
        for (int64_t column = column_of(HELD); column < columns; column += blockDim.x * N)
            visit(read(column, count_at(column)), column, count_at(column));
    }

    template <class Visit> __device__ __forceinline__ void each(Visit visit) const {
        each_held(
            [&](const auto &vec, int64_t column, int count, int) { visit(vec, column, count); });
        each_other(visit);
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

// A block takes a chunk of rows, one after the other, so each thread meets the same columns in each
// and adds up their terms of dgain and dbias on the way. Those sums take registers too, so a thread
// holds fewer vectors than in the forward.
template <class T> struct Gradient {
    static constexpr int N = WIDEST<T>, HELD = 2, THREADS = 512, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_norm norm;
    stc_cuda_norm_gradients g;

    struct Vecs {
        Vec<T> dy, x, gain;
    };

    struct Sums {
        float gain[N], bias[N];

        __device__ __forceinline__ void add(const Vecs &vecs, Statistics statistics) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                gain[i] = fmaf(vecs.dy[i], statistics.normalized(vecs.x[i]), gain[i]);
                bias[i] += vecs.dy[i];
            }
        }
    };

    // Stores the sums from element `at` on, or adds them to what is there.
    __device__ __forceinline__ void put(const Sums &sums, int64_t at, int count, bool adds) const {
        constexpr int W = WIDEST<float>;
#pragma unroll
        for (int first = 0; first < N; first += W) {
            if (first >= count)
                break;
            store_plus<W>(g.gain_sums, adds ? g.gain_sums : nullptr, at + first,
                          smaller(W, count - first), [&](int i) { return sums.gain[first + i]; });
            if (g.bias_sums)
                store_plus<W>(g.bias_sums, adds ? g.bias_sums : nullptr, at + first,
                              smaller(W, count - first),
                              [&](int i) { return sums.bias[first + i]; });
        }
    }

    // The sums of held columns are stored after the chunk's last row, and the others after each.
    template <class Operands>
    __device__ __forceinline__ void add_terms(const Operands &operands, int64_t start, bool first,
                                              bool last, Statistics statistics,
                                              Sums (&held)[HELD]) const {
        operands.each_held([&](const Vecs &vecs, int64_t column, int count, int k) {
            held[k].add(vecs, statistics);
            if (last)
                put(held[k], start + column, count, false);
        });
        operands.each_other([&](const Vecs &vecs, int64_t column, int count) {
            Sums terms = {};
            terms.add(vecs, statistics);
            put(terms, start + column, count, !first);
        });
    }

    // With n the normalized x and g = dy * gain:  dx = (g - mean(g) - n * mean(g * n)) / deviation.
    template <class Operands>
    __device__ __forceinline__ void differentiate(const Operands &operands, int64_t start,
                                                  Statistics statistics) const {
        float mean = 0, along = 0;
        operands.each([&](const Vecs &vecs, int64_t, int) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                float scaled = vecs.dy[i] * vecs.gain[i];
                mean += scaled;
                along = fmaf(scaled, statistics.normalized(vecs.x[i]), along);
            }
        });
        mean = norm.centered ? across_block(mean, Plus()) / float(norm.columns) : 0;
        along = across_block(along, Plus()) / float(norm.columns);
        operands.each([&](const Vecs &vecs, int64_t column, int count) {
            store_plus<N>((T *)g.dx, (const T *)g.addend, start + column, count, [&](int i) {
                float scaled = vecs.dy[i] * vecs.gain[i] - mean;
                return fmaf(statistics.normalized(vecs.x[i]), -along, scaled) * statistics.scale;
            });
        });
    }

    __device__ void operator()() const {
        for (int64_t chunk = blockIdx.x; chunk < g.chunks.count; chunk += gridDim.x) {
            int64_t first = stc_chunk_start(g.chunks, chunk),
                    end = stc_chunk_start(g.chunks, chunk + 1);
            Sums held[HELD] = {};
            for (int64_t row = first; row < end; row++) {
                int64_t start = row * norm.columns;
                Statistics statistics = statistics_of(norm, row);
                auto operands = hold<N, HELD>(norm.columns, [&](int64_t column, int count) {
                    return Vecs{load<N>((const T *)g.dy + start + column, count),
                                load<N>((const T *)norm.x.data + start + column, count),
                                load<N>((const T *)norm.gain + column, count)};
                });
                if (g.gain_sums)
                    add_terms(operands, chunk * norm.columns, row == first, row + 1 == end,
                              statistics, held);
                differentiate(operands, start, statistics);
            }
        }
    }
};

template <class Functor>
void launch_on_rows(const stc_cuda_queue *queue, const Functor &functor, int64_t blocks) {
    launch(queue, functor, blocks,
           threads_for<Functor>(stc_divide_up(functor.norm.columns, Functor::HELD * Functor::N)));
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_normalize(const stc_cuda_queue *queue, const stc_cuda_norm *norm, void *y) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, Normalize<T>{*norm, (T *)y}, norm->rows);
    });
}

void stc_cuda_norm_gradient(const stc_cuda_queue *queue, const stc_cuda_norm *norm,
                            const stc_cuda_norm_gradients *gradients) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, Gradient<T>{*norm, *gradients}, gradients->chunks.count);
    });
}

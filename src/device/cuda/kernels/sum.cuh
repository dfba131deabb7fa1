// Sums down the columns of a matrix of terms, and of all terms. Blocks sum chunks of rows into the
// workspace, and a second kernel adds the chunks in order. A single chunk needs no second kernel.
//
// The terms come from a struct whose call operator adds those of a span to N floats.
#ifndef STC_DEVICE_CUDA_KERNELS_SUM_CUH
#define STC_DEVICE_CUDA_KERNELS_SUM_CUH

#include "device/cuda/kernels/common/reduce.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {

int64_t chunk_count(int64_t rows, int64_t columns);

// Where the blocks leave their sums, as (chunks, columns).
struct Partials {
    int64_t chunks, columns;
    double *sums;
    stc_cuda_result result;

    __device__ void put(int64_t chunk, int64_t column, double sum) const {
        if (chunks == 1)
            finish(column, sum);
        else
            sums[chunk * columns + column] = sum;
    }

    // An f32 total gets a sum that is rounded to f32, whether or not it started from zero.
    __device__ __noinline__ void finish(int64_t column, double sum) const {
        stc_dtype dtype = result.array.dtype;
        if (result.addend) {
            bool narrow = dtype == STC_BF16 || dtype == STC_F16;
            double addend = get({dtype, const_cast<void *>(result.addend)}, column);
            if (result.rounds_first || !narrow) {
                set(result.array, column, sum);
                sum = get(result.array, column);
            }
            sum = narrow ? float(sum) + float(addend) : sum + addend;
        }
        set(result.array, column, sum);
    }
};

void add_chunks(const stc_cuda_queue *queue, const Partials &partials);

// A block is ACROSS vectors wide, which is one cache line, and DOWN rows high.
template <class Terms> struct SumColumns {
    static constexpr int N = Terms::N, ACROSS = 8, DOWN = 32, WIDTH = ACROSS * N;
    static constexpr int THREADS = ACROSS * DOWN, SHARED_BYTES = DOWN * WIDTH * sizeof(float);
    Terms terms;
    int64_t rows, strips;
    Partials partials;

    __device__ void operator()() const {
        int64_t columns = partials.columns;
        int across = threadIdx.x % ACROSS, down = threadIdx.x / ACROSS;
        float *table = shared<float>();
        for (int64_t item = blockIdx.x; item < strips * partials.chunks; item += gridDim.x) {
            int64_t chunk = item / strips, first = item % strips * WIDTH;
            int64_t column = first + across * N;
            int count = int(smaller<int64_t>(N, columns - column));
            float sums[N] = {};
#pragma unroll 2
            for (int64_t row = chunk * DOWN + down; count > 0 && row < rows;
                 row += partials.chunks * DOWN)
                terms(Span{row, column, row * columns + column, count}, sums);
#pragma unroll
            for (int i = 0; i < N; i++)
                table[down * WIDTH + across * N + i] = sums[i];
            __syncthreads();
            if (threadIdx.x < WIDTH && first + threadIdx.x < columns) {
                float sum = 0;
                for (int i = 0; i < DOWN; i++)
                    sum += table[i * WIDTH + threadIdx.x];
                partials.put(chunk, first + threadIdx.x, sum);
            }
            __syncthreads();
        }
    }
};

template <class Terms>
void sum_columns(const stc_cuda_queue *queue, int64_t rows, int64_t columns, const Terms &terms,
                 stc_cuda_result result, void *workspace) {
    using Functor = SumColumns<Terms>;
    Partials partials = {chunk_count(rows, columns), columns, (double *)workspace, result};
    int64_t strips = stc_divide_up(columns, Functor::WIDTH);
    launch(queue, Functor{terms, rows, strips, partials}, strips * partials.chunks);
    add_chunks(queue, partials);
}

// The chain of a whole tensor is too long for f32, so vectors are added in f64.
template <class Terms> struct SumAll {
    static constexpr int N = Terms::N, THREADS = 256, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    Terms terms;
    int64_t count;
    Partials partials;

    __device__ void operator()() const {
        for (int64_t chunk = blockIdx.x; chunk < partials.chunks; chunk += gridDim.x) {
            double sum = 0;
            for (int64_t at = (chunk * blockDim.x + threadIdx.x) * N; at < count;
                 at += partials.chunks * blockDim.x * N) {
                Span span = {0, at, at, int(smaller<int64_t>(N, count - at))};
                float values[N] = {}, subtotal = 0;
                terms(span, values);
#pragma unroll
                for (int i = 0; i < N; i++)
                    subtotal += i < span.count ? values[i] : 0;
                sum += subtotal;
            }
            sum = across_block(sum, Plus());
            if (threadIdx.x == 0)
                partials.put(chunk, 0, sum);
        }
    }
};

template <class Terms>
void sum_all(const stc_cuda_queue *queue, int64_t count, const Terms &terms, stc_cuda_result result,
             void *workspace) {
    using Functor = SumAll<Terms>;
    Partials partials = {chunk_count(count, 1), 1, (double *)workspace, result};
    launch(queue, Functor{terms, count, partials}, partials.chunks,
           threads_for<Functor>(stc_divide_up(count, Functor::N)));
    add_chunks(queue, partials);
}

} // namespace stc

#endif

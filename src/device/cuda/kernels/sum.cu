#include "device/cuda/kernels/sum.cuh"

namespace stc {
namespace {

// A warp for each column, since there are few columns whenever there are many chunks.
struct AddChunks {
    static constexpr int THREADS = 256, SHARED_BYTES = 0, WARPS = THREADS / WARP;
    Partials partials;

    __device__ void operator()() const {
        int64_t column = int64_t(blockIdx.x) * WARPS + threadIdx.x / WARP;
        for (; column < partials.columns; column += int64_t(gridDim.x) * WARPS) {
            double sum = 0;
            for (int64_t chunk = threadIdx.x % WARP; chunk < partials.chunks; chunk += WARP)
                sum += partials.sums[chunk * partials.columns + column];
            sum = across_lanes(sum, Plus());
            if (threadIdx.x % WARP == 0)
                partials.finish(column, sum);
        }
    }
};

template <class T> struct Elements {
    static constexpr int N = WIDEST<T>;
    const T *x;

    __device__ void operator()(Span span, float (&sums)[N]) const {
        auto vec = load<N>(x + span.at, span.count);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] += vec[i];
    }
};

// For the dtypes that f32 cannot hold. A span's row is a chunk.
struct SumInDoubles {
    static constexpr int N = 1;
    stc_cuda_array x;
    int64_t rows;
    Partials partials;

    __device__ void operator()(Span span) const {
        double sum = 0;
        for (int64_t row = span.row; row < rows; row += partials.chunks)
            sum += get(x, row * partials.columns + span.column);
        partials.put(span.row, span.column, sum);
    }
};

} // namespace

// Enough for about a thousand blocks, as long as each thread has a few vectors to add.
int64_t chunk_count(int64_t rows, int64_t columns) {
    int64_t most = 1024 / larger<int64_t>(1, columns / 64);
    return larger<int64_t>(1, smaller(most, rows / (columns == 1 ? 4096 : 128)));
}

void add_chunks(const stc_cuda_queue *queue, const Partials &partials) {
    if (partials.chunks > 1)
        launch(queue, AddChunks{partials}, stc_divide_up(partials.columns, AddChunks::WARPS));
}

} // namespace stc

using namespace stc;

int64_t stc_cuda_sum_workspace(int64_t rows, int64_t columns) {
    int64_t chunks = chunk_count(rows, columns);
    return chunks > 1 ? chunks * columns * int64_t(sizeof(double)) : 0;
}

void stc_cuda_sum_rows(const stc_cuda_queue *queue, int64_t rows, int64_t columns, stc_cuda_array x,
                       stc_cuda_result sums, void *workspace) {
    if (!is_vectorizable(x.dtype)) {
        Partials partials = {chunk_count(rows, columns), columns, (double *)workspace, sums};
        for_each_span(queue, partials.chunks, columns, SumInDoubles{x, rows, partials});
        return add_chunks(queue, partials);
    }
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        Elements<T> terms = {(const T *)x.data};
        if (columns == 1)
            sum_all(queue, rows, terms, sums, workspace);
        else
            sum_columns(queue, rows, columns, terms, sums, workspace);
    });
}

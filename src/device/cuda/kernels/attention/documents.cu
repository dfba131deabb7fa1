// Finds and checks the documents in each row, so that no other kernel depends on valid positions.
// A block takes a row, and each of its threads a stretch of neighbouring tokens.
#include "device/cuda/kernels/attention/mask.cuh"

#include <limits.h>

namespace stc {
namespace {

struct Smallest {
    __device__ int operator()(int x, int y) const {
        return smaller(x, y);
    }
};

// The sum of `value` over the block's threads before this one.
__device__ int sum_before(int value) {
    int sum = value;
    for (int distance = 1; distance < WARP; distance *= 2) {
        int other = __shfl_sync(ALL_LANES, sum, larger(lane() - distance, 0));
        sum += lane() >= distance ? other : 0;
    }
    int *by_warp = shared<int>();
    if (lane() == WARP - 1)
        by_warp[threadIdx.x / WARP] = sum;
    __syncthreads();
    for (unsigned warp = 0; warp < threadIdx.x / WARP; warp++)
        sum += by_warp[warp];
    __syncthreads(); // the next call writes the same memory
    return sum - value;
}

struct FindDocuments {
    static constexpr int THREADS = 1024, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    static constexpr int USUAL_STRETCH = 4;
    stc_cuda_attention a;
    stc_cuda_fault *fault;

    __device__ static bool follows(const int32_t *positions, int t) {
        return positions[t] == 0 || (t > 0 && positions[t] == int64_t(positions[t - 1]) + 1);
    }

    // `wrong` is the first token whose position is not valid, or INT_MAX.
    __device__ void report(int64_t row, const int32_t *positions, int wrong, int count) const {
        if (wrong == INT_MAX)
            raise_fault(fault, STC_CUDA_TOO_MANY_DOCUMENTS, row, 0, count, a.most);
        else if (follows(positions, wrong))
            raise_fault(fault, STC_CUDA_LONG_DOCUMENT, row, wrong - positions[wrong], 0, a.longest);
        else
            raise_fault(fault, STC_CUDA_BAD_POSITION, row, wrong, positions[wrong], 0);
    }

    __device__ void run(int64_t row) const {
        const int32_t *positions = a.positions + row * a.queries;
        int length = a.lengths ? a.lengths[row] : a.queries;
        length = check_index(fault, row, length, a.queries + 1) ? length : 0;
        int stretch = (length + int(blockDim.x) - 1) / int(blockDim.x);
        Range own =
            common({int(threadIdx.x) * stretch, int(threadIdx.x + 1) * stretch}, {0, length});

        int begun = 0, wrong = INT_MAX;
        for (int t = own.first; t < own.end; t++) {
            begun += positions[t] == 0;
            wrong = follows(positions, t) && positions[t] < a.longest ? wrong : smaller(wrong, t);
        }
        int before = sum_before(begun), count = across_block(begun, Plus());
        wrong = across_block(wrong, Smallest());
        if (wrong != INT_MAX || count > a.most) {
            if (threadIdx.x == 0)
                report(row, positions, wrong, count);
            own.end = length = count = 0;
        }

        int32_t *starts = a.documents.starts + row * (a.queries + 1);
        for (int t = own.first, next = before; t < own.end; t++)
            if (positions[t] == 0)
                starts[next++] = t;
        if (threadIdx.x == 0) {
            starts[count] = a.documents.lengths[row] = length;
            a.documents.counts[row] = count;
        }
        __syncthreads();
        for (int t = own.first, next = before; t < own.end; t++) {
            next += positions[t] == 0;
            a.documents.of_token[row * a.queries + t] = {t - positions[t], starts[next]};
        }
    }

    __device__ void operator()() const {
        for (int64_t row = blockIdx.x; row < a.rows; row += gridDim.x)
            run(row);
    }
};

} // namespace
} // namespace stc

using namespace stc;

stc_cuda_attention stc_cuda_find_documents(const stc_cuda_queue *queue,
                                           const stc_cuda_attention *attention, void *workspace) {
    stc_cuda_attention a = *attention;
    if (!a.has_documents || a.rows == 0 || a.queries == 0)
        return a;
    a.documents.of_token = static_cast<Range *>(workspace);
    a.documents.starts = reinterpret_cast<int32_t *>(a.documents.of_token + a.rows * a.queries);
    a.documents.counts = a.documents.starts + a.rows * (a.queries + 1);
    a.documents.lengths = a.documents.counts + a.rows;
    launch(queue, FindDocuments{a, queue->fault}, a.rows,
           threads_for<FindDocuments>(stc_divide_up(a.queries, FindDocuments::USUAL_STRETCH)));
    return a;
}

// Finds and checks the documents in each row, so that no other kernel depends on valid positions.
// A block takes a part of a row, and each of its threads a stretch of neighbouring tokens. Every
// block first surveys the whole row, so that none waits for another.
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

// What a block must know of its row.
struct Survey {
    int earlier, through, count; // documents that begin before its part, before its end, and at all
    int next;                    // the first start from the part's end on, or the row's length
    int wrong;                   // the first token whose position is not valid, or INT_MAX
};

struct FindDocuments {
    static constexpr int THREADS = 512, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    static constexpr int MOST_PARTS = 16, LOADS_IN_FLIGHT = 8;
    stc_cuda_attention a;
    int parts; // of a row
    stc_cuda_fault *fault;

    __device__ static int position_before(const int32_t *positions, int t) {
        return t > 0 ? positions[t - 1] : -1;
    }

    __device__ static bool follows(int position, int before) {
        return position == 0 || position == int64_t(before) + 1;
    }

    __device__ Survey survey(const int32_t *positions, int length, Range part) const {
        Survey s = {0, 0, 0, length, INT_MAX};
        int threads = int(blockDim.x);
        for (int first = int(threadIdx.x); first < length; first += LOADS_IN_FLIGHT * threads) {
            int here[LOADS_IN_FLIGHT], before[LOADS_IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
                int t = smaller(first + i * threads, length - 1);
                here[i] = positions[t];
                before[i] = position_before(positions, t);
            }
#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
                int t = first + i * threads;
                bool begins = t < length && here[i] == 0;
                s.earlier += begins && t < part.first;
                s.through += begins && t < part.end;
                s.count += begins;
                if (begins && t >= part.end)
                    s.next = smaller(s.next, t);
                if (t < length && !(follows(here[i], before[i]) && here[i] < a.longest))
                    s.wrong = smaller(s.wrong, t);
            }
        }
        return {across_block(s.earlier, Plus()), across_block(s.through, Plus()),
                across_block(s.count, Plus()), across_block(s.next, Smallest()),
                across_block(s.wrong, Smallest())};
    }

    __device__ void report(int64_t row, const int32_t *positions, int wrong, int count) const {
        if (wrong == INT_MAX)
            raise_fault(fault, STC_CUDA_TOO_MANY_DOCUMENTS, row, 0, count, a.most);
        else if (follows(positions[wrong], position_before(positions, wrong)))
            raise_fault(fault, STC_CUDA_LONG_DOCUMENT, row, wrong - positions[wrong], 0, a.longest);
        else
            raise_fault(fault, STC_CUDA_BAD_POSITION, row, wrong, positions[wrong], 0);
    }

    __device__ void run(int64_t row, int part) const {
        const int32_t *positions = a.positions + row * a.queries;
        int length = a.lengths ? a.lengths[row] : a.queries;
        length = check_index(fault, row, length, a.queries + 1) ? length : 0;
        int threads = int(blockDim.x), stretch = steps_over({0, length}, parts * threads);
        int thread = part * threads + int(threadIdx.x); // among the row's
        Range own = common({thread * stretch, (thread + 1) * stretch}, {0, length});

        Survey s =
            survey(positions, length, {part * threads * stretch, (part + 1) * threads * stretch});
        if (s.wrong != INT_MAX || s.count > a.most) {
            if (thread == 0)
                report(row, positions, s.wrong, s.count);
            own.end = length = s.count = 0;
        }
        int begun = 0;
        for (int t = own.first; t < own.end; t++)
            begun += positions[t] == 0;
        int before = s.earlier + sum_before(begun);

        int32_t *starts = a.documents.starts + row * (a.queries + 1);
        for (int t = own.first, next = before; t < own.end; t++)
            if (positions[t] == 0)
                starts[next++] = t;
        if (thread == 0) {
            starts[s.count] = a.documents.lengths[row] = length;
            a.documents.counts[row] = s.count;
        }
        __syncthreads();
        for (int t = own.first, next = before; t < own.end; t++) {
            next += positions[t] == 0;
            int end = next < s.through ? starts[next] : s.next; // later ones are other blocks'
            a.documents.of_token[row * a.queries + t] = {t - positions[t], end};
        }
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < a.rows * parts; number += gridDim.x)
            run(number / parts, int(number % parts));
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
    int threads = threads_for<FindDocuments>(a.queries);
    int parts = int(stc_min(stc_divide_up(a.queries, threads), FindDocuments::MOST_PARTS));
    launch(queue, FindDocuments{a, parts, queue->fault}, a.rows * parts, threads);
    return a;
}

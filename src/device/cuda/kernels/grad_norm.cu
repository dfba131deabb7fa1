// The gradient norm, the clip factor and found-inf. Each reads its settings on the device.
#include "device/cuda/kernels/common/reduce.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

constexpr int N = WIDEST<float>;

// An stc_exact_sum as atomicAdd takes it: the limbs, and then the count of what was not finite.
using Word = unsigned long long;
constexpr int SUM_WORDS = STC_EXACT_LIMBS + 1;
static_assert(sizeof(stc_exact_sum) == SUM_WORDS * sizeof(Word));

// A warp sums each STC_NORM_BLOCK squares. The rest is integer addition, which any order suits.
struct AddSquares {
    static constexpr int THREADS = 256, SHARED_BYTES = sizeof(stc_exact_sum);
    stc_cuda_update update;
    Word *sum;

    __device__ float squares_from(int64_t first) const {
        constexpr int VECS = STC_NORM_BLOCK / (WARP * N);
        Vec<float> vecs[VECS] = {};
#pragma unroll
        for (int k = 0; k < VECS; k++)
            if (int64_t at = first + (k * WARP + threadIdx.x % WARP) * N; at < update.count)
                vecs[k] =
                    load<N>(update.gradient + at, int(smaller<int64_t>(N, update.count - at)));
        float squares = 0;
#pragma unroll
        for (int i = 0; i < VECS * N; i++)
            squares = fmaf(vecs[i / N][i % N], vecs[i / N][i % N], squares);
        return across_lanes(squares, Plus());
    }

    __device__ static void add_term(Word *words, float term) {
        if (!isfinite(term)) {
            atomicAdd(&words[STC_EXACT_LIMBS], Word(1));
            return;
        }
        stc_exact_term split = stc_exact_term_of(term);
#pragma unroll
        for (int i = 0; i < STC_TERM_LIMBS; i++)
            atomicAdd(&words[split.first + i], Word(split.limbs[i]));
    }

    __device__ void operator()() const {
        if (update.settings->idle != 0)
            return;
        Word *own = shared<Word>();
        for (int i = threadIdx.x; i < SUM_WORDS; i += blockDim.x)
            own[i] = 0;
        __syncthreads();
        int64_t warps = blockDim.x / WARP;
        for (int64_t first = (blockIdx.x * warps + threadIdx.x / WARP) * STC_NORM_BLOCK;
             first < update.count; first += gridDim.x * warps * STC_NORM_BLOCK) {
            float squares = squares_from(first);
            if (threadIdx.x % WARP == 0)
                add_term(own, squares);
        }
        __syncthreads();
        for (int i = threadIdx.x; i < SUM_WORDS; i += blockDim.x)
            if (own[i])
                atomicAdd(&sum[i], own[i]);
    }
};

struct FoundInf {
    static constexpr int N = 1;
    const uint64_t *inf_mask, *losses;
    Word *sum;

    __device__ void operator()(Span span) const {
        if (stc_found_inf(*inf_mask, losses[span.at]))
            atomicAdd(&sum[STC_EXACT_LIMBS], Word(1));
    }
};

struct GradNorm {
    static constexpr int THREADS = WARP, SHARED_BYTES = sizeof(stc_exact_sum);
    const stc_update_settings *settings;
    int64_t ranks;
    const uint64_t *sums;
    stc_grad_norm *grad_norm;

    __device__ void operator()() const {
        for (int i = threadIdx.x; i < SUM_WORDS; i += THREADS) {
            uint64_t total = 0;
            for (int64_t rank = 0; rank < ranks; rank++)
                total += sums[rank * SUM_WORDS + i];
            shared<uint64_t>()[i] = total;
        }
        __syncthreads();
        if (threadIdx.x == 0)
            *grad_norm = stc_grad_norm_of(settings, shared<stc_exact_sum>());
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_add_squares(const stc_cuda_queue *queue, const stc_cuda_update *update,
                          stc_exact_sum *sum) {
    // Every block ends with atomics on the same few words, so there are not too many blocks.
    int64_t threads = stc_divide_up(update->count, STC_NORM_BLOCK) * WARP;
    launch(queue, AddSquares{*update, (Word *)sum},
           smaller<int64_t>(1024, stc_divide_up(threads, AddSquares::THREADS)),
           threads_for<AddSquares>(threads));
}

void stc_cuda_grad_norm(const stc_cuda_queue *queue, const stc_update_settings *settings,
                        int64_t ranks, const stc_exact_sum *sums, stc_grad_norm *grad_norm) {
    launch(queue, GradNorm{settings, ranks, (const uint64_t *)sums, grad_norm}, 1);
}

void stc_cuda_found_inf(const stc_cuda_queue *queue, const uint64_t *inf_mask, int64_t count,
                        const uint64_t *losses, stc_exact_sum *sum) {
    for_each_span(queue, 1, count, FoundInf{inf_mask, losses, (Word *)sum});
}

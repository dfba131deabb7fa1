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

__device__ void add_term(Word *words, double term) {
    if (!isfinite(term)) {
        atomicAdd(&words[STC_EXACT_LIMBS], Word(1));
        return;
    }
    stc_exact_term split = stc_exact_term_of(term);
#pragma unroll
    for (int i = 0; i < STC_TERM_LIMBS; i++)
        atomicAdd(&words[split.first + i], Word(split.limbs[i]));
}

// Each block has a sum of its own, in shared memory, and ends with atomics on the same few words.
// So there are not too many blocks.
constexpr int64_t MOST_SUMMING_BLOCKS = 1024;

__device__ Word *start_own_sum() {
    for (int i = threadIdx.x; i < SUM_WORDS; i += blockDim.x)
        shared<Word>()[i] = 0;
    __syncthreads();
    return shared<Word>();
}

__device__ void add_own_sum(Word *sum) {
    __syncthreads();
    for (int i = threadIdx.x; i < SUM_WORDS; i += blockDim.x)
        if (shared<Word>()[i])
            atomicAdd(&sum[i], shared<Word>()[i]);
}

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

    __device__ void operator()() const {
        if (update.settings->idle != 0)
            return;
        Word *own = start_own_sum();
        int64_t warps = blockDim.x / WARP;
        for (int64_t first = (blockIdx.x * warps + threadIdx.x / WARP) * STC_NORM_BLOCK;
             first < update.count; first += gridDim.x * warps * STC_NORM_BLOCK) {
            float squares = squares_from(first);
            if (threadIdx.x % WARP == 0)
                add_term(own, squares);
        }
        add_own_sum(sum);
    }
};

// An f32 is a 24-bit integer times a power of two. So the squares of those whose exponents lie in a
// window add up exactly in one wide integer, which a thread keeps in registers. The window follows
// the largest exponent so far, and only what lies below it takes atomics of its own.
struct SquaresInWindow {
    static constexpr int FRACTION_BITS = 23, UNIT_EXPONENT = 127 + FRACTION_BITS, NOT_FINITE = 255;
    static constexpr int EXPONENTS = 32, HEADROOM = 4;
    Word *words;
    int lowest = -EXPONENTS; // of the window's exponents
    unsigned __int128 total = 0;

    __device__ void flush() {
        for (int scale = 2 * (lowest - UNIT_EXPONENT); total;
             total >>= STC_LIMB_BITS, scale += STC_LIMB_BITS)
            add_term(words, ldexp(double(uint32_t(total)), scale));
    }

    __device__ void add(float x) {
        uint32_t bits = __float_as_uint(x);
        int exponent = int(bits >> FRACTION_BITS & NOT_FINITE);
        uint32_t significand = (bits & ((1U << FRACTION_BITS) - 1)) | uint32_t(exponent != 0)
                                                                          << FRACTION_BITS;
        exponent = larger(exponent, 1);
        if (significand == 0)
            return;
        if (exponent < lowest || exponent == NOT_FINITE)
            return add_term(words, double(x) * double(x));
        if (exponent >= lowest + EXPONENTS || total >> 127) {
            flush();
            lowest = exponent + 1 + HEADROOM - EXPONENTS;
        }
        total += (unsigned __int128)(uint64_t(significand) * significand)
                 << 2 * (exponent - lowest);
    }
};

struct AddEachSquare {
    static constexpr int THREADS = 256, SHARED_BYTES = sizeof(stc_exact_sum);
    stc_cuda_update update;
    Word *sum;

    __device__ void operator()() const {
        if (update.settings->idle != 0)
            return;
        SquaresInWindow squares = {start_own_sum()};
        for (int64_t at = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) * N; at < update.count;
             at += int64_t(gridDim.x) * blockDim.x * N) {
            auto vec = load<N>(update.gradient + at, int(smaller<int64_t>(N, update.count - at)));
#pragma unroll
            for (int i = 0; i < N; i++)
                squares.add(vec[i]);
        }
        squares.flush();
        __syncthreads();
        if (threadIdx.x == 0)
            stc_exact_sum_carry(shared<stc_exact_sum>());
        add_own_sum(sum);
    }
};

struct Carry {
    static constexpr int N = 1;
    stc_exact_sum *sum;

    __device__ void operator()(Span) const {
        stc_exact_sum_carry(sum);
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
    int64_t threads = stc_divide_up(update->count, STC_NORM_BLOCK) * WARP;
    launch(queue, AddSquares{*update, (Word *)sum},
           smaller(MOST_SUMMING_BLOCKS, stc_divide_up(threads, AddSquares::THREADS)),
           threads_for<AddSquares>(threads));
}

void stc_cuda_add_each_square(const stc_cuda_queue *queue, const stc_cuda_update *update,
                              stc_exact_sum *sum) {
    constexpr int LEAST_ELEMENTS = 64; // for a thread, to outweigh its atomics at the end
    int64_t threads = stc_divide_up(update->count, LEAST_ELEMENTS);
    launch(queue, AddEachSquare{*update, (Word *)sum},
           smaller(MOST_SUMMING_BLOCKS, stc_divide_up(threads, AddEachSquare::THREADS)),
           threads_for<AddEachSquare>(threads));
    for_each_span(queue, 1, 1, Carry{sum});
}

void stc_cuda_grad_norm(const stc_cuda_queue *queue, const stc_update_settings *settings,
                        int64_t ranks, const stc_exact_sum *sums, stc_grad_norm *grad_norm) {
    launch(queue, GradNorm{settings, ranks, (const uint64_t *)sums, grad_norm}, 1);
}

void stc_cuda_found_inf(const stc_cuda_queue *queue, const uint64_t *inf_mask, int64_t count,
                        const uint64_t *losses, stc_exact_sum *sum) {
    for_each_span(queue, 1, count, FoundInf{inf_mask, losses, (Word *)sum});
}

// What the kernels of attention's gradients share: each makes the probabilities again.
//
// With p a probability and m its dropout mask:  dscore = p * (m * (dy · value) - dy · y).
#ifndef STC_DEVICE_CUDA_KERNELS_ATTENTION_GRADIENT_CUH
#define STC_DEVICE_CUDA_KERNELS_ATTENTION_GRADIENT_CUH

#include "device/cuda/kernels/attention/attention.cuh"

namespace stc {

// Of one query of one head.
struct alignas(16) QueryStatistics {
    float log_total; // log_sum_exp, to base 2
    float expected;  // dy · y
    uint64_t random_key;
};

// The four lanes that share a query make its statistics together. The whole warp must call it.
template <class T>
__device__ __forceinline__ QueryStatistics statistics_of(const stc_cuda_attention &a,
                                                         const Mask &mask, const void *doutput,
                                                         int64_t row, int head, int t) {
    constexpr int N = WIDEST<T>;
    int64_t start = output_at(a, row, head, t);
    float expected = 0;
#pragma unroll 1
    for (int d = lane() % 4 * N; t < mask.queries && d < a.head_size; d += 4 * N) {
        int count = smaller(N, a.head_size - d);
        auto y = load<N>((const T *)a.output + start + d, count);
        auto dy = load<N>((const T *)doutput + start + d, count);
#pragma unroll
        for (int i = 0; i < N; i++)
            expected = fmaf(dy[i], y[i], expected);
    }
    expected = across_lanes<4>(expected, Plus());
    if (t >= mask.queries)
        return {};
    return {a.log_sum_exp[statistic_at(a, row, head, t)] * LOG2_E, expected,
            random_key_of(a, mask, row, head, t)};
}

// `weights` come as query · key, and leave as the probabilities that dropout keeps. `slopes` come
// as dy · value, and leave as the gradients of the scores, from before the cap or from after it.
// statistics(half, column) gives those of an element's query.
template <class T, bool BEFORE_CAP, int STEP, bool TRANSPOSED, class Statistics>
__device__ __forceinline__ void differentiate(const stc_cuda_attention &a, const WarpMask &warp,
                                              Corner<TRANSPOSED> corner, Statistics statistics,
                                              Patches<STEP> &weights, Patches<STEP> &slopes) {
    static_assert(STEP <= 64, "a word has a bit for each of a lane's elements");
    uint32_t dropped = 0;
    if (int index = 0; a.random_keys)
        slopes.each([&](float &slope, int half, int column) {
            bool kept = is_kept(a, statistics(half, column).random_key, corner.key(half, column));
            slope = kept ? slope : 0;
            dropped |= kept ? 0 : 1U << index;
            index++;
        });
    slopes.each([&](float &slope, int half, int column) {
        slope = fmaf(slope, a.gain, -statistics(half, column).expected);
    });
    make_scores<T>(a, corner, weights, BEFORE_CAP ? &slopes : nullptr);
    if (a.bias.data) // if all of a query's are huge, rounding could give a probability of infinity
        weights.each([&](float &score, int half, int column) {
            score = fminf(score, statistics(half, column).log_total);
        });
    warp.hide(weights, corner.other);
    weights.each_with(slopes, [&](float &weight, float &slope, int half, int column) {
        weight = power_of_two(weight - statistics(half, column).log_total);
        slope *= weight;
    });
    if (int index = 0; a.random_keys)
        weights.each(
            [&](float &weight, int, int) { weight = dropped >> index++ & 1U ? 0 : weight; });
}

} // namespace stc

#endif

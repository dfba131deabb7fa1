// Rotary position embedding. A thread turns the same pairs of a few heads, which share angles.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

// Angles reach 1e5, where only the full range reduction is right. That is long, so it is one copy.
__device__ __noinline__ float2 cosine_and_sine(float angle) {
    float2 turn;
    sincosf(angle, &turn.y, &turn.x);
    return turn;
}

constexpr int GROUP = 4; // heads

// A span's row is a group of one token, and its columns are pairs.
template <class T> struct Rotate {
    static constexpr int N = WIDEST<T>;
    stc_rope_attributes rope;
    int64_t heads, groups, period;
    const int32_t *positions;
    const T *x;
    T *y;

    __device__ void operator()(Span span) const {
        int64_t token = span.row / groups, first = span.row % groups * GROUP;
        float position = float(positions[token % period]);
        float2 turns[N] = {};
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < span.count)
                turns[i] = cosine_and_sine(position * rope.frequencies[span.column + i]);
#pragma unroll 1
        for (int64_t head = first; head < smaller(first + GROUP, heads); head++) {
            int64_t at = (token * heads + head) * rope.head_size + span.column;
            int half = rope.head_size / 2;
            auto low = load<N>(x + at, span.count), high = load<N>(x + at + half, span.count);
            store_each<N>(y + at, span.count,
                          [&](int i) { return fmaf(low[i], turns[i].x, -high[i] * turns[i].y); });
            store_each<N>(y + at + half, span.count,
                          [&](int i) { return fmaf(high[i], turns[i].x, low[i] * turns[i].y); });
        }
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_rotate(const stc_cuda_queue *queue, const stc_rope_attributes *rope, int64_t tokens,
                     int64_t columns, const int32_t *positions, int64_t period, stc_cuda_array x,
                     void *y) {
    int64_t heads = columns / rope->head_size, groups = stc_divide_up(heads, GROUP);
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, tokens * groups, rope->head_size / 2,
                      Rotate<T>{*rope, heads, groups, period, positions, (T *)x.data, (T *)y});
    });
}

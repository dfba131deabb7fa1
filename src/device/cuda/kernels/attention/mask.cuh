// Which keys a query sees. They are always a range, whose ends never move back from one query to
// the next. So the first and the last query of a tile tell what any of it sees, and what all of it
// sees. The same holds for the queries that see a key.
#ifndef STC_DEVICE_CUDA_KERNELS_ATTENTION_MASK_CUH
#define STC_DEVICE_CUDA_KERNELS_ATTENTION_MASK_CUH

#include "device/cuda/kernels/attention/attention.h"
#include "device/cuda/kernels/attention/tile.cuh"

namespace stc {

using Range = stc_cuda_range;

__device__ __forceinline__ Range common(Range x, Range y) {
    return {larger(x.first, y.first), smaller(x.end, y.end)};
}

__device__ __forceinline__ int steps_over(Range range, int step) {
    return range.end > range.first ? (range.end - range.first + step - 1) / step : 0;
}

// The mask of one row of the batch.
struct Mask {
    int64_t slot;
    int queries, keys;      // those from these on see nothing, and are never read
    int past;               // query t has the place past + t
    const Range *documents; // of each token, or null
};

// A row with a number out of range sees nothing.
__device__ inline Mask mask_of(const stc_cuda_attention &a, int64_t row, stc_cuda_fault *fault) {
    if (a.documents.of_token) {
        int length = a.documents.lengths[row];
        return {row, length, length, 0, a.documents.of_token + row * a.queries};
    }
    Mask mask = {a.slots ? a.slots[row] : row, a.queries, a.lengths ? a.lengths[row] : a.sources,
                 a.past ? a.past[row] : a.sources - a.queries, nullptr};
    bool sound = check_index(fault, row, mask.keys, a.sources + 1) &&
                 (!a.past || check_index(fault, row, mask.past, a.sources + 1)) &&
                 check_index(fault, row, mask.slot, a.key_rows);
    return sound ? mask : Mask{};
}

// A mask as the queries have it. Each of the first `count` has a range of keys.
struct ByQuery {
    const stc_cuda_attention &a;
    Mask mask;
    int count = mask.queries;

    __device__ __forceinline__ Range operator()(int t) const {
        int place = mask.past + t;
        return common(mask.documents ? mask.documents[t] : Range{0, mask.keys},
                      {place - a.before, place + a.after + 1});
    }
};

// And as the keys have it. Those beyond the last query's are not counted.
struct ByKey {
    const stc_cuda_attention &a;
    Mask mask;
    int count = mask.queries > 0 ? smaller(mask.keys, mask.past + mask.queries + a.after) : 0;

    __device__ __forceinline__ Range operator()(int s) const {
        int t = s - mask.past;
        return common(mask.documents ? mask.documents[s] : Range{0, mask.queries},
                      {t - a.after, t + a.before + 1});
    }
};

// What any of so many rows from `first` on sees.
template <class By> __device__ __forceinline__ Range union_of(const By &by, int first, int rows) {
    if (first >= by.count)
        return {};
    return {by(first).first, by(smaller(first + rows, by.count) - 1).end};
}

// What a warp's rows see of the other side.
struct WarpMask {
    Range any, all;
    Range of_lane[2];

    // `first` is the block's first row.
    template <class By> __device__ __forceinline__ WarpMask(const By &by, int first) {
        int own = first + warp_row(), last = own + WARP_ROWS - 1;
        any = union_of(by, own, WARP_ROWS);
        all = last < by.count ? Range{by(last).first, by(own).end} : Range{};
#pragma unroll
        for (int half = 0; half < 2; half++)
            of_lane[half] = own + lane_row(half) < by.count ? by(own + lane_row(half)) : Range{};
    }

    __device__ __forceinline__ bool sees_any(int first, int columns) const {
        return first < any.end && first + columns > any.first;
    }

    // Stores -inf in the scores that are hidden. Their columns start at `first`.
    template <int STEP>
    __device__ __forceinline__ void hide(Patches<STEP> &scores, int first) const {
        if (first >= all.first && first + STEP <= all.end)
            return;
        scores.each([&](float &score, int half, int column) {
            bool seen = column >= of_lane[half].first - first && column < of_lane[half].end - first;
            score = seen ? score : -INFINITY;
        });
    }
};

} // namespace stc

#endif

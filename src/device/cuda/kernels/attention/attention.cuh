// What attention and its gradient share: which keys a query sees, and who works on what.
#ifndef STC_DEVICE_CUDA_KERNELS_ATTENTION_ATTENTION_CUH
#define STC_DEVICE_CUDA_KERNELS_ATTENTION_ATTENTION_CUH

#include "base/random.h"
#include "device/cuda/kernels/attention/tile.cuh"

namespace stc {

// Calls `use` with the narrowest tiling that holds a head.
template <class Use> void with_tiling(const stc_cuda_attention &a, Use use) {
    with_type(a.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        if (a.head_size <= 64)
            use(Tiling<T, 64>());
        else if (a.head_size <= 128)
            use(Tiling<T, 128>());
        else
            use(Tiling<T, STC_CUDA_WIDEST_HEAD>());
    });
}

// The keys of one row of the batch.
struct KeyRange {
    int64_t slot;
    int length;
    int past; // with no causal mask, so large that it hides nothing

    // Query t sees the keys below this.
    __device__ __forceinline__ int of(int t) const {
        return smaller(length, past + t + 1);
    }
};

// A row with a number out of range sees nothing.
__device__ inline KeyRange key_range_of(const stc_cuda_attention &a, int64_t row,
                                        stc_cuda_fault *fault) {
    KeyRange key_range = {
        a.slots ? a.slots[row] : row,
        a.lengths ? a.lengths[row] : a.sources,
        a.past ? a.past[row] : a.sources - (a.causal ? a.queries : 0),
    };
    bool sound = check_index(fault, row, key_range.length, a.sources + 1) &&
                 check_index(fault, row, key_range.past, a.sources + 1) &&
                 check_index(fault, row, key_range.slot, a.key_rows);
    return sound ? key_range : KeyRange{0, 0, 0};
}

// What a block does at a time.
struct Task {
    int64_t row;
    int head;
    int first;  // of its own positions
    int column; // the first of its slice
};

// The tasks of a kernel. Those of a head are neighbours, and so share the cache.
template <class Tiles> struct Tasks {
    int64_t count;
    int heads, tiles;

    Tasks(int64_t rows, int head_count, int positions)
        : heads(head_count), tiles(int(stc_divide_up(positions, Tiles::OWN))) {
        count = rows * heads * tiles * Tiles::SLICES;
    }

    // Under a causal mask the last queries have the most to do, so they should start first.
    __device__ __forceinline__ Task at(int64_t number, bool last_first) const {
        int64_t whole = number / Tiles::SLICES, head = whole / tiles;
        int tile = int(whole % tiles);
        return {head / heads, int(head % heads),
                (last_first ? tiles - 1 - tile : tile) * Tiles::OWN,
                int(number % Tiles::SLICES) * Tiles::SLICE};
    }
};

// ---- Where a head of a position starts, in elements ----

__device__ __forceinline__ int64_t query_at(const stc_cuda_attention &a, int64_t row, int head,
                                            int t) {
    return (row * a.queries + t) * a.query_stride + int64_t(head) * a.head_size;
}

__device__ __forceinline__ int64_t key_at(const stc_cuda_attention &a, int64_t slot, int key_head,
                                          int s) {
    return (slot * a.sources + s) * a.key_stride + int64_t(key_head) * a.head_size;
}

__device__ __forceinline__ int64_t output_stride(const stc_cuda_attention &a) {
    return int64_t(a.heads) * a.head_size;
}

__device__ __forceinline__ int64_t output_at(const stc_cuda_attention &a, int64_t row, int head,
                                             int t) {
    return (row * a.queries + t) * output_stride(a) + int64_t(head) * a.head_size;
}

__device__ __forceinline__ int64_t statistic_at(const stc_cuda_attention &a, int64_t row, int head,
                                                int t) {
    return (row * a.heads + head) * a.queries + t;
}

// ---- Dropout ----

__device__ __forceinline__ uint64_t random_key_of(const stc_cuda_attention &a, int64_t row,
                                                  int head, int t) {
    return a.random_keys ? stc_derive_inline(a.random_keys[row], uint64_t(t) * a.heads + head) : 0;
}

__device__ __forceinline__ bool is_kept(const stc_cuda_attention &a, uint64_t key, int s) {
    return stc_bits_inline(key, uint32_t(s)) >= a.threshold;
}

// ---- The keys and values that stream past a block's queries ----

template <class Tiles> struct Sources {
    typename Tiles::Row keys[2][Tiles::STEP], values[2][Tiles::STEP];

    // Calls work(first source, keys, values, their extent) in each warp that sees any of a step.
    // Keys that none of the block's queries sees are never read.
    template <class Work>
    __device__ __forceinline__ void stream(const stc_cuda_attention &a, Task task,
                                           KeyRange key_range, Work work) {
        using T = typename Tiles::T;
        constexpr int STEP = Tiles::STEP;
        int end = key_range.of(smaller(task.first + Tiles::OWN, a.queries) - 1);
        int own = task.first + warp_row();
        int own_end = own < a.queries ? key_range.of(own + WARP_ROWS - 1) : 0;
        int64_t start = key_at(a, key_range.slot, task.head / (a.heads / a.key_heads), 0);
        auto extent = [&](int step) { return Extent{end - step * STEP, a.head_size}; };
        Tiles::stream(
            (end + STEP - 1) / STEP,
            [&](int step, int stage) {
                int64_t at = start + step * STEP * a.key_stride;
                Tiles::fetch(keys[stage], (const T *)a.key + at, a.key_stride, extent(step));
                Tiles::fetch(values[stage], (const T *)a.value + at, a.key_stride, extent(step));
            },
            [&](int step, int stage) {
                if (step * STEP < own_end)
                    work(step * STEP, keys[stage], values[stage], extent(step));
            });
    }
};

// Gives the scores of the keys from `first` on in powers of two, and -inf where they are hidden
// from the warp's queries, which start at `own`.
template <int STEP>
__device__ __forceinline__ void scale_and_mask(Patches<STEP> &scores, float scale,
                                               KeyRange key_range, int own, int first) {
    float factor = scale * LOG2_E;
    scores.each([&](float &score, int, int) { score *= factor; });
    if (first + STEP <= key_range.of(own))
        return;
    int seen[2] = {key_range.of(own + lane_row(0)) - first,
                   key_range.of(own + lane_row(1)) - first};
    scores.each([&](float &score, int half, int column) {
        score = column < seen[half] ? score : -INFINITY;
    });
}

} // namespace stc

#endif

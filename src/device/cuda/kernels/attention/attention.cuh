// What attention and its gradient share: who works on what, and how scores are made.
#ifndef STC_DEVICE_CUDA_KERNELS_ATTENTION_ATTENTION_CUH
#define STC_DEVICE_CUDA_KERNELS_ATTENTION_ATTENTION_CUH

#include "base/random.h"
#include "device/cuda/kernels/attention/mask.cuh"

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

// A query's bits are indexed from its document's start. An index is first added to the key's low
// word, so this takes the start from that word, and the key then goes with the row's own indices.
__device__ __forceinline__ uint64_t random_key_of(const stc_cuda_attention &a, const Mask &mask,
                                                  int64_t row, int head, int t) {
    if (!a.random_keys || t >= mask.queries)
        return 0;
    int64_t query = int64_t(t) * a.heads + head;
    uint64_t key = a.keyed_by_query ? a.random_keys[row * a.queries * a.heads + query]
                                    : stc_derive_inline(a.random_keys[row], uint64_t(query));
    uint32_t start = mask.documents ? mask.documents[t].first : 0;
    return key >> 32 << 32 | (uint32_t(key) - start);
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
    __device__ __forceinline__ void stream(const stc_cuda_attention &a, Task task, const Mask &mask,
                                           const WarpMask &warp, Work work) {
        using T = typename Tiles::T;
        constexpr int STEP = Tiles::STEP;
        Range seen = union_of(ByQuery{a, mask}, task.first, Tiles::OWN);
        int64_t start = key_at(a, mask.slot, task.head / (a.heads / a.key_heads), seen.first);
        auto extent = [&](int step) {
            return Extent{seen.end - seen.first - step * STEP, a.head_size};
        };
        Tiles::stream(
            steps_over(seen, STEP),
            [&](int step, int stage) {
                int64_t at = start + step * STEP * a.key_stride;
                Tiles::fetch(keys[stage], (const T *)a.key + at, a.key_stride, extent(step));
                Tiles::fetch(values[stage], (const T *)a.value + at, a.key_stride, extent(step));
            },
            [&](int step, int stage) {
                int first = seen.first + step * STEP;
                if (warp.sees_any(first, STEP))
                    work(first, keys[stage], values[stage], extent(step));
            });
    }
};

// ---- Scores ----

// Where a warp's tile of scores lies. Its rows are queries, or if it is transposed, keys.
template <bool TRANSPOSED> struct Corner {
    int64_t row;
    int head, past;
    int own, other; // the block's first row, and the first column

    __device__ __forceinline__ int query(int half, int column) const {
        return TRANSPOSED ? other + column : own + warp_row() + lane_row(half);
    }

    __device__ __forceinline__ int key(int half, int column) const {
        return TRANSPOSED ? own + warp_row() + lane_row(half) : other + column;
    }
};

// A tile may reach over the edges of the bias, where it gets any element.
template <class T, int STEP, bool TRANSPOSED>
__device__ __forceinline__ void add_bias(const stc_cuda_attention &a, Corner<TRANSPOSED> corner,
                                         Patches<STEP> &scores) {
    const stc_cuda_bias &bias = a.bias;
    const T *of_head =
        (const T *)bias.data + corner.row * bias.row_stride + corner.head * bias.head_stride;
    scores.each([&](float &score, int half, int column) {
        int t = smaller(corner.query(half, column), a.queries - 1);
        int at = corner.key(half, column) - (bias.by_distance ? corner.past + t : 0);
        at = larger(bias.lowest, smaller(at, bias.highest));
        score =
            fmaf(float(of_head[t * bias.query_stride + at * bias.column_stride]), LOG2_E, score);
    });
}

// Turns dot products into scores in powers of two: scaled, capped and biased. Unless `slopes` is
// null, each of them is multiplied by the slope of the cap.
template <class T, int STEP, bool TRANSPOSED>
__device__ __forceinline__ void make_scores(const stc_cuda_attention &a, Corner<TRANSPOSED> corner,
                                            Patches<STEP> &scores,
                                            Patches<STEP> *slopes = nullptr) {
    if (a.soft_cap > 0) {
        scores.each(
            [&](float &score, int, int) { score = tanhf(score * a.scale * a.inverse_cap); });
        if (slopes)
            scores.each_with(*slopes, [](float &score, float &slope, int, int) {
                slope *= fmaf(-score, score, 1);
            });
        scores.each([&](float &score, int, int) { score = score * a.soft_cap * LOG2_E; });
    } else {
        float factor = a.scale * LOG2_E;
        scores.each([&](float &score, int, int) { score *= factor; });
    }
    if (a.bias.data)
        add_bias<T>(a, corner, scores);
}

} // namespace stc

#endif

// The largest entries of each line. A few are found by as many passes, which have no branch to
// mispredict. More are kept in a heap, which most entries of a long line never enter.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_REDUCTION_TOP_K_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_REDUCTION_TOP_K_H

#include "device/cpu/kernels/generic/reduction/bundle.h"

// Keys are integers in the order of the entries. Both zeros have one key, every NaN has the
// highest, and none has the lowest.
INLINE mask keys_of(vector x) {
    mask bits = (mask)(x + 0.0F), magnitude = bits & INT32_MAX, is_nan = magnitude > 0x7f800000;
    return (mask)choose(is_nan, (vector)((mask){0} + INT32_MAX),
                        (vector)(bits ^ (bits >> 31 & INT32_MAX)));
}

// A key and an index as one number, which is higher for the entry that comes first.
INLINE int64_t rank_of(int32_t key, int64_t index) {
    return key * ((int64_t)1 << 32) + (INT32_MAX - index);
}

INLINE int32_t index_of_rank(int64_t rank) {
    return INT32_MAX - (int32_t)((uint64_t)rank & INT32_MAX);
}

INLINE void put_chosen(const stc_cpu_top_k top, bundle b, int64_t lane, int64_t place,
                       int32_t index) {
    int64_t at = (b.outer * top.k + place) * b.inner + b.column + lane;
    top.values[at] = top.x[element_of(b, index) + lane];
    top.indices[at] = index;
}

// ---- By passes ----

typedef struct candidates {
    mask keys, indices;
} candidates;

INLINE mask choose_integers(mask condition, mask then, mask otherwise) {
    return (condition & then) | (~condition & otherwise);
}

// The first in each line's order that comes after `last`, or with `first` the first of all.
INLINE candidates next_in_order(bundle b, const float *x, candidates last, bool first) {
    const mask zero = {0};
    candidates best = {zero + INT32_MIN, zero};
    for (int64_t i = 0; i < b.length; i += step_of(b)) {
        mask keys = keys_of(load_entries(b, x, i)), better = keys > best.keys;
        mask indices = (mask)((b.across ? (words)zero : lane_numbers()) + (uint32_t)i);
        if (!first)
            better &= (keys < last.keys) | ((keys == last.keys) & (indices > last.indices));
        if (!b.across && i + LANES > b.length)
            better &= lanes_below(b.length - i);
        best.keys = choose_integers(better, keys, best.keys);
        best.indices = choose_integers(better, indices, best.indices);
    }
    if (b.across)
        return best;
    int64_t rank = INT64_MIN;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        rank = stc_max(rank, rank_of(best.keys[lane], best.indices[lane]));
    return (candidates){zero + (int32_t)(rank >> 32), zero + index_of_rank(rank)};
}

INLINE void choose_by_passes(const stc_cpu_top_k top, bundle b) {
    candidates last = {0};
    for (int64_t place = 0; place < top.k; place++) {
        last = place ? next_in_order(b, top.x, last, false) : next_in_order(b, top.x, last, true);
        for (int64_t lane = 0; lane < b.count; lane++)
            put_chosen(top, b, lane, place, last.indices[lane]);
    }
}

// ---- By a heap of ranks, whose root is the lowest ----

// Puts a rank in place of the root of a subtree.
INLINE void sift_down(int64_t *heap, int64_t count, int64_t at, int64_t rank) {
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (rank < heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = rank;
}

INLINE int64_t rank_at(bundle b, const float *x, int64_t i) {
    return rank_of(keys_of(splat(x[element_of(b, i)]))[0], i);
}

// Whether CHAINED_LANES entries are all at most `bound`, and none is NaN.
INLINE bool are_at_most(const float *x, float bound) {
    mask all = load(x) <= bound;
    UNROLLED
    for (int64_t j = 1; j < CHAINS; j++)
        all &= load(x + j * LANES) <= bound;
    return sum_lanes(zero_where(all, splat(1))) == 0;
}

static void choose_by_heap(const stc_cpu_top_k top, int64_t line, int64_t *heap) {
    const int64_t inner = top.lines.inner, length = top.lines.length;
    const bundle b = {true, line, 1, line / inner, line % inner, length, inner};
    for (int64_t i = top.k - 1; i >= 0; i--)
        sift_down(heap, top.k, i, rank_at(b, top.x, i));
    float least = top.x[element_of(b, index_of_rank(heap[0]))];
    for (int64_t first = top.k; first < length; first += CHAINED_LANES) {
        int64_t end = stc_min(first + CHAINED_LANES, length);
        if (inner == 1 && end - first == CHAINED_LANES &&
            are_at_most(top.x + element_of(b, first), least))
            continue;
        for (int64_t i = first; i < end; i++) {
            if (top.x[element_of(b, i)] <= least || isnan(least))
                continue;
            sift_down(heap, top.k, 0, rank_at(b, top.x, i));
            least = top.x[element_of(b, index_of_rank(heap[0]))];
        }
    }
    for (int64_t place = top.k - 1; place >= 0; place--) {
        put_chosen(top, b, 0, place, index_of_rank(heap[0]));
        sift_down(heap, place, 0, heap[place]);
    }
}

static void top_k_kernel(const void *context, stc_range range, float *workspace) {
    enum { MOST_PASSES = 16, MOST_REREAD = 4096 }; // entries of a line, in all passes but the first
    const stc_cpu_top_k top = *(const stc_cpu_top_k *)context;
    if (top.k <= MOST_PASSES && (top.k - 1) * top.lines.length <= MOST_REREAD) {
        EACH_BUNDLE(choose_by_passes, top, top.lines, range);
        return;
    }
    for (int64_t line = range.begin; line < range.end; line++)
        choose_by_heap(top, line, (int64_t *)workspace);
}

#endif

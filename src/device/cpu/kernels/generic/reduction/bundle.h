// Each kernel along an axis is written once, on a bundle of lines:
//
//     along     one line whose entries lie side by side. A vector is LANES of its entries
//     across    up to LANES neighbouring lines. A vector is one entry of each
//
// A result for each line is a vector either way: along a line, all lanes hold it. Both ways group a
// sum alike, so they give the same bits. Within a block of the line, entry i goes to partial sum
// i mod PARTIALS, and those are folded in halves. Blocks add up in f64.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_REDUCTION_BUNDLE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_REDUCTION_BUNDLE_H

#include "device/cpu/kernels/generic/cross_entropy.h"
#include "device/cpu/kernels/reduction.h"

enum { HALVINGS = 4, PARTIALS = 1 << HALVINGS, SUM_BLOCK = 1024 };

typedef struct bundle {
    bool across;           // a constant, once all is inlined
    int64_t line, count;   // the first of its lines, and how many there are
    int64_t outer, column; // of that line
    int64_t length, inner;
} bundle;

INLINE bundle row_bundle(int64_t row, int64_t length) {
    return (bundle){false, row, 1, row, 0, length, 1};
}

// Calls an INLINE function with `args` and each bundle of a range of lines.
#define EACH_BUNDLE(function, args, lines, range)                                                  \
    do {                                                                                           \
        const stc_lines all = (lines);                                                             \
        for (int64_t row = (range).begin; all.inner == 1 && row < (range).end; row++)              \
            function((args), row_bundle(row, all.length));                                         \
        for (int64_t line = (range).begin, count; all.inner > 1 && line < (range).end;             \
             line += count) {                                                                      \
            int64_t column = line % all.inner;                                                     \
            count = stc_min(LANES, stc_min(all.inner - column, (range).end - line));               \
            function((args), (bundle){true, line, count, line / all.inner, column, all.length,     \
                                      all.inner});                                                 \
        }                                                                                          \
    } while (0)

// The entries of a line that one vector holds.
INLINE int64_t step_of(bundle b) {
    return b.across ? 1 : LANES;
}

// Where entry i of the first line lies, and where the elements of a vector from there stop.
INLINE int64_t element_of(bundle b, int64_t i) {
    return (b.outer * b.length + i) * b.inner + b.column;
}

INLINE int64_t end_of(bundle b, int64_t i) {
    return b.across ? element_of(b, i) + b.count : element_of(b, b.length);
}

INLINE vector load_entries(bundle b, const float *array, int64_t i) {
    return load_before(array, element_of(b, i), end_of(b, i));
}

INLINE void store_entries(bundle b, float *array, int64_t i, vector x) {
    store_before(array, element_of(b, i), end_of(b, i), x);
}

// Of an array with one number for each line.
INLINE vector load_results(bundle b, const float *array) {
    return b.across ? load_before(array, b.line, b.line + b.count) : splat(array[b.line]);
}

INLINE void store_results(bundle b, float *array, vector x) {
    if (b.across)
        store_before(array, b.line, b.line + b.count, x);
    else
        array[b.line] = x[0];
}

INLINE vector logarithm_of_results(bundle b, vector x) {
    if (!b.across)
        return splat(logf(x[0]));
    for (int64_t i = 0; i < b.count; i++)
        x[i] = logf(x[i]);
    return x;
}

// As maximum_of, for lines that are not empty.
INLINE vector maximum_of_lines(bundle b, const float *x) {
    if (!b.across)
        return splat(maximum_of(x + element_of(b, 0), b.length));
    vector largest = splat(-FLT_MAX);
    for (int64_t i = 0; i < b.length; i++)
        largest = at_least(load_entries(b, x, i), largest);
    return largest;
}

// ---- Sums ----

typedef enum term_kind {
    TERM_PLAIN,       // a
    TERM_PRODUCT,     // a * b
    TERM_EXPONENTIAL, // e^(a - shift), which is also stored in `copy` unless that is NULL
    TERM_GAP,         // shift - a
    TERM_WEIGHTED_GAP // (b * scale + offset) * (shift - a)
} term_kind;

typedef struct terms {
    term_kind kind;
    const float *a, *b;
    float scale, offset;
    float *copy;
    vector shift;
} terms;

INLINE vector term_at(bundle b, terms t, int64_t i) {
    vector a = load_entries(b, t.a, i);
    if (t.kind == TERM_PRODUCT)
        return a * load_entries(b, t.b, i);
    if (t.kind == TERM_GAP)
        return t.shift - a;
    if (t.kind == TERM_WEIGHTED_GAP)
        return (load_entries(b, t.b, i) * t.scale + t.offset) * (t.shift - a);
    if (t.kind == TERM_EXPONENTIAL) {
        a = exponential(a - t.shift);
        if (t.copy)
            store_entries(b, t.copy, i, a);
    }
    return a;
}

// The sets of four lanes add theirs in no one order.
INLINE float fold_lanes(vector x) {
    return LANES == 4 ? (x[0] + x[2]) + (x[1] + x[3]) : sum_lanes(x);
}

INLINE vector sum_of_block(bundle b, terms t, int64_t first) {
    const int64_t step = step_of(b), end = stc_min(first + SUM_BLOCK, b.length);
    const int count = (int)(PARTIALS / step);
    vector partials[PARTIALS];
    UNROLLED
    for (int j = 0; j < count; j++)
        partials[j] = splat(0);
    for (int64_t i = first; i < end; i += PARTIALS) {
        UNROLLED
        for (int j = 0; j < count; j++) {
            int64_t at = i + j * step;
            if (at + step <= end)
                partials[j] += term_at(b, t, at);
            else if (!b.across && at < end)
                partials[j] += zero_where(~lanes_below(end - at), term_at(b, t, at));
        }
    }
    UNROLLED
    for (int halving = 1; halving <= HALVINGS; halving++) {
        int half = count >> halving;
        UNROLLED
        for (int j = 0; j < half; j++)
            partials[j] += partials[j + half];
    }
    return b.across ? partials[0] : splat(fold_lanes(partials[0]));
}

typedef double wide_vector __attribute__((vector_size(2 * sizeof(vector))));

INLINE vector sum_of_terms(bundle b, terms t) {
    wide_vector total = {0};
    for (int64_t first = 0;; first += SUM_BLOCK) {
        vector sum = sum_of_block(b, t, first);
        if (b.length <= SUM_BLOCK)
            return sum;
        total += __builtin_convertvector(sum, wide_vector);
        if (first + SUM_BLOCK >= b.length)
            return __builtin_convertvector(total, vector);
    }
}

#endif

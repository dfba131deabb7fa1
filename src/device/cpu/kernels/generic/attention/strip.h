// The register tile of attention's matmuls. A mask leaves each strip of queries a range of its own,
// so this one is cut more finely than the matmul's: any count of vectors wide, and of a height that
// divides a vector, so that the strips' steps follow a causal diagonal.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_STRIP_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_STRIP_H

#include "device/cpu/kernels/generic/attention/blocks.h"
#include "device/cpu/kernels/generic/tile.h"

enum {
    STRIP_HEIGHT = LANES >= 16 ? 8 : 4,
    STRIP_VECTORS = 3, // at a time

    // Between two turns of the lookahead. At the matmul's rate, a short document of narrow heads
    // would not bring in the next.
    STRIP_STEPS = STEPS_PER_PREFETCH / 2,
};

// c (STRIP_HEIGHT, columns) = a (STRIP_HEIGHT, depth) b (depth, columns), in whole vectors. Each
// element is one chain of multiply-adds.
typedef struct strip_matmul {
    int64_t columns, depth;
    const float *a, *b;
    float *c;
    int64_t stride;       // of those that have D columns. The others' is CHUNK_SOURCES
    bool adds;            // onto c
    const float *factors; // or NULL; one for each row of that c
} strip_matmul;

typedef struct strip_strides {
    int64_t a_row, a_step, b, c;
} strip_strides;

typedef vector strip_sums[STRIP_HEIGHT][STRIP_VECTORS];

INLINE void step_strip(int vectors, int steps, strip_strides strides, const float **a,
                       const float **b, strip_sums sums) {
    UNROLLED
    for (int step = 0; step < steps; step++, *a += strides.a_step, *b += strides.b) {
        vector b_row[STRIP_VECTORS];
        CONCEAL(*b);
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            b_row[j] = load(*b + j * LANES);
        UNROLLED
        for (int64_t i = 0; i < STRIP_HEIGHT; i++) {
            vector factor = splat((*a)[i * strides.a_row]);
            UNROLLED
            for (int j = 0; j < vectors; j++)
                ACCUMULATE(sums[i][j], factor, b_row[j]);
        }
    }
}

INLINE void start_strip(int vectors, const strip_matmul *matmul, const float *c, int64_t stride,
                        strip_sums sums) {
    UNROLLED
    for (int64_t i = 0; i < STRIP_HEIGHT; i++) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            sums[i][j] = matmul->adds ? load(c + i * stride + j * LANES) : splat(0);
    }
    if (!matmul->factors)
        return;
    UNROLLED
    for (int i = 0; i < STRIP_HEIGHT; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] *= matmul->factors[i];
    }
}

INLINE void multiply_vectors(int vectors, const strip_matmul *matmul, strip_strides strides,
                             int64_t column, lookahead *ahead) {
    const float *a = matmul->a, *b = matmul->b + column;
    float *c = matmul->c + column;
    strip_sums sums;
    start_strip(vectors, matmul, c, strides.c, sums);
    int64_t left = matmul->depth;
    for (; left >= STRIP_STEPS && ahead->count > 0; left -= STRIP_STEPS) {
        lookahead_step(ahead);
        step_strip(vectors, STRIP_STEPS, strides, &a, &b, sums);
    }
    for (; left >= STRIP_STEPS; left -= STRIP_STEPS)
        step_strip(vectors, STRIP_STEPS, strides, &a, &b, sums);
    NOT_UNROLLED
    for (; left > 0; left--)
        step_strip(vectors, 1, strides, &a, &b, sums);
    UNROLLED
    for (int64_t i = 0; i < STRIP_HEIGHT; i++) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            store(c + i * strides.c + j * LANES, sums[i][j]);
    }
}

// A lone vector has too few sums to keep the core busy, so four go as two and two.
INLINE void multiply_across(const strip_matmul *matmul, strip_strides strides, lookahead *ahead) {
    for (int64_t done = 0, vectors = matmul->columns / LANES; done < vectors;) {
        int64_t left = vectors - done, width = left == 4 ? 2 : stc_min(left, STRIP_VECTORS);
        if (width == 3)
            multiply_vectors(3, matmul, strides, done * LANES, ahead);
        else if (width == 2)
            multiply_vectors(2, matmul, strides, done * LANES, ahead);
        else
            multiply_vectors(1, matmul, strides, done * LANES, ahead);
        done += width;
    }
}

// c (queries, sources) = a (queries, D) b (D, sources)
__attribute__((noinline)) static void sum_over_head(const strip_matmul *matmul, lookahead *ahead) {
    multiply_across(matmul, (strip_strides){matmul->stride, 1, CHUNK_SOURCES, CHUNK_SOURCES},
                    ahead);
}

// c (queries, D) = a (queries, sources) b (sources, D)
__attribute__((noinline)) static void sum_over_sources(const strip_matmul *matmul,
                                                       lookahead *ahead) {
    multiply_across(matmul, (strip_strides){CHUNK_SOURCES, 1, matmul->stride, matmul->stride},
                    ahead);
}

// c (sources, D) = a' (sources, queries) b (queries, D)
__attribute__((noinline)) static void sum_over_queries(const strip_matmul *matmul,
                                                       lookahead *ahead) {
    multiply_across(matmul, (strip_strides){1, CHUNK_SOURCES, matmul->stride, matmul->stride},
                    ahead);
}

#endif

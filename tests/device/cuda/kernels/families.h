// The trials, by family. Sizes lie on both sides of each edge in the kernels: a vector, a warp, a
// block, a tile, and the point where a sum is cut into chunks.
#ifndef TESTS_CUDA_KERNELS_FAMILIES_H
#define TESTS_CUDA_KERNELS_FAMILIES_H

#include "device/cuda/kernels/trial.h"

// FAMILY(name) stands for `void try_name(suite *s, stc_dtype dtype)`, which is called with f32,
// bf16 and f16. Whatever has none of those dtypes is tried along with f32.
#define FAMILIES(FAMILY)                                                                           \
    FAMILY(arithmetic)                                                                             \
    FAMILY(formulas)                                                                               \
    FAMILY(casts)                                                                                  \
    FAMILY(decoding)                                                                               \
    FAMILY(activations)                                                                            \
    FAMILY(dropout)                                                                                \
    FAMILY(sums)                                                                                   \
    FAMILY(moves)                                                                                  \
    FAMILY(permutations)                                                                           \
    FAMILY(gathers)                                                                                \
    FAMILY(constants)                                                                              \
    FAMILY(local_parts)                                                                            \
    FAMILY(pieces)                                                                                 \
    FAMILY(tables)                                                                                 \
    FAMILY(norms)                                                                                  \
    FAMILY(channel_norms)                                                                          \
    FAMILY(windows)                                                                                \
    FAMILY(rope)                                                                                   \
    FAMILY(matmuls)                                                                                \
    FAMILY(batched_matmuls)                                                                        \
    FAMILY(sliced_matmuls)                                                                         \
    FAMILY(divisions)                                                                              \
    FAMILY(attention)                                                                              \
    FAMILY(ragged_attention)                                                                       \
    FAMILY(documents)                                                                              \
    FAMILY(sliding_windows)                                                                        \
    FAMILY(biased_attention)                                                                       \
    FAMILY(pointwise_losses)                                                                       \
    FAMILY(cross_entropy)                                                                          \
    FAMILY(cross_entropy_each)                                                                     \
    FAMILY(softmaxes)                                                                              \
    FAMILY(sums_over)                                                                              \
    FAMILY(top_k)                                                                                  \
    FAMILY(heads)                                                                                  \
    FAMILY(sliced_heads)                                                                           \
    FAMILY(optimizers)

typedef void family(suite *s, stc_dtype dtype);

#define DECLARE_FAMILY(name) family try_##name;
FAMILIES(DECLARE_FAMILY)

static inline void run_family(suite *s, family *trials) {
    trials(s, STC_F32);
    trials(s, STC_BF16);
    trials(s, STC_F16);
}

// For the families that take every dtype: with f32, it goes on to those that have no fast kernels.
static inline void try_other_dtypes(suite *s, stc_dtype dtype, family *trials) {
    const stc_dtype others[] = {STC_F64, STC_I32, STC_I64, STC_U8};
    for (int i = 0; dtype == STC_F32 && i < STC_COUNT(others); i++)
        trials(s, others[i]);
}

typedef struct matrix {
    int64_t rows, columns;
} matrix;

#define MATRIX(dtype, m) STC_TYPE(dtype, (m).rows, (m).columns)

// Calls `trials` with each size in the braces: EACH_SIZE(s, dtype, trials, {1, 2}, {3, 4}).
#define EACH_SIZE(s, dtype, trials, ...)                                                           \
    do {                                                                                           \
        const matrix sizes[] = {__VA_ARGS__};                                                      \
        for (int size = 0; size < STC_COUNT(sizes); size++)                                        \
            (trials)((s), (dtype), sizes[size]);                                                   \
    } while (0)

#endif

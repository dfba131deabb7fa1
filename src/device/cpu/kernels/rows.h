// Kernels over some of a batch's rows, in any format. They are made of those of kernels.h, and
// keep its promises.
#ifndef STC_DEVICE_CPU_KERNELS_ROWS_H
#define STC_DEVICE_CPU_KERNELS_ROWS_H

#include "device/cpu/kernels/kernels.h"

// The array from an element on. An empty one may have no memory.
stc_cpu_array stc_cpu_advance(stc_cpu_array array, int64_t elements);

// Row i starts `stride` times picked[i] into the array, or with NULL times i.
typedef struct stc_cpu_rows {
    stc_cpu_array array;
    int64_t stride;
    const int64_t *picked;
} stc_cpu_rows;

// It converts as stc_cpu_convert does.
void stc_cpu_copy_rows(const stc_cpu *cpu, int64_t rows, int64_t columns, stc_cpu_rows from,
                       stc_cpu_rows to);

// Each row's cross-entropy, its gradient, or both while the row is in the cache. Over 16-bit logits
// it needs a workspace of `columns` floats.
typedef struct stc_cpu_tokens {
    int64_t rows, columns, classes; // as in stc_cpu_logits
    stc_cpu_array logits, dlogits;  // they may be the same
    const int32_t *targets;         // each is one of the classes

    // Row i has element picked[i] of the next three.
    const int64_t *picked;
    float *losses;        // may be NULL
    float *log_sum_exp;   // is read if there are no losses, and else may be NULL
    const float *dlosses; // may be NULL
} stc_cpu_tokens;

void stc_cpu_token_losses(const stc_cpu *cpu, const stc_cpu_tokens *tokens);

#endif

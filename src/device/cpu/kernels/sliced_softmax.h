// The softmax of a vocabulary that comes in slices. It keeps the promises of kernels.h.
#ifndef STC_DEVICE_CPU_KERNELS_SLICED_SOFTMAX_H
#define STC_DEVICE_CPU_KERNELS_SLICED_SOFTMAX_H

#include "device/cpu/kernels/kernels.h"

// Some columns of the logits of some tokens. Unless `precision` is f32, a kernel needs a workspace
// of `columns` floats.
typedef struct stc_cpu_logit_tile {
    int64_t rows, columns;
    int64_t first_class;      // that of column 0
    int64_t classes;          // the columns from here on are padding, which all may be
    stc_cpu_array logits;     // in f32 or in `precision`
    stc_cpu_format precision; // that the logits and their gradient are rounded to
    const int32_t *targets;   // each row's, in the whole vocabulary

    // Row i has element picked[i] of the next three.
    const int64_t *picked;
    float *statistics; // pairs, as stc_op_head_statistics gives them; NULL for the gradient
    const float *log_sum_exp, *dlosses;
} stc_cpu_logit_tile;

// Stores the statistics, or else the gradient over the logits. The bits of a gradient do not depend
// on where the tile is cut.
void stc_cpu_tile_softmax(const stc_cpu *cpu, const stc_cpu_logit_tile *tile);

// As stc_op_head_losses, but every token counts as having a target.
typedef struct stc_cpu_slice_statistics {
    int64_t slices, tokens;
    const float *statistics;
    float *losses, *log_sum_exp;
} stc_cpu_slice_statistics;

void stc_cpu_combine_statistics(const stc_cpu *cpu, const stc_cpu_slice_statistics *slices);

#endif

#include "device/cpu/kernels/sliced_softmax.h"

#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/rows.h"

#include <math.h>
#include <string.h>

typedef struct tile_args {
    const stc_isa *isa;
    const stc_cpu_logit_tile *tile;
} tile_args;

static void convert(const tile_args *args, stc_cpu_array from, stc_cpu_array to) {
    args->isa->convert(&(stc_convert_args){from, to, false}, (stc_range){0, args->tile->columns},
                       NULL);
}

static void compute_row(const tile_args *args, int64_t i, float *logits) {
    const stc_cpu_logit_tile *t = args->tile;
    int64_t token = t->picked[i], column = t->targets[i] - t->first_class;
    bool inside = column >= 0 && column < t->classes;
    stc_cross_entropy_args row = {.logits = {1, t->columns, t->classes, logits}};
    if (t->statistics) {
        row.output = &t->statistics[2 * token];
        args->isa->log_sum_exp(&row, (stc_range){0, 1}, NULL);
        row.output[1] = inside ? logits[column] : 0;
    } else if (t->classes) {
        int32_t target = (int32_t)(inside ? column : t->classes);
        row.log_sum_exp = &t->log_sum_exp[token];
        row.targets = &target;
        row.scale = t->dlosses[token];
        row.output = logits;
        args->isa->cross_entropy_gradient(&row, (stc_range){0, 1}, NULL);
    } else {
        memset(logits, 0, (size_t)t->columns * sizeof *logits);
    }
}

// Of a 16-bit row and its f32 twin, one is in the tile and the other in the workspace.
static void tile_kernel(const void *context, stc_range range, float *workspace) {
    const tile_args *args = context;
    const stc_cpu_logit_tile *t = args->tile;
    bool stored_wide = t->logits.format == STC_CPU_F32;
    for (int64_t i = range.begin; i < range.end; i++) {
        void *own = stc_cpu_advance(t->logits, i * t->columns).data;
        if (t->precision == STC_CPU_F32) {
            compute_row(args, i, own);
            continue;
        }
        stc_cpu_array wide = {STC_CPU_F32, stored_wide ? own : workspace};
        stc_cpu_array narrow = {t->precision, stored_wide ? workspace : own};
        if (stored_wide)
            convert(args, wide, narrow);
        convert(args, narrow, wide);
        compute_row(args, i, wide.data);
        if (t->statistics)
            continue;
        convert(args, wide, narrow);
        if (stored_wide)
            convert(args, narrow, wide);
    }
}

void stc_cpu_tile_softmax(const stc_cpu *cpu, const stc_cpu_logit_tile *tile) {
    stc_cpu_share(cpu, tile_kernel, &(tile_args){cpu->isa, tile}, tile->rows, tile->columns, 1);
}

static void combine_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_slice_statistics *s = context;
    int64_t end = s->slices * s->tokens;
    for (int64_t token = range.begin; token < range.end; token++) {
        float largest = -INFINITY, total = 0, target = 0;
        for (int64_t at = token; at < end; at += s->tokens)
            largest = s->statistics[2 * at] > largest ? s->statistics[2 * at] : largest;
        for (int64_t at = token; at < end; at += s->tokens) {
            total += expf(s->statistics[2 * at] - largest);
            target += s->statistics[2 * at + 1];
        }
        s->log_sum_exp[token] = largest + logf(total);
        s->losses[token] = s->log_sum_exp[token] - target;
    }
}

void stc_cpu_combine_statistics(const stc_cpu *cpu, const stc_cpu_slice_statistics *slices) {
    enum { SLICE_WORK = 16, LINE = 16 };
    stc_cpu_share(cpu, combine_kernel, slices, slices->tokens, SLICE_WORK * slices->slices, LINE);
}

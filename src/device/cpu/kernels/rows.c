#include "device/cpu/kernels/rows.h"

#include "device/cpu/kernels/isa.h"

#include <stddef.h>

stc_cpu_array stc_cpu_advance(stc_cpu_array array, int64_t elements) {
    if (array.data)
        array.data = (char *)array.data + elements * (array.format == STC_CPU_F32 ? 4 : 2);
    return array;
}

static void convert(const stc_isa *isa, int64_t count, stc_cpu_array from, stc_cpu_array to) {
    if (count)
        isa->convert(&(stc_convert_args){from, to, false}, (stc_range){0, count}, NULL);
}

typedef struct copy_args {
    const stc_isa *isa;
    int64_t columns;
    stc_cpu_rows from, to;
} copy_args;

static stc_cpu_array row_of(stc_cpu_rows rows, int64_t i) {
    return stc_cpu_advance(rows.array, (rows.picked ? rows.picked[i] : i) * rows.stride);
}

static void copy_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const copy_args *args = context;
    for (int64_t i = range.begin; i < range.end; i++)
        convert(args->isa, args->columns, row_of(args->from, i), row_of(args->to, i));
}

void stc_cpu_copy_rows(const stc_cpu *cpu, int64_t rows, int64_t columns, stc_cpu_rows from,
                       stc_cpu_rows to) {
    stc_cpu_share(cpu, copy_kernel, &(copy_args){cpu->isa, columns, from, to}, rows, columns, 1);
}

typedef struct token_args {
    const stc_isa *isa;
    const stc_cpu_tokens *tokens;
} token_args;

static void token_kernel(const void *context, stc_range range, float *workspace) {
    const stc_isa *isa = ((const token_args *)context)->isa;
    const stc_cpu_tokens *t = ((const token_args *)context)->tokens;
    bool narrow = t->logits.format != STC_CPU_F32;
    stc_cpu_array wide = {STC_CPU_F32, workspace};
    for (int64_t i = range.begin; i < range.end; i++) {
        stc_cpu_array logits = stc_cpu_advance(t->logits, i * t->columns);
        stc_cpu_array dlogits = stc_cpu_advance(t->dlogits, i * t->columns);
        if (narrow)
            convert(isa, t->classes, logits, wide);
        float own = 0, *log_sum_exp = t->log_sum_exp ? &t->log_sum_exp[t->picked[i]] : &own;
        stc_cross_entropy_args row = {
            .logits = {1, t->columns, t->classes, narrow ? workspace : logits.data},
            .log_sum_exp = log_sum_exp,
            .targets = &t->targets[i],
            .output = log_sum_exp,
        };
        if (t->losses) {
            isa->log_sum_exp(&row, (stc_range){0, 1}, NULL);
            t->losses[t->picked[i]] = *log_sum_exp - row.logits.data[t->targets[i]];
        }
        if (!t->dlosses)
            continue;
        row.scale = t->dlosses[t->picked[i]];
        row.output = narrow ? workspace : dlogits.data;
        isa->cross_entropy_gradient(&row, (stc_range){0, 1}, NULL);
        if (narrow)
            convert(isa, t->columns, wide, dlogits);
    }
}

void stc_cpu_token_losses(const stc_cpu *cpu, const stc_cpu_tokens *tokens) {
    stc_cpu_share(cpu, token_kernel, &(token_args){cpu->isa, tokens}, tokens->rows, tokens->classes,
                  1);
}

#include "device/cpu/kernels/reduction.h"

#include "base/integer.h"
#include "device/cpu/kernels/isa.h"

#include <string.h>

enum { LINE_FLOATS = 16 };

// Neighbouring lines whose entries lie apart share cache lines, so they stay with one worker.
static void share_lines(const stc_cpu *cpu, stc_cpu_kernel *kernel, const void *args,
                        stc_lines lines, int64_t passes) {
    stc_cpu_share(cpu, kernel, args, stc_line_count(lines), passes * lines.length,
                  lines.inner > 1 ? LINE_FLOATS : 1);
}

void stc_cpu_take_softmax(const stc_cpu *cpu, const stc_cpu_softmax *softmax) {
    share_lines(cpu, cpu->isa->softmax, softmax, softmax->lines, 2);
}

void stc_cpu_sum_lines(const stc_cpu *cpu, const stc_cpu_line_sums *sums) {
    share_lines(cpu, cpu->isa->sum_lines, sums, sums->lines, 1);
}

void stc_cpu_sum_lines_gradient(const stc_cpu *cpu, const stc_cpu_line_sums *sums) {
    if (sums->lines.length)
        share_lines(cpu, cpu->isa->sum_lines_gradient, sums, sums->lines, 1);
}

int64_t stc_cpu_top_k_workspace(int64_t k) {
    return stc_round_up(k * (int64_t)sizeof(int64_t), LINE_FLOATS * sizeof(float));
}

void stc_cpu_choose_top_k(const stc_cpu *cpu, const stc_cpu_top_k *top) {
    if (top->k)
        share_lines(cpu, cpu->isa->top_k, top, top->lines, stc_min(top->k, 4));
}

// A unit is an entry of the outer axis.
static void top_k_gradient_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_top_k *top = context;
    int64_t inner = top->lines.inner, size = top->lines.length * inner;
    for (int64_t outer = range.begin; outer < range.end; outer++) {
        float *dx = top->x + outer * size;
        memset(dx, 0, (size_t)size * sizeof *dx);
        for (int64_t i = 0, at = outer * top->k * inner; i < top->k; i++)
            for (int64_t column = 0; column < inner; column++, at++)
                dx[top->indices[at] * inner + column] = top->values[at];
    }
}

void stc_cpu_top_k_gradient(const stc_cpu *cpu, const stc_cpu_top_k *top) {
    int64_t size = top->lines.length * top->lines.inner;
    if (size)
        stc_cpu_share(cpu, top_k_gradient_kernel, top, top->lines.outer, size, 1);
}

void stc_cpu_cross_entropy_each(const stc_cpu *cpu, const stc_cpu_row_losses *losses) {
    stc_cpu_share(cpu, cpu->isa->cross_entropy_each, losses, losses->rows, 2 * losses->classes, 1);
}

// The matmul of bf16 operands, on processors that multiply those faster than f32. It keeps the
// promises of kernels.h.
#ifndef STC_DEVICE_CPU_KERNELS_BF16_MATMUL_H
#define STC_DEVICE_CPU_KERNELS_BF16_MATMUL_H

#include "device/cpu/kernels/kernels.h"

// Whether the calls below may be made beside that set's kernels. Elsewhere bf16 is widened.
bool stc_cpu_multiplies_bf16(const stc_isa *isa);

// As stc_matrix.
typedef struct stc_bf16_matrix {
    const uint16_t *data;
    int64_t row_stride;
    int64_t column_stride;
} stc_bf16_matrix;

// c (m, n) = [c +] bias + a (m, k) b (k, n) + residual, rounded once. Each output is the chain of
// stc_cpu_matmul over the widened operands, and has its bits, except that a subnormal operand or
// sum counts as zero.
typedef struct stc_cpu_bf16_matmul {
    int64_t m, n, k;
    stc_bf16_matrix a, b;
    const uint16_t *bias; // (n), or NULL
    const uint16_t
        *residual;    // (m, n), or NULL; it is added to the finished sum, and may be a bf16 c
    stc_cpu_array c;  // f32 or bf16
    bool accumulates; // the chain starts from what c holds

    // A bf16 c is also rounded before its residual, and so has the bits of a separate addition.
    bool rounds_twice;
} stc_cpu_bf16_matmul;

// It also serves any matmul that is no larger in any of the three sizes.
int64_t stc_cpu_bf16_matmul_workspace(int64_t m, int64_t n, int64_t k, stc_cpu_format c_format);
void stc_cpu_multiply_bf16(const stc_cpu *cpu, const stc_cpu_bf16_matmul *matmul);

#endif

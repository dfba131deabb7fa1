// The matmul whose sum over k is a balanced tree of slices. It is made of the matmuls of kernels.h
// and bf16/matmul.h, and keeps their promises.
#ifndef STC_DEVICE_CPU_KERNELS_SLICED_MATMUL_H
#define STC_DEVICE_CPU_KERNELS_SLICED_MATMUL_H

#include "device/cpu/kernels/kernels.h"

// As stc_matrix.
typedef struct stc_cpu_operand {
    stc_cpu_array array;
    int64_t row_stride, column_stride;
} stc_cpu_operand;

// c (m, n) = addend + a (m, k) b (k, n), where k is (parts, slices, rest). A slice is one chain of
// multiply-adds from zero through all its parts, and the addend comes after the finished tree. So
// an output depends on its own row of a and column of b alone.
//
// a and c are f32, and b may have 16 bits. Where stc_cpu_multiplies_bf16, a and b may instead both
// be bf16, and then c too if there is no addend.
typedef struct stc_cpu_sliced_matmul {
    int64_t m, n, k;
    int slices; // a power of two
    int parts;
    stc_cpu_operand a, b;
    const float *addend;
    stc_cpu_array c;

    const float *prepacked_b; // or NULL; only where the next function holds
} stc_cpu_sliced_matmul;

// Whether it is one plain matmul, whose b may then be prepacked or quantized as well.
static inline bool stc_cpu_is_unsliced(const stc_cpu_sliced_matmul *matmul) {
    return matmul->slices == 1 && !matmul->addend;
}

// It reads only the sizes, the slices and the formats.
int64_t stc_cpu_sliced_matmul_workspace(const stc_isa *isa, const stc_cpu_sliced_matmul *matmul);
void stc_cpu_multiply_sliced(const stc_cpu *cpu, const stc_cpu_sliced_matmul *matmul);

#endif

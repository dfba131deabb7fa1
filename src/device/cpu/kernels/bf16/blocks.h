// The sizes into which the bf16 matmul is cut, and the kernel that does one worker's part.
#ifndef STC_DEVICE_CPU_KERNELS_BF16_BLOCKS_H
#define STC_DEVICE_CPU_KERNELS_BF16_BLOCKS_H

#include "base/integer.h"
#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/isa.h"

enum {
    STC_BF16_PANEL = 16, // rows of a, or columns of b, that are packed side by side
    STC_BF16_TILE_COLUMNS = 3 * STC_BF16_PANEL,

    // In pairs of steps of k. A block of a, one of b, and the next of b share a cache of 1 MiB.
    STC_BF16_MOST_DEPTH = 384,
    STC_BF16_A_PAIRS = 128 * 1024,
    STC_BF16_B_PAIRS = 48 * 1024,

    STC_BF16_MOST_SUMS = 256 * 1024, // that rest in f32 between the k-blocks of a bf16 c
};

// The parts of a worker's workspace, in 32-bit words. Each is whole cache lines.
typedef struct stc_bf16_workspace {
    int64_t a, b, sums;
} stc_bf16_workspace;

static inline stc_bf16_workspace stc_bf16_workspace_of(int64_t m, int64_t n, int64_t k,
                                                       stc_cpu_format c_format) {
    int64_t pairs = stc_divide_up(k, 2), depth = stc_min(pairs, STC_BF16_MOST_DEPTH);
    int64_t rows = stc_round_up(m, STC_BF16_PANEL), columns = stc_round_up(n, STC_BF16_PANEL);
    bool rests = pairs > depth && c_format != STC_CPU_F32;
    return (stc_bf16_workspace){
        .a = stc_min(stc_size_multiply(rows, depth), STC_BF16_A_PAIRS),
        .b = stc_min(stc_size_multiply(columns, depth), STC_BF16_B_PAIRS),
        .sums = rests ? stc_min(stc_size_multiply(rows, columns), STC_BF16_MOST_SUMS) : 0,
    };
}

// Computes these rows and columns of c. Neither range is empty.
void stc_multiply_bf16_avx512(const stc_cpu_bf16_matmul *matmul, stc_range rows, stc_range columns,
                              void *workspace);

#endif

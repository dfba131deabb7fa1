// What an instruction set provides: kernels that each do a range of one call, on one thread.
// dispatch.c gathers the arguments of each call of kernels.h, and shares its ranges among the
// workers.
#ifndef STC_DEVICE_CPU_KERNELS_ISA_H
#define STC_DEVICE_CPU_KERNELS_ISA_H

#include "device/cpu/kernels/kernels.h"

enum {
    STC_SQUARES_BLOCK = 1024,  // elements behind each result of stc_cpu_block_squares
    STC_ATTENTION_BLOCK = 256, // queries that attention takes at a time
    STC_ATTENTION_CHUNK = 64,  // and sources
};

typedef struct stc_range {
    int64_t begin, end;
} stc_range;

// Does the units in `range`, which is not empty. Where the range is cut never changes a result.
typedef void stc_cpu_kernel(const void *args, stc_range range, float *workspace);

// Shares `units` among the workers, in ranges that begin at multiples of `multiple`. Each costs as
// much as a pass over `unit_work` elements.
void stc_cpu_share(const stc_cpu *cpu, stc_cpu_kernel *kernel, const void *args, int64_t units,
                   int64_t unit_work, int64_t multiple);

// The same in many more ranges, for units that differ in cost. `multiply_adds` is that of all.
void stc_cpu_share_finely(const stc_cpu *cpu, stc_cpu_kernel *kernel, const void *args,
                          int64_t units, int64_t multiply_adds);

// The arguments of the calls in kernels.h. The comment beside each struct names its unit.

typedef struct stc_convert_args { // an element
    stc_cpu_array x, y;
    bool accumulating;
} stc_convert_args;

typedef struct stc_activation_args { // an element
    stc_cpu_activation f;
    const float *x;
    const float *dy; // NULL in the forward pass
    float *output;
} stc_activation_args;

typedef struct stc_swiglu_args { // an element
    const float *gate, *up;
    const float *dy; // NULL in the forward pass
    float *output;   // y or dgate
    float *dup;
} stc_swiglu_args;

typedef struct stc_combine_args { // an element
    stc_cpu_operator op;
    int64_t columns;
    const float *a, *b;
    float *y;
} stc_combine_args;

typedef struct stc_dropout_args { // a row
    int64_t columns;
    const uint64_t *keys;
    double rate;
    const float *x, *addend;
    float *y;
} stc_dropout_args;

typedef struct stc_sum_rows_args { // a column
    int64_t rows, columns;
    const float *terms, *addend;
    float *sums;
} stc_sum_rows_args;

typedef struct stc_matmul_args { // a cell of a grid over c, in row-major order
    const stc_cpu_matmul *matmul;
    int64_t grid_rows, grid_columns;
} stc_matmul_args;

typedef struct stc_prepack_args { // a column; ranges begin at multiples of the tile's width
    int64_t k, n;
    stc_matrix b;
    float *packed;
} stc_prepack_args;

typedef struct stc_norm_args { // a row, or in the gradient a chunk
    const stc_cpu_norm *norm;
    const float *dy, *addend;
    float *output;
    stc_cpu_norm_sums sums;
} stc_norm_args;

// Documents are cut into pieces, by their queries or their sources, and rows into spans. A unit is
// the pieces that begin in a span, for one key head. For the gradient of a bias, it is a span of
// one of the bias's matrices, or a head of its table.
typedef struct stc_attention_args {
    const stc_cpu_attention *attention;
    const float *doutput;
    float *dquery, *dkey, *dvalue, *dbias; // those that this pass makes
    bool cuts_sources;
    int64_t length, spans; // of a row
    int64_t span_length, piece_length;
} stc_attention_args;

typedef struct stc_squares_args { // a block; the last one may be cut short by `count`
    int64_t count;
    const float *x;
    float *squares;
} stc_squares_args;

typedef struct stc_cross_entropy_args { // a row
    stc_cpu_logits logits;
    const float *log_sum_exp; // these three only for the gradient
    const int32_t *targets;
    float scale;
    float *output; // log_sum_exp or dlogits
} stc_cross_entropy_args;

typedef struct stc_adamw_args { // an element
    stc_cpu_adamw_step step;
    float *weight, *gradient, *mean, *square;
} stc_adamw_args;

typedef struct stc_sgd_args { // an element
    stc_cpu_sgd_step step;
    float *weight, *gradient, *velocity;
} stc_sgd_args;

struct stc_isa {
    const char *name;
    bool fused; // whether a multiply-add rounds once
    int tile_rows, panel_columns;

    int64_t (*matmul_workspace)(int64_t m, int64_t n, int64_t k);
    int64_t (*attention_workspace)(int64_t head_size);

    stc_cpu_kernel *convert, *activate, *swiglu, *combine, *dropout, *sum_rows;
    stc_cpu_kernel *formula; // an element of an stc_cpu_formula
    stc_cpu_kernel *multiply, *prepack;
    stc_cpu_kernel *multiply_thin; // a column of an stc_cpu_matmul
    stc_cpu_kernel *normalize, *norm_gradient;
    stc_cpu_kernel *rope; // a token of an stc_cpu_rope
    stc_cpu_kernel *attend, *attention_gradient, *attention_bias_gradient;
    stc_cpu_kernel *log_sum_exp, *cross_entropy_gradient;
    stc_cpu_kernel *softmax, *sum_lines, *sum_lines_gradient, *top_k; // a line; see reduction.h
    stc_cpu_kernel *cross_entropy_each; // a row of an stc_cpu_row_losses
    stc_cpu_kernel *row_squares, *adamw, *sgd;
};

// A build holds those of its architecture. Only stc_isa_at knows which of them can run.
extern const stc_isa stc_isa_avx512, stc_isa_avx2, stc_isa_neon, stc_isa_portable;

#endif
